//! Finding the hardware counters of a piece of device work.

use std::collections::VecDeque;

use rocinstr_core::format::Id;
use rocinstr_core::reader::{Counted, Nanos, Process, Work};
use rustc_hash::FxHashMap;

/// The counted launches whose device work has not come yet.
pub struct CountedLaunches(FxHashMap<LaunchKey, VecDeque<Counted>>);

/// The queue, operation, correlation and launch time. The start and end are no part of it, since
/// a cut may clip them. Several kernels of one graph may have the same key.
type LaunchKey = (Id, Id, u64, Option<Nanos>);

impl CountedLaunches {
    /// All those of a process.
    pub fn of(process: &Process) -> Self {
        let mut all = FxHashMap::<_, VecDeque<_>>::default();
        process.counted().for_each(|it| all.entry(Self::key(&it.work)).or_default().push_back(it));
        Self(all)
    }

    /// The counters of `work`, if it has any.
    #[inline]
    pub fn take(&mut self, work: &Work) -> Option<Counted> {
        let same = self.0.get_mut(&Self::key(work))?;
        same.remove(same.iter().position(|counted| counted.work.end >= work.end)?)
    }

    #[inline]
    fn key(work: &Work) -> LaunchKey {
        (work.queue, work.operation, work.correlation, work.launch.map(|launch| launch.at))
    }
}
