//! What the host was doing while a device was idle: a second pass over the timeline, now that the
//! gaps are known. Each gap is laid against the thread whose launch ended it.

use super::busy::{Gap, Usage};
use crate::report::calls::add;
use crate::report::section::Reading;
use rocinstr_core::reader::{Begin, Error, Nanos, Owner, PathId, Sink, Slice, Thread};
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

const LONGEST_GAPS: usize = 10;
pub const NO_SPAN: &str = "(no span recorded)";

/// Nanoseconds by function, largest first.
pub type Activity = Vec<(String, u64)>;

/// One device's idle time.
pub struct Explanation {
    pub overall: Activity,
    pub longest: Vec<(Gap, Activity)>,
}

/// Explains each device's gaps.
pub fn explain(reading: &Reading, devices: &[&Usage]) -> Result<Vec<Explanation>, Error> {
    let mut pass =
        Pass { reading, lanes: Vec::new(), watches: HashMap::new(), tallies: Vec::new() };
    let mut plans = Vec::new();
    for Usage { gaps, sample, idle_ns, .. } in devices {
        let closed_ns = idle_ns.saturating_sub(length(gaps));
        let sample_weight = closed_ns as f64 / length(sample).max(1) as f64;
        let overall = [(pass.watch(gaps), 1.0), (pass.watch(sample), sample_weight)];
        let mut longest = gaps.to_vec();
        longest.sort_by_key(|gap| Reverse(gap.end - gap.start));
        let longest = longest.into_iter().take(LONGEST_GAPS).map(|gap| (gap, pass.watch(&[gap])));
        plans.push((overall, longest.collect::<Vec<_>>()));
    }
    if !pass.watches.is_empty() && !reading.process.paths.is_empty() {
        reading.progress.expect_pass(reading.process);
        reading.process.replay(reading.cut, &mut pass)?;
    }
    let explanations = plans.into_iter().map(|(overall, longest)| Explanation {
        overall: pass.activity(&overall),
        longest: longest
            .into_iter()
            .map(|(gap, tally)| (gap, pass.activity(&[(tally, 1.0)])))
            .collect(),
    });
    Ok(explanations.collect())
}

fn length(gaps: &[Gap]) -> u64 {
    gaps.iter().map(|gap| gap.end - gap.start).fold(0, u64::saturating_add)
}

/// The time in a set of gaps, by the innermost open span.
struct Tally {
    idle_ns: u64,
    by_path: BTreeMap<PathId, u64>,
}

/// The gaps of one tally that are laid against one thread and are still ahead, latest first.
struct Watch {
    tally: usize,
    gaps: Vec<Gap>,
}

#[derive(Default)]
struct Lane {
    tid: u32,
    open: Vec<PathId>,
    since: u64,
    /// No gap of this thread starts before this.
    next_gap: u64,
    watches: Vec<Watch>,
}

struct Pass<'a> {
    reading: &'a Reading<'a>,
    lanes: Vec<Lane>,
    /// By thread, while that is on no lane.
    watches: HashMap<u32, Vec<Watch>>,
    tallies: Vec<Tally>,
}

impl Pass<'_> {
    fn watch(&mut self, gaps: &[Gap]) -> usize {
        let tally = self.tallies.len();
        self.tallies.push(Tally { idle_ns: length(gaps), by_path: BTreeMap::new() });
        for gap in gaps.iter().rev() {
            let watches = self.watches.entry(gap.tid).or_default();
            match watches.last_mut().filter(|watch| watch.tally == tally) {
                Some(watch) => watch.gaps.push(*gap),
                None => watches.push(Watch { tally, gaps: vec![*gap] }),
            }
        }
        tally
    }

    /// The sum of some tallies, each times a weight.
    fn activity(&self, tallies: &[(usize, f64)]) -> Activity {
        let (mut by_name, calls) = (BTreeMap::<&str, u64>::new(), self.reading.calls);
        for &(tally, weight) in tallies {
            let Tally { idle_ns, by_path } = &self.tallies[tally];
            let named = by_path.iter().map(|(&path, &ns)| {
                let node =
                    calls.annotation_of(Owner::Path(path)).or(calls.node_of(Owner::Path(path)));
                (node.map_or(NO_SPAN, |node| calls.name(node)), ns)
            });
            for (name, ns) in
                named.chain([(NO_SPAN, idle_ns.saturating_sub(by_path.values().sum()))])
            {
                add(by_name.entry(name).or_default(), (ns as f64 * weight).round() as u64);
            }
        }
        let mut activity: Activity = by_name
            .into_iter()
            .filter(|&(_, ns)| ns > 0)
            .map(|(name, ns)| (name.into(), ns))
            .collect();
        activity.sort_by_key(|&(_, ns)| Reverse(ns));
        activity
    }

    /// Moves a thread on to `now`, and returns its open spans.
    #[inline(always)]
    fn advance(&mut self, thread: &Thread, Nanos(now): Nanos) -> Option<&mut Vec<PathId>> {
        let lane = self.lanes.get_mut(thread.lane)?;
        if now > lane.next_gap {
            lane.tally_until(now, &mut self.tallies);
        }
        lane.since = now;
        Some(&mut lane.open)
    }
}

impl Lane {
    fn tally_until(&mut self, now: u64, tallies: &mut [Tally]) {
        self.next_gap = u64::MAX;
        for watch in &mut self.watches {
            while let Some(gap) = watch.gaps.last() {
                let overlap = gap.end.min(now).saturating_sub(gap.start.max(self.since));
                if let (Some(&path), 1..) = (self.open.last(), overlap) {
                    *tallies[watch.tally].by_path.entry(path).or_default() += overlap;
                }
                if gap.end > now {
                    self.next_gap = self.next_gap.min(gap.start);
                    break;
                }
                watch.gaps.pop();
            }
        }
    }
}

impl Sink for Pass<'_> {
    fn thread(&mut self, thread: &Thread) {
        self.lanes.resize_with(self.lanes.len().max(thread.lane + 1), Lane::default);
        // The system may give a later thread the same id.
        let earlier = std::mem::take(&mut self.lanes[thread.lane]);
        self.watches.entry(earlier.tid).or_default().extend(earlier.watches);
        let watches = self.watches.remove(&thread.tid).unwrap_or_default();
        self.lanes[thread.lane] = Lane { tid: thread.tid, watches, ..Lane::default() };
    }

    #[inline(always)]
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        if let Some(open) = self.advance(thread, begin.at) {
            open.push(begin.path);
        }
    }

    #[inline(always)]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        self.advance(thread, slice.end).and_then(Vec::pop);
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.reading.progress.advance(bytes)
    }
}
