//! One thread's events for one session, as Perfetto's track events.
//!
//! Every packet stands alone, with no interned names, since a session may drop or overwrite any.

use std::hash::{BuildHasher, Hash, RandomState};
use std::rc::Rc;
use std::sync::LazyLock;

use rocinstr_core::clock::Ticks;
use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Launch, Ranges};
use rocinstr_core::{Site, Value};
use rocinstr_formats::perfetto::proto::Proto;
use rocinstr_formats::perfetto::schema::{event, packet, track};
use rocinstr_formats::timeline::arguments::{self, Arguments};
use rocinstr_formats::timeline::{Arrows, DEEPEST, names};
use rustc_hash::{FxHashMap, FxHashSet};

use super::categories;
use super::devices::Placed;
use super::service::now;
use super::session::{Packets, Session};
use crate::nested_ranges::{self, Edge, Mirrored, Token};

/// Tracks in use are described again this often, since the session may have lost a description.
const DESCRIBE_EVERY_NS: u64 = 1_000_000_000;

/// The id of a track or an arrow, which no other process in the session may have.
fn unique(key: impl Hash) -> u64 {
    static PROCESS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    PROCESS.hash_one(key)
}

struct Label {
    name: &'static str,
    category: &'static str,
    /// The track of a counter of that name.
    counter: u64,
    /// The beginning of a span of that name on this thread, but for its time.
    begin: Proto,
}

struct Slice {
    site: &'static Site,
    label: Rc<Label>,
    /// Encoded, and sent with the end: they come after the beginning has gone.
    arguments: Proto,
}

pub(super) struct Writer {
    session: Session,
    /// By the site's address; `None` where the session does not want it.
    labels: FxHashMap<usize, Option<Rc<Label>>>,
    open: Ranges<Mirrored<Slice>>,
    /// Whether the latest span to begin was too deep, so that fields may be its.
    is_too_deep: bool,
    arrows: Arrows<Ticks>,
    out: Output,
}

impl Writer {
    pub fn new(session: Session, packets: Packets) -> Self {
        // SAFETY: the call has no preconditions.
        let tid = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        let (thread, (buffer, mut end, described)) = (unique(("thread", tid)), Default::default());
        add_event(&mut end, thread, event::END, |_| {});
        let out = Output { packets, buffer, tid, thread, end, described, due: 0 };
        let (labels, open) = (FxHashMap::default(), Ranges::new());
        Self { session, labels, open, is_too_deep: false, arrows: Arrows::default(), out }
    }

    fn label(&mut self, site: &'static Site) -> Option<Rc<Label>> {
        let new = || {
            let (name, category) = (site.name(), categories::of(site));
            let mut begin = Proto::default();
            add_event(&mut begin, self.out.thread, event::BEGIN, |out| {
                add_name(out, name, category)
            });
            let label = Label { name, category, counter: unique(("counter", name)), begin };
            self.session.categories.wants(category).then(|| Rc::new(label))
        };
        self.labels.entry(std::ptr::from_ref(site).addr()).or_insert_with(new).clone()
    }

    pub fn begin(&mut self, token: Token, site: &'static Site) {
        let Some(label) = self.label(site) else { return };
        self.is_too_deep = self.open.len() >= DEEPEST;
        if self.is_too_deep {
            return recorder::lose(Lost::LiveSessionTooDeep, 1);
        }
        let slice = Slice { site, label, arguments: Proto::default() };
        nested_ranges::begin(&mut self.open, token, slice, |edge, slice| {
            self.out.edge(edge, slice)
        });
    }

    pub fn end(&mut self, token: Token) {
        nested_ranges::end(&mut self.open, token, |edge, slice| self.out.edge(edge, slice));
    }

    /// For the innermost span, whose site is given since the session may not have it.
    pub fn fields(&mut self, site: &'static Site, first: usize, values: &[Value]) {
        if self.is_too_deep && self.open.len() >= DEEPEST {
            return;
        }
        if let Some(open) = self.open.last_mut().filter(|open| std::ptr::eq(open.range.site, site))
        {
            add_fields(&mut open.range.arguments, site, first, values);
        }
    }

    pub fn mark(&mut self, site: &'static Site, values: &[Value]) {
        let Some(&Label { name, category, .. }) = self.label(site).as_deref() else { return };
        let at = self.out.now();
        self.out.event(self.out.thread, at, event::INSTANT, |out| {
            add_name(out, name, category);
            add_fields(out, site, 0, values);
        });
    }

