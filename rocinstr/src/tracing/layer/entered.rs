//! The spans that are entered on this thread.
//!
//! A guard that is held across an `.await` may be dropped on another thread. Only the thread that
//! opened a slice can close it, so the other leaves a *stray*: the span, and when it was exited.

use super::values::Values;
use crate::recording::OpenSpan;
use rocinstr_core::Site;
use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Frame};
use rocinstr_core::sync::lock_briefly;
use std::cell::RefCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A span. Each dispatcher numbers its own, so the id alone is not enough.
#[derive(Clone, Copy, PartialEq)]
pub struct Key {
    pub id: u64,
    pub layer: usize,
}

pub struct Entry {
    pub key: Key,
    pub open: Option<OpenSpan<()>>,
    pub is_first: bool,
    /// The span was entered nowhere just before.
    pub was_idle: bool,
    /// Recorded since it was entered.
    pub late: Values,
}

impl Entry {
    /// Leaves the frame to the caller to close.
    #[inline(always)]
    pub fn stop(self) -> Option<Frame> {
        let frame = self.open?.stop();
        if self.late.count() > 0 {
            attach_late(frame, self.late);
        }
        Some(frame)
    }
}

#[cold]
fn attach_late(frame: Frame, late: Values) {
    if recorder::nesting(frame).innermost {
        late.attach_to_innermost();
    } else {
        recorder::lose(Lost::LateTracingFields, late.count() as u64);
    }
}

struct Entered {
    entries: Vec<Entry>,
    /// What [`REPORTED`] was when this thread last looked for its strays.
    seen: usize,
}

thread_local! {
    static ENTERED: RefCell<Entered> =
        const { RefCell::new(Entered { entries: Vec::new(), seen: 0 }) };
}

/// Those that their threads have not closed yet, earliest first.
static STRAYS: Mutex<Vec<(Key, Ticks)>> = Mutex::new(Vec::new());
/// How many there have ever been. It only hints that the lock is worth taking.
static REPORTED: AtomicUsize = AtomicUsize::new(0);

/// Runs `work` on the entries, outermost first. `None` in a thread's last destructors, or if the
/// allocator came back here.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Vec<Entry>) -> T) -> Option<T> {
    let borrowed = ENTERED.try_with(|entered| {
        let mut entered = entered.try_borrow_mut().ok()?;
        if entered.seen != REPORTED.load(Relaxed) {
            entered.close_strays();
        }
        Some(work(&mut entered.entries))
    });
    borrowed.ok()?
}

/// Removes the innermost entry of a span.
#[inline(always)]
pub fn take(entries: &mut Vec<Entry>, key: Key) -> Option<Entry> {
    if entries.last()?.key == key {
        return entries.pop();
    }
    std::hint::cold_path();
    Some(entries.remove(entries.iter().rposition(|entry| entry.key == key)?))
}

/// Tells the thread that entered a span that it has been exited on this one.
pub fn report_stray(key: Key, site: &Site) {
    let earlier = recorder::unobserved(|| {
        let mut strays = lock_briefly(&STRAYS)?;
        strays.try_reserve(1).ok()?;
        strays.push((key, clock::now()));
        Some(REPORTED.fetch_add(1, Relaxed))
    });
    match earlier {
        // Said here too, since that thread may never record again.
        Some(0) => {
            let name = site.name();
            let text = format!(
                "`{name}` was exited on another thread than it was entered on, as when a guard is \
                 held across an `.await`; use `instrument` there"
            );
            recorder::note("tracing", &text);
        }
        Some(_) => {}
        None => recorder::lose(Lost::TracingExitElsewhere, 1),
    }
}

impl Entered {
    #[cold]
    fn close_strays(&mut self) {
        self.seen = REPORTED.load(Relaxed);
        // Stopping a span runs its components, so the lock is not held for that.
        while let Some((entry, then)) = self.take_stray() {
            let is_first = entry.is_first;
            entry.stop().into_iter().for_each(|frame| recorder::leave_stray(frame, is_first, then));
        }
    }

    fn take_stray(&mut self) -> Option<(Entry, Ticks)> {
        self.entries.first()?;
        let mut strays = lock_briefly(&STRAYS)?;
        let is_ours = |(key, _): &(Key, _)| self.entries.iter().any(|entry| entry.key == *key);
        let at = strays.iter().position(is_ours)?;
        let (key, then) = strays.remove(at);
        Some((take(&mut self.entries, key)?, then))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        self.close_strays();
    }
}
