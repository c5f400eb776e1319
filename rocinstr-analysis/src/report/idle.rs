//! What the host was doing while a device was idle. The devices' work is read first, so the gaps
//! are known when the spans come. Each gap is laid against the thread whose launch ended it.

use super::busy::{Gap, Usage};
use super::calls::{Calls, add};
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Begin, Nanos, Owner, PathId, Thread};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const LONGEST_GAPS: usize = 10;
pub const NO_SPAN: &str = "(no span recorded)";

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

/// Follows each thread's spans through the gaps that are laid against it.
#[derive(Default)]
pub struct Idle {
    devices: Vec<Device>,
    lanes: Vec<Lane>,
    /// By thread, while that is on no lane.
    watches: FxHashMap<u32, Vec<Watch>>,
    tallies: Vec<Tally>,
}

/// A device's times, and the places of its tallies.
struct Device {
    id: Id,
    busy_ns: u64,
    idle_ns: u64,
    /// With the weight of each.
    overall: Vec<(usize, f64)>,
    longest: Vec<(Gap, usize)>,
}

/// The time in a set of gaps, by the innermost open span.
struct Tally {
    idle_ns: u64,
    /// As long as it has had to be.
    by_path: Vec<u64>,
}

/// The gaps of one device that are laid against one thread and are still ahead, latest first.
struct Watch {
    device: Id,
    gaps: Vec<(Gap, usize)>,
}

#[derive(Default)]
struct Lane {
    tid: u32,
    /// Kept up only while a gap is ahead.
    open: Vec<PathId>,
    since: u64,
    /// No gap of this thread starts before this.
    next_gap: u64,
    /// While the thread is inside one gap and no other: until when, and its tally.
    only_gap: (u64, usize),
    watches: Vec<Watch>,
}

impl Idle {
    /// Adds a device's gaps. Each is in one tally: the longest have one each.
    pub fn watch(&mut self, id: Id, Usage { busy_ns, idle_ns, mut gaps, sample }: Usage) {
        let closed_ns = idle_ns.saturating_sub(length(&gaps));
        let sample_weight = closed_ns as f64 / length(&sample).max(1) as f64;
        gaps.sort_by_key(|gap| Reverse(gap.end - gap.start));
        let (longest, others) = gaps.split_at(LONGEST_GAPS.min(gaps.len()));

        let (mut overall, mut all) = (Vec::new(), Vec::new());
        let mut tally = |gaps: &[Gap], weight| {
            let tally = self.tallies.len();
            self.tallies.push(Tally { idle_ns: length(gaps), by_path: Vec::new() });
            all.extend(gaps.iter().map(|gap| (*gap, tally)));
            overall.push((tally, weight));
            tally
        };
        tally(others, 1.0);
        tally(&sample, sample_weight);
        let longest = longest.iter().map(|gap| (*gap, tally(&[*gap], 1.0))).collect();
        self.devices.push(Device { id, busy_ns, idle_ns, overall, longest });

        all.sort_unstable_by_key(|(gap, _)| Reverse(gap.start));
        for watched in all {
            let watches = self.watches.entry(watched.0.tid).or_default();
            match watches.last_mut().filter(|watch| watch.device == id) {
                Some(watch) => watch.gaps.push(watched),
                None => watches.push(Watch { device: id, gaps: vec![watched] }),
            }
        }
    }

    pub fn thread(&mut self, thread: &Thread) {
        self.lanes.resize_with(self.lanes.len().max(thread.lane + 1), Lane::default);
        // The system may give a later thread the same id.
        let earlier = std::mem::take(&mut self.lanes[thread.lane]);
        if !earlier.watches.is_empty() {
            self.watches.entry(earlier.tid).or_default().extend(earlier.watches);
        }
        let watches = self.watches.remove(&thread.tid).unwrap_or_default();
        self.lanes[thread.lane] = Lane { tid: thread.tid, watches, ..Lane::default() };
    }

    #[inline(always)]
    pub fn begin(&mut self, thread: &Thread, begin: &Begin) {
        if let Some(open) = self.advance(thread, begin.at) {
            open.push(begin.path);
        }
    }

