//! A document as GitHub-flavoured Markdown.

use super::{Document, Unit, printable};
use std::io::{self, Write};

/// A deeper row would be off the page.
const DEEPEST_INDENT: usize = 40;

pub fn write(document: &Document, top: Option<usize>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "## {}\n", prose(&document.title))?;
    let facts: Vec<_> =
        document.shown_facts().map(|(heading, value)| format!("{heading} {value}")).collect();
    writeln!(out, "{}\n", prose(&facts.join(", ")))?;
    for finding in &document.findings {
        writeln!(out, "- {}", prose(&finding.text))?;
    }
    for table in document.brief_tables(top) {
        let excerpt = table.excerpt(top);
        writeln!(out, "\n### {}\n", table.title)?;
        let columns = || excerpt.columns.iter();
        line(columns().map(|(_, column)| literal(&column.heading)), out)?;
        line(
            columns().map(|(_, column)| if column.unit.is_text() { ":--" } else { "--:" }.into()),
            out,
        )?;
        for row in &excerpt.rows {
            let cells = columns().enumerate().map(|(place, &(index, column))| {
                let shown = column.unit.show(&row[index]);
                let depth = if place == 0 { table.depth(row).min(DEEPEST_INDENT) } else { 0 };
                let indent = "&emsp;".repeat(depth);
                match column.unit {
                    Unit::Name => indent + &code(&shown).replace('|', "\\|"),
                    Unit::Sentence | Unit::Text => literal(&shown),
                    _ => shown,
                }
            });
            line(cells, out)?;
        }
        if excerpt.left_out > 0 {
            writeln!(out, "\n… and {} more.", excerpt.left_out)?;
        }
        if let Some(note) = &table.note {
            writeln!(out, "\n{}", prose(note))?;
        }
    }
    Ok(())
}

fn line(cells: impl Iterator<Item = String>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "| {} |", cells.collect::<Vec<_>>().join(" | "))
}

/// A sentence in which backticks set names apart. Whatever a name holds, each piece ends up either
/// as code or escaped.
fn prose(text: &str) -> String {
    let text = printable(text);
    let piece = |(index, piece)| if index % 2 == 1 { code(piece) } else { literal(piece) };
    text.split('`').enumerate().map(piece).collect()
}

fn literal(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|&~#!$@".contains(c).then_some('\\').into_iter().chain([c]);
    printable(text).chars().flat_map(escape).collect()
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    match text.split(|c| c != '`').map(str::len).max() {
        _ if text.is_empty() => String::new(),
        Some(0) | None => format!("`{text}`"),
        Some(run) => format!("{0} {text} {0}", "`".repeat(run + 1)),
    }
}
