//! How the lengths of calls and launches are spread, from the totals alone.

use rustc_hash::FxHashMap;

use super::time::Clock;
use super::{Owner, PathId, Process};
use crate::SiteKind;
use crate::format::cell::{self, total};
use crate::format::histogram::{Bucket, sampling_period};
use crate::format::{Id, Lost, header};
use crate::sync::own::Ordering::Relaxed;

/// The calls or launches whose lengths are in one range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Bin {
    /// Names the range in its process, whose ends may move a little as the clock is measured again.
    pub id: u16,
    /// The shortest that they can be.
    pub least_ns: u64,
    /// The longest.
    pub most_ns: u64,
    /// How many. For recursive calls and those under 4 µs it comes from a sample.
    pub count: u64,
}

/// A process's histograms, which every mode keeps. Bins come in no order, and may overlap.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Histograms {
    /// Of each path's finished calls.
    pub calls: FxHashMap<PathId, Vec<Bin>>,
    /// Of each owner's launches of each operation, but for those that counters slowed.
    pub work: FxHashMap<(Owner, Id), Vec<Bin>>,
}

impl Process {
    /// Reads its histograms. They cover its whole life, whatever the cut. Journals before version 3
    /// have none.
    pub fn histograms(&self) -> Histograms {
        let (mut histograms, mut work_totals) = (Histograms::default(), FxHashMap::default());
        for table in self.file.tables() {
            for (id, tag, words) in cell::entries(table.words.as_ref(), table.first) {
                if tag.kind == cell::WORK_TOTAL {
                    let flags = words[total::FLAGS].load(Relaxed);
                    let owner = match flags & total::UNATTRIBUTED {
                        0 => self.owner(Id(words[total::OWNER].load(Relaxed) as u32)),
                        _ => Owner::Unknown,
                    };
                    work_totals.insert(id, (owner, Id(tag.subject)));
                } else if tag.kind == cell::HISTOGRAM {
                    let bins =
                        match (work_totals.get(&Id(tag.subject)), self.owner(Id(tag.subject))) {
                            (Some(work), _) => histograms.work.entry(*work).or_default(),
                            (None, Owner::Path(path)) => histograms.calls.entry(path).or_default(),
                            (None, _) => continue,
                        };
                    bins.extend(
                        words[1..].iter().filter_map(|it| bin(it.load(Relaxed), &self.clock)),
                    );
                }
            }
        }
        if self.losses.iter().all(|loss| loss.kind != Lost::Lengths) {
            histograms.calls.iter_mut().for_each(|(path, bins)| self.fit_to_calls(*path, bins));
        }
        histograms
    }

    /// Scales the bins that were sampled, so that all add up to the path's finished calls.
    fn fit_to_calls(&self, path: PathId, bins: &mut [Bin]) {
        let path = self.path(path);
        // A span of `tracing` counts as finished between its slices, long before it has a length.
        if path.waiting_ns > 0 && self.site(path.site).kind == SiteKind::Span {
            return;
        }
        let period = sampling_period(f64::from_bits(self.file.word(header::TICK_NS)));
        let is_sampled = |bin: &Bin| path.recursive || bin.least_ns < self.clock.length(period);
        let sum = |sampled: bool| {
            let bins = bins.iter().filter(|bin| is_sampled(bin) == sampled);
            bins.fold(0, |sum: u64, bin| sum.saturating_add(bin.count))
        };
        let finished = path.calls.saturating_sub(path.unfinished);
        let (mut estimated, mut left) = (sum(true), finished.saturating_sub(sum(false)));
        for bin in bins.iter_mut().filter(|bin| is_sampled(bin)) {
            let share = u128::from(bin.count) * u128::from(left) / u128::from(estimated.max(1));
            estimated = estimated.saturating_sub(bin.count);
            bin.count = left.min(share as u64);
            left -= bin.count;
        }
    }
}

fn bin(word: u64, clock: &Clock) -> Option<Bin> {
    let (bucket, count) = Bucket::unpack(word);
    let (least, most) = bucket.ends();
    let least_ns = clock.length(least);
    (count > 0).then(|| Bin {
        id: bucket.0 as u16,
        least_ns,
        most_ns: clock.length(most).max(least_ns),
        count,
    })
}
