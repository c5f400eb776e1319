//! A document as one rectangle of CSV: the first column names each row's table, and the others
//! are those of all the tables together.

use super::{Cell, Document, Table, printable};
use std::io::{self, Write};

pub fn write(document: &Document, out: &mut impl Write) -> io::Result<()> {
    let (columns, values): (Vec<_>, Vec<_>) = document.facts.iter().cloned().unzip();
    let mut summary = Table::new("summary", "Summary", columns);
    if !values.is_empty() {
        summary.push(values);
    }
    let findings = document.findings_table();
    let all = document.tables.iter().chain([&summary, &findings]);
    let mut tables: Vec<_> = all.filter(|table| !table.rows.is_empty()).collect();
    if tables.is_empty() {
        tables.extend(&document.tables);
    }

    let mut header = vec!["table"];
    let mut place_of = |key| {
        header.iter().position(|known| *known == key).unwrap_or_else(|| {
            header.push(key);
            header.len() - 1
        })
    };
    let places: Vec<Vec<_>> = (tables.iter())
        .map(|table| table.columns.iter().map(|column| place_of(&*column.key)).collect())
        .collect();

    let mut writer = ::csv::Writer::from_writer(out);
    writer.write_record(header.iter().map(|key| inert(key)))?;
    for (table, places) in tables.iter().zip(places) {
        for row in &table.rows {
            let mut record = vec![String::new(); header.len()];
            record[0] = table.key.to_owned();
            for (&place, cell) in places.iter().zip(row) {
                record[place] = match cell {
                    Cell::Empty => String::new(),
                    Cell::Text(text) => inert(text),
                    Cell::Integer(value) => value.to_string(),
                    Cell::Real(value) | Cell::Quantity(value, _) => value.to_string(),
                };
            }
            writer.write_record(record)?;
        }
    }
    writer.flush()
}

/// Text that neither a spreadsheet takes for a formula nor a terminal for a command.
fn inert(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(printable).collect();
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{}", if is_formula { "'" } else { "" }, lines.join("\n"))
}
