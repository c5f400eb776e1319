//! The `diff` command: what got slower, beyond noise.

mod noise;
mod side;

use crate::destination;
use crate::document::{Cell, Column, Document, Output, Table, Unit};
use crate::report::Outcome;
use noise::{Comparison, Estimate};
use side::{Progress, Report, Side, Subject};
use std::path::PathBuf;
use std::process::ExitCode;

/// A change that moves the run by less than this share of its time is not worth a verdict.
const NEGLIGIBLE: f64 = 0.001;
const MOST_FINDINGS: usize = 10;

/// The arguments of `diff`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run before the change: a journal, a run, a rocpd database or a saved JSON report
    old: PathBuf,
    /// The run after it
    new: PathBuf,
    /// Exit with status 1 if anything is slower per call by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    fail_above: Option<f64>,
    /// Another run of the old program; the difference between repeats counts as noise
    #[arg(long, value_name = "PATH")]
    also_old: Vec<PathBuf>,
    /// Another run of the new program
    #[arg(long, value_name = "PATH")]
    also_new: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn parse_percentage(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let number = text.strip_suffix('%').unwrap_or(text).trim_end();
    let may_be_thousands = number.split_once(',').is_some_and(|(_, rest)| rest.len() == 3);
    match number.replace(',', ".").parse::<f64>() {
        Ok(value) if may_be_thousands && value >= 1.0 => {
            Err(format!("write {}% or {value}%, whichever is meant", number.replace(',', "")))
        }
        Ok(value) if value > 0.0 && value < 1.0 && !text.ends_with('%') => {
            Err(format!("write {}% or {value}%, whichever is meant", (value * 1e6).round() / 1e4))
        }
        Ok(value) if value >= 0.0 && value.is_finite() => Ok(value / 100.0),
        _ => Err("expected a percentage, such as 10%".to_owned()),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inputs = || [&args.old, &args.new].into_iter().chain(&args.also_old).chain(&args.also_new);
    args.output.output.iter().try_for_each(|file| destination::check(file, inputs()))?;
    let load = |first, more: &Vec<PathBuf>| -> anyhow::Result<Vec<_>> {
        [first].into_iter().chain(more).map(|path: &PathBuf| side::load_report(path)).collect()
    };
    let reports = [load(&args.old, &args.also_old)?, load(&args.new, &args.also_new)?];
    let by_outermost = reports.iter().flatten().all(Report::knows_recursion);
    let [old, new] = reports.map(|reports| Side::new(&reports, by_outermost));
    let changes = changes(&old, &new);
    let did_the_same = old.progress == new.progress;
    anyhow::ensure!(
        args.fail_above.is_none() || !changes.is_empty() || !did_the_same,
        "{} and {} have no finished function or kernel in common, so there is nothing to check",
        args.old.display(),
        args.new.display()
    );
    let fails = |change: &&Change| {
        change.verdict == SLOWER
            && args.fail_above.is_some_and(|limit| change.comparison.change() > limit)
    };
    let failures: Vec<_> = changes.iter().filter(fails).collect();

    let title = format!("{} → {}", args.old.display(), args.new.display());
    let mut document = Document { title, ..Default::default() };
    let count = |verdict| changes.iter().filter(|change| change.verdict == verdict).count();
    document.fact(Column::count("slower", "slower"), count(SLOWER));
    document.fact(Column::count("faster", "faster"), count(FASTER));
    document.fact(Column::count("unchanged", "unchanged"), count(SAME));
    document.fact(Column::new("fail_above", "limit", Unit::Change), args.fail_above);
    let has_failed = !failures.is_empty() || args.fail_above.is_some() && !did_the_same;
    let result = if has_failed { "failed" } else { "passed" };
    document.fact(Column::text("result", "result"), args.fail_above.map(|_| result));
    if old.progress.max(new.progress) != Progress::default() {
        let (kind, ending) = match did_the_same {
            true => ("both_unfinished", "Only finished calls are compared."),
            false => ("unfinished_run", "They did not do the same work, so no check can pass."),
        };
        let [before, after] = [&old, &new].map(|side| in_words(side.progress));
        let text = format!("The new run {after}; the old one {before}. {ending}");
        document.finding(kind, if did_the_same { 0.0 } else { 2.0 }, text);
    }
    for change in failures.iter().take(MOST_FINDINGS) {
        document.finding("above_limit", 1.0, change.sentence());
    }
    if old.dropped > 0 || new.dropped > 0 {
        let text = format!("Events were dropped: {} before, {} after.", old.dropped, new.dropped);
        document.finding("dropped", 0.0, text);
    }
    if new.preempted > noise::BUSY {
        let share = Unit::percent(new.preempted);
        let text = format!(
            "The new run may have lost {share} of its time to other programs, which can hide a slowdown."
        );
        document.finding("busy_machine", 0.0, text);
    }
    document.tables = vec![
        changes_table(&changes),
        uncompared_table(&old, &new),
        only_in(
            "added",
            if did_the_same { "Added" } else { "Reached only in the new run" },
            &new,
            &old,
        ),
        only_in(
            "removed",
            if did_the_same { "Removed" } else { "Reached only in the old run" },
            &old,
            &new,
        ),
    ];
    args.output.write(document)?;
    Ok(ExitCode::from(u8::from(has_failed)))
}

fn in_words(Progress { program, helpers }: Progress) -> String {
    let words = |outcome| match outcome {
        Outcome::Finished => "finished",
        Outcome::ExitedInSpan => "exited inside a span",
        Outcome::Failed => "failed",
        Outcome::CutOff => "did not finish",
    };
    match helpers {
        Outcome::Finished => words(program).into(),
        _ => format!("{}, with another process that {}", words(program), words(helpers)),
    }
}

const SLOWER: &str = "slower";
const FASTER: &str = "faster";
const SAME: &str = "same";

struct Change<'a> {
    subject: Subject,
    name: &'a str,
    old: &'a Estimate,
    new: &'a Estimate,
    comparison: Comparison,
    verdict: &'static str,
}

