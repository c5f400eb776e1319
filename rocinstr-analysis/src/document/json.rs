//! A document as one JSON object: each fact a value, each table an array with a row a line.

use super::{Cell, Document};
use rocinstr_formats::table::steers;
use std::io::{self, Write};

pub fn write(document: &Document, out: &mut impl Write) -> io::Result<()> {
    write!(out, "{{\n  ")?;
    member("title", &document.title.as_str().into(), out)?;
    for (column, cell) in &document.facts {
        write!(out, ",\n  ")?;
        member(&column.key, cell, out)?;
    }
    for table in [&document.findings_table()].into_iter().chain(&document.tables) {
        write!(out, ",\n  \"{}\": [", table.key)?;
        for (index, row) in table.rows.iter().enumerate() {
            write!(out, "{}\n    {{", if index == 0 { "" } else { "," })?;
            for (index, (column, cell)) in table.columns.iter().zip(row).enumerate() {
                write!(out, "{}", if index == 0 { "" } else { ", " })?;
                member(&column.key, cell, out)?;
            }
            write!(out, "}}")?;
        }
        write!(out, "{}]", if table.rows.is_empty() { "" } else { "\n  " })?;
    }
    writeln!(out, "\n}}")
}

/// JSON lets some characters through that would steer a terminal; here they are escaped too.
fn string(text: &str, out: &mut impl Write) -> io::Result<()> {
    let json = serde_json::to_string(text)?;
    if !json.contains(steers) {
        return out.write_all(json.as_bytes());
    }
    json.chars().try_for_each(|c| {
        if steers(c) { write!(out, "\\u{:04x}", c as u32) } else { write!(out, "{c}") }
    })
}

fn member(key: &str, cell: &Cell, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, key)?;
    write!(out, ": ")?;
    Ok(match cell {
        Cell::Empty => serde_json::to_writer(out, &()),
        Cell::Text(text) => return string(text, out),
        Cell::Integer(value) | Cell::AtLeast(value) => serde_json::to_writer(out, value),
        Cell::Real(value) | Cell::Quantity(value, _) => serde_json::to_writer(out, value),
    }?)
}
