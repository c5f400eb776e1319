//! The run as a whole: its length, its processes, their notes, and what was dropped.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::estimated::Estimated;
use crate::report::section::{Reading, Section, Totals};
use crate::results::{self, Outcome, Results};
use rocinstr_core::format::Definition;
use rocinstr_core::reader::{Coverage, Error, Exit, Nanos};
use std::collections::{BTreeMap, BTreeSet};

/// Heavier than any share of the run: missing data qualifies every other finding.
const FIRST: f64 = 2.0;

#[derive(Default)]
pub struct Overview {
    extent: Option<(Nanos, Nanos)>,
    /// When the first process began, which may be before its journal and before time 0.
    began: Option<i128>,
    /// The longest of those of the processes that another profiler recorded.
    traced_ns: Option<u64>,
    processes: Vec<[Cell; 10]>,
    outcomes: Vec<results::Process>,
    is_end_unknown: bool,
    notes: BTreeSet<(String, String)>,
    /// By reason and key.
    losses: BTreeMap<(String, &'static str), u64>,
}

impl Overview {
    /// Starts from the journals of the run that cannot be read.
    pub fn new(unreadable: &[Error]) -> Self {
        let losses = unreadable
            .iter()
            .map(|error| ((format!("whole journals: {error}"), "journals"), 1))
            .collect();
        Self { losses, ..Self::default() }
    }
}

impl Section for Overview {
    fn end(&mut self, reading: &Reading, coverage: &Coverage) {
        let (process, info) = (reading.process, &reading.process.info);
        let (start, end) = self.extent.unwrap_or((process.start, process.end));
        self.extent = Some((start.min(process.start), end.max(process.end)));
        let seen = if reading.cut.is_whole() { process.first_seen } else { process.start };
        let began = i128::from(process.start.0) - i128::from(reading.unrecorded_ns());
        let began = began.min(seen.0.into());
        self.began = Some(self.began.map_or(began, |other| other.min(began)));
        self.traced_ns = self.traced_ns.max(reading.traced_ns());
        self.is_end_unknown |= !process.is_end_known();
        let exit = match process.exit {
            Exit::Abrupt if process.may_be_running() && !process.is_end_known() => "unknown".into(),
            exit => format!("{exit:?}"),
        };
        let time = if process.is_end_known() { Cell::Integer } else { Cell::AtLeast };
        let word = |word: String| Cell::from(word.to_lowercase());
        self.processes.extend((!reading.is_repeat()).then(|| {
            [
                reading.process_name().into(),
                info.host.as_str().into(),
                u64::from(info.pid).into(),
                time(process.end.since(process.start)),
                process.mode().name().into(),
                word(exit),
                process.status().map(u64::from).into(),
                process.signal().map(u64::from).into(),
                Outcome::of(process).key().into(),
                info.rank.map(u64::from).into(),
            ]
        }));
        self.outcomes.extend((!reading.is_repeat()).then(|| results::Process {
            name: reading.process_name(),
            rank: info.rank,
            outcome: Outcome::of(process),
        }));
        for definition in process.definitions.values() {
            if let Definition::Note { topic, text } = definition {
                self.notes.insert((topic.to_string(), text.to_string()));
            }
        }
        // A cut's own pass has counted what the timeline lacks, against the whole run's totals.
        let losses = if reading.cut.is_whole() { &coverage.losses } else { &process.losses };
        for loss in losses {
            add(self.losses.entry((loss.reason.clone(), loss.kind.key())).or_default(), loss.count);
        }
    }

