//! What a command has to say, apart from the format it is said in.
//!
//! A [`Document`] holds findings, facts and tables of plain numbers with units. Each format
//! renders any document, so a table is written once and appears in all of them.

mod csv;
mod html;
mod json;
mod markdown;
mod picture;
mod text;

pub use picture::{Flame, Frame, Picture, Point, Roofline};
pub use rocinstr_formats::table::{Cell, Column, Table, Unit, printable};

use crate::destination::{self, TraceFormat};
use anyhow::bail;
use std::path::{Path, PathBuf};

/// A conclusion drawn from the numbers.
pub struct Finding {
    /// A stable name for scripts, such as `gpu_idle`.
    pub kind: &'static str,
    /// One sentence.
    pub text: String,
    /// The share of the run that is at stake, from 0 to 1. The heaviest findings come first.
    pub weight: f64,
}

/// Findings, facts, tables and pictures.
#[derive(Default)]
pub struct Document {
    pub title: String,
    pub findings: Vec<Finding>,
    /// Single values. In JSON, each is a key of the top object.
    pub facts: Vec<(Column, Cell)>,
    pub tables: Vec<Table>,
    /// Drawn only in HTML. The numbers behind them are in the tables.
    pub pictures: Vec<Picture>,
}

impl Document {
    pub fn fact(&mut self, column: Column, value: impl Into<Cell>) {
        self.facts.push((column, value.into()));
    }

    pub fn finding(&mut self, kind: &'static str, weight: f64, text: String) {
        let place = self.findings.partition_point(|earlier| earlier.weight >= weight);
        self.findings.insert(place, Finding { kind, text, weight });
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::new();
        json::write(self, &mut json).expect("writing to memory does not fail");
        json
    }

    fn findings_table(&self) -> Table {
        let columns = [Column::text("kind", "kind"), Column::name("text", "finding")];
        let mut table = Table::new("findings", "Findings", columns);
        for finding in &self.findings {
            table.push([finding.kind.into(), finding.text.as_str().into()]);
        }
        table
    }

    /// The tables that text and Markdown show.
    fn brief_tables(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| !table.rows.is_empty() && table.brief_rows > 0)
    }

    /// The facts that people are shown, as a heading and a value each.
    fn shown_facts(&self) -> impl Iterator<Item = (&str, String)> {
        (self.facts.iter().filter(|(column, cell)| column.is_shown() && *cell != Cell::Empty))
            .map(|(column, cell)| (&*column.heading, column.unit.show(cell)))
    }

    /// Drops everything but the tables named, where a hyphen or space stands for an underscore.
    fn keep_only(&mut self, wanted: &[String]) -> anyhow::Result<()> {
        let wanted: Vec<_> =
            wanted.iter().map(|key| key.trim().to_lowercase().replace(['-', ' '], "_")).collect();
        let known: Vec<_> = self.tables.iter().map(|table| table.key).collect();
        if let Some(key) = wanted.iter().find(|key| !known.contains(&key.as_str())) {
            bail!("there is no table {key:?}; the tables are {}", known.join(", "));
        }
        self.tables.retain(|table| wanted.iter().any(|key| key == table.key));
        self.tables.iter_mut().for_each(|table| table.brief_rows = table.brief_rows.max(100));
        self.findings.clear();
        self.facts.clear();
        self.pictures.clear();
        Ok(())
    }
}

/// The formats that a document is written in.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For a terminal
    #[value(alias = "txt")]
    Text,
    /// Every row, for programs
    Json,
    /// Every row, for spreadsheets
    Csv,
    /// One self-contained page, with pictures
    #[value(alias = "htm")]
    Html,
    /// For a pull request
    #[value(alias = "md")]
    Markdown,
}

/// The options that say how and where a document is written.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Output {
    /// The format [default: by the output's extension, else text]
    #[arg(long, ignore_case = true)]
    pub format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Give only these tables, such as `kernels` or `call_tree`
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub table: Vec<String>,
    /// The most rows that text and Markdown show of a table, or 0 for all
    #[arg(long, value_name = "ROWS")]
    pub top: Option<usize>,
}

impl Output {
    pub fn write(&self, mut document: Document) -> anyhow::Result<()> {
        if !self.table.is_empty() {
            document.keep_only(&self.table)?;
        }
        let path = self.output.as_deref().unwrap_or(Path::new("-"));
        let is_standard_output = destination::is_standard_output(path);
        let width = if is_standard_output { text::terminal_width() } else { text::DEFAULT_WIDTH };
        let format = self.format.or_else(|| destination::format_of(path));
        if format.is_none() && destination::format_of::<TraceFormat>(path).is_some() {
            bail!("{path:?} names a format that `convert` writes; use that, or give --format");
        }
        let format = format.unwrap_or(Format::Text);
        // These formats leave out an empty table, even one that was asked for.
        if !self.table.is_empty() && matches!(format, Format::Text | Format::Markdown) {
            let empty = document.tables.iter().filter(|table| table.rows.is_empty());
            empty.for_each(|table| eprintln!("warning: the table {} has no rows", table.key));
        }
        destination::write(path, |mut out| {
            Ok(match format {
                Format::Text => text::write(&document, width, self.top, &mut out),
                Format::Json => json::write(&document, &mut out),
                Format::Csv => csv::write(&document, &mut out),
                Format::Html => html::write(&document, &mut out),
                Format::Markdown => markdown::write(&document, self.top, &mut out),
            }?)
        })
    }
}

/// A launch's grid and block, as `4,2 × 256` for `[4, 2, 1]` and `[256, 1, 1]`.
pub fn configuration(grid: [u32; 3], block: [u32; 3]) -> String {
    let extent = |sizes: [u32; 3]| {
        let used = sizes.iter().rposition(|&size| size > 1).unwrap_or(0);
        sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join(",")
    };
    format!("{} × {}", extent(grid), extent(block))
}
