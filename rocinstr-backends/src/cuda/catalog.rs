//! The journal's ids for devices, streams and kernels, each defined at its first use.

use std::ffi::CStr;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};

use rocinstr_core::format::{Definition, Device, Id, Operation, OperationKind, Queue, Vendor};
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;
use rustc_hash::FxHashMap;

use super::libraries;
use super::subscriber::quiet;

/// CUPTI never gives a stream's id again, and each queue has totals of its own. Later streams share
/// one a device, so that a service with a stream for each request stays in constant space.
const MOST_STREAMS: usize = 1024;

#[derive(Default)]
struct Ids {
    devices: FxHashMap<u32, Option<Id>>,
    /// By device and stream.
    queues: FxHashMap<(u32, Option<u32>), Option<Id>>,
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
    let queues = &mut ids().queues;
    let has_own = queues.len() < MOST_STREAMS || queues.contains_key(&(ordinal, Some(stream)));
    let stream = has_own.then_some(stream);
    *queues.entry((ordinal, stream)).or_insert_with(|| {
        let name = stream.map_or("later streams".into(), |stream| format!("stream {stream}"));
        let number = stream.unwrap_or(u32::MAX).into();
        recorder::define(&Definition::Queue(Queue { device, number, name }))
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
