//! Finds a process's repeating step, and how many of the first were warm-up.
//!
//! The totals name a few candidates: the outermost functions that are called again and again, or
//! kernels if there is none. The pass over the journal notes their calls. The candidate whose regular
//! calls cover the most time marks the step, which runs from one of its calls to the next.

use super::Timeline;
use crate::report::distribution::Distribution;
use crate::report::section::Reading;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Id, OperationKind, SiteDefinition};
use rocinstr_core::reader::{Owner, PathId, Work};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// One to warm up, and three that can be compared.
const LEAST_STEPS: u64 = 4;
const MOST_CANDIDATES: usize = 6;
/// The warm-up is looked for among this many of the first steps. Later ones are only counted.
const NOTED_STEPS: usize = 4096;
/// The warm-up is over after this many steps in a row that are not slow.
const CALM_STEPS: usize = 3;

/// A process's steady state.
pub struct Loop {
    /// The function or kernel that marks a step.
    pub name: String,
    /// The functions that the loop runs inside.
    pub callers: Vec<usize>,
    /// The thread that runs it, unless steps overlap or await, or a kernel marks them.
    pub tid: Option<u32>,
    /// When the first warm-up step began.
    pub warm_up_from: u64,
    pub warm_up_steps: u64,
    /// The steps after those.
    pub steps: u64,
    /// From the first of them until the device has done what the last launched.
    pub window: Range<u64>,
    /// When the host had finished the last.
    pub host_end: u64,
    /// On the host, the time from each to the next; or each one's length, if they overlap.
    pub lengths: Distribution,
    pub is_overlapping: bool,
    /// A step of about the median length.
    pub typical: Range<u64>,
}

#[derive(Clone, Copy)]
struct Call {
    start: u64,
    end: u64,
    tid: u32,
}

/// The calls of one candidate.
#[derive(Default)]
struct Log {
    name: String,
    /// For a function: the path that has most of its calls.
    path: Option<PathId>,
    weight: u64,
    first_calls: Vec<Call>,
    count: u64,
    last_end: u64,
}

#[derive(Default)]
pub struct StepLogs {
    logs: Vec<Log>,
    /// For each path, the log that its calls go to.
    of_path: Vec<Option<u8>>,
    /// The operation of each log, if the candidates are kernels.
    kernels: Vec<Id>,
}

/// A function's calls in one process, apart from those inside another of its calls.
#[derive(Clone, Copy, Default)]
struct Calls {
    count: u64,
    host_ns: u64,
    /// The greater of that and the device time that they launched.
    weight: u64,
}

impl StepLogs {
    pub fn new(reading: &Reading) -> Self {
        let mut logs = Self::of_functions(reading);
        let device_ns = reading.process.work_totals.iter().map(|it| it.total_ns);
        let heaviest = logs.logs.first().map_or(0, |log| log.weight);
        if heaviest < device_ns.fold(0, u64::saturating_add) / 100 || logs.logs.is_empty() {
            logs = Self::of_kernels(reading);
        }
        logs.of_path.resize(reading.process.paths.len(), None);
        logs
    }

