//! Device work that had been launched and had not ended: which kernel hung or failed, and what was
//! queued behind it.

use super::finding::{grouped, listed};
use super::places;
use crate::document::{Column, Document, Table, Unit};
use crate::report::calls::{OUTSIDE, UNKNOWN, add};
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Exit, InFlight as Entry, Nanos, Owner, Process, Samples};
use std::collections::HashMap;

/// Heavier than how the process ended, since this is why.
const FIRST: f64 = 4.0;
/// After how the process ended, and before what was dropped.
const UNEXPLAINED: f64 = 2.5;
/// A launch that has run for less than this, or than twice its longest, is only running.
const SHORTEST_HANG_NS: u64 = 100_000_000;
/// How many launches a finding spells out. The table has them all.
const MOST_NAMED: usize = 4;
const MOST_NATIVE_FRAMES: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum State {
    Faulted,
    Running,
    Queued,
}

/// What launches have in common, if they share a row.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Launches {
    state: State,
    /// If not, the device did not say: a faulted or running one is a candidate, and a queued one
    /// may have run.
    is_certain: bool,
    name: String,
    function: String,
    /// Outermost first.
    stack: Vec<(String, usize)>,
    /// As `stream 7 of GPU 0`; `None` where that was not known yet.
    queue: Option<String>,
    error: Option<String>,
    running_ns: Option<u64>,
    is_hung: bool,
}

/// What a queue had got to.
#[derive(Clone, Copy, Default)]
struct Head {
    /// Whether that is one launch, and not several candidates.
    is_certain: bool,
    running_ns: Option<u64>,
    is_hung: bool,
}

impl Head {
    fn of(entries: &[&Entry], longest_ns: &HashMap<Id, u64>) -> Self {
        let is_certain = entries.len() == 1;
        let running_ns = entries.iter().filter_map(|it| it.running_ns()).min();
        // Candidates may have spent the time running one after another.
        let usual_ns = entries.iter().map(|it| {
            let longest = longest_ns.get(&it.operation).copied().unwrap_or(0);
            longest.saturating_mul(if is_certain { 1 } else { it.count })
        });
        let limit = usual_ns.fold(0, u64::saturating_add).saturating_mul(2);
        Self { is_certain, running_ns, is_hung: running_ns >= Some(SHORTEST_HANG_NS.max(limit)) }
    }
}

struct Row {
    launches: Launches,
    count: u64,
    latest: Nanos,
}

#[derive(Default)]
pub struct InFlight {
    rows: Vec<Row>,
    /// Each process's errors, and whether a launch is blamed for it.
    faults: Vec<(String, bool)>,
    has_died_with_some: bool,
}

impl Section for InFlight {
    fn begin(&mut self, reading: &Reading) {
        let process = reading.process;
        let entries = &process.in_flight;
        let has_stacks = entries.iter().any(|it| it.stack.is_some());
        let samples = has_stacks.then(|| process.samples().ok().flatten()).flatten();
        let is_first = |it: &&Entry| it.running.is_some() || it.fault.is_some();
        let longest_ns = longest_runs(process);
        let by_queue = grouped(entries.iter().filter(is_first).map(|it| (it.queue, it)));
        let heads: HashMap<_, _> =
            by_queue.into_iter().map(|(queue, all)| (queue, Head::of(&all, &longest_ns))).collect();
        let mut suspects = HashMap::<Id, usize>::new();
        entries
            .iter()
            .filter_map(|it| it.fault)
            .for_each(|it| *suspects.entry(it).or_default() += 1);
        let errors: HashMap<_, _> = process.faults().collect();

        let mut rows = Vec::new();
        for entry in entries {
            let head = heads.get(&entry.queue).copied().unwrap_or_default();
            let queued = Launches {
                is_certain: head.is_certain,
                ..Launches::queued(reading, samples.as_ref(), entry)
            };
            let first = match (entry.fault, entry.running) {
                (Some(fault), _) => Some(Launches {
                    state: State::Faulted,
                    is_certain: suspects[&fault] == 1,
                    error: errors.get(&fault).map(|it| (*it).to_owned()),
                    ..queued.clone()
                }),
                (None, Some(_)) => {
                    let Head { running_ns, is_hung, .. } = head;
                    Some(Launches { state: State::Running, running_ns, is_hung, ..queued.clone() })
                }
                (None, None) => None,
            };
            let behind = entry.count - u64::from(first.is_some());
            rows.extend(first.map(|first| (first, (1, entry.latest))));
            rows.extend((behind > 0).then_some((queued, (behind, entry.latest))));
        }
        self.has_died_with_some |= !rows.is_empty() && process.exit != Exit::Running;
        self.rows.extend(grouped(rows.into_iter()).into_iter().map(|(launches, parts)| Row {
            launches,
            count: parts.iter().map(|it| it.0).fold(0, u64::saturating_add),
            latest: parts.iter().map(|it| it.1).max().unwrap_or_default(),
        }));
        let faults = process.faults().map(|(id, error)| (error.into(), suspects.contains_key(&id)));
        self.faults.extend(faults);
    }

