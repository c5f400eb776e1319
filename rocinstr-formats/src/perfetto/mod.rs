//! Perfetto's trace format.

mod canvas;
pub mod proto;
mod samples;
pub mod schema;
mod sequence;

use crate::format::Format;
use crate::timeline;

/// Its entry in the table of formats.
pub const FORMAT: Format = Format {
    name: "perfetto",
    extension: "pftrace",
    aliases: &["perfetto-trace"],
    description: "Perfetto's trace format",
    is_text: false,
    growth: 8,
    write: timeline::draw::<canvas::Trace>,
    write_in_place: None,
};