    fn of_functions(reading @ Reading { process, calls, .. }: &Reading) -> Self {
        let outer = calls.nodes_of_process().zip(calls.outer_of_process());
        let functions: Vec<_> = outer
            .map(|(node, is_outer)| Some(node.filter(|_| is_outer)?.function))
            .map(|function| function.filter(|it| calls.functions[*it].is_annotation()))
            .collect();
        let by_function = sum_by_function(reading, &functions);
        let length = process.end.since(process.start);
        let mut holds_a_loop = FxHashMap::default();
        for (path, function) in process.paths.iter().zip(&functions) {
            let caller = path.parent.and_then(|parent| functions[parent.0 as usize]);
            if let Some((caller, function)) = caller.zip(*function) {
                let (outer, inner) = (by_function[&caller], by_function[&function]);
                // A few epochs, or workers that live side by side, each with many steps inside.
                let is_worker =
                    outer.host_ns / 2 > length && outer.host_ns / outer.count.max(1) > length / 10;
                let has_steps = inner.count / 20 >= outer.count && inner.weight >= outer.weight / 2;
                *holds_a_loop.entry(caller).or_default() |=
                    has_steps && (outer.count < 8 || is_worker);
            }
        }
        let repeats = |function: &usize| {
            let Calls { count, host_ns, .. } = by_function[function];
            count >= LEAST_STEPS
                && host_ns / count <= length / 2
                && holds_a_loop.get(function) != Some(&true)
        };

        let (mut is_inside, mut candidates) = (Vec::new(), BTreeMap::<usize, Vec<PathId>>::new());
        for (id, path) in (0..).map(PathId).zip(&process.paths) {
            let is_inner = path.parent.is_some_and(|parent| is_inside[parent.0 as usize]);
            let function =
                functions[id.0 as usize].filter(repeats).filter(|_| !is_inner && !path.folded);
            is_inside.push(is_inner || function.is_some());
            function
                .into_iter()
                .for_each(|function| candidates.entry(function).or_default().push(id));
        }
        let mut candidates = Vec::from_iter(candidates);
        candidates.sort_by_key(|(function, _)| Reverse(by_function[function].weight));
        let mut logs = Self { of_path: vec![None; process.paths.len()], ..Self::default() };
        for (index, (function, paths)) in (0..).zip(candidates).take(MOST_CANDIDATES) {
            paths.iter().for_each(|path| logs.of_path[path.0 as usize] = Some(index));
            logs.logs.push(Log {
                name: calls.functions[function].name.clone(),
                path: paths.into_iter().max_by_key(|path| process.path(*path).calls),
                weight: by_function[&function].weight,
                ..Log::default()
            });
        }
        logs
    }

    /// A kernel that runs once a step has the lowest count among those of the loop. So the
    /// candidates are the heaviest kernel of each low count, leaving out the lightest of all.
    fn of_kernels(Reading { process, .. }: &Reading) -> Self {
        let mut kernels = BTreeMap::<Id, (u64, u64)>::new();
        for total in process.work_totals.iter().filter(|it| !it.is_estimated()) {
            if process.operation(total.operation).is_some_and(|it| it.kind == OperationKind::Kernel)
            {
                let (count, ns) = kernels.entry(total.operation).or_default();
                (*count, *ns) =
                    (count.saturating_add(total.count), ns.saturating_add(total.total_ns));
            }
        }
        let least_ns = kernels.values().map(|(_, ns)| ns / 1000).fold(0, u64::saturating_add);
        let mut kernels = Vec::from_iter(kernels);
        kernels.retain(|&(_, (count, ns))| count >= LEAST_STEPS && ns >= least_ns);
        kernels.sort_by_key(|&(_, (count, ns))| (count, Reverse(ns)));
        kernels.dedup_by_key(|(_, (count, _))| *count);
        kernels.truncate(MOST_CANDIDATES);
        let log = |&(id, (count, _)): &(Id, (u64, u64))| Log {
            name: process.operation_name(id),
            weight: u64::MAX - count,
            ..Log::default()
        };
        let logs = kernels.iter().map(log).collect();
        Self { logs, of_path: Vec::new(), kernels: kernels.into_iter().map(|(id, _)| id).collect() }
    }

    /// The log that a path's calls go to.
    pub fn log_of(&self, path: usize) -> Option<u8> {
        self.of_path[path]
    }

    /// Notes one of a log's first calls. False once it has enough of them.
    pub fn note(&mut self, log: u8, start: u64, end: u64, tid: u32) -> bool {
        let first_calls = &mut self.logs[usize::from(log)].first_calls;
        let has_room = first_calls.len() < NOTED_STEPS;
        if has_room {
            first_calls.push(Call { start, end: end.max(start), tid });
        }
        has_room
    }

    /// Counts some of a log's calls, noted or not.
    pub fn count(&mut self, log: u8, calls: u64, last_end: u64) {
        let log = &mut self.logs[usize::from(log)];
        (log.count, log.last_end) = (log.count + calls, log.last_end.max(last_end));
    }

