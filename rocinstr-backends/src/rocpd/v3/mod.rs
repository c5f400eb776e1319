//! Everything that depends on the schema's version: its tables, its views and their rows.

mod tables;
mod views;
mod writer;

pub use writer::Writer;

const VERSION: &str = "3";
