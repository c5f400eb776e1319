//! A document as one page that loads nothing else.

mod flame;
mod roofline;
mod step;

use super::{Cell, Document, Picture, Table, Unit, printable};
use std::io::{self, Write};

/// A browser stays quick with this many rows in a table. JSON and CSV have them all.
const MOST_ROWS: usize = 5000;
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn write(document: &Document, out: &mut impl Write) -> io::Result<()> {
    let (title, style) = (escaped(&document.title), include_str!("page.css"));
    writeln!(out, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(out, "<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">")?;
    writeln!(out, "<meta name=\"viewport\" content=\"width=device-width\">")?;
    writeln!(out, "<title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n<dl>")?;
    for (heading, value) in document.shown_facts() {
        writeln!(out, "<div><dt>{}</dt><dd>{}</dd></div>", escaped(heading), escaped(&value))?;
    }
    writeln!(out, "</dl>")?;
    if !document.findings.is_empty() {
        writeln!(out, "<section id=\"findings\"><h2>Findings</h2><ul>")?;
        for finding in &document.findings {
            writeln!(out, "<li>{}</li>", prose(&finding.text))?;
        }
        writeln!(out, "</ul></section>")?;
    }
    for picture in &document.pictures {
        match picture {
            Picture::Step(step) => step::write(step, document, out)?,
            Picture::Flame(flame) => flame::write(flame, document, out)?,
            Picture::Roofline(roofline) => roofline::write(roofline, out)?,
        }
    }
    for table in document.tables.iter().filter(|table| !table.rows.is_empty()) {
        write_table(&document.for_people(table, None), out)?;
    }
    writeln!(out, "<script>\n{}</script>\n</html>", include_str!("page.js"))
}

fn write_table(table: &Table, out: &mut impl Write) -> io::Result<()> {
    let excerpt = table.excerpt(Some(MOST_ROWS));
    let class = |unit: Unit| if unit.is_text() { " class=\"text\"" } else { "" };
    writeln!(out, "<section id=\"{}\"><h2>{}</h2>", table.key, table.title)?;
    write!(out, "<table{}><thead><tr>", if table.is_tree() { " class=\"tree\"" } else { "" })?;
    for (_, column) in &excerpt.columns {
        write!(
            out,
            "<th{}><button>{}</button></th>",
            class(column.unit),
            escaped(&column.heading)
        )?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for row in &excerpt.rows {
        write!(out, "<tr style=\"--depth:{}\">", table.depth(row))?;
        for &(index, column) in &excerpt.columns {
            let exact = match row[index] {
                Cell::Integer(value) | Cell::AtLeast(value) => format!(" title=\"{value}\""),
                Cell::Real(value) | Cell::Quantity(value, _) => format!(" title=\"{value}\""),
                Cell::Empty | Cell::Text(_) => String::new(),
            };
            write!(
                out,
                "<td{}{exact}>{}</td>",
                class(column.unit),
                escaped(&column.unit.show(&row[index]))
            )?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</tbody></table>")?;
    if excerpt.left_out > 0 {
        writeln!(out, "<p>… and {} more, which JSON and CSV hold.</p>", excerpt.left_out)?;
    }
    if let Some(note) = &table.note {
        writeln!(out, "<p>{}</p>", prose(note))?;
    }
    writeln!(out, "</section>")
}

/// A sentence in which backticks set names apart.
fn prose(text: &str) -> String {
    let piece = |(index, piece)| match index % 2 {
        1 => format!("<code>{}</code>", escaped(piece)),
        _ => escaped(piece),
    };
    text.split('`').enumerate().map(piece).collect()
}

/// A name keeps its colour wherever it appears.
fn tint(name: &str) -> u8 {
    name.bytes().fold(0u8, |tint, byte| tint.wrapping_mul(31).wrapping_add(byte)) % 50
}

/// Text that is safe in an element and in a quoted attribute.
fn escaped(text: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(text)).into_owned()
}
