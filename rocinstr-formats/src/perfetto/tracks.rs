//! One process's tracks, each described when it is first used.

use std::collections::HashMap;

use rocinstr_core::Value;
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Nanos, Process, SiteId};

use super::identity::Identities;
use super::proto::Proto;
use super::rows::Rows;
use super::schema::{event, packet, track};
use super::sequence::{Label, Sequence};

/// What a track, or a set of rows, stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    Thread(u32),
    Device(Id),
    Queue(Id),
    Tasks(SiteId),
    /// By name: several sites may feed one counter.
    Counter(String),
}

pub struct Tracks<'a> {
    pub out: Proto,
    /// For everything but the threads' own events.
    pub shared: Sequence,
    pub identities: &'a mut Identities,
    process: &'a Process,
    root: u64,
    id_offset: u32,
    known: HashMap<Key, u64>,
    rows: HashMap<Key, Rows>,
}

impl<'a> Tracks<'a> {
    pub fn new(process: &'a Process, identities: &'a mut Identities) -> Self {
        let (mut out, info) = (Proto::default(), &process.info);
        let shared = Sequence::unordered(&mut out, identities.sequence());
        let (root, id_offset) = (identities.track(), identities.id_offset(process));
        let name = match info.rank {
            Some(rank) => format!("{} rank {rank}", info.program),
            None => info.program.clone(),
        };
        describe(&shared, &mut out, root, |out| {
            out.message(track::PROCESS, |out| {
                out.uint(track::PID, info.pid.wrapping_add(id_offset).into());
                out.text(track::PROCESS_NAME, &name);
                info.command.iter().for_each(|word| out.text(track::COMMAND_LINE, word));
                for used in process.usage() {
                    let label = format!("{} {:.0} {}", used.name, used.value, used.unit);
                    out.text(track::PROCESS_LABELS, label.trim_end());
                }
            });
        });
        let (known, rows) = Default::default();
        Self { out, shared, identities, process, root, id_offset, known, rows }
    }

    /// A thread's track. A launch may name a thread before the thread's own events do.
    pub fn thread(&mut self, tid: u32, name: Option<&str>) -> u64 {
        let known = self.known.get(&Key::Thread(tid)).copied();
        let uuid = known.unwrap_or_else(|| self.identities.track());
        if known.is_none() || name.is_some() {
            self.known.insert(Key::Thread(tid), uuid);
            describe(&self.shared, &mut self.out, uuid, |out| {
                out.message(track::THREAD, |out| {
                    out.uint(track::PID, self.process.info.pid.wrapping_add(self.id_offset).into());
                    out.uint(track::TID, tid.wrapping_add(self.id_offset).into());
                    name.into_iter().for_each(|name| out.text(track::THREAD_NAME, name));
                });
            });
        }
        uuid
    }

    /// A counter's track, under a device or else the process.
    pub fn counter(&mut self, name: &str, unit: &str, device: Option<Id>) -> u64 {
        let parent = device.map_or(self.root, |device| self.device(device));
        self.child(Key::Counter(format!("{parent} {name}")), parent, name, Some(unit))
    }

    pub fn set_counter(&mut self, counter: u64, at: Nanos, value: f64) {
        self.shared.event(&mut self.out, at, event::COUNTER, None, |out| {
            out.uint(event::TRACK_UUID, counter);
            out.fixed64(event::DOUBLE_VALUE, value.to_bits());
        });
    }

    fn device(&mut self, id: Id) -> u64 {
        let known = self.known.get(&Key::Device(id)).copied();
        known.unwrap_or_else(|| {
            let device = self.process.device(id);
            let name =
                device.map_or("GPU".into(), |gpu| format!("GPU {}: {}", gpu.index, gpu.name));
            self.child(Key::Device(id), self.root, &name, None)
        })
    }

    fn child(&mut self, key: Key, parent: u64, name: &str, unit: Option<&str>) -> u64 {
        *self.known.entry(key).or_insert_with(|| {
            let uuid = self.identities.track();
            describe_child(&self.shared, &mut self.out, uuid, parent, name, unit);
            uuid
        })
    }

    /// A whole slice on a queue's or a future's rows; `rest` adds to its begin event.
    pub fn slice(
        &mut self,
        key: Key,
        (start, end): (Nanos, Nanos),
        label: Label,
        rest: impl FnOnce(&mut Proto),
    ) {
        let (parent, name) = match key {
            Key::Queue(id) => match self.process.queue(id) {
                Some(queue) => (self.device(queue.device), queue.name.as_str()),
                None => (self.root, "queue"),
            },
            _ => (self.root, label.name),
        };
        let row = self.rows.entry(key).or_default().place(start, end, || {
            let uuid = self.identities.track();
            describe_child(&self.shared, &mut self.out, uuid, parent, name, None);
            uuid
        });
        let on_row = |out: &mut Proto| out.uint(event::TRACK_UUID, row);
        self.shared.event(&mut self.out, start, event::BEGIN, Some(label), |out| {
            on_row(out);
            rest(out);
        });
        self.shared.event(&mut self.out, end, event::END, None, on_row);
    }

    /// A remark about the recording, on the process's own track.
    pub fn remark(&mut self, at: Nanos, text: &str, count: u64) {
        self.shared.event(&mut self.out, at, event::INSTANT, None, |out| {
            out.uint(event::TRACK_UUID, self.root);
            out.text(event::NAME, text);
            out.argument("count", Value::Uint(count));
        });
    }
}

fn describe(sequence: &Sequence, out: &mut Proto, uuid: u64, rest: impl FnOnce(&mut Proto)) {
    sequence.packet(out, |out| {
        out.message(packet::TRACK, |out| {
            out.uint(track::UUID, uuid);
            rest(out);
        });
    });
}

fn describe_child(
    sequence: &Sequence,
    out: &mut Proto,
    uuid: u64,
    parent: u64,
    name: &str,
    unit: Option<&str>,
) {
    describe(sequence, out, uuid, |out| out.child_track(parent, name, unit));
}
