//! One thread's events for one session, as Perfetto's track events.
//!
//! Every packet stands alone, with no interned names, since a session may drop or overwrite any.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::LazyLock;

use rocinstr_core::recorder::Ranges;
use rocinstr_core::{Site, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::devices::Placed;
use super::source::{Packets, Session};
use super::{categories, now};
use crate::mirror::{self, Edge, Mirrored, Token};
use crate::perfetto::proto::Proto;
use crate::perfetto::schema::{event, packet, track};

/// Tracks in use are described again this often, for the same reason.
const DESCRIBE_EVERY_NS: u64 = 1_000_000_000;

/// The id of a track or an arrow, which no other process in the session may have.
fn unique(key: impl Hash) -> u64 {
    static PROCESS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    PROCESS.hash_one(key)
}

#[derive(Clone, Copy)]
struct Label {
    name: &'static str,
    category: &'static str,
    /// The track of a counter of that name.
    counter: u64,
}

struct Slice {
    site: &'static Site,
    label: Label,
    /// Encoded, and sent with the end: they come after the beginning has gone.
    arguments: Proto,
}

pub(super) struct Writer {
    session: Session,
    /// By the site's address; `None` where the session does not want it.
    labels: FxHashMap<usize, Option<Label>>,
    open: Ranges<Mirrored<Slice>>,
    /// The arrow of the latest launch. A graph's kernels share one.
    arrow: u64,
    out: Output,
}

impl Writer {
    pub fn new(session: Session, packets: Packets) -> Self {
        // SAFETY: the call has no preconditions.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        let (buffer, described) = Default::default();
        let out =
            Output { packets, buffer, tid, thread: unique(("thread", tid)), described, due: 0 };
        Self { session, labels: FxHashMap::default(), open: Ranges::new(), arrow: 0, out }
    }

    fn label(&mut self, site: &'static Site) -> Option<Label> {
        *self.labels.entry(std::ptr::from_ref(site).addr()).or_insert_with(|| {
            let (name, category) = (site.name(), categories::of(site));
            let label = Label { name, category, counter: unique(("counter", name)) };
            self.session.categories.wants(category).then_some(label)
        })
    }

    pub fn begin(&mut self, token: Token, site: &'static Site) {
        let Some(label) = self.label(site) else { return };
        let slice = Slice { site, label, arguments: Proto::default() };
        mirror::begin(&mut self.open, token, slice, |edge, slice| self.out.edge(edge, slice));
    }

    pub fn end(&mut self, token: Token) {
        mirror::end(&mut self.open, token, |edge, slice| self.out.edge(edge, slice));
    }

    /// For the innermost span, whose site is given since the session may not have it.
    pub fn fields(&mut self, site: &'static Site, first: usize, values: &[Value]) {
        if let Some(open) = self.open.last_mut().filter(|open| std::ptr::eq(open.range.site, site))
        {
            add_fields(&mut open.range.arguments, site, first, values);
        }
    }

    pub fn mark(&mut self, site: &'static Site, values: &[Value]) {
        let Some(Label { name, category, .. }) = self.label(site) else { return };
        let at = self.out.now();
        self.out.event(self.out.thread, at, event::INSTANT, |out| {
            add_name(out, name, category);
            add_fields(out, site, 0, values);
        });
    }

    pub fn counter(&mut self, site: &'static Site, value: f64) {
        let Some(Label { name, counter, .. }) = self.label(site) else { return };
        let at = self.out.now();
        self.out.describe(counter, |out| {
            out.child_track(unique("process"), name, Some(site.info().unit))
        });
        self.out.event(counter, at, event::COUNTER, |out| {
            out.fixed64(event::DOUBLE_VALUE, value.to_bits())
        });
    }

    pub fn work(&mut self, placed: &Placed) {
        let Placed { work, name, category, device: (device, device_name), queue, row } = placed;
        if work.start < self.session.since || !self.session.categories.wants(category) {
            return;
        }
        self.out.now();
        let launch = work.launch.filter(|(_, at)| *at >= self.session.since);
        let arrow = launch
            .map(|(launch, at)| self.arrow_from(launch.tid, unique((launch.tid, launch.at)), at));
        let (device, row) = (unique(("device", device)), unique(("queue", work.queue, row)));
        self.out.describe(device, |out| out.child_track(unique("process"), device_name, None));
        self.out.describe(row, |out| out.child_track(device, queue, None));
        self.out.event(row, work.start, event::BEGIN, |out| {
            add_name(out, name, category);
            arrow.into_iter().for_each(|arrow| out.fixed64(event::FLOW_ID, arrow));
            let caller = work.launch.map(|(launch, _)| launch.stack().next().map(Site::name));
            crate::arguments::of_work_by(caller, work, |name, value| out.argument(name, value));
        });
        self.out.event(row, work.end, event::END, |_| {});
    }

    /// Marks a launch on its thread, once.
    fn arrow_from(&mut self, tid: u32, arrow: u64, at: u64) -> u64 {
        if std::mem::replace(&mut self.arrow, arrow) != arrow {
            let thread = unique(("thread", tid));
            self.out.describe(thread, |out| add_thread(out, tid));
            self.out.event(thread, at, event::INSTANT, |out| {
                out.text(event::NAME, "launch");
                out.fixed64(event::FLOW_ID, arrow);
            });
        }
        arrow
    }
}

struct Output {
    packets: Packets,
    buffer: Proto,
    tid: u32,
    thread: u64,
    described: FxHashSet<u64>,
    /// When the descriptions expire.
    due: u64,
}

impl Output {
    /// The time, once the process's and the thread's tracks are described.
    #[inline]
    fn now(&mut self) -> u64 {
        match now() {
            at if at < self.due => at,
            at => self.renew(at),
        }
    }

    #[cold]
    fn renew(&mut self, at: u64) -> u64 {
        self.due = at + DESCRIBE_EVERY_NS;
        self.described.clear();
        self.describe(unique("process"), |out| {
            out.message(track::PROCESS, |out| {
                out.uint(track::PID, std::process::id().into());
                let program = std::env::current_exe().unwrap_or_default();
                out.text(
                    track::PROCESS_NAME,
                    &program.file_name().unwrap_or_default().to_string_lossy(),
                );
            });
        });
        let tid = self.tid;
        self.describe(self.thread, |out| add_thread(out, tid));
        now()
    }

    fn describe(&mut self, uuid: u64, rest: impl FnOnce(&mut Proto)) {
        if self.described.insert(uuid) {
            self.send(|out| {
                out.message(packet::TRACK, |out| {
                    out.uint(track::UUID, uuid);
                    rest(out);
                });
            });
        }
    }

    fn edge(&mut self, edge: Edge, slice: &mut Slice) {
        let (at, Label { name, category, .. }) = (self.now(), slice.label);
        match edge {
            Edge::Begin => {
                self.event(self.thread, at, event::BEGIN, |out| add_name(out, name, category))
            }
            Edge::End => {
                self.event(self.thread, at, event::END, |out| out.0.append(&mut slice.arguments.0))
            }
        }
    }

    #[inline]
    fn event(&mut self, track: u64, at: u64, kind: u64, rest: impl FnOnce(&mut Proto)) {
        self.send(|out| {
            out.uint(packet::TIMESTAMP, at);
            out.message(packet::EVENT, |out| {
                out.uint(event::TYPE, kind);
                out.uint(event::TRACK_UUID, track);
                rest(out);
            });
        });
    }

    #[inline]
    fn send(&mut self, packet: impl FnOnce(&mut Proto)) {
        self.buffer.0.clear();
        packet(&mut self.buffer);
        self.packets.send(&self.buffer.0);
    }
}

fn add_name(out: &mut Proto, name: &str, category: &str) {
    out.text(event::NAME, name);
    out.text(event::CATEGORY, category);
}

fn add_fields(out: &mut Proto, site: &Site, first: usize, values: &[Value]) {
    for (name, value) in site.info().fields.iter().skip(first).zip(values) {
        // As much text as the journal keeps.
        out.argument(
            name,
            match *value {
                Value::Text(text) => Value::Text(&text[..text.floor_char_boundary(1024)]),
                other => other,
            },
        );
    }
}

fn add_thread(out: &mut Proto, tid: u32) {
    out.message(track::THREAD, |out| {
        out.uint(track::PID, std::process::id().into());
        out.uint(track::TID, tid.into());
        if let Ok(name) = std::fs::read_to_string(format!("/proc/self/task/{tid}/comm")) {
            out.text(track::THREAD_NAME, name.trim_end());
        }
    });
}
