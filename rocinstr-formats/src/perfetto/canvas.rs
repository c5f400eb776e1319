//! A timeline as Perfetto's track events.

use rocinstr_core::Value;
use rocinstr_core::reader::{Nanos, Sample, Samples};
use rustc_hash::FxHashMap;

use super::proto::Proto;
use super::samples::Stacks;
use super::schema::{annotation, event, packet, track};
use super::sequence::Sequence;
use crate::timeline::arguments::{Arguments, Common};
use crate::timeline::{Arrow, Canvas, Heading, Label, Track, TrackId};

#[derive(Default)]
pub struct Trace {
    out: Packets,
    last_sequence: u64,
    last_track: u64,
    // The rest is of the process being drawn.
    pid: u32,
    root: u64,
    has_device_work: bool,
    /// For everything but the threads' own events.
    shared: Sequence,
    lanes: Vec<Option<Sequence>>,
    groups: FxHashMap<String, u64>,
    stacks: Stacks,
}

/// A file's packets. Its sequences have interned the common arguments' names.
#[derive(Default)]
pub struct Packets(Proto);

impl AsMut<Proto> for Packets {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut Proto {
        &mut self.0
    }
}

impl Arguments for Packets {
    fn add(&mut self, name: &str, value: Value) {
        self.0.add(name, value);
    }

    #[inline(always)]
    fn add_common(&mut self, name: Common, value: Value) {
        self.0.argument(|out| out.uint(annotation::NAME_IID, name.0 as u64 + 1), value);
    }
}

impl Trace {
    fn new_sequence(&mut self) -> Sequence {
        // Perfetto's service keeps 1 for itself.
        self.last_sequence = self.last_sequence.max(1) + 1;
        Sequence::new(&mut self.out.0, self.last_sequence)
    }

    fn new_track(&mut self, fields: impl FnOnce(&mut Proto)) -> u64 {
        self.last_track += 1;
        self.describe(self.last_track, fields);
        self.last_track
    }

    fn describe(&mut self, uuid: u64, fields: impl FnOnce(&mut Proto)) {
        self.shared.packet(&mut self.out.0, |out| {
            out.message(packet::TRACK, |out| {
                out.uint(track::UUID, uuid);
                fields(out);
            });
        });
    }

    fn group(&mut self, name: &str) -> u64 {
        if let Some(&uuid) = self.groups.get(name) {
            return uuid;
        }
        let root = self.root;
        let uuid = self.new_track(|out| out.child_track(root, name, None));
        self.groups.insert(name.to_owned(), uuid);
        uuid
    }

    #[inline(always)]
    fn on_thread(
        &mut self,
        lane: usize,
        at: Nanos,
        kind: u64,
        label: Option<Label>,
        rest: impl FnOnce(&mut Packets),
    ) {
        if let Some(Some(sequence)) = self.lanes.get_mut(lane) {
            sequence.event(&mut self.out, at, (kind, None), label, rest);
        }
    }

    #[inline(always)]
    fn on_track(
        &mut self,
        track: TrackId,
        at: Nanos,
        kind: u64,
        label: Option<Label>,
        rest: impl FnOnce(&mut Packets),
    ) {
        self.shared.event(&mut self.out, at, (kind, Some(track.0)), label, rest);
    }
}

impl Canvas for Trace {
    type Arguments = Packets;

    #[inline(always)]
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.out.0.0
    }

    fn process(&mut self, heading: &Heading) -> TrackId {
        (self.pid, self.has_device_work) = (heading.pid, heading.has_device_work);
        self.shared = self.new_sequence();
        self.lanes.clear();
        self.groups.clear();
        self.stacks = Stacks::default();
        self.root = self.new_track(|out| {
            out.message(track::PROCESS, |out| {
                out.uint(track::PID, heading.pid.into());
                out.text(track::PROCESS_NAME, heading.name);
                heading.command.iter().for_each(|word| out.text(track::COMMAND_LINE, word));
                heading.labels.iter().for_each(|label| out.text(track::PROCESS_LABELS, label));
            });
        });
        TrackId(self.root)
    }

    fn track(&mut self, track: &Track) -> TrackId {
        let (pid, root) = (self.pid, self.root);
        TrackId(match *track {
            Track::Thread(tid) => self.new_track(|out| out.thread_track(pid, tid, None)),
            Track::Queue(name) | Track::Futures(name) => {
                self.new_track(|out| out.child_track(root, name, None))
            }
            Track::Counter { name, unit, group, .. } => {
                let parent = group.map_or(root, |group| self.group(group));
                self.new_track(|out| out.child_track(parent, name, Some(unit)))
            }
        })
    }

    fn thread(&mut self, lane: usize, track: TrackId, tid: u32, name: &str) {
        let pid = self.pid;
        self.describe(track.0, |out| out.thread_track(pid, tid, Some(name)));
        self.lanes.resize_with(self.lanes.len().max(lane + 1), || None);
        let sequence = self.lanes[lane].take().unwrap_or_else(|| {
            let mut sequence = self.new_sequence();
            // Perfetto opens a process's tracks only if nothing else is listed, and it would list
            // this clock. Having the GPU in sight is worth a few more bytes an event.
            if !self.has_device_work {
                sequence.use_incremental_clock(&mut self.out.0);
            }
            sequence
        });
        self.lanes[lane].insert(sequence).follow(&mut self.out.0, track.0);
    }

    #[inline(always)]
    fn begin(&mut self, lane: usize, at: Nanos, label: Label) {
        self.on_thread(lane, at, event::BEGIN, Some(label), |_| {});
    }

    #[inline(always)]
    fn end(
        &mut self,
        lane: usize,
        (_, end): (Nanos, Nanos),
        _: Label,
        arguments: impl FnOnce(&mut Packets),
    ) {
        self.on_thread(lane, end, event::END, None, arguments);
    }

    fn mark(&mut self, lane: usize, at: Nanos, label: Label, arguments: impl FnOnce(&mut Packets)) {
        self.on_thread(lane, at, event::INSTANT, Some(label), arguments);
    }

    #[inline(always)]
    fn slice(
        &mut self,
        track: TrackId,
        (start, end): (Nanos, Nanos),
        label: Label,
        arrow: Option<u64>,
        arguments: impl FnOnce(&mut Packets),
    ) {
        self.on_track(
            track,
            start,
            event::BEGIN,
            Some(label),
            #[inline(always)]
            |out| {
                if let Some(arrow) = arrow {
                    out.0.fixed64(event::FLOW_ID, arrow);
                }
                arguments(out);
            },
        );
        self.on_track(track, end, event::END, None, |_| {});
    }

    #[inline(always)]
    fn instant(
        &mut self,
        track: TrackId,
        at: Nanos,
        label: Label,
        arrow: Option<Arrow>,
        arguments: impl FnOnce(&mut Packets),
    ) {
        self.on_track(track, at, event::INSTANT, Some(label), |out| {
            if let Some(Arrow::From { id, .. } | Arrow::To(id)) = arrow {
                out.0.fixed64(event::FLOW_ID, id);
            }
            arguments(out);
        });
    }

    fn sample(&mut self, sample: &Sample, samples: &Samples) {
        self.stacks.write(&mut self.out.0, &self.shared, self.pid, sample, samples);
    }

    fn value(&mut self, track: TrackId, at: Nanos, value: f64) {
        let value = |out: &mut Packets| out.0.fixed64(event::DOUBLE_VALUE, value.to_bits());
        self.on_track(track, at, event::COUNTER, None, value);
    }
}
