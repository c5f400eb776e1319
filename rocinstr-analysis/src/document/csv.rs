//! A document as one rectangle of CSV: the first column names each row's table, and the others
//! are those of all the tables together.

use super::{Cell, Document, Table};
use rocinstr_formats::table::write_csv;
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
    for column in tables.iter().flat_map(|table| &table.columns) {
        if !header.contains(&&*column.key) {
            header.push(&column.key);
        }
    }
    let names: Vec<Cell> = tables.iter().map(|table| table.key.into()).collect();
    let rows = tables.iter().zip(&names).flat_map(|(table, name)| {
        let place = |key: &&str| table.columns.iter().position(|column| column.key == *key);
        let places: Vec<_> = header[1..].iter().map(place).collect();
        table.rows.iter().map(move |row| {
            let cells = places.iter().map(|place| place.map_or(&Cell::Empty, |place| &row[place]));
            [name].into_iter().chain(cells).collect::<Vec<_>>()
        })
    });
    write_csv(header.iter().copied(), rows, out)
}
