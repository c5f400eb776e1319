//! Time as the reader gives it.

use std::time::{SystemTime, UNIX_EPOCH};

use super::{Owner, Process};
use crate::Filter;
use crate::format::{Id, ProcessInfo, Ticks};
use crate::symbol::short_name;

/// A moment, in nanoseconds since the run's first process began recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    /// The nanoseconds since `earlier`; 0 if that is later.
    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// The part of a run to replay. What straddles an edge is clipped to it.
#[derive(Clone, Debug, Default)]
pub struct Cut {
    /// Nothing before this.
    pub from: Option<Nanos>,
    /// Nothing after this.
    pub to: Option<Nanos>,
    /// Sites to keep. Device work is kept by its own name or by any of its callers'.
    pub filter: Filter,
}

impl Cut {
    /// Whether it keeps everything.
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.filter.is_empty()
    }

    /// Whether the filter keeps this operation when launched by this owner.
    pub fn keeps_work(&self, process: &Process, operation: Id, owner: Owner) -> bool {
        let name = process.operation_name(operation);
        let mut names = vec![(name.as_str(), ""), (short_name(&name), "")];
        if let Owner::Path(path) = owner {
            let sites = process.callers(path).map(|path| process.site(path.site));
            names.extend(sites.map(|site| (&*site.name, &*site.category)));
        }
        let filter = &self.filter;
        names.iter().any(|(name, category)| filter.keeps(name, category))
            && !names.iter().any(|(name, category)| filter.drops(name, category))
    }
}

/// Turns one process's ticks into the run's time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    origin: Ticks,
    origin_ns: Nanos,
    /// Nanoseconds per tick, times 2^48.
    scale: u64,
}

impl Clock {
    pub fn new(origin: Ticks, origin_ns: Nanos, tick_ns: f64) -> Self {
        Self { origin, origin_ns, scale: (tick_ns * (1u64 << 48) as f64) as u64 }
    }

    #[inline(always)]
    pub fn length(&self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.scale)) >> 48) as u64
    }

    #[inline(always)]
    pub fn moment(&self, at: Ticks) -> Nanos {
        Nanos(self.origin_ns.0.wrapping_add(self.length(at.0.saturating_sub(self.origin.0))))
    }
}

/// What a running process's clock reads now, going by the wall clock.
pub(super) fn ticks_now(process: &ProcessInfo, tick_ns: f64) -> Ticks {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let elapsed = now.saturating_sub(process.start_unix_ns) as f64 / tick_ns;
    Ticks(process.start.0.saturating_add(elapsed as u64))
}
