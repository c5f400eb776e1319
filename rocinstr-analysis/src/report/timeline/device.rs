//! A device's time: in kernels, in copies, and idle for one reason or another.
//!
//! Each gap is laid against the thread whose launch ended it. If that thread had no span open and
//! worked in another's `Context`, or if it waited for another, the gap goes to that one.

use super::Timeline;
use super::sketch::Operation;
use super::threads::Doing;
use crate::report::busy::{Gap, Usage};
use crate::report::calls::add;
use crate::results::Limit;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::reader::{Launch, Owner, PathId};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

const NO_SPAN: &str = "(no span recorded)";
/// A function that takes no longer than this for each launch is doing little else.
const LAUNCH_NS: f64 = 50_000.0;
/// A context is looked for among this many callers of a launch.
const MOST_CALLERS: usize = 64;

/// Nanoseconds by function, largest first.
pub type Activity = Vec<(String, u64)>;

/// One device's time, from its first work to its last.
#[derive(Clone)]
pub struct Explanation {
    pub busy_ns: u64,
    pub idle_ns: u64,
    pub overall: Activity,
    pub longest: Vec<(Gap, Activity)>,
}

/// One device's time in a window.
#[derive(Default)]
pub struct DeviceTime {
    pub name: String,
    /// With any kernel running.
    pub kernels_ns: u64,
    /// With only copies and fills running.
    pub copies_ns: u64,
    pub idle: BTreeMap<Cause, u64>,
    /// Whether the host often ran ahead, so that launched work waited its turn.
    pub has_backlog: bool,
}

/// Why a device had nothing to do. The indices are of functions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub limit: Limit,
    /// The work had been launched, so the host was not late.
    pub was_launched: bool,
    /// The annotated function that the host was in.
    pub function: Option<usize>,
    /// The call into a runtime that it was in.
    pub call: Option<usize>,
    /// The function of the launching thread that waited for it.
    pub waiter: Option<usize>,
}

impl DeviceTime {
    pub fn idle_ns(&self) -> u64 {
        self.idle.values().copied().fold(0, u64::saturating_add)
    }

    pub fn length_ns(&self) -> u64 {
        self.idle_ns().saturating_add(self.kernels_ns).saturating_add(self.copies_ns)
    }

    /// The time that the step would save if this limit were gone.
    pub fn spent_on(&self, limit: Limit) -> u64 {
        let busy = match limit {
            Limit::Gpu => self.kernels_ns,
            Limit::Copies => self.copies_ns,
            _ => 0,
        };
        let idle = self.idle.iter().filter(|(cause, _)| cause.limit == limit);
        idle.map(|(_, ns)| *ns).fold(busy, u64::saturating_add)
    }
}

/// Each time with none of the operations running, and the operation that ends it.
fn gaps(operations: &[Operation], from: u64) -> impl Iterator<Item = (Range<u64>, &Operation)> {
    let mut reached = from;
    operations.iter().filter_map(move |next| {
        let gap = reached..next.start;
        reached = reached.max(next.end);
        (!gap.is_empty()).then_some((gap, next))
    })
}

/// Follows gaps back to the threads that were late.
struct Blame<'a> {
    timeline: &'a Timeline<'a>,
    homes: FxHashMap<(Owner, u32), Option<u32>>,
}

impl Blame<'_> {
    fn follow(&mut self, gap: Range<u64>, launch: Option<Launch>, visit: &mut dyn FnMut(Doing)) {
        let (threads, process) = (&self.timeline.threads, self.timeline.reading.process);
        let (owner, tid) =
            launch.map_or((Owner::Unknown, process.info.pid), |it| (it.owner, it.tid));
        let home = *self.homes.entry((owner, tid)).or_insert_with(|| {
            let Owner::Path(path) = owner else { return None };
            let callers = std::iter::successors(Some(path), |path| process.path(*path).parent);
            threads.home(tid, callers.take(MOST_CALLERS))
        });
        threads.follow(tid, gap.start, gap.end, &mut |doing| match home {
            Some(home) if doing.path.or(doing.waiter).is_none() => {
                threads.follow(home, doing.from, doing.to, visit)
            }
            _ => visit(doing),
        });
    }
}

