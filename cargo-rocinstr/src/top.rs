//! `top`: what the running processes are doing, redrawn in the terminal.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use console::Term;
use rocinstr_analysis::document::Layout;
use rocinstr_analysis::live::Top;
use rocinstr_analysis::{Document, Format};

use crate::input;
use crate::output::Output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A journal, a run, or a folder of runs (all of them)
    path: Option<PathBuf>,
    /// The time between two looks
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = input::parse_length)]
    interval: Duration,
    /// The time that the figures cover
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = input::parse_length)]
    window: Duration,
    /// Print the figures of one interval and stop, as when the output is no terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(Args { path, interval, window, once, output }: Args) -> Result<ExitCode> {
    let (path, mut terminal) = (path.unwrap_or_else(input::default_folder), Term::stdout());
    let mut top = Top::new(&path, window);
    if once || !terminal.is_term() || output.format.is_some() || output.output.is_some() {
        ensure!(path.exists(), "there is no {path:?}");
        top.look();
        sleep(interval);
        output.write(top.look())?;
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        let (mut document, (height, width)) = (top.look(), terminal.size());
        if !output.table.is_empty() {
            document.keep_only(&output.table)?;
        }
        // Each line erases the rest of the one before it, so nothing flickers. The terminal's modes
        // are left alone, so Ctrl-C has nothing to restore.
        let lines = fitted(&document, height.into(), width.into(), output.top)?;
        write!(terminal, "\x1b[H{}\x1b[K\n\x1b[J", lines.join("\x1b[K\n"))?;
        sleep(interval);
    }
}

/// The document's lines, with as many rows of each table as leave room for all the tables.
fn fitted(
    document: &Document,
    height: usize,
    width: usize,
    most: Option<usize>,
) -> Result<Vec<String>> {
    let (mut layout, mut lines) = (Layout::default(), Vec::new());
    // A line that fills the last column would lose it to the erasing.
    layout.width = Some(width.saturating_sub(1));
    for rows in (1..=most.filter(|rows| *rows > 0).unwrap_or(height).min(height)).rev() {
        let mut text = Vec::new();
        layout.top = Some(rows);
        document.write(Format::Text, &layout, &mut text)?;
        let text = String::from_utf8_lossy(&text);
        lines = text.lines().filter(|it| !it.starts_with("… and ")).map(str::to_owned).collect();
        if lines.len() < height {
            break;
        }
    }
    lines.truncate(height.saturating_sub(1));
    Ok(lines)
}
