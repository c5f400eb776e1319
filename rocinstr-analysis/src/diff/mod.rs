//! What got slower between two runs, beyond noise.

mod conditions;
mod judge;
mod noise;
mod paired;
mod samples;
mod side;

pub use side::Subject;

use crate::Error;
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::results::{Outcome, Results};
use judge::{Judge, Judgement};
use side::{Progress, Side};
use std::collections::{BTreeMap, BTreeSet};

/// A change this large is explained if it counts as the same, unless the limit is lower.
const LARGE: f64 = 0.1;
const MOST_FINDINGS: usize = 10;

/// Two sides compared.
pub struct Diff {
    /// What both sides have: the slower first, by the time that they add; then the faster.
    pub changes: Vec<Change>,
    /// The steady states' steps. They are among the changes only if they differ.
    step: Option<Change>,
    /// Old and new.
    progress: [Progress; 2],
    kernels: BTreeSet<String>,
    conditions: Vec<(&'static str, String)>,
    /// All but that of the changes.
    tables: Vec<Table>,
}

impl Diff {
    /// Compares two programs, each by one or more runs. A change must hold between every old run
    /// and every new one.
    pub fn new(old: &[Results], new: &[Results]) -> Self {
        let samples = samples::compare(old, new);
        let by_outermost = old.iter().chain(new).all(|it| it.recursion.is_some());
        let [old, new] = &[old, new].map(|runs| Side::new(runs, by_outermost));
        let mut changes = changes(old, new);
        let step = changes.iter().find(|it| it.subject == Subject::Step).cloned();
        changes.retain(|it| it.subject != Subject::Step || it.verdict != Verdict::Same);
        let kernels = old.rows.keys().chain(new.rows.keys()).filter(|it| it.0 == Subject::Kernel);
        let [added, removed] = match old.progress == new.progress {
            true => ["Added", "Removed"],
            false => ["Reached only in the new run", "Reached only in the old run"],
        };
        Self {
            changes,
            step,
            progress: [old.progress, new.progress],
            kernels: kernels.map(|(_, name)| name.to_string()).collect(),
            conditions: conditions::findings(old, new),
            tables: vec![
                samples::table(&samples),
                uncompared_table(old, new),
                only_in("added", added, new, old),
                only_in("removed", removed, old, new),
            ],
        }
    }

    /// Whether both sides got equally far, and nothing is slower by more than `limit`, where 0.1 is
    /// a tenth.
    pub fn passes(&self, limit: f64) -> Result<bool, Error> {
        if self.progress[0] != self.progress[1] {
            return Ok(false);
        }
        if self.changes.is_empty() {
            return Err(Error::NothingInCommon);
        }
        Ok(self.above(limit).next().is_none())
    }

    fn above(&self, limit: f64) -> impl Iterator<Item = &Change> {
        // A change that is real is still only measured to within a part of its noise.
        let is_above = move |it: &&Change| it.change - it.noise / 4.0 > limit;
        self.changes.iter().filter(|it| it.verdict == Verdict::Slower).filter(is_above)
    }

    /// Its findings and tables, with the result of [`passes`](Self::passes) if there is a limit.
    pub fn document(&self, title: impl Into<String>, limit: Option<f64>) -> Document {
        let Self { changes, progress: [old, new], .. } = self;
        let did_the_same = old == new;
        let mut document = Document::new(title);
        document.label_kernels(self.kernels.iter().map(String::as_str));
        let step =
            |of: fn(&Change) -> f64| self.step.as_ref().map_or(Cell::Empty, |it| whole(of(it)));
        document
            .fact(Column::time("old_step_ns", "old step"), step(|it| it.totals[0] / it.calls[0]));
        document
            .fact(Column::time("new_step_ns", "new step"), step(|it| it.totals[1] / it.calls[1]));
        let count = |verdict| changes.iter().filter(|change| change.verdict == verdict).count();
        document.fact(Column::count("slower", "slower"), count(Verdict::Slower));
        document.fact(Column::count("faster", "faster"), count(Verdict::Faster));
        document.fact(Column::count("unchanged", "unchanged"), count(Verdict::Same));
        document.fact(Column::new("fail_above", "limit", Unit::Change), limit);
        let result = |limit| if self.passes(limit).unwrap_or(false) { "passed" } else { "failed" };
        document.fact(Column::text("result", "result"), limit.map(result));
        if *old.max(new) != Progress::default() {
            let (kind, ending) = match did_the_same {
                true => ("both_unfinished", "Only finished calls are compared."),
                false => ("unfinished_run", "They did not do the same work, so no check can pass."),
            };
            let [before, after] = [old, new].map(|it| in_words(*it));
            let text = format!("The new run {after}; the old one {before}. {ending}");
            document.finding(kind, if did_the_same { 0.0 } else { 2.0 }, text);
        }
        for change in limit.into_iter().flat_map(|limit| self.above(limit)).take(MOST_FINDINGS) {
            document.finding("above_limit", 1.0, change.sentence(&document));
        }
        for (kind, text) in &self.conditions {
            document.finding(kind, 0.0, text.clone());
        }
        let large = limit.map_or(LARGE, |limit| limit.min(LARGE));
        if let Some(text) = self.excuses(large) {
            document.finding("counts_as_same", 0.0, text);
        }
        document.tables = vec![changes_table(changes, large)];
        document.tables.extend(self.tables.iter().cloned());
        document
    }