    pub fn counter(&mut self, site: &'static Site, value: f64) {
        let Some(&Label { name, counter, .. }) = self.label(site).as_deref() else { return };
        let at = self.out.now();
        self.out.describe(counter, |out| {
            out.child_track(unique("process"), name, Some(site.info().unit))
        });
        self.out.event(counter, at, event::COUNTER, |out| {
            out.fixed64(event::DOUBLE_VALUE, value.to_bits())
        });
    }

    pub fn work(&mut self, placed: &Placed) {
        let Placed { work, name, category, queue, row } = placed;
        if work.start < self.session.since || !self.session.categories.wants(category) {
            return;
        }
        self.out.now();
        let launch = work.launch.filter(|(_, at)| *at >= self.session.since);
        let arrow = launch.map(|(launch, at)| self.arrow_from(&launch, at));
        let row = unique(("queue", work.queue, row));
        self.out.describe(row, |out| out.child_track(unique("process"), queue, None));
        self.out.event(row, work.start, event::BEGIN, |out| {
            add_name(out, name, category);
            arrow.into_iter().for_each(|arrow| out.fixed64(event::FLOW_ID, arrow));
            let caller = work.launch.map(|(launch, _)| {
                arguments::Caller::of(launch.stack().map(|site| (site.info().kind, site.name())))
            });
            arguments::of_work_by(caller, work, out);
        });
        self.out.event(row, work.end, event::END, |_| {});
    }

    /// Marks a launch on its thread, once.
    fn arrow_from(&mut self, launch: &Launch, at: u64) -> u64 {
        let tid = launch.tid;
        let (arrow, is_new) = self.arrows.of(tid, launch.at, || unique((tid, launch.at)));
        if is_new {
            let thread = unique(("thread", tid));
            self.out.describe(thread, |out| add_thread(out, tid));
            self.out.event(thread, at, event::INSTANT, |out| {
                add_name(out, names::LAUNCH, names::LAUNCH);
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
    /// The end of a span with no fields on this thread, but for its time.
    end: Proto,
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
            self.buffer.0.clear();
            self.buffer.message(packet::TRACK, |out| {
                out.uint(track::UUID, uuid);
                rest(out);
            });
            self.packets.send([&self.buffer.0]);
        }
    }

    #[inline]
    fn edge(&mut self, edge: Edge, slice: &mut Slice) {
        let at = self.now();
        match edge {
            Edge::Begin => self.packets.send([&timestamp(at), &slice.label.begin.0]),
            Edge::End if slice.arguments.0.is_empty() => {
                self.packets.send([&timestamp(at), &self.end.0])
            }
            Edge::End => {
                self.event(self.thread, at, event::END, |out| out.0.append(&mut slice.arguments.0))
            }
        }
    }

    fn event(&mut self, track: u64, at: u64, kind: u64, rest: impl FnOnce(&mut Proto)) {
        self.buffer.0.clear();
        add_event(&mut self.buffer, track, kind, rest);
        self.packets.send([&timestamp(at), &self.buffer.0]);
    }
}

/// A packet's time, as a varint padded to 63 bits, which takes no branch to write.
#[inline]
fn timestamp(at: u64) -> [u8; 10] {
    std::array::from_fn(|index| match index {
        0 => (packet::TIMESTAMP << 3) as u8,
        9 => (at >> 56) as u8 & 0x7f,
        _ => (at >> (7 * (index - 1))) as u8 | 0x80,
    })
}

fn add_event(out: &mut Proto, track: u64, kind: u64, rest: impl FnOnce(&mut Proto)) {
    out.message(packet::EVENT, |out| {
        out.uint(event::TYPE, kind);
        out.uint(event::TRACK_UUID, track);
        rest(out);
    });
}

fn add_name(out: &mut Proto, name: &str, category: &str) {
    out.text(event::NAME, name);
    out.text(event::CATEGORY, category);
}

fn add_fields(out: &mut Proto, site: &Site, first: usize, values: &[Value]) {
    for (name, value) in site.info().fields.iter().skip(first).zip(values) {
        // As much text as the journal keeps.
        out.add(
            name,
            match *value {
                Value::Text(text) => Value::Text(&text[..text.floor_char_boundary(1024)]),
                other => other,
            },
        );
    }
}

fn add_thread(out: &mut Proto, tid: u32) {
    let name = rocinstr_core::os::read_text(&format!("/proc/self/task/{tid}/comm"));
    out.thread_track(std::process::id(), tid, name.as_deref().map(str::trim_end));
}
