//! Rows as CSV that is safe to open.

use super::{Cell, printable};
use std::io::{self, Write};

/// Writes a header and rows of the same length. A value that is not known is empty.
pub fn write_csv<'a>(
    header: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = &'a Cell>>,
    out: impl Write,
) -> io::Result<()> {
    let field = |cell: &Cell| match cell {
        Cell::Empty => String::new(),
        Cell::Text(text) => inert(text),
        Cell::Integer(value) | Cell::AtLeast(value) => value.to_string(),
        Cell::Real(value) | Cell::Quantity(value, _) => value.to_string(),
    };
    let mut writer = ::csv::Writer::from_writer(out);
    writer.write_record(header.into_iter().map(inert))?;
    rows.into_iter().try_for_each(|row| writer.write_record(row.into_iter().map(field)))?;
    writer.flush()
}

/// Text that neither a spreadsheet takes for a formula nor a terminal for a command.
fn inert(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@'])
        && !text.parse().is_ok_and(f64::is_finite);
    format!("{}{}", if is_formula { "'" } else { "" }, lines.join("\n"))
}
