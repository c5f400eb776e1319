//! Follows the program's allocations through the driver calls that make and free them.

use super::driver::*;
use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::device::{Allocation, IMPORTED, IPC, PEER, Residence};
use crate::gpu::capture::ranges::{Backing, Ranges};
use crate::nvidia::sys::POINTER_ATTRIBUTE_CONTEXT;
use crate::nvidia::trace::graph_capture;
use crate::nvidia::trace::subscriber::Call;
use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard};

use rocinstr_core::sync::lock;

struct Tracked {
    entries: Ranges<Backing>,
    /// Handles from `cuMemCreate`, as opposed to imported ones.
    created: BTreeSet<u64>,
    /// Texture and surface objects.
    textures: usize,
}

static TRACKED: Mutex<Tracked> =
    Mutex::new(Tracked { entries: Ranges::new(), created: BTreeSet::new(), textures: 0 });

fn tracked() -> MutexGuard<'static, Tracked> {
    lock(&TRACKED)
}

pub(super) fn wants(name: &str) -> bool {
    const PREFIXES: [&str; 4] = ["cuMemAlloc", "cuMemFree", "cuTexObject", "cuSurfObject"];
    const OTHERS: [&str; 14] = [
        "cuMemHostAlloc",
        "cuMemHostRegister",
        "cuMemHostUnregister",
        "cuMemCreate",
        "cuMemImportFromShareableHandle",
        "cuMulticastCreate",
        "cuMemMap",
        "cuMemUnmap",
        "cuMemSetAccess",
        "cuMemPoolImportPointer",
        "cuIpcGetMemHandle",
        "cuIpcOpenMemHandle",
        "cuIpcCloseMemHandle",
        "cuExternalMemoryGetMappedBuffer",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || OTHERS.contains(&name)
}

/// Takes note of a call that began at `serial` and has succeeded.
pub(super) fn update(call: &Call, serial: u64) {
    // SAFETY: each arm reads the parameters that `generated_cuda_meta.h` gives its calls, and
    // follows only the pointers through which they returned a value.
    unsafe {
        let given = |index| call.parameter(index);
        let returned = |index| *(given(index) as *const u64);
        let sized = |address, size| Some(AddressRange { address, size });
        let free = |address, size| tracked().entries.remove(AddressRange { address, size }, serial);
        let allocated = call.allocated().and_then(|(address, size)| sized(address, size));
        match call.name {
            // What a graph allocates exists only while the graph says so.
            "cuMemAllocAsync" if is_captured(call, given(2)) => {}
            "cuMemAllocFromPoolAsync" if is_captured(call, given(3)) => {}
            "cuMemHostRegister" => add(sized(given(0), given(1)), None, None),
            "cuMemCreate" => drop(tracked().created.insert(returned(0))),
            "cuMemImportFromShareableHandle" | "cuMulticastCreate" => {
                tracked().created.remove(&returned(0));
            }
            "cuMemMap" => {
                let foreign = (!tracked().created.contains(&given(3))).then_some(IMPORTED);
                add(allocated, Some(given(3)), foreign);
            }
            "cuIpcOpenMemHandle" | "cuMemPoolImportPointer" => {
                add(extent(returned(0)), None, Some(IPC));
            }
            "cuExternalMemoryGetMappedBuffer" => add(extent(returned(0)), None, Some(IMPORTED)),
            "cuIpcGetMemHandle" => add(extent(given(1)), None, Some(IPC)),
            "cuMemHostUnregister" | "cuIpcCloseMemHandle" => free(given(0), 1),
            "cuTexObjectCreate" | "cuSurfObjectCreate" => tracked().textures += 1,
            "cuTexObjectDestroy" | "cuSurfObjectDestroy" if given(0) != 0 => {
                let mut tracked = tracked();
                tracked.textures = tracked.textures.saturating_sub(1);
            }
            _ => match call.freed() {
                Some((address, size)) => free(address, size),
                None => add(allocated, None, None),
            },
        }
    }
}

fn is_captured(call: &Call, stream: u64) -> bool {
    let (stream, mut status) =
        (explicit_stream(stream as Handle, call.uses_per_thread_stream()), 0);
    // SAFETY: the call has just used this stream, and the pointer is valid.
    graph_capture::any_open()
        && unsafe { call!(cuStreamIsCapturing(stream, &mut status)) }.is_ok()
        && status != 0
}

fn add(span: Option<AddressRange>, handle: Option<u64>, foreign: Option<&'static str>) {
    span.inspect(|span| tracked().entries.insert(*span, Backing { handle, foreign }));
}

/// The allocation that holds `address`, according to the driver.
pub(super) fn extent(address: u64) -> Option<AddressRange> {
    let mut span = AddressRange { address: 0, size: 0 };
    // SAFETY: the pointers are valid.
    unsafe { call!(cuMemGetAddressRange_v2(&mut span.address, &mut span.size, address)) }.ok()?;
    Some(span)
}

pub(super) fn any_texture() -> bool {
    tracked().textures > 0
}

/// How memory at `address` stands to a kernel of the current context. `None` if there is none.
pub(super) fn residence(address: u64, context: Handle, device: i32) -> Option<Residence> {
    let asked = [
        POINTER_ATTRIBUTE_MEMORY_TYPE,
        POINTER_ATTRIBUTE_IS_MANAGED,
        POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        POINTER_ATTRIBUTE_CONTEXT,
        POINTER_ATTRIBUTE_ACCESS_FLAGS,
    ];
    let mut values = [0u64; 5];
    let places = values.each_mut().map(std::ptr::from_mut);
    // SAFETY: no answer is wider than its zeroed, little-endian place.
    unsafe { call!(cuPointerGetAttributes(5, asked.as_ptr(), places.as_ptr(), address)) }.ok()?;
    let [kind, managed, ordinal, owner, access] = values;
    Some(match kind {
        0 => return None,
        _ if kind == u64::from(MEMORYTYPE_HOST) || managed != 0 => Residence::Host,
        _ if ordinal as i32 != device => Residence::Foreign(PEER),
        _ if owner != 0 && owner != context as u64 => {
            Residence::Foreign("another context's memory")
        }
        _ if access == 0 => Residence::Foreign("memory that its device may not read"),
        _ => Residence::Device,
    })
}

/// Every live allocation. The driver confirms each, since hashing a stale one would fault the
/// program's context.
pub(super) fn all(context: Handle, device: i32) -> Vec<Allocation> {
    let confirm = |(span, foreign): (AddressRange, Option<&'static str>)| {
        let [first, last] = [span.address, span.end() - 1].map(|at| residence(at, context, device));
        let residence = match foreign {
            Some(what) => Residence::Foreign(what),
            None => first.filter(|_| first == last)?,
        };
        Some(Allocation { span, residence })
    };
    tracked().entries.judged().filter_map(confirm).collect()
}