    #[inline(always)]
    pub fn add_work(&mut self, work: &Work) {
        if let Some(index) = self.kernels.iter().position(|id| *id == work.operation) {
            let (at, log) =
                (work.launch.map_or(work.start, |launch| launch.at).0, &self.logs[index]);
            // All the kernels of one graph launch have the same time.
            if log.count == 0 || at != log.last_end {
                self.note(index as u8, at, at, 0);
                self.count(index as u8, 1, at);
            }
        }
    }

    /// The loop that best describes the process.
    pub fn best(self, timeline: &Timeline) -> Option<Loop> {
        let process = timeline.reading.process;
        let read = |mut log: Log| Some((log.read(timeline)?, log));
        let found: Vec<_> = self.logs.into_iter().filter_map(read).collect();
        // By the median, so that a few calls far apart do not look like a long loop.
        let cover = |it: &Loop| {
            let length = it.window.end - it.window.start;
            let regular = (it.typical.end - it.typical.start).saturating_mul(it.steps);
            length.min(regular.saturating_mul(4).saturating_add(it.window.end - it.host_end))
        };
        let longest = found.iter().map(|(it, _)| cover(it)).max()?;
        let mut found: Vec<_> =
            found.into_iter().filter(|(it, _)| cover(it) >= longest - longest / 4).collect();
        // The heaviest, unless another that is called once with it comes first in the step.
        let place = |log: &Log| {
            let path = log.path.map(|path| process.path(path));
            (log.count, path.map(|it| (it.parent, process.site(it.site).kind == SiteKind::Async)))
        };
        let heaviest = place(&found.iter().max_by_key(|(_, log)| log.weight)?.1);
        found.retain(|(_, log)| place(log) == heaviest);
        found.into_iter().map(|(it, _)| it).min_by_key(|it| it.warm_up_from)
    }
}

fn sum_by_function(
    Reading { process, .. }: &Reading,
    functions: &[Option<usize>],
) -> FxHashMap<usize, Calls> {
    let mut device_ns = vec![0u64; process.paths.len()];
    for total in &process.work_totals {
        if let Owner::Path(PathId(path)) = total.owner {
            device_ns[path as usize] = device_ns[path as usize].saturating_add(total.total_ns);
        }
    }
    let mut by_function = FxHashMap::<usize, Calls>::default();
    for (index, path) in process.paths.iter().enumerate().rev() {
        if let Some(PathId(parent)) = path.parent {
            device_ns[parent as usize] =
                device_ns[parent as usize].saturating_add(device_ns[index]);
        }
        if let Some(function) = functions[index] {
            let (sum, host_ns) = (
                by_function.entry(function).or_default(),
                path.busy_ns.saturating_add(path.waiting_ns),
            );
            sum.count = sum.count.saturating_add(path.calls);
            sum.host_ns = sum.host_ns.saturating_add(host_ns);
            sum.weight = sum.weight.saturating_add(host_ns.max(device_ns[index]));
        }
    }
    by_function
}

/// Whether a call into a runtime loads or compiles device code.
pub fn loads_code(site: &SiteDefinition) -> bool {
    const WORDS: [&str; 6] = [
        "ModuleLoad",
        "LibraryLoad",
        "CompileProgram",
        "LinkComplete",
        "load_agent_code",
        "executable_freeze",
    ];
    !site.kind.is_annotation() && WORDS.iter().any(|word| site.name.contains(word))
}

fn quantile(values: &[u64], share: f64) -> u64 {
    rocinstr_core::quantile::of_unsorted(values.iter().copied(), share)
}

