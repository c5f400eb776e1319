//! Giving device work its names, its row and its time on Perfetto's clock.

use std::sync::{Arc, LazyLock, Mutex};

use rocinstr_core::clock::Ticks;
use rocinstr_core::format::{self, Definition, Id};
use rocinstr_core::reader::Nanos;
use rocinstr_core::recorder::{Launch, Work};
use rustc_hash::FxHashMap;

use crate::process::clock_map::{Line, Pair};
use rocinstr_formats::perfetto::rows::Rows;

/// Work that is ready to write.
pub(super) struct Placed {
    /// In Perfetto's time, with its launch's too.
    pub work: format::Work<u64, (Launch, u64)>,
    pub name: Arc<str>,
    pub category: &'static str,
    pub device: (Id, Arc<str>),
    pub queue: Arc<str>,
    /// Work that overlaps in one queue needs several tracks.
    pub row: u64,
}

struct Queue {
    device: Id,
    name: Arc<str>,
    rows: Rows,
    count: u64,
}

struct Devices {
    names: FxHashMap<Id, Arc<str>>,
    queues: FxHashMap<Id, Queue>,
    operations: FxHashMap<Id, (Arc<str>, &'static str)>,
    line: Line,
}

static DEVICES: LazyLock<Mutex<Devices>> = LazyLock::new(|| {
    let (names, queues, operations) = Default::default();
    let line = Line::new(Pair::read(super::now), 1_000_000_000);
    Mutex::new(Devices { names, queues, operations, line })
});

pub(super) fn start_clock() {
    LazyLock::force(&DEVICES);
}

/// Things are defined once, perhaps long before a session starts.
pub(super) fn remember(id: Id, definition: &Definition) {
    let Ok(mut devices) = DEVICES.lock() else { return };
    match definition {
        Definition::Device(gpu) => {
            devices.names.insert(id, format!("GPU {}: {}", gpu.index, gpu.name).into());
        }
        Definition::Queue(format::Queue { device, name, .. }) => {
            let queue =
                Queue { device: *device, name: name[..].into(), rows: Rows::default(), count: 0 };
            devices.queues.insert(id, queue);
        }
        Definition::Operation(operation) => {
            let name = rocinstr_core::symbol::demangle(&operation.name).into();
            devices
                .operations
                .insert(id, (name, rocinstr_formats::arguments::category_of(operation.kind)));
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
    let device = (queue.device, devices.names.get(&queue.device)?.clone());
    Some(Placed {
        work: work.with(start, end, launch),
        name,
        category,
        device,
        queue: queue.name.clone(),
        row,
    })
}

impl Devices {
    fn time(&mut self, at: Ticks) -> u64 {
        self.line.time_at(at, || Pair::read(super::now))
    }
}

/// Has the GPU back ends report the work that has finished, which they otherwise do in batches.
pub(super) fn drain() {
    #[cfg(feature = "cuda")]
    crate::nvidia::trace::activity::flush();
    #[cfg(feature = "hsa")]
    crate::amd::trace::collector::collect_if_running();
}