    /// Why the changes above `large` count as the same.
    fn excuses(&self, large: f64) -> Option<String> {
        let mut counts = BTreeMap::<_, u64>::new();
        let all =
            self.changes.iter().chain(self.step.iter().filter(|it| it.verdict == Verdict::Same));
        for excuse in all.filter(|it| it.change > large).filter_map(|it| it.excuse) {
            *counts.entry(excuse).or_default() += 1;
        }
        let large = Unit::percent(large);
        let start = match counts.values().sum::<u64>() {
            0 => return None,
            1 => format!("One time is over {large} longer and counts as the same"),
            count => format!("{count} times are over {large} longer and count as the same"),
        };
        let reason = |(excuse, count): (&Excuse, &u64)| match counts.len() {
            1 => excuse.words().1.to_owned(),
            _ => format!("for {count}, {}", excuse.words().1),
        };
        Some(format!("{start}: {}.", Vec::from_iter(counts.iter().map(reason)).join("; ")))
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
    /// There is no change, or it has an [`Excuse`].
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

/// Why a change counts as the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Excuse {
    /// The calls began before the steady state.
    StartUp,
    /// The host was waiting for a device.
    Waiting,
    /// The GPU's clocks differed by as much.
    Clocks,
    /// Another program seems to have used the GPU.
    SharedDevice,
    /// Other programs took the host's cores or slowed them.
    BusyMachine,
    /// The times vary by as much within a run, or between repeats.
    Noise,
    /// It moves the run by less than a thousandth of its time.
    Negligible,
    /// One run timed its graphs whole, so their work is in other rows.
    WholeGraphs,
}

impl Excuse {
    /// For a table, and for a sentence.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::StartUp => ("start-up", "the call began in the start-up (--within compares it)"),
            Self::Waiting => ("waits for GPU", "the host was waiting for the GPU"),
            Self::Clocks => ("clocks", "the GPU's clocks differed by as much"),
            Self::SharedDevice => ("shared GPU", "another program seems to have used the GPU"),
            Self::BusyMachine => ("busy machine", "the machine's speed varied by as much"),
            Self::Noise => ("noise", "the times vary by as much without a change"),
            Self::Negligible => ("too small", "the run moves by less than a thousandth"),
            Self::WholeGraphs => ("whole graphs", "one run timed its graphs whole"),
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
    /// Why that is [`Verdict::Same`].
    pub excuse: Option<Excuse>,
    /// The relative change, where 0.2 is a fifth slower.
    pub change: f64,
    /// The relative change that noise could explain.
    pub noise: f64,
    /// What the two times are: `lower quartile`, `median`, `mean` or `10th percentile`; or `time
    /// beside the others`, if the new one is corrected for the machine's speed.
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
        let subject = match self.subject {
            Subject::Step => "A step".into(),
            other => format!("`{}` ({})", document.readable(&self.name), other.label()),
        };
        format!(
            "{subject} is {} slower: its {} went from {} to {}.",
            Unit::Share.of(self.change),
            self.statistic,
            Unit::Nanoseconds.of(self.old_ns),
            Unit::Nanoseconds.of(self.new_ns),
        )
    }
}

fn changes(old_side: &Side, new_side: &Side) -> Vec<Change> {
    let pairs =
        old_side.runs.iter().flat_map(|old| new_side.runs.iter().map(move |new| (old, new)));
    let judges = Vec::from_iter(pairs.map(|(old, new)| Judge::new(old, new)));
    let compare = |(key, old): (&(Subject, &str), &noise::Measurement)| {
        let new = new_side.rows.get(key)?;
        let mut all = Vec::from_iter(judges.iter().filter_map(|judge| judge.row(key)));
        all.sort_by(|a, b| a.comparison.change().total_cmp(&b.comparison.change()));
        let Judgement { comparison, mut verdict, mut excuse } = *all.get(all.len() / 2)?;
        if let Some(other) = all.iter().find(|it| it.verdict != verdict) {
            (verdict, excuse) = (Verdict::Same, excuse.or(other.excuse).or(Some(Excuse::Noise)));
        }
        Some(Change {
            subject: key.0,
            name: key.1.to_owned(),
            verdict,
            excuse,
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
        Verdict::Slower if it.subject == Subject::Step => (4, 0.0),
        Verdict::Slower => (3, (it.new_ns - it.old_ns) * it.calls[1]),
        Verdict::Faster => (2, -it.change),
        Verdict::Same if it.change > LARGE && it.excuse != Some(Excuse::Negligible) => {
            (1, it.totals[1])
        }
        Verdict::Same => (0, it.totals[1]),
    };
    changes.sort_by(|a, b| rank(b).0.cmp(&rank(a).0).then(rank(b).1.total_cmp(&rank(a).1)));
    changes
}

fn whole(value: f64) -> Cell {
    Cell::Integer(value.round() as u64)
}

/// An excuse is given only for a change above `large`, either way.
fn changes_table(changes: &[Change], large: f64) -> Table {
    let mut table = Table::new(
        "changes",
        "Time per call",
        [
            Column::name("name", "name"),
            Column::text("verdict", "verdict"),
            Column::new("change", "change", Unit::Change),
            Column::time("old_ns", "old"),
            Column::time("new_ns", "new"),
            Column::text("why_same", "why the same"),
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
            it.excuse.filter(|_| it.change.abs() > large).map(|it| it.words().0).into(),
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
        let key = (Subject::Function, *name);
        let side = match [old, new]
            .map(|it| it.unfinished.contains(name) && !it.rows.contains_key(&key))
        {
            [true, true] => "both",
            [true, false] => "old",
            [false, true] => "new",
            [false, false] => continue,
        };
        table.push([(*name).into(), side.into()]);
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
        if matches!(subject, Subject::Function | Subject::Kernel)
            && !other.rows.contains_key(key)
            && !is_unfinished
        {
            table.push([
                (*name).into(),
                subject.label().into(),
                whole(it.calls),
                whole(it.total),
                whole(it.mean()),
            ]);
        }
    }
    table.sorted_by("total_ns")
}
