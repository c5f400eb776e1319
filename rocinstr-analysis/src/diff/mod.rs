//! What got slower between two runs, beyond noise.

mod noise;
mod samples;
mod side;

pub use side::Subject;

use crate::Error;
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::results::{Outcome, Results};
use noise::{Comparison, Estimate};
use side::{Progress, Side};
use std::collections::BTreeSet;

/// A change that moves the run by less than this share of its time is not worth a verdict.
const NEGLIGIBLE: f64 = 0.001;
const MOST_FINDINGS: usize = 10;

/// Two sides compared.
pub struct Diff {
    /// What both sides have: real changes first, and the largest of those first.
    pub changes: Vec<Change>,
    old: Side,
    new: Side,
    samples: Vec<Vec<Cell>>,
}

impl Diff {
    /// Compares two programs, each by one or more runs. The spread between repeats counts as noise.
    pub fn new(old: &[Results], new: &[Results]) -> Self {
        let samples = samples::compare(old, new);
        let by_outermost = old.iter().chain(new).all(|it| it.recursion.is_some());
        let [old, new] = [old, new].map(|runs| Side::new(runs, by_outermost));
        Self { changes: changes(&old, &new), old, new, samples }
    }

    /// Whether both sides got equally far, and nothing is slower by more than `limit`, where 0.1 is
    /// a tenth.
    pub fn passes(&self, limit: f64) -> Result<bool, Error> {
        if self.old.progress != self.new.progress {
            return Ok(false);
        }
        if self.changes.is_empty() {
            return Err(Error::NothingInCommon);
        }
        Ok(self.above(limit).next().is_none())
    }

    fn above(&self, limit: f64) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |it| it.verdict == Verdict::Slower && it.change > limit)
    }

    /// Its findings and tables, with the result of [`passes`](Self::passes) if there is a limit.
    pub fn document(&self, title: impl Into<String>, limit: Option<f64>) -> Document {
        let Self { changes, old, new, samples } = self;
        let did_the_same = old.progress == new.progress;
        let mut document = Document::new(title);
        let kernels = old.rows.keys().chain(new.rows.keys()).filter(|it| it.0 == Subject::Kernel);
        let kernels: BTreeSet<_> = kernels.map(|(_, name)| name.as_str()).collect();
        document.label_kernels(kernels.iter().copied());
        let count = |verdict| changes.iter().filter(|change| change.verdict == verdict).count();
        document.fact(Column::count("slower", "slower"), count(Verdict::Slower));
        document.fact(Column::count("faster", "faster"), count(Verdict::Faster));
        document.fact(Column::count("unchanged", "unchanged"), count(Verdict::Same));
        document.fact(Column::new("fail_above", "limit", Unit::Change), limit);
        let result = |limit| if self.passes(limit).unwrap_or(false) { "passed" } else { "failed" };
        document.fact(Column::text("result", "result"), limit.map(result));
        if old.progress.max(new.progress) != Progress::default() {
            let (kind, ending) = match did_the_same {
                true => ("both_unfinished", "Only finished calls are compared."),
                false => ("unfinished_run", "They did not do the same work, so no check can pass."),
            };
            let [before, after] = [old, new].map(|side| in_words(side.progress));
            let text = format!("The new run {after}; the old one {before}. {ending}");
            document.finding(kind, if did_the_same { 0.0 } else { 2.0 }, text);
        }
        for change in limit.into_iter().flat_map(|limit| self.above(limit)).take(MOST_FINDINGS) {
            document.finding("above_limit", 1.0, change.sentence(&document));
        }
        if old.dropped > 0 || new.dropped > 0 {
            let text =
                format!("Events were dropped: {} before, {} after.", old.dropped, new.dropped);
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
            changes_table(changes),
            samples::table(samples),
            uncompared_table(old, new),
            only_in(
                "added",
                if did_the_same { "Added" } else { "Reached only in the new run" },
                new,
                old,
            ),
            only_in(
                "removed",
                if did_the_same { "Removed" } else { "Reached only in the old run" },
                old,
                new,
            ),
        ];
        document
    }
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

/// What a change amounts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It takes longer, beyond noise.
    Slower,
    /// It takes less time, beyond noise.
    Faster,
    /// Noise could explain the change, or it is too small a part of the run to matter.
    Same,
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Same => "same",
        }
    }
}

/// The time per call of one function or kernel, before and after.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// What was measured.
    pub subject: Subject,
    /// Its name.
    pub name: String,
    /// What the change amounts to.
    pub verdict: Verdict,
    /// The relative change, where 0.2 is a fifth slower.
    pub change: f64,
    /// The relative change that noise could explain.
    pub noise: f64,
    /// What the two times are: `median`, `mean` or `10th percentile`.
    pub statistic: &'static str,
    /// The time before.
    pub old_ns: f64,
    /// The time after.
    pub new_ns: f64,
    /// The calls before and after.
    calls: [f64; 2],
    /// The sum of their times.
    totals: [f64; 2],
}

impl Change {
    fn sentence(&self, document: &Document) -> String {
        format!(
            "`{}` ({}) is {} slower: its {} went from {} to {}.",
            document.readable(&self.name),
            self.subject.label(),
            Unit::Share.of(self.change),
            self.statistic,
            Unit::Nanoseconds.of(self.old_ns),
            Unit::Nanoseconds.of(self.new_ns),
        )
    }
}

fn changes(old_side: &Side, new_side: &Side) -> Vec<Change> {
    let compare = |(key, old): (&(Subject, String), &Estimate)| {
        let new = new_side.rows.get(key)?;
        let comparison = Comparison::of(old, new);
        let whole = if key.0 == Subject::Function { old_side.wall } else { old_side.device };
        let matters = (comparison.new - comparison.old).abs() * new.calls >= NEGLIGIBLE * whole;
        let verdict = match comparison.is_real && matters {
            true if comparison.new > comparison.old => Verdict::Slower,
            true => Verdict::Faster,
            false => Verdict::Same,
        };
        Some(Change {
            subject: key.0,
            name: key.1.clone(),
            verdict,
            change: comparison.change(),
            noise: comparison.noise,
            statistic: comparison.statistic,
            old_ns: comparison.old,
            new_ns: comparison.new,
            calls: [old.calls, new.calls],
            totals: [old.total, new.total],
        })
    };
    let mut changes: Vec<_> = old_side.rows.iter().filter_map(compare).collect();
    let rank = |it: &Change| match it.verdict {
        Verdict::Slower => (2, it.change),
        Verdict::Faster => (1, -it.change),
        Verdict::Same => (0, it.totals[1]),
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
    for it in changes {
        table.push([
            it.name.as_str().into(),
            it.verdict.label().into(),
            it.change.into(),
            whole(it.old_ns),
            whole(it.new_ns),
            it.noise.into(),
            it.subject.label().into(),
            whole(it.calls[0]),
            whole(it.calls[1]),
            it.statistic.into(),
            whole(it.totals[0]),
            whole(it.totals[1]),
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