impl Change<'_> {
    fn sentence(&self) -> String {
        let Comparison { statistic, old, new, .. } = self.comparison;
        format!(
            "`{}` ({}) is {} slower: its {statistic} went from {} to {}.",
            self.name,
            self.subject.label(),
            Unit::Share.of(self.comparison.change()),
            Unit::Nanoseconds.of(old),
            Unit::Nanoseconds.of(new),
        )
    }
}

/// The rows of both sides: real changes first, and the largest of those first.
fn changes<'a>(old_side: &'a Side, new_side: &'a Side) -> Vec<Change<'a>> {
    let compare = |(key, old): (&'a (Subject, String), &'a Estimate)| {
        let new = new_side.rows.get(key)?;
        let comparison = Comparison::of(old, new);
        let whole = if key.0 == Subject::Function { old_side.wall } else { old_side.device };
        let matters = (comparison.new - comparison.old).abs() * new.calls >= NEGLIGIBLE * whole;
        let verdict = match comparison.is_real && matters {
            true if comparison.new > comparison.old => SLOWER,
            true => FASTER,
            false => SAME,
        };
        Some(Change { subject: key.0, name: &key.1, old, new, comparison, verdict })
    };
    let mut changes: Vec<_> = old_side.rows.iter().filter_map(compare).collect();
    let rank = |change: &Change| match change.verdict {
        SLOWER => (2, change.comparison.change()),
        FASTER => (1, -change.comparison.change()),
        _ => (0, change.new.total),
    };
    changes.sort_by(|a, b| rank(b).0.cmp(&rank(a).0).then(rank(b).1.total_cmp(&rank(a).1)));
    changes
}

fn whole(value: f64) -> Cell {
    Cell::Integer(value.round() as u64)
}

fn changes_table(changes: &[Change]) -> Table {
    let mut table = Table::new(
        "changes",
        "Time per call",
        [
            Column::name("name", "name"),
            Column::text("verdict", "verdict"),
            Column::new("change", "change", Unit::Change),
            Column::time("old_ns", "old"),
            Column::time("new_ns", "new"),
            Column::new("noise", "noise", Unit::Share).if_room(),
            Column::text("kind", "kind").if_room(),
            Column::count("old_calls", "old calls").if_room(),
            Column::count("new_calls", "new calls").if_room(),
            Column::text("statistic", "by").if_room(),
            Column::time("old_total_ns", "old total").data_only(),
            Column::time("new_total_ns", "new total").data_only(),
        ],
    );
    for Change { subject, name, old, new, comparison, verdict } in changes {
        table.push([
            (*name).into(),
            (*verdict).into(),
            comparison.change().into(),
            whole(comparison.old),
            whole(comparison.new),
            comparison.noise.into(),
            subject.label().into(),
            whole(old.calls),
            whole(new.calls),
            comparison.statistic.into(),
            whole(old.total),
            whole(new.total),
        ]);
    }
    table
}

/// The functions that one side or both never returned from.
fn uncompared_table(old: &Side, new: &Side) -> Table {
    let columns = [Column::name("name", "name"), Column::text("side", "in")];
    let mut table = Table::new("unfinished", "Never finished, so not compared", columns);
    for name in old.unfinished.union(&new.unfinished) {
        let key = (Subject::Function, name.clone());
        let side = match [old, new]
            .map(|it| it.unfinished.contains(name) && !it.rows.contains_key(&key))
        {
            [true, true] => "both",
            [true, false] => "old",
            [false, true] => "new",
            [false, false] => continue,
        };
        table.push([name.as_str().into(), side.into()]);
    }
    table
}

fn only_in(key: &'static str, title: &'static str, side: &Side, other: &Side) -> Table {
    let mut table = Table::new(
        key,
        title,
        [
            Column::name("name", "name"),
            Column::text("kind", "kind"),
            Column::count("calls", "calls"),
            Column::time("total_ns", "total"),
            Column::time("mean_ns", "mean").if_room(),
        ],
    );
    for (key @ (subject, name), it) in &side.rows {
        let is_unfinished = *subject == Subject::Function && other.unfinished.contains(name);
        if *subject != Subject::FunctionOnDevice && !other.rows.contains_key(key) && !is_unfinished
        {
            table.push([
                name.as_str().into(),
                subject.label().into(),
                whole(it.calls),
                whole(it.total),
                whole(it.mean()),
            ]);
        }
    }
    table.sorted_by("total_ns")
}

#[cfg(test)]
mod tests {
    use super::parse_percentage;

    #[test]
    fn percentages_as_people_type_them() {
        for text in ["10%", "10", " 10 % ", "10.0%", "10,0 %", "+10%"] {
            assert_eq!(parse_percentage(text), Ok(0.1), "{text}");
        }
        assert_eq!(parse_percentage("0.5%"), Ok(0.005));
        assert_eq!(parse_percentage("0.1"), Err("write 10% or 0.1%, whichever is meant".into()));
        assert!(
            ["", "-5%", "NaN", "inf", "ten"].iter().all(|text| parse_percentage(text).is_err())
        );
    }
}
