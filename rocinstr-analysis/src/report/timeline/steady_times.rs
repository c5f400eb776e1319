//! What each call and launch took once the start-up was over. `diff` compares these.
//!
//! A row's calls are also summed up in [`PARTS`] parts, in the order that they ran. Two runs of one
//! program do the same work in each part, so what differs from part to part is noise.

use super::sketch::{Operation, Span};
use super::time_off::TimeOff;
use super::{Loop, Phases, Timeline, launch_queue};
use crate::report::distribution::Distribution;
use crate::results::{Measured, Part, SteadyTime};
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::reader::{Owner, PathId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

const PARTS: usize = 16;
/// More calls than this before the steady state, and none in it, are a loop of their own.
const MOST_START_UP_CALLS: f64 = 20.0;
/// In a long run, only what lasts this many ticks can be timed by them.
const LEAST_TICKS: u64 = 20;
/// Another program that shares a device holds it for about this long at the least.
const DEVICE_TURN_NS: u64 = 150_000;
/// The share of a function's time that may hide waits for a core, with those still counted as known.
const MOST_UNEXPLAINED: f64 = 0.03;

/// By name, over all processes.
#[derive(Default)]
pub struct SteadyTimes(BTreeMap<(Measured, String), Row>);

#[derive(Default)]
struct Row {
    parts: [Sum; PARTS],
    lengths: Distribution,
    start_up_calls: f64,
    held_calls: f64,
    interrupted_calls: u64,
    core_wait_ns: f64,
    unexplained_ns: f64,
    /// A process had too few of its calls in its sketch to say.
    is_unknown: bool,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    calls: f64,
    ns: f64,
    /// The lower quartile, times the calls.
    quick_ns: f64,
}

/// A call, a launch or a step.
#[derive(Clone, Copy, Default)]
struct Call {
    at: u64,
    ns: u64,
    /// How many it stands for.
    count: f64,
    /// It may have been blocked on a full launch queue.
    is_held: bool,
    /// What `ns` leaves out as a wait for a core, and the time that may hide more of that.
    core_wait_ns: u64,
    unexplained_ns: u64,
}

#[derive(Clone, Copy)]
struct StartUp {
    /// When the steady state began.
    end: u64,
    /// A row with more calls than this, all of them earlier, is measured by those.
    most_calls: f64,
}

impl Sum {
    fn add(&mut self, calls: &mut [Call]) {
        let count: f64 = calls.iter().map(|it| it.count).sum();
        calls.sort_unstable_by_key(|it| it.ns);
        let mut below = 0.0;
        let quartile = calls.iter().find(|it| {
            below += it.count;
            below >= count / 4.0
        });
        self.calls += count;
        self.ns += calls.iter().map(|it| it.ns as f64 * it.count).sum::<f64>();
        self.quick_ns += quartile.map_or(0.0, |it| it.ns as f64 * count);
    }
}

impl Row {
    fn total_ns(&self) -> f64 {
        self.parts.iter().map(|it| it.ns).sum()
    }

    fn add(&mut self, mut calls: Vec<Call>, StartUp { end: from, most_calls }: StartUp) {
        calls.sort_by_key(|it| it.at);
        let count = |calls: &[Call]| calls.iter().map(|it| it.count).sum::<f64>();
        let (early, late) = calls.split_at(calls.partition_point(|it| it.at < from));
        let is_own_loop = late.is_empty() && count(early) > most_calls;
        let from = if is_own_loop { 0 } else { from };
        self.start_up_calls += if is_own_loop { 0.0 } else { count(early) };
        // The warm-up keeps its place, so that parts match even if two runs' warm-ups do not.
        let numbered = if count(early) <= count(late) || is_own_loop { &calls } else { late };
        let (total, mut before) = (count(numbered), 0.0);
        let mut parts: [Vec<Call>; PARTS] = Default::default();
        for call in numbered {
            let part = ((before * PARTS as f64 / total) as usize).min(PARTS - 1);
            before += call.count;
            if call.at >= from && call.is_held {
                self.held_calls += call.count;
            } else if call.at >= from {
                self.lengths.add_many(call.ns, call.count);
                self.core_wait_ns += call.core_wait_ns as f64 * call.count;
                self.unexplained_ns += call.unexplained_ns as f64 * call.count;
                parts[part].push(*call);
            }
        }
        self.parts.iter_mut().zip(&mut parts).for_each(|(sum, calls)| sum.add(calls));
    }
}

impl SteadyTimes {
    pub fn add_process(&mut self, timeline: &Timeline, phases: &Phases) {
        let steady = phases.steady.as_ref();
        let from = steady.map_or(0, |it| it.repeats.window.start);
        // What a cut to some calls asks for is no start-up.
        let is_whole = timeline.reading.cut.within.is_empty();
        let start_up =
            StartUp { end: from, most_calls: if is_whole { MOST_START_UP_CALLS } else { 0.0 } };
        let calls = calls_by_function(timeline, from);
        if let Some(repeats) = steady.map(|it| &it.repeats).filter(|it| !it.is_overlapping) {
            let starts = step_starts(timeline, repeats, &calls);
            self.add_steps(timeline, repeats, &starts, start_up);
            self.add_device_times(timeline, repeats, &starts, &calls, start_up);
        }
        for (function, (calls, is_known)) in calls {
            let name = timeline.reading.calls.functions[function].name.clone();
            let row = self.0.entry((Measured::Function, name)).or_default();
            row.is_unknown |= !is_known;
            row.add(calls, start_up);
        }
        self.add_kernels(timeline, start_up);
    }

    fn add_kernels(
        &mut self,
        timeline @ Timeline { reading, sketch, .. }: &Timeline,
        start_up: StartUp,
    ) {
        let interrupted = interruptions(timeline, start_up.end);
        let mut by_id = FxHashMap::<_, Vec<_>>::default();
        for it in sketch.operations.iter().filter(|it| !it.is_set_aside) {
            let (ns, count) =
                (it.end.saturating_sub(it.start), sketch.stands_for(it.start, it.end));
            let call = Call { at: launched_at(it), ns, count, ..Call::default() };
            by_id.entry(it.id).or_default().extend((count > 0.0).then_some(call));
        }
        let mut by_name = BTreeMap::<_, (Vec<_>, u64)>::new();
        for (id, calls) in BTreeMap::from_iter(by_id) {
            if reading.process.operation(id).is_none_or(|it| it.kind == OperationKind::Kernel) {
                let all = by_name.entry(reading.process.operation_name(id)).or_default();
                all.0.extend(calls);
                all.1 += interrupted.get(&id).unwrap_or(&0);
            }
        }
        for (name, (calls, interrupted)) in by_name {
            let row = self.0.entry((Measured::Kernel, name)).or_default();
            row.interrupted_calls += interrupted;
            row.is_unknown |= !is_well_sampled(&calls);
            row.add(calls, start_up);
        }
    }

    /// A host that runs ahead of its device has steps of any length. So with a device, a step runs
    /// from the start of its first operation to that of the next step's.
    fn add_steps(
        &mut self,
        timeline: &Timeline,
        repeats: &Loop,
        starts: &[u64],
        start_up: StartUp,
    ) {
        let launches = launches(timeline);
        let on_device = |pair: &[u64]| {
            let first = launches.get(launches.partition_point(|it| it.0 < pair[0]))?;
            (first.0 < pair[1]).then_some(first.1)
        };
        let times: Option<Vec<_>> = starts.windows(2).map(on_device).collect();
        let times = times.as_deref().unwrap_or(starts);
        let step = |(&at, pair): (&u64, &[u64])| Call {
            at,
            ns: timeline.clock.between(pair[0], pair[1]),
            count: 1.0,
            ..Call::default()
        };
        let row = self.0.entry((Measured::Step, repeats.name.clone())).or_default();
        row.add(starts.iter().zip(times.windows(2)).map(step).collect(), start_up);
    }

    /// The device time of all that each function launched, in parts of whole steps.
    fn add_device_times(
        &mut self,
        timeline: &Timeline,
        repeats: &Loop,
        starts: &[u64],
        calls: &ByFunction,
        start_up: StartUp,
    ) {
        let Timeline { reading, sketch, .. } = timeline;
        let (from, end) =
            (repeats.window.start, repeats.host_end.saturating_add(1).max(repeats.window.start));
        let steps = starts.len().saturating_sub(1);
        let bounds: [u64; PARTS + 1] =
            std::array::from_fn(|part| match starts.get(part * steps / PARTS) {
                _ if part == PARTS => end,
                Some(start) => from.max(*start).min(end),
                None => from + (end - from) / PARTS as u64 * part as u64,
            });
        let steps_in = |from: u64, to: u64| match starts.is_empty() {
            true => (to - from) as f64,
            false => starts.iter().filter(|start| (from..to).contains(start)).count() as f64,
        };
        let shares = bounds.windows(2).map(|it| steps_in(it[0], it[1]) / steps_in(from, end));
        let shares = Vec::from_iter(shares);

        // By path: the time in the start-up, and then in each part.
        let mut paths = BTreeMap::<PathId, [f64; PARTS + 1]>::new();
        for it in sketch.operations.iter().filter(|it| !it.is_set_aside) {
            let Some(Owner::Path(path)) = it.launch.map(|launch| launch.owner) else { continue };
            let place = bounds.partition_point(|bound| *bound <= launched_at(it));
            if let Some(sum) = paths.entry(path).or_default().get_mut(place) {
                *sum +=
                    it.end.saturating_sub(it.start) as f64 * sketch.stands_for(it.start, it.end);
            }
        }
        let (functions, mut sums) = (outer_functions(timeline), BTreeMap::new());
        let add = |sums: &mut [f64; PARTS + 1], more: [f64; PARTS + 1]| {
            sums.iter_mut().zip(more).for_each(|(sum, ns)| *sum += ns);
        };
        while let Some((path, times)) = paths.pop_last() {
            let caller = reading.process.path(path).parent.filter(|parent| *parent < path);
            caller.into_iter().for_each(|caller| add(paths.entry(caller).or_default(), times));
            functions[path.0 as usize]
                .into_iter()
                .for_each(|it| add(sums.entry(it).or_default(), times));
        }
        let paths = reading.process.paths.iter().zip(&functions);
        let in_graphs =
            BTreeSet::from_iter(paths.filter_map(|(path, it)| it.filter(|_| path.in_graph)));
        for (function, [start_up_ns, times @ ..]) in sums {
            let name = reading.calls.functions[function].name.clone();
            let row = self.0.entry((Measured::FunctionOnDevice, name)).or_default();
            let own = calls.get(&function).map_or(&[][..], |(calls, _)| calls);
            let count =
                |of: &dyn Fn(&&Call) -> bool| own.iter().filter(of).map(|it| it.count).sum::<f64>();
            let [early, steady] =
                [count(&|it| it.at < from), count(&|it| (from..end).contains(&it.at))];
            // One that is called in few steps has no even share of each part.
            let is_in_most_steps = steady >= repeats.steps as f64 / 2.0 && is_well_sampled(own);
            let is_early_only =
                early == count(&|_| true) && (1.0..=start_up.most_calls).contains(&early);
            // The calls of one in a graph are its captures, which do not say when its work ran.
            row.is_unknown |= !is_in_most_steps && !is_early_only || in_graphs.contains(&function);
            row.start_up_calls += if start_up_ns > 0.0 || is_early_only { early } else { 0.0 };
            for (part, ns) in times.into_iter().enumerate().filter(|_| is_in_most_steps) {
                let sum = &mut row.parts[part];
                sum.calls += steady * shares[part];
                (sum.ns, sum.quick_ns) = (sum.ns + ns, sum.quick_ns + ns);
            }
        }
    }

    pub fn rows(&self) -> Vec<SteadyTime> {
        let part = |it: &Sum| {
            let [quick_ns, mean_ns] = [it.quick_ns, it.ns].map(|ns| (ns / it.calls).round() as u64);
            (it.calls > 0.0).then_some(Part { quick_ns, mean_ns })
        };
        let row = |((kind, name), it): (&(Measured, String), &Row)| SteadyTime {
            name: name.clone(),
            kind: *kind,
            calls: it.parts.iter().map(|it| it.calls).sum::<f64>().round() as u64,
            total_ns: it.total_ns().round() as u64,
            core_wait_ns: (*kind == Measured::Function
                && it.unexplained_ns <= MOST_UNEXPLAINED * it.total_ns())
            .then_some(it.core_wait_ns.round() as u64),
            start_up_calls: it.start_up_calls.round() as u64,
            held_calls: it.held_calls.round() as u64,
            interrupted_calls: it.interrupted_calls,
            parts: it.parts.iter().map(part).collect(),
            spread: it.lengths.spread(),
        };
        self.0.iter().filter(|(_, it)| !it.is_unknown).map(row).collect()
    }
}

/// Each function's outermost calls, and whether they can be trusted.
type ByFunction = BTreeMap<usize, (Vec<Call>, bool)>;

/// Whether these are all the calls, or a sample with enough in each part.
fn is_well_sampled(calls: &[Call]) -> bool {
    calls.len() >= 20 * PARTS || !calls.is_empty() && calls.iter().all(|it| it.count == 1.0)
}

fn launched_at(operation: &Operation) -> u64 {
    operation.launch.map_or(operation.start, |launch| launch.at.0)
}

/// When each operation was launched and when it started, by the first.
fn launches(timeline: &Timeline) -> Vec<(u64, u64)> {
    let mut all =
        Vec::from_iter(timeline.sketch.operations.iter().map(|it| (launched_at(it), it.start)));
    all.sort_unstable();
    all
}

/// By operation, the launches after `from` that another program seems to have got in the way of.
fn interruptions(Timeline { sketch, .. }: &Timeline, from: u64) -> FxHashMap<Id, u64> {
    let length = |it: &Operation| it.end.saturating_sub(it.start);
    let steady = sketch.operations.iter().filter(|it| !it.is_set_aside && it.start >= from);
    let mut alike = Vec::from_iter(steady.map(|it| (it.id, it.shape, length(it))));
    alike.sort_unstable();
    let mut counts = FxHashMap::<Id, u64>::default();
    // Those that took far longer than nearly all of their shape.
    for alike in alike.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let usual = alike[alike.len() * 8 / 10].2;
        let limit = usual.saturating_add(DEVICE_TURN_NS.max(usual / 2));
        *counts.entry(alike[0].0).or_default() +=
            alike.iter().filter(|it| it.2 > limit).count() as u64;
    }
    // And those that waited on a free device, though the host had gone on to its next launch.
    for on_device in
        sketch.operations.chunk_by(|a, b| a.device == b.device).filter(|_| sketch.is_exact())
    {
        let mut free_from = from;
        for (it, next) in on_device.iter().zip(&on_device[1..]) {
            let is_late =
                it.start.saturating_sub(free_from.max(launched_at(next))) > DEVICE_TURN_NS;
            *counts.entry(it.id).or_default() += u64::from(is_late);
            free_from = free_from.max(it.end);
        }
    }
    counts
}