pub fn explain(timeline: &Timeline, device: Id, usage: Usage) -> Explanation {
    let (calls, clock) = (timeline.reading.calls, &timeline.clock);
    let operations = timeline.sketch.on_device(device);
    let mut blame = Blame { timeline, homes: FxHashMap::default() };
    let mut activity = |gaps: &mut dyn Iterator<Item = (Range<u64>, Option<Launch>)>| {
        let mut by_path = FxHashMap::<Option<PathId>, u64>::default();
        for (gap, launch) in gaps {
            blame.follow(gap, launch, &mut |it| {
                add(
                    by_path.entry(it.path.or(it.waiter)).or_default(),
                    clock.between(it.from, it.to),
                );
            });
        }
        let mut by_name = FxHashMap::<&str, u64>::default();
        for (path, ns) in by_path.into_iter().filter(|&(_, ns)| ns > 0) {
            let node =
                path.map(Owner::Path).and_then(|it| calls.annotation_of(it).or(calls.node_of(it)));
            add(by_name.entry(node.map_or(NO_SPAN, |node| calls.name(node))).or_default(), ns);
        }
        let mut activity: Vec<_> = by_name.into_iter().collect();
        activity.sort_unstable_by_key(|&(name, ns)| (Reverse(ns), name));
        Activity::from_iter(activity.into_iter().map(|(name, ns)| (name.into(), ns)))
    };
    let sum = |activity: &Activity| activity.iter().map(|(_, ns)| *ns).fold(0, u64::saturating_add);
    // A long run's sketch gives shares; the time that they are shares of is known exactly.
    let scaled = |mut activity: Activity, exact_ns: u64| {
        let scale = exact_ns as f64 / sum(&activity).max(1) as f64;
        activity.iter_mut().for_each(|(_, ns)| *ns = (*ns as f64 * scale).round() as u64);
        activity
    };

    let all = || {
        let between =
            gaps(operations, usage.extent.start).filter(|(gap, _)| gap.end <= usage.extent.end);
        between.map(|(gap, next)| (gap, next.launch))
    };
    let overall = activity(&mut all());
    // Inside some calls, the device is not idle while it works for others, or between the calls.
    let is_of_calls = !timeline.reading.cut.within.is_empty();
    let idle_ns = if is_of_calls { sum(&overall) } else { usage.idle_ns };
    let mut longest = usage.longest;
    if is_of_calls {
        let mut inside: Vec<_> = all()
            .filter(|(it, _)| clock.between(it.start, it.end) > (it.end - it.start) / 2)
            .collect();
        inside.sort_by_key(|(gap, _)| Reverse(gap.end - gap.start));
        let gap = |(gap, _): (Range<u64>, _)| Gap { start: gap.start, end: gap.end };
        longest = inside.into_iter().take(Usage::LONGEST_GAPS).map(gap).collect();
    }
    let of_gap = |gap: Gap| {
        let next = operations.get(operations.partition_point(|it| it.start < gap.end));
        let mut only = std::iter::once((gap.start..gap.end, next.and_then(|it| it.launch)));
        (gap, scaled(activity(&mut only), gap.end - gap.start))
    };
    let longest = longest.into_iter().map(of_gap).collect();
    Explanation { busy_ns: usage.busy_ns, idle_ns, overall: scaled(overall, idle_ns), longest }
}

/// What [`time_in`] must know of the host in the same window, by function.
pub struct Host<'a> {
    /// How many operations it launched itself; `None` is for those launched in no annotation.
    pub launches: &'a FxHashMap<Option<usize>, f64>,
    /// Whether the CPU time shows that it mostly waited.
    pub is_off_cpu: &'a dyn Fn(usize) -> bool,
}

