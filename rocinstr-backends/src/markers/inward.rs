//! Libraries' ranges and marks, as ours.

use std::sync::{LazyLock, Mutex, MutexGuard};

use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Frame, Pushed, Task};
use rocinstr_core::{Site, SiteInfo, SiteKind, Value};

use crate::process::fork::Birthplace;
use crate::process::system_heap::{self, Map};

/// A set of ranges that pair among themselves. Its name is their category.
pub(super) struct Domain {
    pushed: Site,
    started: Site,
    marks: Site,
}

thread_local! {
    /// A range that the filter drops has no frame, but its pop must still find it.
    static OPEN: Pushed<(&'static Domain, Option<Frame>)> = const { Pushed::new() };
}

impl Domain {
    pub const fn new(name: &'static str) -> Self {
        const fn template(kind: SiteKind, category: &'static str) -> Site {
            Site::new(SiteInfo { category, fields: &["payload"], ..SiteInfo::new(kind, "") })
        }
        Self {
            pushed: template(SiteKind::Span, name),
            started: template(SiteKind::Async, name),
            marks: template(SiteKind::Mark, name),
        }
    }

    pub fn name(&self) -> &'static str {
        self.pushed.info().category
    }

    pub fn push(&'static self, name: &str, payload: Option<Value>) {
        let site = self.pushed.named(name);
        let enter = || recorder::enter(site).inspect(|_| attach(payload));
        OPEN.with(|open| open.push(|| (self, enter())));
    }

    pub fn pop(&'static self) {
        if OPEN.with(Pushed::pop_unkept) {
            return;
        }
        let is_ours = |(domain, _): &(&Self, _)| std::ptr::eq(*domain, self);
        match OPEN.with(|open| open.with(|open| Pushed::take(open, is_ours))) {
            Some(Some((_, frame))) => frame.into_iter().for_each(recorder::leave),
            Some(None) => recorder::lose(Lost::MarkerPopUnmatched, 1),
            None => {}
        }
    }

    pub fn mark(&'static self, name: &str, payload: Option<Value>) {
        recorder::mark(self.marks.named(name), payload.as_slice());
    }

    /// Begins a range that any thread may end. Like a future, it gets a track of its own.
    pub fn start(&'static self, id: u64, name: &str, payload: Option<Value>) {
        let mut task = Task::new();
        let Some(frame) = task.resume(self.started.named(name)) else { return };
        attach(payload);
        task.pause(frame);
        recorder::unobserved(|| started().map(|mut started| started.insert(self.key(id), task)));
    }

    pub fn stop(&'static self, id: u64) {
        if let Some(mut task) = recorder::unobserved(|| started()?.remove(&self.key(id))) {
            task.finish(false);
        }
    }

    fn key(&self, id: u64) -> (usize, u64) {
        (std::ptr::from_ref(self).addr(), id)
    }
}

fn attach(payload: Option<Value>) {
    if let Some(payload) = payload {
        recorder::fields(0, &[payload]);
    }
}

type Started = Map<(usize, u64), Task>;

/// `None` leaves a range unfinished. A forked child does not wait: the holder may not exist there.
fn started() -> Option<MutexGuard<'static, Started>> {
    static STARTED: LazyLock<(Birthplace, Mutex<Started>)> =
        LazyLock::new(|| (Birthplace::here(), Mutex::new(system_heap::map())));
    let (birthplace, started) = &*STARTED;
    started.try_lock().ok().or_else(|| birthplace.is_here().then(|| started.lock().ok())?)
}