/// By path: its function, if that is an annotation and it is in no other call of it.
fn outer_functions(Timeline { reading, .. }: &Timeline) -> Vec<Option<usize>> {
    let paths = reading.calls.nodes_of_process().zip(reading.calls.outer_of_process());
    let functions = paths.map(|(node, is_outer)| Some(node.filter(|_| is_outer)?.function));
    functions.map(|it| it.filter(|it| reading.calls.functions[*it].is_annotation())).collect()
}

/// A call's time leaves out its waits for a device, another process or a core.
fn calls_by_function(timeline: &Timeline, from: u64) -> ByFunction {
    let Timeline { reading, sketch, .. } = timeline;
    let (functions, off) = (outer_functions(timeline), TimeOff::of(timeline));
    let backlog = Backlog::of(timeline);

    let mut by_function = ByFunction::new();
    for span @ &Span { start, end, path, .. } in sketch.spans.iter().chain(&sketch.futures) {
        let Some(function) = functions[path.0 as usize].filter(|_| span.is_whole) else { continue };
        let (calls, is_known) = by_function.entry(function).or_insert((Vec::new(), true));
        let length = end.saturating_sub(start);
        let is_timed = sketch.is_exact()
            || !off.has_waits(path)
            || start < from
            || length / LEAST_TICKS >= sketch.spacing;
        *is_known &= is_timed && !reading.is_lengthened(path);
        let (count, is_held) = (sketch.stands_for(start, end), backlog.holds(start, end));
        let (core_wait_ns, unexplained_ns) = (off.for_core(span), off.unexplained(span));
        let ns = length.saturating_sub(off.waited(span)).saturating_sub(core_wait_ns);
        calls.push(Call { at: start, ns, count, is_held, core_wait_ns, unexplained_ns });
    }
    by_function.values_mut().for_each(|(calls, is_known)| *is_known &= is_well_sampled(calls));
    by_function
}