    fn results(&self, totals: &Totals, results: &mut Results) {
        results.wall_ns =
            totals.within_ns.unwrap_or(self.recorded_ns().saturating_add(self.unrecorded_ns()));
        results.device_ns = totals.calls.device_ns;
        results.device_error_ns = totals.calls.estimated.error_ns;
        results.estimated_launches = totals.calls.estimated.untimed;
        results.dropped = self.dropped();
        results.processes = self.outcomes.clone();
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        self.write_facts(totals, report);
        let count = self.processes.len();
        let mut processes = Table::new(
            "processes",
            "Processes",
            [
                Column::name("name", "process"),
                Column::name("host", "host").if_room(),
                Column::text("pid", "pid").if_room(),
                Column::time("wall_ns", "wall"),
                Column::text("mode", "mode").if_room(),
                Column::text("exit", "exit"),
                Column::count("status", "status").if_room(),
                Column::count("signal", "signal").if_room(),
                Column::text("outcome", "outcome").data_only(),
                Column::text("rank", "rank").data_only(),
            ],
        );
        self.processes.into_iter().for_each(|row| processes.push(row));
        let mut notes = Table::new(
            "notes",
            "Notes",
            [Column::name("topic", "topic"), Column::new("text", "note", Unit::Sentence)],
        );
        let all = estimates(totals.calls.estimated).into_iter().chain(self.notes);
        all.for_each(|(topic, text)| notes.push([topic.into(), text.into()]));
        let mut losses = Table::new(
            "losses",
            "Dropped",
            [
                Column::count("count", "count"),
                Column::text("key", "key").data_only(),
                Column::new("reason", "what", Unit::Sentence),
            ],
        );
        for ((reason, key), &count) in &self.losses {
            losses.push([count.into(), (*key).into(), reason.as_str().into()]);
        }
        report.tables.extend([
            processes.showing(if count > 1 { 10 } else { 0 }),
            notes,
            losses.sorted_by("count"),
        ]);

        if let Some(((reason, _), &count)) = self.losses.iter().max_by_key(|&(_, count)| count) {
            let more = if self.losses.len() > 1 { ", and more" } else { "" };
            report.finding(
                "dropped",
                FIRST,
                format!("Dropped: {} {reason}{more}.", Unit::Count.of(count as f64)),
            );
        }
    }
}

/// The note that says which figures come from a sample.
fn estimates(it: Estimated) -> Option<(String, String)> {
    let [timed, all] =
        [it.launches.saturating_sub(it.untimed), it.launches].map(|it| Unit::Count.of(it as f64));
    let text = format!(
        "Device times are estimated from a sample: {timed} of this mode's {all} launches were \
         timed. Each is within its ± 19 times in 20, and shares and rates are off by as much. \
         Percentiles and the longest are the sample's. Counts are exact."
    );
    it.is_any().then(|| ("light".into(), text))
}

impl Overview {
    /// How long before the first journal began the first process did.
    fn unrecorded_ns(&self) -> u64 {
        let earlier =
            self.extent.zip(self.began).map(|((start, _), began)| i128::from(start.0) - began);
        earlier.and_then(|ns| ns.try_into().ok()).unwrap_or(0)
    }

    fn recorded_ns(&self) -> u64 {
        self.extent.map_or(0, |(start, end)| end.since(start))
    }

    fn dropped(&self) -> u64 {
        self.losses.values().copied().fold(0, u64::saturating_add)
    }

    fn write_facts(&self, totals: &Totals, report: &mut Document) {
        let Totals { calls, unannotated_ns, process_ns, .. } = totals;
        let spans = calls.functions.iter().map(|it| it.cost.calls).fold(0, u64::saturating_add);
        let share = |key, heading| Column::new(key, heading, Unit::Share);
        let unless_zero =
            |column: Column, value: u64| if value == 0 { column.data_only() } else { column };
        let (outside, unknown, device) =
            (calls.outside_device_ns, calls.unknown_device_ns, calls.device_ns);
        report.fact(Column::time("traced_ns", "traced"), self.traced_ns);
        let time = if self.is_end_unknown { Cell::AtLeast } else { Cell::Integer };
        let wall = self.traced_ns.map_or("wall", |_| "wall with the profiler's set-up");
        report.fact(Column::time("wall_ns", wall), time(totals.wall_ns));
        report.fact(
            Column::time("recorded_ns", "recorded"),
            (self.unrecorded_ns() > 0).then(|| self.recorded_ns()),
        );
        report.fact(unless_zero(Column::time("device_ns", "device"), device), device);
        let Estimated { error_ns, untimed, .. } = calls.estimated;
        report.fact(unless_zero(Column::time("device_error_ns", "±"), error_ns), error_ns);
        report.fact(Estimated::untimed_column(), untimed);
        report.fact(Column::count("spans", "spans"), spans);
        report.fact(
            share("outside_host_share", "unannotated on the main thread"),
            unannotated_ns.map(|ns| ns as f64 / *process_ns as f64),
        );
        report.fact(
            share("outside_device_share", "unannotated on device"),
            Cell::ratio(outside as f64, device as f64),
        );
        report.fact(
            Column::time("outside_device_ns", "unannotated device time").data_only(),
            outside,
        );
        report.fact(
            unless_zero(
                Column::time("unknown_device_ns", "device time with no known caller"),
                unknown,
            ),
            unknown,
        );
        report.fact(Column::count("dropped", "dropped"), self.dropped());
    }
}
