//! The journal's ids for devices, streams and kernels, each defined at its first use.

use std::ffi::CStr;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use rocinstr_core::format::{Definition, Device, Id, Operation, OperationKind, Queue, Vendor};
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;
use rustc_hash::FxHashMap;

use super::libraries;
use super::subscriber::quiet;

#[derive(Default)]
struct Ids {
    devices: FxHashMap<u32, Option<Id>>,
    queues: FxHashMap<(u32, u32), Option<Id>>,
    /// By content, as a name's address may be used again once its module is unloaded.
    kernels: FxHashMap<Box<CStr>, Option<Id>>,
    transfers: FxHashMap<&'static str, Option<Id>>,
}

static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();

fn ids() -> MutexGuard<'static, Ids> {
    static IDS: LazyLock<Mutex<Ids>> = LazyLock::new(Mutex::default);
    lock(&IDS)
}

/// Asks the driver about its devices, once. That is safe in a call's callback, and not where
/// records arrive.
pub(super) fn learn_devices() -> &'static [Device] {
    DEVICES.get_or_init(|| {
        let Ok(driver) = libraries::driver() else { return Vec::new() };
        let mut count = 0;
        quiet(|| {
            // SAFETY: the pointer is valid.
            unsafe { driver.functions.cuDeviceGetCount(&mut count) };
            (0..count).map(describe).collect()
        })
    })
}

fn describe(ordinal: i32) -> Device {
    let unnamed = Device { vendor: Vendor::Nvidia, index: ordinal as u32, ..Device::default() };
    let Ok(known) = super::device::describe(ordinal) else { return unnamed };
    let properties = vec![("multiprocessors".into(), known.multiprocessors.to_string())];
    Device { name: known.name, architecture: known.architecture, properties, ..unnamed }
}

pub(crate) fn device(ordinal: u32) -> Option<Id> {
    *ids().devices.entry(ordinal).or_insert_with(|| {
        let known = DEVICES.get().and_then(|devices| devices.get(ordinal as usize).cloned());
        let unnamed = Device { vendor: Vendor::Nvidia, index: ordinal, ..Device::default() };
        recorder::define(&Definition::Device(known.unwrap_or(unnamed)))
    })
}

/// `stream` is CUPTI's id for it, as from `cuptiGetStreamIdEx`.
pub(crate) fn queue(ordinal: u32, stream: u32) -> Option<Id> {
    let device = device(ordinal)?;
    *ids().queues.entry((ordinal, stream)).or_insert_with(|| {
        let queue = Queue { device, number: stream.into(), name: format!("stream {stream}") };
        recorder::define(&Definition::Queue(queue))
    })
}

pub(crate) fn kernel(name: &CStr, registers: Option<u16>) -> Option<Id> {
    let mut ids = ids();
    if let Some(&id) = ids.kernels.get(name) {
        return id;
    }
    let properties = Vec::from_iter(registers.map(|count| ("registers".into(), count.to_string())));
    let kernel =
        Operation { name: name.to_string_lossy().into(), properties, ..Operation::default() };
    let id = recorder::define(&Definition::Operation(kernel));
    ids.kernels.insert(name.into(), id);
    id
}

pub(super) fn transfer(kind: OperationKind, name: &'static str) -> Option<Id> {
    *ids().transfers.entry(name).or_insert_with(|| {
        let operation = Operation { kind, name: name.into(), ..Operation::default() };
        recorder::define(&Definition::Operation(operation))
    })
}
