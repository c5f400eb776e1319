//! Native functions compared. Samples count no calls, so these are times per run, and gate nothing.

use super::Verdict;
use crate::document::{Cell, Column, Table, Unit};
use crate::results::{Results, Sampled};
use std::collections::BTreeMap;

/// What one sample stands for at the usual rate.
const PERIOD_NS: f64 = 1e6;
/// How much a single run is taken to differ from the next, apart from chance in sampling.
const DRIFT: f64 = 0.05;
/// A change of less than this share of all such time is not worth a verdict.
const NEGLIGIBLE: f64 = 0.01;

/// A kind of time: its label, where a row has it, and what one sample of it stands for.
type Measure = (&'static str, fn(&Sampled) -> u64, f64);
const MEASURES: [Measure; 3] = [
    ("self", |it| it.self_ns, PERIOD_NS),
    ("total", |it| it.total_ns, PERIOD_NS),
    ("device", |it| it.device_ns, 0.0),
];

/// The mean over a side's runs, and how far that may be off.
fn estimate(times: &[f64], period_ns: f64) -> (f64, f64) {
    let count = times.len() as f64;
    let mean = times.iter().sum::<f64>() / count;
    let spread = times.iter().map(|time| (time - mean).abs()).fold(0.0, f64::max);
    // A count of samples varies by its square root.
    let chance = 3.0 * (mean.max(period_ns) * period_ns / count).sqrt();
    (mean, chance.hypot(spread.max(DRIFT * mean)))
}

/// Empty unless every run was sampled.
pub fn compare(old: &[Results], new: &[Results]) -> Vec<Vec<Cell>> {
    if old.is_empty() || new.is_empty() || old.iter().chain(new).any(|run| run.samples.is_empty()) {
        return Vec::new();
    }
    let mut rows = Vec::new();
    for (label, measure, period_ns) in MEASURES {
        let mut times: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for (index, run) in old.iter().chain(new).enumerate() {
            for row in run.samples.iter().filter(|row| measure(row) > 0) {
                let absent = || vec![0.0; old.len() + new.len()];
                times.entry(&row.name).or_insert_with(absent)[index] = measure(row) as f64;
            }
        }
        let largest = times.values().flatten().copied().fold(0.0, f64::max);
        for (name, times) in times {
            let (before, after) = times.split_at(old.len());
            let [(before, old_error), (after, new_error)] =
                [before, after].map(|times| estimate(times, period_ns));
            let noise = old_error.hypot(new_error).max(NEGLIGIBLE * largest);
            let verdict = match after - before {
                change if change > noise => Verdict::Slower,
                change if change < -noise => Verdict::Faster,
                _ => Verdict::Same,
            };
            // Every caller of a changed function changes in total, so those come later.
            let order = (verdict != Verdict::Same, label != "total", (after - before).abs() as u64);
            let cells = [
                name.into(),
                label.into(),
                verdict.label().into(),
                Cell::ratio(after - before, before),
                Cell::Integer(before as u64),
                Cell::Integer(after as u64),
                Cell::ratio(noise, before),
            ];
            rows.push((order, cells.into()));
        }
    }
    rows.sort_by_key(|(order, _)| std::cmp::Reverse(*order));
    rows.into_iter().map(|(_, cells)| cells).collect()
}

pub fn table(rows: &[Vec<Cell>]) -> Table {
    let columns = [
        Column::name("name", "function"),
        Column::text("kind", "time"),
        Column::text("verdict", "verdict"),
        Column::new("change", "change", Unit::Change),
        Column::time("old_ns", "old"),
        Column::time("new_ns", "new"),
        Column::new("noise", "noise", Unit::Share).if_room(),
    ];
    let mut table = Table::new("samples", "Native functions per run, sampled", columns);
    rows.iter().for_each(|row| table.push(row.iter().cloned()));
    table.showing(10)
}
