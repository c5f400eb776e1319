//! Where the time went in one window of a process. The findings are drawn from this alone.

use super::Timeline;
use super::device::{self, DeviceTime, Host};
use super::sketch::{Operation, Span};
use super::steps::{Loop, loads_code};
use crate::report::calls::add;
use crate::report::distribution::Distribution;
use crate::report::section::Reading;
use crate::results::{Limit, OwnTime};
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::reader::{Owner, PathId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A launch is stretched if it takes this many times the median of its kernel and shape, and this
/// much longer, and hardly any other does. Where many do, the kernel has two kinds of input.
const STRETCHED: (u64, u64) = (10, 500_000);

#[derive(Default)]
pub struct Profile {
    pub length_ns: u64,
    /// Whether it comes from every event, and not from a sample.
    pub is_exact: bool,
    /// The annotated functions, by their index in the run's.
    pub functions: BTreeMap<usize, FunctionTime>,
    /// The time in calls into runtimes, by the annotated caller and the call.
    pub runtime_calls: BTreeMap<(Option<usize>, usize), u64>,
    /// How often device code was loaded, and how long that took.
    pub loads: (f64, u64),
    /// By node of the run's call tree: the calls, and their time from start to end.
    pub latencies: BTreeMap<usize, (f64, u64)>,
    /// The nodes among those that spent time between polls.
    pub awaiting_nodes: BTreeSet<usize>,
    /// The time that the step's thread spent in no span.
    pub unannotated_ns: Option<u64>,
    pub operations: Vec<OperationTime>,
    /// The busiest first.
    pub devices: Vec<DeviceTime>,
    /// The process's CPU time, if its threads gave up the CPU more often than they lost it.
    cpu_bound_ns: Option<u64>,
}

/// A function's calls and its own time, which it dereferences to.
#[derive(Default)]
pub struct FunctionTime {
    pub calls: f64,
    /// The sum of those calls' lengths, with their callees.
    pub calls_ns: u64,
    pub own: OwnTime,
    pub durations: Distribution,
}

impl std::ops::Deref for FunctionTime {
    type Target = OwnTime;

    fn deref(&self) -> &OwnTime {
        &self.own
    }
}

/// All the operations of one name.
#[derive(Default)]
pub struct OperationTime {
    pub name: String,
    pub is_kernel: bool,
    pub launches: f64,
    /// With each stretched launch counted as a usual one.
    pub device_ns: u64,
    pub durations: Distribution,
    /// Each stretched launch's time, and the usual time of its shape.
    pub stretched: Vec<(u64, u64)>,
}

impl OperationTime {
    /// How much longer than usual the stretched launches took.
    pub fn excess_ns(&self) -> u64 {
        self.stretched.iter().map(|(ns, usual)| ns - usual).fold(0, u64::saturating_add)
    }
}

impl Profile {
    fn empty(reading: &Reading, length_ns: u64, is_exact: bool) -> Self {
        let yields = reading.usage("voluntary_switches") > reading.usage("involuntary_switches");
        let cpu_bound_ns = reading.usage("cpu_time").filter(|_| yields).map(|ns| ns as u64);
        Self { length_ns, is_exact, cpu_bound_ns, ..Self::default() }
    }

    /// `repeats` is the loop that fills the window, if one does.
    pub fn of_window(timeline: &Timeline, window: Range<u64>, repeats: Option<&Loop>) -> Self {
        let Timeline { reading, sketch, clock, threads, .. } = timeline;
        let inside = |from: u64, to: u64| clock.between(from.max(window.start), to.min(window.end));
        let mut it = Self::empty(reading, inside(window.start, window.end), sketch.is_exact());
        // The device may outlast the last step, and what the host goes on to do is no part of that.
        let host_end = repeats.map_or(window.end, |it| it.host_end);
        let on_host = |from: u64, to: u64| inside(from, to.min(host_end));

        let mut paths = FxHashMap::<PathId, PathTime>::default();
        for &tid in threads.stretches.keys() {
            for stretch in threads.during(tid, window.start, host_end) {
                let (ns, path) =
                    (on_host(stretch.start, stretch.end), paths.entry(stretch.path).or_default());
                let queue_full = (ns as f64 * f64::from(stretch.queue_full)) as u64;
                add(&mut path.queue_full_ns, queue_full);
                let rest = if stretch.waits_for.is_some() {
                    &mut path.joining_ns
                } else {
                    &mut path.own_ns
                };
                add(rest, ns.saturating_sub(queue_full));
            }
        }
        for (spans, is_life) in [(&sketch.spans, false), (&sketch.futures, true)] {
            for alike in spans.chunk_by(|a, b| a.path == b.path) {
                let overlapping =
                    alike.iter().filter(|it| it.end >= window.start && it.start <= host_end);
                let Some(&Span { path: id, .. }) = overlapping.clone().next() else { continue };
                let path = paths.entry(id).or_default();
                let function = annotated(reading, id).filter(|_| !reading.is_lengthened(id));
                for span in overlapping {
                    add(
                        if is_life { &mut path.lives_ns } else { &mut path.slices_ns },
                        on_host(span.start, span.end),
                    );
                    if !span.is_whole || span.start < window.start || span.end > host_end {
                        continue;
                    }
                    let count = sketch.stands_for(span.start, span.end);
                    path.calls += count;
                    if let Some(function) = function {
                        let (sum, length) =
                            (it.functions.entry(function).or_default(), span.end - span.start);
                        sum.durations.add_many(length, count);
                        add(&mut sum.calls_ns, (length as f64 * count) as u64);
                    }
                }
            }
        }
        for (path, time) in &paths {
            it.add_path(reading, *path, time);
        }
        it.find_awaiting(
            reading,
            paths.iter().map(|(path, it)| (*path, it.lives_ns.saturating_sub(it.slices_ns))),
        );
        it.unannotated_ns = repeats.and_then(|it| it.tid).map(|tid| {
            let stretches = threads.during(tid, window.start, host_end).iter();
            stretches.fold(on_host(0, u64::MAX), |rest, it| {
                rest.saturating_sub(on_host(it.start, it.end))
            })
        });

        let launches = it.add_operations(timeline, &window);
        let is_off_cpu = |function| it.off_cpu_share(function).is_some();
        let host = Host { launches: &launches, is_off_cpu: &is_off_cpu };
        let mut devices = Vec::new();
        for operations in sketch.operations.chunk_by(|a, b| a.device == b.device) {
            let own =
                || operations.iter().filter(|it| it.end > window.start && it.start < window.end);
            let Some((first, last)) =
                own().map(|it| it.start).min().zip(own().map(|it| it.end).max())
            else {
                continue;
            };
            // Without steps, a device is judged from its first work to its last.
            let its = if repeats.is_some() {
                window.clone()
            } else {
                first.max(window.start)..last.min(window.end)
            };
            devices.push(device::time_in(timeline, operations, its, &host));
        }
        devices.sort_by_key(|it| std::cmp::Reverse(it.kernels_ns.saturating_add(it.copies_ns)));
        it.devices = devices;
        it.leave_out_stretched(repeats);
        it
    }

    /// For a process whose timeline is missing or partial.
    pub fn of_totals(reading: &Reading) -> Self {
        let process = reading.process;
        let mut it = Self::empty(reading, process.end.since(process.start), true);
        let mut callees_ns = vec![0; process.paths.len()];
        for (id, path) in process.paths.iter().enumerate().rev() {
            path.parent
                .into_iter()
                .for_each(|parent| add(&mut callees_ns[parent.0 as usize], path.busy_ns));
            // Callees that took longer than the caller's time in them ran on other threads.
            let elsewhere =
                callees_ns[id].saturating_sub(path.busy_ns.saturating_sub(path.self_ns));
            let joining_ns = if path.recursive { 0 } else { elsewhere.min(path.self_ns) };
            let time = PathTime {
                calls: path.calls.saturating_sub(path.unfinished) as f64,
                own_ns: path.self_ns - joining_ns,
                joining_ns,
                slices_ns: path.busy_ns.saturating_add(path.waiting_ns),
                ..PathTime::default()
            };
            it.add_path(reading, PathId(id as u32), &time);
        }
        it.find_awaiting(
            reading,
            (0..).map(PathId).zip(process.paths.iter().map(|path| path.waiting_ns)),
        );
        let mut names = Names::default();
        for total in process.work_totals.iter().filter(|total| !total.counted) {
            let operation = names.of(reading, total.operation, &mut it.operations);
            operation.launches += total.count as f64;
            add(&mut operation.device_ns, total.total_ns);
        }
        it
    }

    fn add_path(&mut self, reading: &Reading, path: PathId, time: &PathTime) {
        let (calls, owner) = (reading.calls, Owner::Path(path));
        let Some(node) = calls.kept_node(path) else { return };
        let (own, site) =
            (calls.nodes[node].function, reading.process.site(reading.process.path(path).site));
        let function = calls.annotation_of(owner).map(|node| calls.nodes[node].function);
        if site.kind.is_annotation() {
            let (count, ns) = self.latencies.entry(node).or_default();
            *count += time.calls;
            add(ns, time.lives_ns.max(time.slices_ns));
        } else {
            add(self.runtime_calls.entry((function, own)).or_default(), time.own_ns);
        }
        if loads_code(site) {
            self.loads = (self.loads.0 + time.calls, self.loads.1.saturating_add(time.slices_ns));
        }
        let Some(function) = function else { return };
        let sum = self.functions.entry(function).or_default();
        sum.calls += if site.kind.is_annotation() { time.calls } else { 0.0 };
        add(&mut sum.own.queue_full_ns, time.queue_full_ns);
        add(&mut sum.own.joining_ns, time.joining_ns);
        let state = match site.kind {
            SiteKind::Wait => &mut sum.own.blocked_ns,
            SiteKind::Api => &mut sum.own.runtime_ns,
            _ => &mut sum.own.running_ns,
        };
        add(state, time.own_ns);
    }

    /// From each path's time between polls, which includes that of the futures it awaits.
    fn find_awaiting(
        &mut self,
        reading: &Reading,
        between_polls: impl Iterator<Item = (PathId, u64)>,
    ) {
        let between_polls: FxHashMap<_, _> = between_polls.filter(|(_, ns)| *ns > 0).collect();
        self.awaiting_nodes =
            between_polls.keys().filter_map(|path| reading.calls.kept_node(*path)).collect();
        let mut own = between_polls.clone();
        for (path, ns) in between_polls {
            if let Some(caller) = reading.process.path(path).parent.and_then(|it| own.get_mut(&it))
            {
                *caller = caller.saturating_sub(ns);
            }
        }
        for (path, ns) in own {
            if let Some(function) = annotated(reading, path) {
                add(&mut self.functions.entry(function).or_default().own.awaiting_ns, ns);
            }
        }
    }

    /// Returns how many operations each function launched itself.
    fn add_operations(
        &mut self,
        timeline: &Timeline,
        window: &Range<u64>,
    ) -> FxHashMap<Option<usize>, f64> {
        let Timeline { reading, sketch, clock, .. } = timeline;
        let own = sketch
            .operations
            .iter()
            .filter(|it| !it.is_set_aside && it.end >= window.start && it.start < window.end);
        let mut own: Vec<_> =
            own.filter(|it| it.end > window.start || it.start == it.end).collect();
        let length = |it: &Operation| it.end.saturating_sub(it.start);
        own.sort_unstable_by_key(|it| (it.id, it.shape, length(it)));
        let (mut names, mut launches) = (Names::default(), FxHashMap::default());
        for alike in own.chunk_by(|a, b| (a.id, a.shape) == (b.id, b.shape)) {
            let sum = names.of(reading, alike[0].id, &mut self.operations);
            let count: f64 = alike.iter().map(|it| sketch.stands_for(it.start, it.end)).sum();
            let usual = length(alike[alike.len() / 2]);
            let limit = usual.saturating_mul(STRETCHED.0).max(usual.saturating_add(STRETCHED.1));
            let slow = alike.len() - alike.partition_point(|it| length(it) <= limit);
            let is_rare = alike.len() >= 8
                && slow as f64 <= (count / 10.0).clamp(1.0, 3.0).max(count / 1000.0);
            for it in alike {
                let mut ns = clock.between(it.start.max(window.start), it.end.min(window.end));
                if is_rare && sum.is_kernel && length(it) > limit && ns > usual {
                    sum.stretched.push((ns, usual));
                    ns = usual;
                }
                let count = sketch.stands_for(it.start, it.end);
                sum.launches += count;
                add(&mut sum.device_ns, ns);
                sum.durations.add_many(length(it), count);
                let node = it.launch.and_then(|launch| reading.calls.annotation_of(launch.owner));
                let function = node.map(|node| reading.calls.nodes[node].function);
                *launches.entry(function).or_default() += count;
                function.into_iter().for_each(|it| {
                    add(&mut self.functions.entry(it).or_default().own.device_ns, ns)
                });
            }
        }
        launches
    }

    /// Makes the steady state what it would have been without the stretched launches.
    fn leave_out_stretched(&mut self, repeats: Option<&Loop>) {
        let excess =
            self.operations.iter().map(OperationTime::excess_ns).fold(0, u64::saturating_add);
        let (Some(repeats), [device], 1..) = (repeats, &mut self.devices[..], excess) else {
            return;
        };
        device.kernels_ns = device.kernels_ns.saturating_sub(excess);
        // Whatever stretched them kept other launches from starting, too.
        let held_up = device
            .idle
            .extract_if(.., |cause, _| cause.was_launched && cause.limit == Limit::Waiting);
        let excess = held_up.map(|(_, ns)| ns).fold(excess, u64::saturating_add);
        // A host that went on meanwhile would have needed its usual time for those steps all the same.
        let usual =
            repeats.lengths.spread().filter(|_| !repeats.is_overlapping).map_or(0, |it| it.p50_ns);
        let shortened = self.length_ns.saturating_sub(excess);
        self.length_ns = usual.saturating_mul(repeats.steps).clamp(shortened, self.length_ns);
        let scaled = |ns: &mut u64, scale: f64| *ns = (*ns as f64 * scale) as u64;
        let scale = 1.0 + (self.length_ns - shortened) as f64 / device.idle_ns().max(1) as f64;
        device.idle.values_mut().for_each(|ns| scaled(ns, scale));
        // One that did not was held up, in whichever calls.
        let scale = (self.length_ns as f64
            / (repeats.host_end - repeats.window.start).max(1) as f64)
            .min(1.0);
        for FunctionTime { own: it, .. } in self.functions.values_mut() {
            [&mut it.running_ns, &mut it.runtime_ns, &mut it.blocked_ns, &mut it.queue_full_ns]
                .into_iter()
                .for_each(|ns| scaled(ns, scale));
        }
    }

    pub fn device_ns(&self) -> u64 {
        self.operations.iter().map(|it| it.device_ns).fold(0, u64::saturating_add)
    }

    /// The function that ran longest.
    pub fn hottest(&self) -> Option<(usize, &FunctionTime)> {
        self.functions.iter().map(|(index, it)| (*index, it)).max_by_key(|(_, it)| it.running_ns)
    }

    /// What a function's time is a share of: the window, or more if several threads were at work.
    pub fn host_ns(&self) -> f64 {
        let running = self.functions.values().map(|it| it.running_ns as f64);
        let at_work = running.chain(self.runtime_calls.values().map(|ns| *ns as f64));
        at_work.sum::<f64>().max(self.length_ns.max(1) as f64)
    }

    /// If a function's own time is far more than the whole process spent on a CPU, the least share
    /// of it that was sleep, I/O or a lock.
    pub fn off_cpu_share(&self, function: usize) -> Option<f64> {
        let (cpu_ns, own_ns) = (self.cpu_bound_ns?, self.functions.get(&function)?.running_ns);
        (own_ns / 2 > cpu_ns).then(|| 1.0 - cpu_ns as f64 / own_ns as f64)
    }
}

#[derive(Default)]
struct PathTime {
    calls: f64,
    /// As the innermost span, apart from the next two.
    own_ns: u64,
    queue_full_ns: u64,
    joining_ns: u64,
    /// The sum of its slices, and of its futures' lives.
    slices_ns: u64,
    lives_ns: u64,
}

/// A path's function, if that is an annotation.
fn annotated(Reading { calls, .. }: &Reading, path: PathId) -> Option<usize> {
    Some(calls.nodes[calls.kept_node(path)?].function)
        .filter(|it| calls.functions[*it].is_annotation())
}

/// Merges operations by name, as the kernel table does.
#[derive(Default)]
struct Names {
    by_id: FxHashMap<Id, usize>,
    by_name: FxHashMap<String, usize>,
}

impl Names {
    fn of<'a>(
        &mut self,
        reading: &Reading,
        id: Id,
        all: &'a mut Vec<OperationTime>,
    ) -> &'a mut OperationTime {
        let index = *self.by_id.entry(id).or_insert_with(|| {
            let name = reading.process.operation_name(id);
            let is_kernel =
                reading.process.operation(id).is_none_or(|it| it.kind == OperationKind::Kernel);
            *self.by_name.entry(name.clone()).or_insert_with(|| {
                all.push(OperationTime { name, is_kernel, ..Default::default() });
                all.len() - 1
            })
        });
        &mut all[index]
    }
}
