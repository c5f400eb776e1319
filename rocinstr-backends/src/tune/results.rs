//! What tuning found, as data, as a table and as CSV.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use super::Failure;
use crate::counters::{Counted, Counter, Reduce};
use rocinstr_formats::table::{self, Cell, Column, Table, Unit};

/// Every candidate on every problem. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// The counters that were asked for.
    pub counters: Vec<Counter>,
    /// By problem, then by candidate.
    pub outcomes: Vec<Outcome>,
}

/// One candidate on one problem.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The problem's place among those given.
    pub problem_index: usize,
    /// The candidate's.
    pub candidate_index: usize,
    /// The problem, as it displays.
    pub problem: String,
    /// The candidate, as it displays.
    pub candidate: String,
    /// The measurements, or why there are none.
    pub result: Result<Measured, Failed>,
}

/// Why a candidate has no measurements. It displays as its cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Failed(Arc<dyn Error + Send + Sync>);

impl Failed {
    /// The error that the benchmark or rocinstr returned; `downcast_ref` tells which.
    pub fn cause(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.0
    }
}

impl From<Failure> for Failed {
    fn from(cause: Failure) -> Self {
        Self(cause.into())
    }
}

/// The measurements of a candidate that worked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measured {
    /// The device time of one launch.
    pub times: Times,
    /// The counters of each kernel that one launch runs.
    pub kernels: Vec<Counted>,
}

/// Device times, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Times {
    /// How many launches were timed.
    pub launches: usize,
    /// Their median.
    pub median_ns: f64,
    /// The distance between their quartiles.
    pub spread_ns: f64,
    /// The shortest.
    pub min_ns: f64,
    /// The longest.
    pub max_ns: f64,
}

impl Times {
    /// Of one or more times.
    pub(super) fn of(mut times: Vec<f64>) -> Self {
        times.sort_by(f64::total_cmp);
        let quantile = |share| rocinstr_core::quantile::interpolated(&times, share);
        Self {
            launches: times.len(),
            median_ns: quantile(0.5),
            spread_ns: quantile(0.75) - quantile(0.25),
            min_ns: quantile(0.0),
            max_ns: quantile(1.0),
        }
    }
}

impl Measured {
    /// A counter's value for one launch. Over several kernels, only counts of events have one.
    pub fn value(&self, counter: &str) -> Option<f64> {
        let adds_up = self.kernels.first()?.reading(counter)?.counter.reduce == Reduce::Sum;
        let values = self.kernels.iter().map(|kernel| kernel.value(counter));
        (adds_up || self.kernels.len() == 1).then(|| values.sum())?
    }
}

impl Results {
    /// The candidate with the least median time on a problem, among those that worked.
    pub fn fastest(&self, problem_index: usize) -> Option<&Outcome> {
        fastest(self.outcomes.iter().filter(|outcome| outcome.problem_index == problem_index))
    }

    /// Writes a header and a row for each outcome. A cell with no value is empty.
    pub fn write_csv(&self, out: impl io::Write) -> io::Result<()> {
        let Table { columns, rows, .. } = &self.table();
        table::write_csv(columns.iter().map(|column| &*column.key), rows, out)
    }

    fn table(&self) -> Table {
        let fixed = [
            Column::name("problem", "problem"),
            Column::name("candidate", "candidate"),
            Column::count("launches", "launches"),
            Column::time("median_ns", "median"),
            Column::time("spread_ns", "spread"),
            Column::time("min_ns", "min"),
            Column::time("max_ns", "max"),
        ];
        let counters = self.counters.iter().map(|counter| &counter.name);
        let values =
            counters.clone().map(|name| Column::new(name.clone(), name.clone(), Unit::Number));
        let columns = fixed.into_iter().chain(values).chain([Column::text("note", "note")]);
        let mut table = Table::new("outcomes", "Outcomes", columns);
        for problem in self.outcomes.chunk_by(|a, b| a.problem_index == b.problem_index) {
            let fastest = fastest(problem.iter()).map(|best| best.candidate_index);
            for outcome in problem {
                let measured = outcome.result.as_ref().ok();
                let times = measured.map(|Measured { times: t, .. }| {
                    [t.launches as f64, t.median_ns, t.spread_ns, t.min_ns, t.max_ns]
                        .map(|n| Some(n.round()))
                });
                let values = counters.clone().map(|name| measured?.value(name));
                let numbers = times.unwrap_or_default().into_iter().chain(values).map(Cell::from);
                let note = match &outcome.result {
                    Err(failure) => format!("failed: {failure}").into(),
                    Ok(_) => (fastest == Some(outcome.candidate_index)).then_some("fastest").into(),
                };
                let names = [&outcome.problem, &outcome.candidate].map(|name| name.as_str().into());
                table.push(names.into_iter().chain(numbers).chain([note]));
            }
        }
        table
    }
}

fn fastest<'a>(outcomes: impl Iterator<Item = &'a Outcome>) -> Option<&'a Outcome> {
    let timed = outcomes.filter_map(|one| Some((one.result.as_ref().ok()?.times.median_ns, one)));
    timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, outcome)| outcome)
}

impl fmt::Display for Results {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let table = self.table();
        table.excerpt(Some(0)).lines(usize::MAX).try_for_each(|line| writeln!(formatter, "{line}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn results() -> Results {
        let outcome =
            |candidate_index, candidate: &str, times: Result<Vec<f64>, Failure>| Outcome {
                problem_index: 0,
                candidate_index,
                problem: "1,024".into(),
                candidate: candidate.into(),
                result: times
                    .map(|times| Measured { times: Times::of(times), kernels: Vec::new() })
                    .map_err(Failed::from),
            };
        let outcomes = vec![
            outcome(0, "slow", Ok(vec![900.0, 10.0, 40.0, 20.0, 30.0])),
            outcome(1, "=quick()", Ok(vec![20.0, 24.0])),
            outcome(2, "\x1b[2J", Err("wrong at 3".into())),
        ];
        Results { counters: vec![Counter { name: "waves".into(), ..Counter::default() }], outcomes }
    }

    #[test]
    fn a_failure_keeps_its_type() {
        let failed = Failed::from(Failure::from(io::Error::from(io::ErrorKind::TimedOut)));
        assert_eq!(
            failed.cause().downcast_ref().map(io::Error::kind),
            Some(io::ErrorKind::TimedOut)
        );
    }

    #[test]
    fn the_table_marks_the_fastest_and_the_failed() {
        let expected = r"problem  candidate  launches  median  spread    min     max  note
1,024    slow              5   30 ns   20 ns  10 ns  900 ns
1,024    =quick()          2   22 ns    2 ns  20 ns   24 ns  fastest
1,024    \u{1b}[2J                                           failed: wrong at 3
";
        assert_eq!(results().to_string(), expected);
    }

    #[test]
    fn names_stay_text_in_a_spreadsheet() {
        let mut csv = Vec::new();
        results().write_csv(&mut csv).unwrap();
        let csv = String::from_utf8(csv).unwrap();
        assert_eq!(csv.lines().nth(2), Some("\"1,024\",'=quick(),2,22,2,20,24,,fastest"));
    }
}
