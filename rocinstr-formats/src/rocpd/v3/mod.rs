//! Everything that depends on the schema's version: its tables, its views and their rows.

#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
pub mod reader;
#[cfg(all(
    feature = "record",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
mod scan;
mod tables;
mod views;
mod writer;

pub use writer::Writer;

const VERSION: &str = "3";
