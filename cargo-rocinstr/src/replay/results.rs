//! What `replay` prints.

use super::worker::Report;
use rocinstr_analysis::document::{Cell, Column, Document, Table, Unit, configuration};
use rocinstr_backends::replay::Summary;
use std::path::{Path, PathBuf};

/// Mismatches of one capture that are put in words. The table has them all.
const MOST_DESCRIBED: usize = 8;

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub fn exported(file: &Path, size: u64, untrimmed: Option<String>) -> String {
    let why = untrimmed.map(|reason| format!(", not trimmed: {reason}")).unwrap_or_default();
    format!("wrote {} ({}){why}", file.display(), Unit::Bytes.of(size as f64))
}

/// A capture that cannot be read is a finding.
pub fn listing(captures: &[PathBuf]) -> Document {
    let columns = [
        Column::text("capture", "capture"),
        Column::name("kernel", "kernel"),
        Column::text("configuration", "grid × block"),
        Column::time("recorded_ns", "recorded"),
        Column::new("memory_bytes", "memory", Unit::Bytes).if_room(),
        Column::name("stack", "launched in").if_room(),
        Column::name("device", "device").if_room(),
        Column::count("occurrence", "occurrence").data_only(),
        Column::text("path", "path").data_only(),
    ];
    let mut table = Table::new("captures", "Captures", columns).showing(usize::MAX);
    let mut document = Document::new(title(captures));
    for path in captures {
        let summary = match Summary::read(path) {
            Ok(summary) => summary,
            Err(error) => {
                document.finding("refused", 1.0, format!("{}: {error}", file_name(path)));
                continue;
            }
        };
        table.push([
            file_name(path).into(),
            summary.kernel.into(),
            configuration(summary.grid, summary.block).into(),
            summary.recorded_ns.into(),
            summary.memory.into(),
            summary.stack.join(" > ").into(),
            summary.device.into(),
            summary.occurrence.into(),
            path.display().to_string().into(),
        ]);
    }
    document.tables.push(table);
    document
}

fn title(captures: &[PathBuf]) -> String {
    match captures {
        [one] => one.display().to_string(),
        _ => captures[0].with_file_name("").display().to_string(),
    }
}

pub fn document(captures: &[PathBuf], reports: &[Report]) -> Document {
    let capture = || Column::name("capture", "capture");
    let columns = [
        capture(),
        Column::text("result", "output"),
        Column::time("median_ns", "median"),
        Column::time("min_ns", "min"),
        Column::time("max_ns", "max"),
        Column::time("recorded_ns", "recorded"),
        Column::text("configuration", "grid × block").if_room(),
        Column::count("repeats", "repeats").if_room(),
        Column::name("kernel", "kernel").if_room(),
    ];
    let mut replays = Table::new("replays", "Device time", columns).showing(usize::MAX);
    let columns = [
        capture(),
        Column::text("address", "allocation"),
        Column::count("first_offset", "first offset"),
        Column::count("count", "differing"),
    ];
    let mut mismatches = Table::new("mismatches", "Mismatches", columns).showing(0);
    let columns = [
        capture(),
        Column::name("name", "counter"),
        Column::new("value", "value", Unit::Number),
        Column::name("unit", "unit"),
    ];
    let mut counters =
        Table::new("hardware_counters", "Hardware counters", columns).showing(usize::MAX);
    let mut document = Document::new(title(captures));
    for (path, report) in captures.iter().zip(reports) {
        let (name, summary) = (file_name(path), Summary::read(path).ok());
        let mut say =
            |kind, weight, text: &str| document.finding(kind, weight, format!("{name}: {text}"));
        let (result, ran) = match report {
            Report::Ran(ran) => (ran.verdict.as_str(), Some(ran)),
            Report::Failed(reason) => {
                say("failed", 1.0, reason);
                ("failed", None)
            }
            Report::Counted(_) | Report::Exported(_) => continue,
            Report::Refused(reason) | Report::AddressTaken(reason) => {
                say("refused", 1.0, reason);
                ("refused", None)
            }
        };
        if let Some(ran) = ran {
            ran.mismatches
                .iter()
                .take(MOST_DESCRIBED)
                .for_each(|it| say("mismatch", 1.0, &it.text));
            if let more @ 1.. = ran.mismatches.len().saturating_sub(MOST_DESCRIBED) {
                say(
                    "mismatch",
                    1.0,
                    &format!("{more} more allocations differ (--table mismatches)"),
                );
            }
            ran.notes.iter().for_each(|note| say("note", 0.0, note));
            for it in &ran.mismatches {
                let address = format!("{:#x}", it.address);
                mismatches.push([
                    name.as_str().into(),
                    address.into(),
                    it.first_offset.into(),
                    it.count.into(),
                ]);
            }
            for (counter, value, unit) in &ran.counters {
                counters.push([
                    name.as_str().into(),
                    counter.as_str().into(),
                    (*value).into(),
                    unit.as_str().into(),
                ]);
            }
        }
        let [median, min, max] =
            [0, 1, 2].map(|index| Cell::from(ran.map(|ran| ran.times_ns[index])));
        replays.push([
            name.into(),
            result.into(),
            median,
            min,
            max,
            summary.as_ref().and_then(|summary| summary.recorded_ns).into(),
            ran.map(|ran| configuration(ran.grid, ran.block)).into(),
            ran.map(|ran| ran.repeats).into(),
            summary.map(|summary| summary.kernel).into(),
        ]);
    }
    document.tables = vec![replays, mismatches, counters];
    document
}