    fn write(mut self: Box<Self>, _: &Totals, report: &mut Document) {
        self.rows.sort_by_key(|row| (row.launches.state, !row.launches.is_hung, row.latest));
        let mut count = 0;
        self.rows.iter().for_each(|row| add(&mut count, row.count));
        let column = Column::count("in_flight", "in flight");
        report.fact(if count == 0 { column.data_only() } else { column }, count);

        let (fault, hang) = (self.fault(report), self.hang(report));
        let is_explained = fault.is_some() || hang.is_some();
        fault.into_iter().for_each(|text| report.finding("gpu_fault", FIRST + 1.0, text));
        hang.into_iter().for_each(|text| report.finding("gpu_hang", FIRST, text));
        if self.has_died_with_some && !is_explained {
            let (count, names) = (launches(count), names(self.rows.iter(), report));
            let text = format!(
                "{count} had not been seen to end: {names}. The table `in_flight` has their callers."
            );
            report.finding("in_flight", UNEXPLAINED, text);
        }
        report.tables.push(self.table());
    }
}

impl InFlight {
    fn fault(&self, report: &Document) -> Option<String> {
        let failed = self.rows.iter().filter(|it| it.launches.state == State::Faulted);
        let mut sentences = Vec::new();
        let by_error = failed.map(|it| ((&it.launches.error, it.launches.is_certain), it));
        for ((error, is_certain), rows) in grouped(by_error) {
            let error = error.as_deref().unwrap_or("an error");
            if is_certain {
                let described = rows.iter().take(MOST_NAMED).map(|it| describe(&[it], report));
                sentences.extend(described.map(|launch| format!("{launch}, failed with {error}.")));
                sentences.extend(more(rows.len()));
            } else {
                let candidates = candidates(&rows, report);
                sentences.push(format!(
                    "The GPU failed with {error}, and does not say in which of these: {candidates}"
                ));
            }
        }
        let unblamed = self.faults.iter().filter(|it| !it.1).map(|it| (&it.0, ()));
        sentences.extend(grouped(unblamed).into_iter().map(|(error, _)| {
            format!("The GPU failed with {error}, when no recorded launch was unfinished.")
        }));
        self.with_queued(sentences, report)
    }

    fn hang(&self, report: &Document) -> Option<String> {
        let hung = self.rows.iter().filter(|it| it.launches.is_hung).enumerate();
        // The candidates of a queue share a sentence.
        let hung = grouped(hung.map(|(index, row @ Row { launches: it, .. })| {
            ((it.is_certain.then_some(index), &it.queue, it.running_ns), row)
        }));
        let sentence = |(_, rows): &(_, Vec<&Row>)| {
            let Launches { is_certain, running_ns, .. } = rows[0].launches;
            let time = Unit::Nanoseconds.of(running_ns.unwrap_or(0) as f64);
            match is_certain {
                true => format!("{}, had not ended after {time}.", describe(rows, report)),
                false => format!(
                    "One of these had not ended after {time}, and the GPU does not say which: {}",
                    candidates(rows, report)
                ),
            }
        };
        self.with_queued(
            hung.iter().take(MOST_NAMED).map(sentence).chain(more(hung.len())).collect(),
            report,
        )
    }

    /// Some sentences, if there are any, and what they leave to the table.
    fn with_queued(&self, mut sentences: Vec<String>, report: &Document) -> Option<String> {
        sentences.first()?;
        let queued = self.rows.iter().filter(|it| it.launches.state == State::Queued);
        let (behind, unknown): (Vec<_>, Vec<_>) = queued.partition(|it| it.launches.is_certain);
        let count =
            |rows: &[&Row]| launches(rows.iter().map(|it| it.count).fold(0, u64::saturating_add));
        if !behind.is_empty() {
            sentences
                .push(format!("The table `in_flight` has the {} queued behind.", count(&behind)));
        }
        if !unknown.is_empty() {
            let (count, names) = (count(&unknown), names(unknown.into_iter(), report));
            sentences.push(format!(
                "Of {count} more, the device does not say whether they ran: {names}."
            ));
        }
        Some(sentences.join(" "))
    }