/// When each step began, the warm-up's too, and when the last ended. Empty unless the sketch has all.
fn step_starts(timeline: &Timeline, repeats: &Loop, calls: &ByFunction) -> Vec<u64> {
    let Timeline { reading, sketch, .. } = timeline;
    let by_function =
        calls.iter().find(|(it, _)| reading.calls.functions[**it].name == repeats.name);
    let mut starts = match by_function {
        Some((_, (calls, _))) => Vec::from_iter(calls.iter().map(|it| it.at)),
        None => {
            let ids = reading.process.work_totals.iter().map(|it| it.operation);
            let mut ids = Vec::from_iter(ids);
            ids.sort_unstable();
            ids.dedup();
            ids.retain(|id| reading.process.operation_name(*id) == repeats.name);
            sketch.operations.iter().filter(|it| ids.contains(&it.id)).map(launched_at).collect()
        }
    };
    starts.sort_unstable();
    starts.dedup();
    let is_whole = starts.len() as u64 == repeats.warm_up_steps.saturating_add(repeats.steps);
    let is_timed = sketch.is_exact()
        || (repeats.typical.end - repeats.typical.start) / LEAST_TICKS >= sketch.spacing;
    starts.push(repeats.host_end.saturating_add(1));
    if is_whole && is_timed && starts.is_sorted() { starts } else { Vec::new() }
}

/// How far the host is ahead of the device.
struct Backlog {
    launches: Vec<(u64, u64)>,
    /// A launch that waits this long to start has a queue before it that may be full.
    least_delay: u64,
    spacing: u64,
}

impl Backlog {
    fn of(timeline: &Timeline) -> Self {
        let least_delay = launch_queue::least_delay(timeline.reading) as u64;
        Self { launches: launches(timeline), least_delay, spacing: timeline.sketch.spacing }
    }

    /// Whether the last launch in a call, on any thread, had such a queue before it.
    fn holds(&self, start: u64, end: u64) -> bool {
        let last = self.launches[..self.launches.partition_point(|it| it.0 <= end)].last();
        last.is_some_and(|&(at, begun)| {
            at.saturating_add(self.spacing) > start && begun.saturating_sub(at) > self.least_delay
        })
    }
}
