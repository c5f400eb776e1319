//! One process's events as track events.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::ops::ControlFlow;

use rocinstr_core::Value;
use rocinstr_core::format::{Id, Mode, SiteDefinition};
use rocinstr_core::reader::{Begin, Coverage, Cut, Launch, Memory, Nanos};
use rocinstr_core::reader::{Process, Sink, SiteId, Slice, Task, Thread, Work};

use super::counted;
use super::depth::{self, Depths};
use super::held::Held;
use super::identity::Identities;
use super::proto::Proto;
use super::schema::event;
use super::sequence::{Label, Sequence};
use super::tracks::{Key, Tracks};
use crate::arguments::{self, CountedLaunches};

/// Bytes gathered before each write.
const BATCH: usize = 256 << 10;

pub struct TraceSink<'a> {
    process: &'a Process,
    pub tracks: Tracks<'a>,
    /// By [`Thread::lane`].
    lanes: Vec<Option<Sequence>>,
    depths: Depths,
    counters: HashMap<SiteId, u64>,
    /// Each operation's label number, after the sites', and its name.
    operations: HashMap<Id, (usize, String)>,
    /// Each thread's latest launch: a graph's kernels share one.
    launches: HashMap<u32, Nanos>,
    held: Held,
    counted: CountedLaunches,
    out: &'a mut dyn Write,
    progress: &'a mut dyn FnMut(u64),
    written: io::Result<()>,
}

impl<'a> TraceSink<'a> {
    pub fn new(
        process: &'a Process,
        identities: &'a mut Identities,
        out: &'a mut dyn Write,
        progress: &'a mut dyn FnMut(u64),
    ) -> Self {
        let (lanes, counters, operations, launches, held) = Default::default();
        let tracks = Tracks::new(process, identities);
        let written = Ok(());
        Self {
            process,
            tracks,
            lanes,
            depths: Depths::default(),
            counters,
            operations,
            launches,
            held,
            counted: CountedLaunches::of(process),
            out,
            progress,
            written,
        }
    }

    /// Adds what is missing to the trace, where a viewer shows it, and writes the rest.
    pub fn finish(mut self, coverage: &Coverage, cut: &Cut) -> io::Result<()> {
        let at = self.process.end.min(cut.to.unwrap_or(Nanos(u64::MAX)));
        for loss in &coverage.losses {
            self.tracks.remark(at, &format!("dropped: {}", loss.reason), loss.count);
        }
        if self.depths.folded > 0 {
            self.tracks.remark(at, depth::REMARK, self.depths.folded);
        }
        if self.process.info.mode == Mode::Summary {
            let calls =
                self.process.paths.iter().fold(0, |sum, path| path.calls.saturating_add(sum));
            self.tracks.remark(at, "summary mode keeps no timeline", calls);
        }
        self.flush();
        self.written
    }

    fn flush_if_full(&mut self) {
        if self.tracks.out.0.len() >= BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.written.is_ok() {
            self.written = self.out.write_all(&self.tracks.out.0);
        }
        self.tracks.out.0.clear();
    }

    #[inline(always)]
    fn label(&self, site: SiteId) -> Label<'a> {
        Label::of(site.0 as usize, self.process.site(site))
    }

    #[inline(always)]
    fn on_thread(
        &mut self,
        thread: &Thread,
        at: Nanos,
        kind: u64,
        label: Option<Label>,
        rest: impl FnOnce(&mut Proto),
    ) {
        if let Some(Some(sequence)) = self.lanes.get_mut(thread.lane) {
            sequence.event(&mut self.tracks.out, at, kind, label, rest);
        }
    }

    /// Marks a launch on its thread, once, and returns the arrow that starts there.
    fn arrow_from(&mut self, launch: Launch) -> u64 {
        let identity = (self.process.index, launch.tid, launch.at);
        let arrow = BuildHasherDefault::<DefaultHasher>::default().hash_one(identity);
        if self.launches.insert(launch.tid, launch.at) != Some(launch.at) {
            let thread = self.tracks.thread(launch.tid, None);
            self.tracks.shared.event(
                &mut self.tracks.out,
                launch.at,
                event::INSTANT,
                None,
                |out| {
                    out.uint(event::TRACK_UUID, thread);
                    out.text(event::NAME, "launch");
                    out.fixed64(event::FLOW_ID, arrow);
                },
            );
        }
        arrow
    }
}

