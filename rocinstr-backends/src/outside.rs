//! Device work that another crate reports, through `rocinstr::device`.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use rocinstr_core::clock::{Reading, Ticks};
use rocinstr_core::format::{self, Definition, Lost, OperationKind};
use rocinstr_core::recorder::{self, Flight, Work};
use rocinstr_core::sync::lock;

use crate::gpu::queues::{self, SHARED_NUMBER, Use};

/// Something that the journal has a definition of; `None` when nothing is recorded.
pub type Id = Option<format::Id>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// With its index; the name is its vendor's.
    Device(u32),
    /// With its device.
    Queue(format::Id),
    Kernel,
    Copy,
    Fill,
}

/// What has been defined, by kind and name. A forked child has a journal of its own, so each
/// process id has its own entries.
static DEFINED: Mutex<BTreeMap<(u32, Kind, String), format::Id>> = Mutex::new(BTreeMap::new());
/// From here to the present, the length of a tick is measured.
static FIRST_READING: OnceLock<Reading> = OnceLock::new();

/// Defines a thing unless that is done. `define` is told how many there are, and says whether to
/// remember this one.
fn once(kind: Kind, name: &str, define: impl FnOnce(usize) -> Option<(format::Id, Use)>) -> Id {
    recorder::settings()?;
    let (key, mut defined) = ((std::process::id(), kind, name.to_owned()), lock(&DEFINED));
    if let Some(&id) = defined.get(&key) {
        return Some(id);
    }
    let (id, how) = define(defined.len())?;
    if how == Use::Own {
        defined.insert(key, id);
    }
    Some(id)
}

fn own(definition: &Definition) -> Option<(format::Id, Use)> {
    Some((recorder::define(definition)?, Use::Own))
}

/// A device. Its name starts with the vendor's, as the names that drivers give do.
pub fn device(vendor: &str, index: u32, product: &str) -> Id {
    FIRST_READING.get_or_init(Reading::now);
    once(Kind::Device(index), vendor, |_| {
        let name = if product.starts_with(vendor) {
            product.into()
        } else {
            format!("{vendor} {product}")
        };
        own(&Definition::Device(
            format::Device { index, name, ..Default::default() }.made_by(vendor),
        ))
    })
}

/// A queue of a device.
pub fn queue(device: Id, name: &str) -> Id {
    let device = device?;
    once(Kind::Queue(device), name, |count| {
        queues::open(device, |how| {
            let (number, name) = match how {
                Use::Own => (count as u64, name.into()),
                Use::Shared => (SHARED_NUMBER, "later queues".into()),
            };
            recorder::define(&Definition::Queue(format::Queue { device, number, name }))
        })
    })
}

fn operation(key: Kind, kind: OperationKind, name: &str) -> Id {
    let operation = || format::Operation { kind, name: name.into(), ..Default::default() };
    once(key, name, |_| own(&Definition::Operation(operation())))
}

/// A kernel.
pub fn kernel(name: &str) -> Id {
    operation(Kind::Kernel, OperationKind::Kernel, name)
}

/// A kind of copy.
pub fn copy(name: &str) -> Id {
    operation(Kind::Copy, OperationKind::Copy, name)
}

/// A kind of fill.
pub fn fill(name: &str) -> Id {
    operation(Kind::Fill, OperationKind::Fill, name)
}

/// Work that waits for its times. Dropped without them, it is counted as lost.
#[derive(Debug)]
pub struct Pending(Option<Work>, Option<Flight>);

impl Pending {
    /// Notes this thread's open spans.
    pub fn new(queue: Id, operation: Id) -> Self {
        let Some((queue, operation)) = queue.zip(operation) else {
            recorder::lose(Lost::WorkWithoutRoom, 1);
            return Self(None, None);
        };
        let launch = Some(recorder::launch());
        let work = Work { queue, operation, launch, ..Work::default() };
        Self(Some(work), recorder::take_off(launch, operation, queue))
    }

    /// Gives a kernel its shape.
    pub fn shape(&mut self, grid: [u32; 3], block: [u32; 3]) {
        if let Some(work) = &mut self.0 {
            (work.grid, work.block) = (grid, block);
        }
    }

    /// Gives a copy or a fill its size.
    pub fn bytes(&mut self, bytes: u64) {
        if let Some(work) = &mut self.0 {
            work.bytes = bytes;
        }
    }

    /// Records the work, unless it ends before it starts.
    pub fn finish(mut self, start: Instant, end: Instant) {
        let Some(work) = self.0.take_if(|_| start <= end) else { return };
        let (reading, now) = (Reading::now(), Instant::now());
        let tick_ns = reading.tick_ns_since(*FIRST_READING.get_or_init(|| reading));
        let ticks = |from: Instant, to| {
            (Instant::duration_since(&to, from).as_nanos() as f64 / tick_ns) as u64
        };
        // One of these two is zero.
        let first =
            reading.ticks.0.saturating_sub(ticks(start, now)).saturating_add(ticks(now, start));
        let (start, end) = (Ticks(first), Ticks(first.saturating_add(ticks(start, end))));
        recorder::device_work(&Work { start, end, ..work });
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if self.0.is_some() {
            recorder::lose(Lost::WorkUntimed, 1);
        }
        recorder::land(self.1);
    }
}
