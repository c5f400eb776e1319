//! Counting the lengths of calls and launches, so that percentiles need no timeline.
//!
//! Every launch is counted, and every call of 4 µs or more. Doing so for the shortest calls would
//! slow them by a fifth, so those are sampled: a call counts when it takes the sum of its node's
//! lengths past a multiple of a period, and then stands for a period's worth of calls like it.
//! The period grows with the node's calls, so a function that is seldom called has them all.
//! The inner calls of a recursive function are sampled whatever their length.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

use super::heap::Room;
use super::journal::Journal;
use super::lane::Lane;
use super::node::{Node, address, subkey};
use crate::format::Lost;
use crate::format::cell::{self, node};
use crate::format::histogram::{Bucket, sampling_period};
use crate::sync::own::AtomicU64;

/// The cells of a histogram's entries. Each is added when those before have no place for a bucket.
const LEVELS: [usize; 4] = [1, 3, 12, 64];
/// How many places a bucket may take in any level but the last.
const PLACES: usize = cell::WORDS - 1;
/// The bytes of all the levels but the first. Past the first number, buckets that are new are
/// coarse; past the second, they are lost. Under a small size cap, each is a part of that.
const BUDGETS: [(u64, u64); 2] = [(4 << 20, 32), (64 << 20, 12)];
/// The buckets of each doubling, as powers of two.
const FINE: u32 = 4;
const SAMPLED: u32 = 3;
const COARSE: u32 = 1;

/// Where a node's buckets are. Only its own lane uses it.
#[derive(Default)]
pub struct Histogram([AtomicPtr<AtomicU64>; LEVELS.len()]);

/// The ticks of a node's calls until the next is counted.
#[derive(Default)]
pub struct Countdown(UnsafeCell<u64>);

// SAFETY: only the lane that made a node touches its countdown, and only through `&mut Lane`. As
// an atomic it would cost each span three more instructions.
unsafe impl Sync for Countdown {}
impl std::panic::RefUnwindSafe for Countdown {}

/// What the lanes share of their histograms.
pub struct Histograms {
    /// As [`sampling_period`].
    longest_period: u64,
    /// In cells, as [`BUDGETS`].
    budgets: [usize; 2],
    spent: AtomicUsize,
}

impl Histograms {
    pub fn new(tick_ns: f64, cap: u64) -> Self {
        let budgets =
            BUDGETS.map(|(most, parts)| most.min(cap / parts) as usize / size_of::<cell::Cell>());
        Self { longest_period: sampling_period(tick_ns), budgets, spent: 0.into() }
    }
}

impl Histogram {
    /// The words of a level after its tag, if it has been added.
    fn level(&self, level: usize) -> Option<&'static [AtomicU64]> {
        let first = self.0[level].load(Relaxed);
        // SAFETY: `grow` stored it on this lane, from that many words that are never unmapped.
        let words = || unsafe { std::slice::from_raw_parts(first, LEVELS[level] * cell::WORDS) };
        (!first.is_null()).then(|| &words()[1..])
    }

    /// False if the bucket has no word, and no level has a place for it.
    fn add(&self, bucket: Bucket, count: u64) -> bool {
        let hash = bucket.0.wrapping_mul(0x9e37) as u16 as usize;
        let add = |word: &AtomicU64| {
            let (known, so_far) = Bucket::unpack(word.load(Relaxed));
            let is_its_place = known == bucket || so_far == 0;
            if is_its_place {
                word.store(bucket.pack(so_far + count), Relaxed);
            }
            is_its_place
        };
        for level in 0..LEVELS.len() {
            let Some(words) = self.level(level) else { break };
            let first = (hash * (words.len() - PLACES + 1)) >> 16;
            if words[first..first + PLACES].iter().any(add) {
                return true;
            }
        }
        self.level(LEVELS.len() - 1).is_some_and(|words| words.iter().any(add))
    }

    /// Adds the next level. The first is free of the budgets.
    #[cold]
    fn grow(&self, journal: &Journal, owner: &Node, is_coarse: bool) -> bool {
        let Some(level) = self.0.iter().position(|it| it.load(Relaxed).is_null()) else {
            return false;
        };
        let Histograms { budgets, spent, .. } = &journal.histograms;
        let budget = budgets[usize::from(is_coarse)];
        let spend = |spent: usize| Some(spent + LEVELS[level]).filter(|it| *it <= budget);
        if level > 0 && spent.fetch_update(Relaxed, Relaxed, spend).is_err() {
            return false;
        }
        let added = journal.add_cells((cell::HISTOGRAM, owner.id.0), LEVELS[level], &[]);
        let keep = |(_, cells): (_, &[cell::Cell])| {
            self.0[level].store(cells.as_flattened().as_ptr().cast_mut(), Relaxed);
        };
        added.map(keep).is_some()
    }
}