impl Sink for TraceSink<'_> {
    fn thread(&mut self, thread: &Thread) {
        let track = self.tracks.thread(thread.tid, Some(&thread.name));
        self.depths.add_thread(thread);
        self.lanes.resize_with(self.lanes.len().max(thread.lane + 1), || None);
        let Tracks { out, identities, .. } = &mut self.tracks;
        let new = || Sequence::ordered(out, identities.sequence());
        self.lanes[thread.lane].get_or_insert_with(new).follow(&mut self.tracks.out, track);
    }

    #[inline]
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        if self.depths.begin(thread) {
            self.on_thread(thread, begin.at, event::BEGIN, Some(self.label(begin.site)), |_| {});
        }
    }

    #[inline]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let Some(folded) = self.depths.end(thread) else { return };
        if !arguments::slice_has_any(slice) && folded == 0 {
            return self.on_thread(thread, slice.end, event::END, None, |_| {});
        }
        let process = self.process;
        self.on_thread(thread, slice.end, event::END, None, |out| {
            arguments::of_slice(process, slice, |name, value| out.argument(name, value));
            if folded > 0 {
                out.argument(depth::ARGUMENT, Value::Uint(folded));
            }
        });
    }

    fn counter(&mut self, _: &Thread, at: Nanos, site: SiteId, value: f64) {
        let SiteDefinition { name, unit, .. } = self.process.site(site);
        let track =
            self.counters.entry(site).or_insert_with(|| self.tracks.counter(name, unit, None));
        self.tracks.set_counter(*track, at, value);
    }

    fn mark(&mut self, thread: &Thread, at: Nanos, site: SiteId, fields: &[Value]) {
        let process = self.process;
        self.on_thread(thread, at, event::INSTANT, Some(self.label(site)), |out| {
            arguments::of_mark(process, site, fields, |name, value| out.argument(name, value));
        });
    }

    fn task(&mut self, task: &Task) {
        let (key, label) = (Key::Tasks(task.site), self.label(task.site));
        self.tracks.slice(key, (task.start, task.end), label, |out| {
            arguments::of_task(task, |name, value| out.argument(name, value));
        });
    }

    fn work(&mut self, work: &Work) {
        // Each spells out its caller's name, which may be long.
        self.flush_if_full();
        let process = self.process;
        let arrow = work.launch.map(|launch| self.arrow_from(launch));
        let next = process.sites.len() + self.operations.len();
        let known = self.operations.entry(work.operation);
        let (number, name) =
            known.or_insert_with(|| (next, process.operation_name(work.operation)));
        let category = arguments::category(process, work.operation);
        let label = Label { number: *number, name, category, file: "", line: 0 };
        let values = self.counted.take(work);
        values.iter().for_each(|values| counted::plot(&mut self.tracks, process, name, values));
        self.tracks.slice(Key::Queue(work.queue), (work.start, work.end), label, |out| {
            arrow.into_iter().for_each(|arrow| out.fixed64(event::FLOW_ID, arrow));
            arguments::of_work(process, work, |name, value| out.argument(name, value));
            if let Some(values) = &values {
                arguments::of_counted(values, |name, value| out.argument(name, value));
            }
        });
    }

    fn memory(&mut self, memory: &Memory) {
        let name = if memory.device.is_some() { "device memory" } else { "pinned host memory" };
        let track = self.tracks.counter(name, "B", memory.device);
        self.tracks.set_counter(track, memory.at, self.held.after(memory));
    }

    fn gap(&mut self, thread: &Thread, at: Nanos) {
        let name = |out: &mut Proto| out.text(event::NAME, "events are missing from here");
        self.on_thread(thread, at, event::INSTANT, None, name);
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        (self.progress)(bytes);
        self.flush_if_full();
        if self.written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
