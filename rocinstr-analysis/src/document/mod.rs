//! What a command has to say, apart from the format it is said in.
//!
//! A [`Document`] holds findings, facts and tables of plain numbers with units. Each format
//! renders any document, so a table is written once and appears in all of them.

mod csv;
mod html;
mod json;
mod labels;
mod markdown;
mod picture;
mod text;

pub(crate) use picture::{Bar, Flame, Frame, Picture, Point, Roofline, StepPicture, Track};
pub use rocinstr_formats::table::{Cell, Column, Table, Unit, printable};

use crate::Error;
use rocinstr_core::symbol::short_name;
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};

/// A conclusion drawn from the numbers.
#[derive(Clone, Debug)]
#[non_exhaustive]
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
    /// What it is about.
    pub title: String,
    /// Heaviest first.
    pub findings: Vec<Finding>,
    /// Single values. In JSON, each is a key of the top object.
    pub facts: Vec<(Column, Cell)>,
    /// In the order that they are shown.
    pub tables: Vec<Table>,
    /// Drawn only in HTML. The numbers behind them are in the tables.
    pub(crate) pictures: Vec<Picture>,
    /// Shorter forms of some tables, which people are shown unless they ask for every row.
    pub(crate) abridged: Vec<Table>,
    /// What people are shown for each long C++ name.
    labels: HashMap<String, String>,
    /// The kernels whose name without arguments is theirs alone.
    distinct: HashMap<String, bool>,
}

impl Document {
    /// A document with nothing in it yet.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Adds a single value.
    pub fn fact(&mut self, column: Column, value: impl Into<Cell>) {
        self.facts.push((column, value.into()));
    }

    /// Adds a finding, after those that are at least as heavy.
    pub fn finding(&mut self, kind: &'static str, weight: f64, text: String) {
        let place = self.findings.partition_point(|earlier| earlier.weight >= weight);
        self.findings.insert(place, Finding { kind, text, weight });
    }

    /// The table that has this name in JSON.
    pub fn table(&self, key: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.key == key)
    }

    /// Puts a table in the place of the one with its key.
    pub(crate) fn replace_table(&mut self, table: Table) {
        if let Some(place) = self.tables.iter_mut().find(|it| it.key == table.key) {
            *place = table;
        }
    }

    /// Gives people this in place of the table with its key.
    pub(crate) fn abridge(&mut self, table: Table) {
        self.abridged.push(table);
    }

    /// Chooses the labels of all the run's kernels together, so that no two are alike.
    pub(crate) fn label_kernels<'a>(&mut self, names: impl Iterator<Item = &'a str> + Clone) {
        for name in names.clone() {
            self.distinct
                .entry(short_name(name).into())
                .and_modify(|it| *it = false)
                .or_insert(true);
        }
        self.labels = labels::labels(names);
    }

    /// A kernel's name as a sentence gives it.
    pub(crate) fn label<'a>(&'a self, name: &'a str) -> &'a str {
        let is_distinct = self.distinct.get(short_name(name)) != Some(&false);
        self.labels
            .get(name)
            .map_or(if is_distinct { short_name(name) } else { name }, String::as_str)
    }

    /// Any name as a table or a picture gives it to people.
    pub(crate) fn readable<'a>(&'a self, name: &'a str) -> &'a str {
        self.labels.get(name).map_or(name, String::as_str)
    }

    /// A table as people are shown it. `top` is as in [`Layout`].
    fn for_people<'a>(&'a self, table: &'a Table, top: Option<usize>) -> Cow<'a, Table> {
        let abridged = self.abridged.iter().find(|it| it.key == table.key && top != Some(0));
        let mut table = Cow::Borrowed(abridged.unwrap_or(table));
        if !self.labels.is_empty() {
            for cell in table.to_mut().rows.iter_mut().flatten() {
                if let Cell::Text(name) = cell
                    && let Some(label) = self.labels.get(name)
                {
                    name.clone_from(label);
                }
            }
        }
        table
    }

    /// Writes it, in many small pieces: give it a buffered writer.
    pub fn write(&self, format: Format, layout: &Layout, out: &mut impl Write) -> io::Result<()> {
        let width = layout.width.unwrap_or(text::DEFAULT_WIDTH).max(text::LEAST_WIDTH);
        match format {
            Format::Text => text::write(self, width, layout.top, out),
            Format::Json => json::write(self, out),
            Format::Csv => csv::write(self, out),
            Format::Html => html::write(self, out),
            Format::Markdown => markdown::write(self, layout.top, out),
        }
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
    fn brief_tables(&self, top: Option<usize>) -> impl Iterator<Item = Cow<'_, Table>> {
        let shown =
            self.tables.iter().filter(|table| !table.rows.is_empty() && table.brief_rows > 0);
        shown.map(move |table| self.for_people(table, top)).filter(|table| !table.rows.is_empty())
    }

    /// The facts that people are shown, as a heading and a value each.
    fn shown_facts(&self) -> impl Iterator<Item = (&str, String)> {
        (self.facts.iter().filter(|(column, cell)| column.is_shown() && *cell != Cell::Empty))
            .map(|(column, cell)| (&*column.heading, column.unit.show(cell)))
    }

    /// Drops everything but the tables named, where a hyphen or space stands for an underscore.
    pub fn keep_only(&mut self, wanted: &[String]) -> Result<(), Error> {
        let wanted: Vec<_> =
            wanted.iter().map(|key| key.trim().to_lowercase().replace(['-', ' '], "_")).collect();
        let known: Vec<_> = self.tables.iter().map(|table| table.key).collect();
        if let Some(key) = wanted.iter().find(|key| !known.contains(&key.as_str())) {
            return Err(Error::NoTable { name: key.clone(), known });
        }
        self.tables.retain(|table| wanted.iter().any(|key| key == table.key));
        self.tables
            .iter_mut()
            .chain(&mut self.abridged)
            .for_each(|table| table.brief_rows = table.brief_rows.max(100));
        self.findings.clear();
        self.facts.clear();
        self.pictures.clear();
        Ok(())
    }
}

/// The formats that a document is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// For a terminal.
    Text,
    /// Every row, for programs.
    Json,
    /// Every row, for spreadsheets.
    Csv,
    /// One self-contained page, with pictures.
    Html,
    /// For a pull request.
    Markdown,
}

/// How much of a document text and Markdown show.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Layout {
    /// The columns of text; by default 140.
    pub width: Option<usize>,
    /// The most rows of a table, or 0 for all; by default each table's own number.
    pub top: Option<usize>,
}

/// A launch's grid and block, as `4,2 × 256` for `[4, 2, 1]` and `[256, 1, 1]`.
pub fn configuration(grid: [u32; 3], block: [u32; 3]) -> String {
    let extent = |sizes: [u32; 3]| {
        let used = sizes.iter().rposition(|&size| size > 1).unwrap_or(0);
        sizes[..=used].iter().map(u32::to_string).collect::<Vec<_>>().join(",")
    };
    format!("{} × {}", extent(grid), extent(block))
}
