//! The journal's ids for devices, streams and kernels, each defined at its first use. That happens
//! in callbacks, so only [`prepare`] and [`learn_devices`] use the program's allocator.

use std::ffi::CStr;
use std::fmt::Write;
use std::hash::BuildHasher;
use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};

use rocinstr_core::format::{
    Definition, Device, Id, Operation, OperationKind, Properties, Queue, Vendor, WHOLE_GRAPH,
};
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;
use rustc_hash::FxBuildHasher;

use super::subscriber::{self, quiet};
use crate::gpu::queues::{self, SHARED_NUMBER, Use};
use crate::gpu::sensors;
use crate::nvidia::device::{learn, unnamed};
use crate::nvidia::libraries;
use crate::nvidia::versions::Version;
use crate::process::system_heap::{self, Map};

/// No definition in a journal is longer.
const LONGEST_NAME: usize = 1 << 20;

struct Ids {
    devices: Map<u32, Option<Id>>,
    /// By device and stream.
    queues: Map<(u32, u32), Id>,
    /// By content, as a name's address may be used again once its module is unloaded.
    /// With each, whether its registers are known.
    kernels: Map<&'static [u8], (Option<Id>, bool)>,
    others: Map<&'static str, Option<Id>>,
    texts: Texts,
}

/// The memory that each definition borrows in turn.
struct Texts {
    name: String,
    /// One property, for a kernel's registers.
    registers: Properties,
}

static UNLOADS: AtomicU64 = AtomicU64::new(0);
static DEVICES: OnceLock<Vec<Definition>> = OnceLock::new();

fn ids() -> MutexGuard<'static, Ids> {
    static IDS: Mutex<Ids> = Mutex::new(Ids {
        devices: system_heap::map(),
        queues: system_heap::map(),
        kernels: system_heap::map(),
        others: system_heap::map(),
        texts: Texts { name: String::new(), registers: Vec::new() },
    });
    lock(&IDS)
}

/// Sets memory aside, before any record arrives.
pub(crate) fn prepare() {
    let mut texts = Texts {
        name: String::with_capacity(LONGEST_NAME),
        registers: vec![("registers".into(), u16::MAX.to_string())],
    };
    mem::swap(&mut texts, &mut ids().texts);
}

/// Asks the driver about its devices, once. That is safe in a call's callback, and not where
/// records arrive.
pub(crate) fn learn_devices() -> &'static [Definition<'static>] {
    let learn = || {
        let Ok(driver) = libraries::driver() else { return Vec::new() };
        let mut count = 0;
        quiet(|| {
            // SAFETY: the pointer is valid.
            unsafe { driver.functions.cuDeviceGetCount(&mut count) };
            (0..count).map(describe).map(Definition::Device).collect()
        })
    };
    DEVICES.get_or_init(learn)
}

fn describe(ordinal: i32) -> Device {
    let mut device = learn(ordinal);
    // To ask would load it.
    let cupti = (!subscriber::is_wrapped()).then(Version::in_use).flatten();
    device.properties.extend(cupti.map(|it| ("cupti".into(), it.to_string())));
    device
}

pub(crate) fn device(ordinal: u32) -> Option<Id> {
    *ids().devices.entry(ordinal).or_insert_with(|| {
        sensors::into_use(Vendor::Nvidia, ordinal);
        let known = DEVICES.get().and_then(|devices| devices.get(ordinal as usize));
        recorder::define(known.unwrap_or(&Definition::Device(unnamed(ordinal))))
    })
}

/// `stream` is CUPTI's id for it, as from `cuptiGetStreamIdEx`.
pub(crate) fn queue(ordinal: u32, stream: u32) -> Option<Id> {
    let device = device(ordinal)?;
    let Ids { queues: known, texts, .. } = &mut *ids();
    if let Some(&id) = known.get(&(ordinal, stream)) {
        return Some(id);
    }
    // A stream's definition is never closed: it names the stream, whose id CUPTI never gives again.
    let (id, how) = queues::open(device, |how| {
        texts.define_queue(device, (how == Use::Own).then_some(stream))
    })?;
    if how == Use::Own {
        known.insert((ordinal, stream), id);
    }
    Some(id)
}