/// `operations` are all of one device's.
pub fn time_in(
    timeline: &Timeline,
    operations: &[Operation],
    window: Range<u64>,
    host: &Host,
) -> DeviceTime {
    let Timeline { reading, clock, .. } = timeline;
    let (process, calls) = (reading.process, reading.calls);
    let inside = |from: u64, to: u64| clock.between(from.max(window.start), to.min(window.end));
    let busy = |counts: &dyn Fn(&Operation) -> bool| {
        let mut reached = 0;
        let new_time = operations.iter().filter(|it| counts(it)).map(|it| {
            let from = it.start.max(reached);
            reached = reached.max(it.end);
            inside(from, it.end)
        });
        new_time.fold(0, u64::saturating_add)
    };
    let is_kernel =
        |it: &Operation| process.operation(it.id).is_none_or(|it| it.kind == OperationKind::Kernel);
    let kernels_ns = busy(&|it| it.is_set_aside || is_kernel(it));
    let copies_ns = busy(&|_| true).saturating_sub(kernels_ns);

    let mut by_doing = FxHashMap::<(Option<PathId>, Option<PathId>), u64>::default();
    let mut idle = BTreeMap::<Cause, u64>::new();
    let mut blame = Blame { timeline, homes: FxHashMap::default() };
    let last = operations.iter().filter(|it| it.start < window.end).max_by_key(|it| it.end);
    let after_last = last.map(|it| (it.end..window.end, it.launch, window.end));
    let between = gaps(operations, window.start).map(|(gap, next)| {
        let launched = next.launch.map_or(gap.end, |launch| launch.at.0.clamp(gap.start, gap.end));
        (gap, next.launch, launched)
    });
    for (gap, launch, launched) in
        between.take_while(|(gap, ..)| gap.end < window.end).chain(after_last)
    {
        // A long delay after the launch is a wait for another queue or process.
        let is_brief = ((gap.end - launched) as f64) < 2.0 * LAUNCH_NS;
        let limit = if is_brief { Limit::Launching } else { Limit::Waiting };
        let cause = Cause { limit, was_launched: true, function: None, call: None, waiter: None };
        add(idle.entry(cause).or_default(), inside(launched, gap.end));
        if inside(gap.start, launched) > 0 {
            blame.follow(gap.start.max(window.start)..launched, launch, &mut |it| {
                add(by_doing.entry((it.path, it.waiter)).or_default(), inside(it.from, it.to));
            });
        }
    }

    let function_of = |node: usize| calls.nodes[node].function;
    let annotation =
        |path: Option<PathId>| calls.annotation_of(Owner::Path(path?)).map(function_of);
    let mut by_function = FxHashMap::<Option<usize>, f64>::default();
    by_doing.iter().for_each(|((path, _), ns)| {
        *by_function.entry(annotation(*path)).or_default() += *ns as f64
    });
    for ((path, waiter), ns) in by_doing {
        let function = annotation(path);
        let call = path.and_then(|path| calls.node_of(Owner::Path(path))).map(function_of);
        let call = call.filter(|call| Some(*call) != function);
        let launches = host.launches.get(&function).copied().unwrap_or(0.0);
        let limit = match call.map(|call| &calls.functions[call]) {
            _ if waiter.is_some() => Limit::Waiting,
            Some(call) if call.name.to_lowercase().contains("cpy") => Limit::Copies,
            Some(call) if call.kind == SiteKind::Wait => Limit::Waiting,
            Some(call) if call.name.contains("Launch") => Limit::Launching,
            Some(_) => Limit::HostWork,
            None if by_function[&function] <= LAUNCH_NS * launches => Limit::Launching,
            None if function.is_some_and(host.is_off_cpu) => Limit::Waiting,
            None => Limit::HostWork,
        };
        add(
            idle.entry(Cause {
                limit,
                was_launched: false,
                function,
                call,
                waiter: annotation(waiter),
            })
            .or_default(),
            ns,
        );
    }
    idle.retain(|_, ns| *ns > 0);
    let name = operations.first().map_or_else(String::new, |it| reading.device_name(it.device));
    let is_delayed = |it: &&Operation| {
        it.launch.is_some_and(|launch| it.start.saturating_sub(launch.at.0) as f64 > LAUNCH_NS)
    };
    let has_backlog = operations.iter().filter(is_delayed).count() > operations.len() / 10;
    DeviceTime { name, kernels_ns, copies_ns, idle, has_backlog }
}