    fn table(&self) -> Table {
        let columns = [
            Column::name("name", "work"),
            Column::name("function", "function"),
            Column::count("launches", "launches"),
            Column::text("state", "state"),
            Column::text("certain", "certain"),
            Column::time("running_ns", "for").if_room(),
            Column::name("queue", "queue").if_room(),
            Column::name("stack", "stack").if_room(),
            Column::text("error", "error").data_only(),
        ];
        let mut table = Table::new("in_flight", "In flight at the end", columns);
        for Row { launches: it, count, .. } in &self.rows {
            let state = match it.state {
                State::Faulted => "faulted",
                State::Running => "running",
                State::Queued => "queued",
            };
            table.push([
                it.name.as_str().into(),
                it.function.as_str().into(),
                (*count).into(),
                state.into(),
                if it.is_certain { "yes" } else { "no" }.into(),
                it.running_ns.into(),
                it.queue.as_deref().into(),
                places::stack(&it.stack, "").into(),
                it.error.as_deref().into(),
            ]);
        }
        table
    }
}

impl Launches {
    fn queued(reading: &Reading, samples: Option<&Samples>, entry: &Entry) -> Self {
        let process = reading.process;
        let mut stack = match entry.owner {
            Owner::Path(path) => places::frames(process, places::callers(process, path)),
            _ => Vec::new(),
        };
        let mut function = reading.calls.caller(entry.owner).to_owned();
        let frame = samples.zip(entry.stack).and_then(|(it, id)| Some((it, it.launch_stack(id)?)));
        if let Some((samples, frame)) = frame.filter(|_| stack.is_empty()) {
            let shown = samples.shown(frame).take(MOST_NATIVE_FRAMES);
            stack = shown.map(|frame| (samples.function(frame).name.to_string(), 1)).collect();
            function = stack.first().map_or(function, |(name, _)| name.clone());
            stack.reverse();
        }
        let queue = process.queue(entry.queue);
        Self {
            state: State::Queued,
            is_certain: false,
            name: process.operation_name(entry.operation),
            function,
            stack,
            queue: queue.map(|it| format!("{} of {}", it.name, reading.device_name(it.device))),
            error: None,
            running_ns: None,
            is_hung: false,
        }
    }
}

/// The end of a sentence that lists launches of which one is at fault. Many are told by queue.
fn candidates(rows: &[&Row], report: &Document) -> String {
    let parts: Vec<Vec<_>> = match rows.len() {
        ..=MOST_NAMED => rows.iter().map(|it| vec![*it]).collect(),
        _ => {
            let by_queue = grouped(rows.iter().map(|it| (&it.launches.queue, *it)));
            by_queue.into_iter().map(|(_, rows)| rows).collect()
        }
    };
    let described = Vec::from_iter(parts.iter().take(MOST_NAMED).map(|it| describe(it, report)));
    let more = more(parts.len()).map(|more| format!(" {more}"));
    format!("{}.{}", described.join("; or "), more.unwrap_or_default())
}

/// Some launches of one queue: their names, the callers that all have, and where those part.
fn describe(rows: &[&Row], report: &Document) -> String {
    let (first, all) = (&rows[0].launches, || rows.iter().map(|it| &it.launches));
    let is_common = |depth: &usize| all().all(|it| it.stack.get(*depth) == first.stack.get(*depth));
    let common = &first.stack[..(0..first.stack.len()).take_while(is_common).count()];
    let is_alike = all().all(|it| it.stack == common && it.function == first.function);
    let functions = grouped(all().map(|it| (&it.function, ())));
    let functions = listed(functions.iter().map(|(name, _)| format!("`{name}`")));
    let stack = places::stack(common, "`");
    let from = match &*first.function {
        _ if !is_alike && common.is_empty() => format!("from {functions}"),
        _ if !is_alike => format!("under {stack}, from {functions}"),
        UNKNOWN => "by an unknown caller".into(),
        OUTSIDE if common.is_empty() => "outside any annotation".into(),
        _ => format!("from {stack}"),
    };
    let on = first.queue.as_ref().map(|queue| format!(" on {queue}")).unwrap_or_default();
    format!("{}, launched{on} {from}", names(rows.iter().copied(), report))
}

fn names<'a>(rows: impl Iterator<Item = &'a Row>, report: &Document) -> String {
    let labels = grouped(rows.map(|it| (report.label(&it.launches.name), ())));
    listed(labels.iter().map(|(label, _)| format!("`{label}`")))
}

/// By operation.
fn longest_runs(process: &Process) -> HashMap<Id, u64> {
    let mut longest = HashMap::new();
    for total in process.work_totals.iter().filter(|_| !process.in_flight.is_empty()) {
        let ns: &mut u64 = longest.entry(total.operation).or_default();
        *ns = total.max_ns.max(*ns);
    }
    longest
}

fn launches(count: u64) -> String {
    format!("{} launch{}", Unit::Count.of(count as f64), if count == 1 { "" } else { "es" })
}

fn more(count: usize) -> Option<String> {
    (count > MOST_NAMED).then(|| format!("There are {} more.", count - MOST_NAMED))
}
