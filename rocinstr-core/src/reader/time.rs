//! Time as the reader gives it.

use std::time::{SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;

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
    /// Unless it is empty, only the calls that this matches, with their callees and the device work
    /// that they launched.
    pub within: Filter,
}

impl Cut {
    /// Whether it keeps everything.
    pub fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.filter.is_empty() && self.within.is_empty()
    }

    /// For each of a process's paths, whether [`within`](Self::within) keeps it.
    pub fn paths_within(&self, process: &Process) -> Vec<bool> {
        if self.within.is_empty() {
            return vec![true; process.paths.len()];
        }
        let sites = process.sites.iter().map(|site| self.within.keeps(&site.name, &site.category));
        let (sites, mut paths) = (Vec::from_iter(sites), Vec::new());
        for path in &process.paths {
            let is_callee = path.parent.is_some_and(|parent| paths[parent.0 as usize]);
            paths.push(is_callee || sites[path.site.0 as usize]);
        }
        paths
    }
}

/// Which of a process's device work a cut's filter keeps.
pub struct KeptWork<'a> {
    filter: &'a Filter,
    process: &'a Process,
    /// For each call path, with its callers.
    paths: Vec<Verdict>,
    operations: FxHashMap<Id, Verdict>,
    /// As [`Cut::paths_within`], if the cut has a `within`.
    within: Option<Vec<bool>>,
}

/// Whether the filter keeps any of some names, and whether it drops any.
#[derive(Clone, Copy, Default)]
struct Verdict {
    keeps: bool,
    drops: bool,
}

impl Verdict {
    fn of(filter: &Filter, name: &str, category: &str) -> Self {
        Self { keeps: filter.keeps(name, category), drops: filter.drops(name, category) }
    }

    fn and(self, other: Self) -> Self {
        Self { keeps: self.keeps || other.keeps, drops: self.drops || other.drops }
    }
}

impl<'a> KeptWork<'a> {
    /// Matches each of the process's names at most once, however deep its stacks are.
    pub fn new(cut @ Cut { filter, .. }: &'a Cut, process: &'a Process) -> Self {
        let mut paths: Vec<Verdict> = Vec::new();
        if !filter.is_empty() {
            let sites = process.sites.iter();
            let sites: Vec<_> =
                sites.map(|it| Verdict::of(filter, &it.name, &it.category)).collect();
            for path in &process.paths {
                let callers = path.parent.map_or_else(Verdict::default, |it| paths[it.0 as usize]);
                paths.push(callers.and(sites[path.site.0 as usize]));
            }
        }
        let within = (!cut.within.is_empty()).then(|| cut.paths_within(process));
        Self { filter, process, paths, operations: FxHashMap::default(), within }
    }

    /// Whether the cut's `within` keeps what belongs to this owner.
    #[inline]
    pub fn is_within(&self, owner: Owner) -> bool {
        let Some(within) = &self.within else { return true };
        matches!(owner, Owner::Path(path) if within[path.0 as usize])
    }

    /// Whether this operation is kept when launched by this owner.
    #[inline]
    pub fn keeps(&mut self, operation: Id, owner: Owner) -> bool {
        self.is_within(owner) && (self.filter.is_empty() || self.passes_filter(operation, owner))
    }

    fn passes_filter(&mut self, operation: Id, owner: Owner) -> bool {
        let own = *self.operations.entry(operation).or_insert_with(|| {
            let name = self.process.operation_name(operation);
            Verdict::of(self.filter, &name, "").and(Verdict::of(self.filter, short_name(&name), ""))
        });
        let all = match owner {
            Owner::Path(path) => own.and(self.paths[path.0 as usize]),
            Owner::Outside | Owner::Unknown => own,
        };
        all.keeps && !all.drops
    }
}

/// Turns one process's ticks into the run's time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    origin: Ticks,
    origin_ns: Nanos,
    /// Nanoseconds per tick: the whole ones, and the rest times 2^64.
    whole: u64,
    fraction: u64,
    /// Time stands still this long after the origin, so that a damaged journal cannot wrap it round.
    most_ticks: u64,
}

impl Clock {
    pub fn new(origin: Ticks, origin_ns: Nanos, tick_ns: f64) -> Self {
        let scale = (tick_ns * (1u64 << 48) as f64) as u64;
        let (whole, fraction) = (scale >> 48, scale << 16);
        let most_ticks = ((u64::MAX - origin_ns.0) / (whole + 1)).min(u64::MAX - origin.0);
        Self { origin, origin_ns, whole, fraction, most_ticks }
    }

    #[inline(always)]
    pub fn length(&self, ticks: u64) -> u64 {
        let of_fraction = (u128::from(ticks) * u128::from(self.fraction)) >> 64;
        ticks.wrapping_mul(self.whole).wrapping_add(of_fraction as u64)
    }

    /// As [`length`](Self::length), for a bound, which must not wrap to a small one.
    pub fn length_or_most(&self, ticks: u64) -> u64 {
        self.length(ticks.min(self.most_ticks))
    }

    #[inline(always)]
    pub fn moment(&self, at: Ticks) -> Nanos {
        let ticks = at.0.wrapping_sub(self.origin.0);
        if ticks > self.most_ticks {
            return self.moment_out_of_range(at);
        }
        Nanos(self.origin_ns.0 + self.length(ticks))
    }

    #[cold]
    fn moment_out_of_range(&self, at: Ticks) -> Nanos {
        Nanos(self.origin_ns.0 + if at < self.origin { 0 } else { self.length(self.most_ticks) })
    }
}

/// What a running process's clock reads now. The wall clock is the last resort: it is slewed, by
/// minutes over a month.
pub(super) fn ticks_now(process: &ProcessInfo, tick_ns: f64) -> Ticks {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
    let elapsed = raw_ns_since_start(process).unwrap_or(now.saturating_sub(process.start_unix_ns));
    Ticks(process.start.0.saturating_add((elapsed as f64 / tick_ns) as u64))
}

/// By the clock that ticks are measured against, if this process has the same one.
#[allow(unused_variables, reason = "it depends on the features")]
fn raw_ns_since_start(process: &ProcessInfo) -> Option<u64> {
    cfg_select! {
        all(feature = "record", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => {
            static OWN: std::sync::LazyLock<String> = std::sync::LazyLock::new(crate::os::raw_clock_id);
            let is_shared = !OWN.is_empty() && *OWN == process.boot_id;
            crate::clock::raw_ns().checked_sub(process.start_raw_ns).filter(|_| is_shared)
        }
        _ => None,
    }
}
