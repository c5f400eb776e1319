//! A document as text that fits a terminal.

use super::table::{Excerpt, Shown};
use super::{Document, Table, Unit, printable};
use console::measure_text_width;
use std::io::{self, Write};

/// The width of text that goes to a file or a pipe.
pub const DEFAULT_WIDTH: usize = 140;
/// Optional columns give way until names have this much room.
const ROOM_FOR_NAMES: usize = 36;
const NARROWEST_COLUMN: usize = 4;
const GAP: &str = "  ";

pub fn terminal_width() -> usize {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    let measured = || console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    stated.filter(|&columns| columns > 0).or_else(measured).unwrap_or(DEFAULT_WIDTH).max(20)
}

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
    for table in document.brief_tables() {
        writeln!(out, "\n{}", paragraph(table.title, "", ""))?;
        let excerpt = table.excerpt(top);
        if table.columns.last().is_some_and(|column| column.unit == Unit::Sentence) {
            for row in &excerpt.rows {
                let cells =
                    excerpt.columns.iter().map(|&(index, column)| column.unit.show(&row[index]));
                writeln!(out, "{}", paragraph(&cells.collect::<Vec<_>>().join(": "), "- ", "  "))?;
            }
        } else {
            let mut columns = lay_out(table, &excerpt);
            fit(&mut columns, width);
            for line in 0..=excerpt.rows.len() {
                let cells: Vec<_> = columns.iter().map(|column| column.padded(line)).collect();
                writeln!(out, "{}", cells.join(GAP).trim_end())?;
            }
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

/// A column's heading and values, each with its indentation.
struct Laid {
    lines: Vec<(usize, String)>,
    width: usize,
    unit: Unit,
    shown: Shown,
}

impl Laid {
    fn padded(&self, line: usize) -> String {
        let (indent, text) = &self.lines[line];
        // A very deep call keeps half of the column for its name.
        let indent = match indent + measure_text_width(text) > self.width {
            true => *indent.min(&(self.width / 2)),
            false => *indent,
        };
        let text = " ".repeat(indent) + &shortened(text, self.width - indent);
        let padding = " ".repeat(self.width.saturating_sub(measure_text_width(&text)));
        if self.unit.is_text() { text + &padding } else { padding + &text }
    }
}

fn lay_out(table: &Table, excerpt: &Excerpt) -> Vec<Laid> {
    (excerpt.columns.iter().enumerate())
        .map(|(place, &(index, column))| {
            let mut lines = vec![(0, printable(&column.heading).into_owned())];
            lines.extend(excerpt.rows.iter().map(|row| {
                (if place == 0 { 2 * table.depth(row) } else { 0 }, column.unit.show(&row[index]))
            }));
            let width = lines.iter().map(|(indent, text)| indent + measure_text_width(text)).max();
            Laid { width: width.unwrap_or(0), lines, unit: column.unit, shown: column.shown }
        })
        .collect()
}

/// Drops optional columns, then shortens names, then drops any column from the right.
fn fit(columns: &mut Vec<Laid>, width: usize) {
    let needed = |columns: &[Laid], name_limit: usize| {
        let limited = |column: &Laid| match column.unit {
            Unit::Name => column.width.min(name_limit),
            _ => column.width,
        };
        columns
            .iter()
            .map(|column| limited(column) + GAP.len())
            .sum::<usize>()
            .saturating_sub(GAP.len())
    };
    while needed(columns, ROOM_FOR_NAMES) > width
        && let Some(last) = columns.iter().rposition(|column| column.shown == Shown::IfRoom)
    {
        columns.remove(last);
    }
    while needed(columns, 3 * NARROWEST_COLUMN) > width && columns.len() > 1 {
        columns.pop();
    }
    let limit = (NARROWEST_COLUMN..=width).rfind(|&limit| needed(columns, limit) <= width);
    for column in columns {
        let limit = limit.filter(|_| column.unit == Unit::Name).unwrap_or(width);
        column.width = column.width.min(limit);
    }
}

/// Cuts out the middle, since paths differ at their end and C++ names near their start.
fn shortened(text: &str, width: usize) -> String {
    fn within(characters: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits = |character: &char| {
            let left = room.checked_sub(measure_text_width(character.encode_utf8(&mut [0; 4])));
            left.map(|left| room = left).is_some()
        };
        characters.take_while(fits).collect()
    }
    if measure_text_width(text) <= width {
        return text.to_owned();
    }
    let head = within(text.chars(), width.saturating_sub(1) / 2);
    let tail = within(text.chars().rev(), width / 2);
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}
