//! Libraries' ranges and marks, as ours.

use std::sync::{LazyLock, Mutex, MutexGuard};

use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Fields, Frame, Pushed, Task};
use rocinstr_core::{Site, SiteInfo, SiteKind};

use crate::process::fork::Birthplace;
use crate::process::system_heap::{self, Map};

/// A set of ranges that pair among themselves. Its name is their category.
pub(super) struct Domain {
    pushed: Site,
    started: Site,
    marks: Site,
}

struct Open {
    domain: &'static Domain,
    site: &'static Site,
    /// A range that the filter drops has none, but its pop must still find it.
    frame: Option<Frame>,
}

thread_local!(static OPEN: Pushed<Open> = const { Pushed::new() });

impl Domain {
    pub const fn new(name: &'static str) -> Self {
        const fn template(kind: SiteKind, category: &'static str) -> Site {
            Site::new(SiteInfo { category, ..SiteInfo::new(kind, "") })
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

    pub fn push<'a>(&'static self, label: &'a str, mut fields: Fields<'a>) {
        let site = self.pushed.labelled(label, &mut fields);
        let enter = || recorder::enter(site).inspect(|_| fields.attach());
        OPEN.with(|open| open.push(|| Open { domain: self, site, frame: enter() }));
    }

    /// `at_end` gets the range's name just before it ends, if it is recorded.
    pub fn pop(&'static self, at_end: impl FnOnce(&str)) {
        if OPEN.with(Pushed::pop_unkept) {
            return;
        }
        let is_ours = |open: &Open| std::ptr::eq(open.domain, self);
        match OPEN.with(|open| open.with(|open| Pushed::take(open, is_ours))) {
            Some(Some(Open { site, frame: Some(frame), .. })) => {
                at_end(site.name());
                recorder::leave(frame);
            }
            Some(None) => recorder::lose(Lost::MarkerPopUnmatched, 1),
            _ => {}
        }
    }

    pub fn mark<'a>(&'static self, label: &'a str, mut fields: Fields<'a>) {
        recorder::mark(self.marks.labelled(label, &mut fields), fields.values());
    }

    /// Begins a range that any thread may end. Like a future, it gets a track of its own.
    pub fn start<'a>(&'static self, id: u64, label: &'a str, mut fields: Fields<'a>) {
        let (site, mut task) = (self.started.labelled(label, &mut fields), Task::new());
        let Some(frame) = task.resume(site) else { return };
        fields.attach();
        task.pause(frame);
        recorder::unobserved(|| started().map(|mut all| all.insert(self.key(id), (site, task))));
    }

    /// `at_end` is as for [`Domain::pop`].
    pub fn stop(&'static self, id: u64, at_end: impl FnOnce(&str)) {
        if let Some((site, mut task)) = recorder::unobserved(|| started()?.remove(&self.key(id))) {
            at_end(site.name());
            task.finish(false);
        }
    }

    fn key(&self, id: u64) -> (usize, u64) {
        (std::ptr::from_ref(self).addr(), id)
    }
}

type Started = Map<(usize, u64), (&'static Site, Task)>;

/// `None` leaves a range unfinished. A forked child does not wait: the holder may not exist there.
fn started() -> Option<MutexGuard<'static, Started>> {
    static STARTED: LazyLock<(Birthplace, Mutex<Started>)> =
        LazyLock::new(|| (Birthplace::here(), Mutex::new(system_heap::map())));
    let (birthplace, started) = &*STARTED;
    started.try_lock().ok().or_else(|| birthplace.is_here().then(|| started.lock().ok())?)
}
