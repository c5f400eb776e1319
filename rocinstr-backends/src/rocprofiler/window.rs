//! When the SDK's counting context is started.
//!
//! While it is, every kernel of the process runs alone, counted or not. It cannot be started from a
//! dispatch's own callback, where the SDK would wait for that dispatch. So it is started around
//! those calls of a `#[profile_kernel]` that are likely to launch something to count.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

use rocinstr_core::{Component, Site, SiteKind};

use crate::counting::{self, Error, lock};

/// After a launch was missed, the calls to try.
const CALLS_AFTER_A_MISS: u32 = 32;
/// How often to do so for one site.
const MOST_MISSES: u32 = 8;

/// The number of holds. The SDK's callbacks never take this lock: starting and stopping waits
/// for them.
static HOLDS: Mutex<usize> = Mutex::new(0);
/// By the site's address.
static PACES: Mutex<BTreeMap<usize, Pace>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The launches of this thread that have been selected.
    static SELECTED: Cell<u64> = const { Cell::new(0) };
}

struct Pace {
    /// The calls to try that may yet count nothing.
    credit: u32,
    misses: u32,
}

fn with_pace<T>(site: &Site, action: impl FnOnce(&mut Pace) -> T) -> T {
    let first = Pace { credit: 1, misses: 0 };
    action(lock(&PACES).entry(std::ptr::from_ref(site).addr()).or_insert(first))
}

pub(super) fn hold() -> Result<(), Error> {
    let (sdk, mut holds) = (super::sdk()?, lock(&HOLDS));
    if *holds == 0 {
        // SAFETY: the context is ours.
        let status = unsafe { sdk.api.functions.rocprofiler_start_context(sdk.counting) };
        sdk.api.check(status).map_err(|status| match &*status {
            "ERROR_CONTEXT_CONFLICT" => "another tool is reading counters in this process".into(),
            _ => format!("rocprofiler-sdk does not start counting ({status})"),
        })?;
    }
    *holds += 1;
    Ok(())
}

pub(super) fn release() {
    let mut holds = lock(&HOLDS);
    *holds -= 1;
    if let (0, Ok(sdk)) = (*holds, super::sdk()) {
        // SAFETY: the context is ours. Records of launches under way still arrive.
        unsafe { sdk.api.functions.rocprofiler_stop_context(sdk.counting) };
    }
}

pub(super) fn note_selected() {
    SELECTED.set(SELECTED.get() + 1);
}

/// A launch that should have been counted came while the context was stopped.
pub(super) fn note_missed(site: &Site) {
    let has_given_up = with_pace(site, |pace| {
        if pace.credit == 0 {
            pace.credit = if pace.misses < MOST_MISSES { CALLS_AFTER_A_MISS } else { 0 };
            pace.misses = pace.misses.saturating_add(1);
            return pace.misses == MOST_MISSES + 1;
        }
        false
    });
    if has_given_up {
        let name = site.name();
        counting::warn(format!(
            "{name} has a kernel that is launched too rarely, or after it returns, to be counted"
        ));
    }
}

/// The component that has an annotated call's launches counted.
#[doc(hidden)]
pub struct Window(Option<(&'static Site, u64)>);

impl Window {
    /// Whether counters were asked for on the site's launches.
    #[inline(always)]
    pub fn is_wanted(site: &Site) -> bool {
        #[inline(never)]
        fn asks(site: &Site) -> bool {
            counting::asks(site)
        }
        site.info().kind == SiteKind::Kernel && asks(site)
    }
}

impl Component for Window {
    #[inline]
    fn start(site: &'static Site) -> Self {
        Self(if Self::is_wanted(site) { open(site) } else { None })
    }

    #[inline]
    fn stop(self) {
        if let Some((site, selected)) = self.0 {
            close(site, selected);
        }
    }
}

fn open(site: &'static Site) -> Option<(&'static Site, u64)> {
    if !super::owns_queues() {
        super::warn_of_absence();
        return None;
    }
    if !counting::counts_every_launch() && with_pace(site, |pace| pace.credit == 0) {
        return None;
    }
    hold().map_err(|cause| counting::warn(format!("no counters: {cause}"))).ok()?;
    Some((site, SELECTED.get()))
}

fn close(site: &Site, selected: u64) {
    release();
    if SELECTED.get() == selected {
        with_pace(site, |pace| pace.credit = pace.credit.saturating_sub(1));
    }
}