pub(crate) fn kernel(name: &CStr, registers: Option<u16>) -> Option<Id> {
    let (name, Ids { kernels, texts, .. }) = (name.to_bytes(), &mut *ids());
    if let Some((id, has_registers)) = kernels.get_mut(name) {
        if let (Some(of), Some(count), false) = (*id, registers, *has_registers) {
            *has_registers = true;
            let properties = texts.registers(count);
            texts.define(Definition::MoreProperties { of, properties });
        }
        return *id;
    }
    let id = texts.define_operation(OperationKind::Kernel, name, registers);
    kernels.insert(system_heap::leak(name), (id, registers.is_some()));
    id
}

/// As [`kernel`], for a launch of the function that `identity` stands for until the next
/// [`forget_handles`]. Once it knows that, it takes no lock and does not ask for the name.
#[inline]
pub(crate) fn kernel_of<'a>(
    identity: (u64, usize),
    name: impl FnOnce() -> Option<&'a CStr>,
) -> Option<Id> {
    /// Half of a launch's hash, and its kernel.
    static KNOWN: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];
    let hash = FxBuildHasher.hash_one((identity, UNLOADS.load(Relaxed)));
    let (slot, tag) = (&KNOWN[hash as usize % KNOWN.len()], hash >> 32 | 1);
    match slot.load(Relaxed) {
        known if known >> 32 == tag => Some(Id(known as u32)),
        _ => kernel(name()?, None).inspect(|id| slot.store(tag << 32 | u64::from(id.0), Relaxed)),
    }
}

/// Stands for all of a graph's launch.
pub(crate) fn graph() -> Option<Id> {
    operation(OperationKind::Kernel, WHOLE_GRAPH)
}

/// A function's handle may come to mean another from now on.
pub(crate) fn forget_handles() {
    UNLOADS.fetch_add(1, Relaxed);
}

/// Work that is not one kernel.
pub(crate) fn operation(kind: OperationKind, name: &'static str) -> Option<Id> {
    let Ids { others, texts, .. } = &mut *ids();
    *others.entry(name).or_insert_with(|| texts.define_operation(kind, name.as_bytes(), None))
}

impl Texts {
    fn define_queue(&mut self, device: Id, stream: Option<u32>) -> Option<Id> {
        let _ = match stream {
            Some(stream) => write!(self.name, "stream {stream}"),
            None => write!(self.name, "later streams"),
        };
        let (number, name) = (stream.map_or(SHARED_NUMBER, u64::from), mem::take(&mut self.name));
        self.define(Definition::Queue(Queue { device, number, name }))
    }

    fn define_operation(
        &mut self,
        kind: OperationKind,
        name: &[u8],
        registers: Option<u16>,
    ) -> Option<Id> {
        let characters = name.utf8_chunks().flat_map(|chunk| {
            let bad = (!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER);
            chunk.valid().chars().chain(bad)
        });
        for character in characters {
            if self.name.len() + character.len_utf8() <= LONGEST_NAME {
                self.name.push(character);
            }
        }
        let properties = registers.map(|count| self.registers(count)).unwrap_or_default();
        let name = mem::take(&mut self.name);
        self.define(Definition::Operation(Operation { kind, name, properties, code_object: None }))
    }

    fn registers(&mut self, count: u16) -> Properties {
        if let [(_, value)] = &mut self.registers[..] {
            value.clear();
            let _ = write!(value, "{count}");
        }
        mem::take(&mut self.registers)
    }

    /// Writes a definition, and takes back what it borrowed.
    fn define(&mut self, definition: Definition) -> Option<Id> {
        let id = recorder::define(&definition);
        match definition {
            Definition::Queue(queue) => self.name = queue.name,
            Definition::Operation(Operation { name, properties, .. }) => {
                self.name = name;
                if !properties.is_empty() {
                    self.registers = properties;
                }
            }
            Definition::MoreProperties { properties, .. } => self.registers = properties,
            _ => {}
        }
        self.name.clear();
        id
    }
}
