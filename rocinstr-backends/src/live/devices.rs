//! Giving device work its names, its row and its time on Perfetto's clock.

use std::sync::{Arc, LazyLock, Mutex};

use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::{self, Definition, Id};
use rocinstr_core::reader::Nanos;
use rocinstr_core::recorder::{Launch, Work};
use rustc_hash::FxHashMap;

use crate::perfetto::rows::Rows;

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

#[derive(Default)]
struct Devices {
    names: FxHashMap<Id, Arc<str>>,
    queues: FxHashMap<Id, Queue>,
    operations: FxHashMap<Id, (Arc<str>, &'static str)>,
    /// Oldest first. The rate is measured from the first, which is a second or more back.
    readings: [Reading; 3],
}

static DEVICES: LazyLock<Mutex<Devices>> =
    LazyLock::new(|| Mutex::new(Devices { readings: [Reading::now(); 3], ..Devices::default() }));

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
            devices.operations.insert(id, (name, crate::arguments::category_of(operation.kind)));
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
        let [oldest, older, latest] = &mut self.readings;
        if at > latest.ticks {
            *latest = Reading::now();
            if latest.ns - older.ns > 1_000_000_000 {
                *oldest = std::mem::replace(older, *latest);
            }
        }
        let tick_ns = (latest.ns - oldest.ns) as f64
            / latest.ticks.0.saturating_sub(oldest.ticks.0).max(1) as f64;
        latest.ns.saturating_add_signed(
            (at.0.wrapping_sub(latest.ticks.0) as i64 as f64 * tick_ns) as i64,
        )
    }
}

/// The recorder's clock and Perfetto's, read together. Perfetto's is slewed, so the rate varies.
#[derive(Clone, Copy, Default)]
struct Reading {
    ticks: Ticks,
    ns: u64,
}

impl Reading {
    fn now() -> Self {
        let (ticks, ns) = clock::together(|| clock::now().0, super::now);
        Self { ticks: Ticks(ticks), ns }
    }
}

/// Has the GPU back ends report the work that has finished, which they otherwise do in batches.
pub(super) fn drain() {
    #[cfg(feature = "cuda")]
    crate::cuda::activity::flush();
    #[cfg(feature = "hsa")]
    crate::hsa::collector::collect_if_running();
}
