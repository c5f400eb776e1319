//! A document as text that fits a terminal.

use super::{Document, Unit, printable};
use std::io::{self, Write};

/// The width of text that goes to a file or a pipe.
pub const DEFAULT_WIDTH: usize = 140;
pub const LEAST_WIDTH: usize = 20;

pub fn write(
    document: &Document,
    width: usize,
    top: Option<usize>,
    out: &mut impl Write,
) -> io::Result<()> {
    let paragraph = |text: &str, first: &str, rest: &str| {
        let options = textwrap::Options::new(width).initial_indent(first).subsequent_indent(rest);
        textwrap::fill(
            &printable(text),
            options.word_splitter(textwrap::WordSplitter::NoHyphenation),
        )
    };
    writeln!(out, "{}", paragraph(&document.title, "", ""))?;
    let facts: Vec<_> =
        document.shown_facts().map(|(heading, value)| format!("{heading} {value}")).collect();
    if !facts.is_empty() {
        writeln!(out, "{}", paragraph(&facts.join(", "), "", ""))?;
    }
    if !document.findings.is_empty() {
        writeln!(out, "\nFindings")?;
    }
    for finding in &document.findings {
        writeln!(out, "{}", paragraph(&finding.text, "- ", "  "))?;
    }
    for table in document.brief_tables(top) {
        writeln!(out, "\n{}", paragraph(table.title, "", ""))?;
        let excerpt = table.excerpt(top);
        if table.columns.last().is_some_and(|column| column.unit == Unit::Sentence) {
            for row in &excerpt.rows {
                let cells =
                    excerpt.columns.iter().map(|&(index, column)| column.unit.show(&row[index]));
                let cells = cells.filter(|cell| !cell.is_empty());
                writeln!(out, "{}", paragraph(&cells.collect::<Vec<_>>().join(": "), "- ", "  "))?;
            }
        } else {
            excerpt.lines(width).try_for_each(|line| writeln!(out, "{line}"))?;
        }
        if excerpt.left_out > 0 {
            let more = format!("… and {} more (--top 0 shows all)", excerpt.left_out);
            writeln!(out, "{}", paragraph(&more, "", ""))?;
        }
        if let Some(note) = &table.note {
            writeln!(out, "{}", paragraph(note, "", ""))?;
        }
    }
    Ok(())
}