impl Log {
    fn read(&mut self, timeline: &Timeline) -> Option<Loop> {
        let Reading { process, calls: tree, .. } = timeline.reading;
        self.first_calls.sort_by_key(|call| call.start);
        let calls = &self.first_calls[..];
        if self.count < LEAST_STEPS {
            return None;
        }
        let pairs = || calls.iter().zip(&calls[1..]);
        let is_overlapping = pairs().filter(|(a, b)| b.start < a.end).count() > calls.len() / 10;
        let pauses: Vec<_> = pairs().map(|(a, b)| b.start.saturating_sub(a.end)).collect();
        let usual_pause = if is_overlapping { 0 } else { quantile(&pauses, 0.5) };
        let length = |(call, pause): (&Call, &u64)| {
            (call.end - call.start).saturating_add(if is_overlapping { 0 } else { *pause })
        };
        let lengths: Vec<_> =
            calls.iter().zip(pauses.iter().chain([&usual_pause])).map(length).collect();

        let warm_up = warm_up_steps(timeline, calls, &lengths);
        let (from, steady) = (calls[warm_up].start, &lengths[warm_up..]);
        let median = quantile(steady, 0.5);
        let host_end = self.last_end.saturating_add(usual_pause).min(process.end.0).max(from);
        // Calls that run side by side for the whole time are workers, and no steps.
        if median == 0 && self.path.is_none() || median > (host_end - from) / 2 {
            return None;
        }
        let launched = timeline.sketch.operations.iter().filter(|it| {
            let is_ours = |at: u64| at >= from && (at < host_end || at <= self.last_end);
            it.launch.is_some_and(|launch| is_ours(launch.at.0)) && !it.is_set_aside
        });
        let end = launched.map(|it| it.end).fold(host_end, u64::max);

        let mut distribution = Distribution::default();
        steady.iter().for_each(|length| distribution.add(*length));
        // Not from the very start, where a host may still be running ahead of its device.
        let typical = (warm_up + steady.len() / 2..calls.len())
            .min_by_key(|at| lengths[*at].abs_diff(median))?;
        let callers = std::iter::successors(self.path, |path| process.path(*path).parent).skip(1);
        let is_on_one_thread =
            calls.iter().all(|call| call.tid == calls[0].tid) && calls[0].tid != 0;
        let awaits = self.path.is_some_and(|path| process.path(path).waiting_ns > 0);
        Some(Loop {
            name: self.name.clone(),
            callers: callers
                .filter_map(|it| Some(tree.nodes[tree.node_of(Owner::Path(it))?].function))
                .collect(),
            tid: Some(calls[0].tid).filter(|_| is_on_one_thread && !is_overlapping && !awaits),
            warm_up_from: calls[0].start,
            warm_up_steps: warm_up as u64,
            steps: self.count - warm_up as u64,
            window: from..end,
            host_end,
            lengths: distribution,
            is_overlapping,
            typical: calls[typical].start..calls[typical].start.saturating_add(lengths[typical]),
        })
        .filter(|it| !it.window.is_empty())
    }
}

/// The leading steps that are slower than the later ones get, up to half of all.
fn warm_up_steps(timeline: &Timeline, calls: &[Call], lengths: &[u64]) -> usize {
    let process = timeline.reading.process;
    let (early, late) = lengths.split_at(lengths.len() / 2);
    let (usual, slowest) = (quantile(late, 0.9), quantile(late, 1.0));
    let is_load: Vec<_> = process.sites.iter().map(loads_code).collect();
    let loads =
        timeline.sketch.spans.iter().filter(|it| is_load[process.path(it.path).site.0 as usize]);
    let mut loads: Vec<_> = loads.map(|span| span.start).collect();
    loads.sort_unstable();

    let mut warm_up = 0;
    for (index, (call, &length)) in calls.iter().zip(early).enumerate() {
        if length <= usual.saturating_add(usual / 2) {
            continue;
        }
        let next_load = loads.get(loads.partition_point(|at| *at < call.start));
        let has_load = next_load.is_some_and(|at| at - call.start < length);
        // As between a warm-up loop and the real one, where a graph is captured or data is read.
        let is_long_pause = length - (call.end - call.start) > slowest.saturating_mul(5);
        if index < warm_up + CALM_STEPS
            || length > slowest.saturating_mul(2) && has_load
            || is_long_pause && index < early.len() / 2
        {
            warm_up = index + 1;
        }
    }
    warm_up
}
