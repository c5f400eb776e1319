//! Giving device work its names, its row and its time on Perfetto's clock.

use std::sync::{Arc, LazyLock, Mutex};

use rocinstr_core::clock::Ticks;
use rocinstr_core::format::{self, Definition, Id};
use rocinstr_core::reader::Nanos;
use rocinstr_core::recorder::{Launch, Work};
use rocinstr_formats::timeline::{Rows, names};
use rustc_hash::FxHashMap;

use crate::process::clock_map::{Line, Pair};

/// Work that is ready to write.
pub(super) struct Placed {
    /// In Perfetto's time, with its launch's too.
    pub work: format::Work<u64, (Launch, u64)>,
    pub name: Arc<str>,
    pub category: &'static str,
    /// The name of the queue's tracks.
    pub queue: Arc<str>,
    /// Work that overlaps in one queue needs several tracks.
    pub row: u64,
}

struct Queue {
    name: Arc<str>,
    rows: Rows<u64>,
    count: u64,
}

struct Devices {
    labels: FxHashMap<Id, String>,
    queues: FxHashMap<Id, Queue>,
    operations: FxHashMap<Id, (Arc<str>, &'static str)>,
    line: Line,
}

static DEVICES: LazyLock<Mutex<Devices>> = LazyLock::new(|| {
    let (labels, queues, operations) = Default::default();
    let line = Line::new(Pair::read(super::service::now), 1_000_000_000);
    Mutex::new(Devices { labels, queues, operations, line })
});

pub(super) fn start_clock() {
    LazyLock::force(&DEVICES);
}

/// Things are defined once, perhaps long before a session starts.
pub(super) fn remember(id: Id, definition: &Definition) {
    let Ok(mut devices) = DEVICES.lock() else { return };
    match definition {
        Definition::Device(gpu) => {
            devices.labels.insert(id, gpu.label());
        }
        Definition::Queue(format::Queue { device, name, .. }) => {
            let Some(device) = devices.labels.get(device) else { return };
            let name = names::on_device(device, name).into();
            devices.queues.insert(id, Queue { name, rows: Rows::default(), count: 0 });
        }
        Definition::Operation(operation) => {
            let name = rocinstr_core::symbol::demangle(&operation.name).into();
            devices.operations.insert(id, (name, names::category(operation.kind)));
        }
        _ => {}
    }
}

/// `None` if the journal had no room to define its queue or operation, which it has counted.
pub(super) fn place(work: &Work) -> Option<Placed> {
    let devices = &mut *DEVICES.lock().ok()?;
    // As in the journal, nothing starts before its launch.
    let start = work.launch.map_or(work.start, |launch| launch.at.max(work.start));
    let end = devices.time(Ticks(start.0 + work.end.0.saturating_sub(work.start.0)));
    let (start, launch) =
        (devices.time(start), work.launch.map(|launch| (launch, devices.time(launch.at))));
    let (name, category) = devices.operations.get(&work.operation)?.clone();
    let queue = devices.queues.get_mut(&work.queue)?;
    let row = queue.rows.place(Nanos(start), Nanos(end), || {
        queue.count += 1;
        queue.count
    });
    Some(Placed {
        work: work.with(start, end, launch),
        name,
        category,
        queue: queue.name.clone(),
        row,
    })
}

impl Devices {
    fn time(&mut self, at: Ticks) -> u64 {
        self.line.time_at(at, || Pair::read(super::service::now))
    }
}
