//! One process's tracks, each added to the canvas when it is first used.

use rocinstr_core::format::Id;
use rocinstr_core::format::card::Sensor;
use rocinstr_core::reader::{Nanos, Process, SiteId};
use rustc_hash::FxHashMap;

use super::canvas::{Canvas, Heading, Track, TrackId};
use super::names;
use super::rows::Rows;

pub struct Tracks<'a, C> {
    pub canvas: C,
    /// The process's own.
    pub root: TrackId,
    process: &'a Process,
    /// Is added to the ids of the process and its threads.
    id_offset: u32,
    threads: FxHashMap<u32, TrackId>,
    queues: FxHashMap<Id, Rows<TrackId>>,
    /// By site.
    futures: Vec<Rows<TrackId>>,
    sites: FxHashMap<SiteId, TrackId>,
    memory: FxHashMap<Option<Id>, TrackId>,
    /// By group and name, since several sites may feed one counter.
    counters: FxHashMap<(Option<String>, String), TrackId>,
}

impl<'a, C: Canvas> Tracks<'a, C> {
    pub fn new(process: &'a Process, id_offset: u32, mut canvas: C) -> Self {
        let root = canvas.process(&Heading {
            pid: process.info.pid.wrapping_add(id_offset),
            name: &names::process(process),
            command: &process.info.command,
            labels: &names::facts(process),
            has_device_work: !process.work_totals.is_empty(),
        });
        let (threads, queues, futures, sites, memory, counters) = Default::default();
        Self { canvas, root, process, id_offset, threads, queues, futures, sites, memory, counters }
    }

    /// A thread's track. A launch may mention a thread before the thread's own events come.
    #[inline]
    pub fn thread(&mut self, tid: u32) -> TrackId {
        let new = || self.canvas.track(&Track::Thread(tid.wrapping_add(self.id_offset)));
        *self.threads.entry(tid).or_insert_with(new)
    }

    pub fn has_thread(&self, tid: u32) -> bool {
        self.threads.contains_key(&tid)
    }

    pub fn name_thread(&mut self, lane: usize, tid: u32, name: &str) {
        let track = self.thread(tid);
        self.canvas.thread(lane, track, tid.wrapping_add(self.id_offset), name);
    }

    /// A thread's id as the canvas knows it.
    pub fn shifted(&self, tid: u32) -> u32 {
        tid.wrapping_add(self.id_offset)
    }

    /// A row of a queue that is free from `start` to `end`.
    #[inline]
    pub fn queue(&mut self, id: Id, (start, end): (Nanos, Nanos)) -> TrackId {
        self.queues.entry(id).or_default().place(start, end, || {
            let name = self.process.queue(id).map_or("queue".into(), |queue| {
                names::on_device(&self.process.device_name(queue.device), &queue.name)
            });
            self.canvas.track(&Track::Queue(&name))
        })
    }

    /// A row of a site's futures that is free from `start` to `end`.
    #[inline]
    pub fn futures(&mut self, site: SiteId, (start, end): (Nanos, Nanos)) -> TrackId {
        let index = site.0 as usize;
        if self.futures.len() <= index {
            self.futures.resize_with(index + 1, Rows::default);
        }
        let new = || self.canvas.track(&Track::Futures(&self.process.site(site).name));
        self.futures[index].place(start, end, new)
    }

    /// The track of a `counter!`.
    pub fn site(&mut self, id: SiteId) -> TrackId {
        if let Some(&track) = self.sites.get(&id) {
            return track;
        }
        let site = self.process.site(id);
        // A card's other sensors are folded away, so that its streams stay in sight.
        let folded = Sensor::of(site).filter(|it| !matches!(it.1, Sensor::Power | Sensor::Clock));
        let group = folded.map(|(device, _)| names::on_device(device, "sensors"));
        let name = folded.map_or(&*site.name, |(_, sensor)| sensor.name());
        let track = self.counter(group.as_deref(), name, &site.unit, &site.category);
        self.sites.insert(id, track);
        track
    }

    /// The track of the memory held on a device, or else pinned on the host.
    pub fn memory(&mut self, device: Option<Id>) -> TrackId {
        if let Some(&track) = self.memory.get(&device) {
            return track;
        }
        let name = device.map_or("pinned host memory".into(), |device| {
            names::on_device(&self.process.device_name(device), "memory")
        });
        let track = self.counter(None, &name, "B", "");
        self.memory.insert(device, track);
        track
    }

    /// The track of any value over time.
    pub fn counter(
        &mut self,
        group: Option<&str>,
        name: &str,
        unit: &str,
        category: &str,
    ) -> TrackId {
        let new = || self.canvas.track(&Track::Counter { name, unit, category, group });
        *self.counters.entry((group.map(String::from), name.into())).or_insert_with(new)
    }
}