    #[inline(always)]
    pub fn end(&mut self, thread: &Thread, at: Nanos) {
        self.advance(thread, at).and_then(Vec::pop);
    }

    /// Moves a thread on to `now`, and returns its open spans if a gap is ahead.
    #[inline(always)]
    fn advance(&mut self, thread: &Thread, Nanos(now): Nanos) -> Option<&mut Vec<PathId>> {
        let lane = self.lanes.get_mut(thread.lane).filter(|lane| lane.next_gap != u64::MAX)?;
        if now < lane.only_gap.0 {
            self.tallies[lane.only_gap.1].add(lane.open.last(), now.saturating_sub(lane.since));
        } else if now > lane.next_gap {
            lane.tally_until(now, &mut self.tallies);
        }
        lane.since = now;
        Some(&mut lane.open)
    }

    /// By device, once the process's events have all come.
    pub fn explanations(&self, calls: &Calls) -> BTreeMap<Id, Explanation> {
        let explain = |Device { id, busy_ns, idle_ns, overall, longest }: &Device| {
            let of_gap = |&(gap, tally)| (gap, self.activity(&[(tally, 1.0)], calls));
            let (overall, longest) = (self.activity(overall, calls), longest.iter().map(of_gap));
            let (busy_ns, idle_ns) = (*busy_ns, *idle_ns);
            (*id, Explanation { busy_ns, idle_ns, overall, longest: longest.collect() })
        };
        self.devices.iter().map(explain).collect()
    }

    /// The sum of some tallies, each times a weight.
    fn activity(&self, tallies: &[(usize, f64)], calls: &Calls) -> Activity {
        let mut by_name = FxHashMap::<&str, u64>::default();
        for &(tally, weight) in tallies {
            let Tally { idle_ns, by_path } = &self.tallies[tally];
            let named =
                (0..).map(PathId).zip(by_path).filter(|(_, ns)| **ns > 0).map(|(path, &ns)| {
                    let node =
                        calls.annotation_of(Owner::Path(path)).or(calls.node_of(Owner::Path(path)));
                    (node.map_or(NO_SPAN, |node| calls.name(node)), ns)
                });
            let in_spans = by_path.iter().copied().fold(0, u64::saturating_add);
            for (name, ns) in named.chain([(NO_SPAN, idle_ns.saturating_sub(in_spans))]) {
                add(by_name.entry(name).or_default(), (ns as f64 * weight).round() as u64);
            }
        }
        let mut activity: Vec<_> = by_name.into_iter().filter(|&(_, ns)| ns > 0).collect();
        activity.sort_unstable_by_key(|&(name, ns)| (Reverse(ns), name));
        activity.into_iter().map(|(name, ns)| (name.into(), ns)).collect()
    }
}

fn length(gaps: &[Gap]) -> u64 {
    gaps.iter().map(|gap| gap.end - gap.start).fold(0, u64::saturating_add)
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, innermost: Option<&PathId>, ns: u64) {
        let Some(index) = innermost.map(|path| path.0 as usize) else { return };
        if index >= self.by_path.len() {
            std::hint::cold_path();
            self.by_path.resize(index + 1, 0);
        }
        add(&mut self.by_path[index], ns);
    }
}

impl Lane {
    #[inline(never)]
    fn tally_until(&mut self, now: u64, tallies: &mut [Tally]) {
        self.next_gap = u64::MAX;
        for watch in &mut self.watches {
            while let Some(&(gap, tally)) = watch.gaps.last() {
                let overlap = gap.end.min(now).saturating_sub(gap.start.max(self.since));
                tallies[tally].add(self.open.last(), overlap);
                if gap.end > now {
                    self.next_gap = self.next_gap.min(gap.start);
                    break;
                }
                watch.gaps.pop();
            }
        }
        self.only_gap = match &self.watches[..] {
            [Watch { gaps, .. }] => gaps.last().filter(|(gap, _)| gap.start <= now),
            _ => None,
        }
        .map_or((0, 0), |&(gap, tally)| (gap.end, tally));
    }
}
