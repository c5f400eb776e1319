//! The arguments that say how and where a document is written.

use crate::destination::{self, TraceFormat};
use anyhow::bail;
use rocinstr_analysis::document::{Document, Layout};
use std::path::{Path, PathBuf};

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
    /// Whether it asks for an HTML page with its pictures.
    pub fn is_page(&self) -> bool {
        let format = self.format.or_else(|| destination::format_of(self.output.as_deref()?));
        format == Some(Format::Html) && self.table.is_empty()
    }

    pub fn write(&self, mut document: Document) -> anyhow::Result<()> {
        if !self.table.is_empty() {
            document.keep_only(&self.table)?;
        }
        let path = self.output.as_deref().unwrap_or(Path::new("-"));
        let is_standard_output = destination::is_standard_output(path);
        let mut layout = Layout::default();
        (layout.width, layout.top) = (terminal_width().filter(|_| is_standard_output), self.top);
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
        let format = match format {
            Format::Text => rocinstr_analysis::Format::Text,
            Format::Json => rocinstr_analysis::Format::Json,
            Format::Csv => rocinstr_analysis::Format::Csv,
            Format::Html => rocinstr_analysis::Format::Html,
            Format::Markdown => rocinstr_analysis::Format::Markdown,
        };
        destination::write(path, |mut out| Ok(document.write(format, &layout, &mut out)?))
    }
}

fn terminal_width() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    let measured = || console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    stated.filter(|&columns| columns > 0).or_else(measured)
}