impl Lane {
    /// Counts a launch in the histogram of its total.
    pub(super) fn count_launch(&self, total: &Node, ticks: u64) {
        self.count_in(total, ticks, 1, (FINE, 0));
    }

    /// Counts a call of any lane's node, if it is due.
    #[inline(always)]
    pub(super) fn offer_call(&mut self, node: &'static Node, ticks: u64) {
        match if node.lane == self.id { Some(node) } else { self.stand_in_for(node) } {
            // SAFETY: this lane made it.
            Some(own) => unsafe { self.offer_own_call(own, ticks) },
            None => self.journal.lose_to_memory(Lost::Lengths),
        }
    }

    /// # Safety
    /// This lane made the node.
    #[inline(always)]
    pub(super) unsafe fn offer_own_call(&mut self, node: &'static Node, ticks: u64) {
        // SAFETY: see `Countdown`.
        let left = unsafe { &mut *node.countdown.0.get() };
        let is_due;
        (*left, is_due) = left.overflowing_sub(ticks);
        if is_due {
            self.count_call(node, ticks, left);
        }
    }

    /// `left` has just wrapped.
    #[cold]
    #[inline(never)]
    fn count_call(&mut self, node: &'static Node, ticks: u64, left: &mut u64) {
        let calls = node.cell[node::ENDED].load(Relaxed);
        // A thread with thousands of nodes has their histograms out of its cache, so it samples less.
        let ticks_per_call = if self.nodes < 1024 { 2 } else { 64 };
        let mut period =
            calls.saturating_mul(ticks_per_call).min(self.journal.histograms.longest_period);
        if node.recursive {
            // Each of the calls in a deep recursion is long, however little it does.
            let mean = node.cell[node::SLICE_TICKS].load(Relaxed) / calls.max(1);
            period = period.max(mean.saturating_mul((calls / 1024).min(32)));
        }
        let period = 1 << period.max(1).ilog2();
        let excess = left.wrapping_neg() - 1;
        *left &= period - 1;
        if node.site.is_none() {
            return;
        }
        if self.is_light() {
            self.consider_sampling(node, ticks);
        }
        // The excess is as good as random below the call's length, so it rounds without bias.
        let count = if ticks >= period { 1 } else { period.saturating_add(excess) / ticks };
        match self.is_long(ticks) {
            true => self.count_in(node, ticks, count, (FINE, 0)),
            false => self.count_sample(node, ticks, count),
        }
    }

    /// Whether a call is too long to be left to a sample.
    pub(super) fn is_long(&self, ticks: u64) -> bool {
        ticks >= self.journal.histograms.longest_period
    }

    /// Counts a short call that stands for `count`.
    pub(super) fn count_sample(&self, node: &Node, ticks: u64, count: u64) {
        // Below about 20 ns, narrower buckets would only tell the clock's jitter.
        let least = self.journal.histograms.longest_period.ilog2().saturating_sub(8);
        self.count_in(node, ticks, count, (SAMPLED, least));
    }

    fn count_in(&self, holder: &Node, ticks: u64, count: u64, (precision, least): (u32, u32)) {
        let histogram = &holder.histogram;
        let add = |precision| {
            let bucket = Bucket::of(ticks, precision, least);
            histogram.add(bucket, count)
                || histogram.grow(self.journal, holder, precision == COARSE)
                    && histogram.add(bucket, count)
        };
        if !add(precision) && !add(COARSE) {
            self.journal.lose(Lost::Lengths, count);
        }
    }

    /// Holds this lane's part of the histogram of another lane's node.
    fn stand_in_for(&mut self, node: &'static Node) -> Option<&'static Node> {
        let key = (address(node), subkey::HISTOGRAM);
        self.index.get(key).or_else(|| {
            self.index.reserve()?;
            let stand_in =
                Node { site: node.site, ..Node::new(self.journal, key, node.id, node.cell) };
            let stand_in = stand_in.leak(Room::new()?);
            self.index.insert(stand_in);
            Some(stand_in)
        })
    }
}
