//! Follows the program's allocations and code objects through its calls of the runtime.

use crate::amd::sys::{self, Agent, Handle};
use crate::amd::trace::callback::{Record, Value};
use crate::amd::trace::{agents, loader, places};
use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::device::{Allocation, IMPORTED, IPC, MAX_IMAGES, PEER, Residence};
use crate::gpu::capture::error::{Result, refuse};
use crate::gpu::capture::ranges::{Backing, Ranges};
use crate::gpu::capture::select;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use rocinstr_core::sync::lock;

/// The calls that [`update`] acts on.
pub(super) const FOLLOWED: [&str; 23] = [
    "hsa_memory_allocate",
    "hsa_memory_free",
    "hsa_amd_memory_pool_allocate",
    "hsa_amd_memory_pool_free",
    "hsa_amd_vmem_handle_create",
    "hsa_amd_vmem_import_shareable_handle",
    "hsa_amd_vmem_import_fabric_handle",
    "hsa_amd_vmem_map",
    "hsa_amd_vmem_unmap",
    "hsa_amd_ipc_memory_create",
    "hsa_amd_ipc_memory_attach",
    "hsa_amd_ipc_memory_detach",
    "hsa_amd_memory_lock",
    "hsa_amd_memory_lock_to_pool",
    "hsa_amd_memory_unlock",
    "hsa_amd_svm_attributes_set",
    "hsa_amd_image_create",
    "hsa_amd_image_create_v2",
    "hsa_ext_image_create",
    "hsa_ext_image_create_with_layout",
    "hsa_ext_image_destroy",
    "hsa_executable_freeze",
    "hsa_executable_destroy",
];

const REGISTERED: &str = "registered host memory";

struct CodeObject {
    executable: Handle,
    loaded: AddressRange,
    /// `None` past [`MAX_IMAGES`]. It is copied at once, since HIP lets the program free it.
    image: Option<Arc<[u8]>>,
}

pub(super) struct Program {
    allocations: Ranges<Backing>,
    /// Handles of memory that came from elsewhere.
    imported: BTreeSet<Handle>,
    /// The addresses of those allocations that are registered host memory.
    registered: BTreeSet<u64>,
    code_objects: Vec<CodeObject>,
    /// Textures and surfaces.
    pub images: usize,
}

pub(super) fn program() -> MutexGuard<'static, Program> {
    static PROGRAM: Mutex<Program> = Mutex::new(Program {
        allocations: Ranges::new(),
        imported: BTreeSet::new(),
        registered: BTreeSet::new(),
        code_objects: Vec::new(),
        images: 0,
    });
    lock(&PROGRAM)
}

/// Takes note of a call that began at `serial` and has returned.
pub(super) fn update(call: &Record, serial: u64) {
    let number = |(_, value)| match value {
        Value::Address(number) | Value::Uint(number) => number,
        Value::Int(number) => number as u64,
        _ => 0,
    };
    // The arguments in the order of the C function, and then the result.
    let values: Vec<_> = call.fields().map(number).collect();
    if values.last() != Some(&sys::STATUS_SUCCESS.into()) {
        return;
    }
    let span = |address, size| AddressRange { address, size };
    // SAFETY: each use below is of a pointer through which the call has just returned an address.
    let returned = |pointer: u64| unsafe { *(pointer as *const u64) };
    let mut program = program();
    let Program { allocations, imported, registered, .. } = &mut *program;
    let foreign = |what| Backing { handle: None, foreign: Some(what) };
    match (call.operation.name(), &values[..values.len() - 1]) {
        ("hsa_memory_allocate" | "hsa_amd_memory_pool_allocate", &[_, size, .., out]) => {
            allocations.insert(span(returned(out), size), Backing::default());
        }
        ("hsa_amd_vmem_handle_create", &[.., out]) => drop(imported.remove(&returned(out))),
        (
            "hsa_amd_vmem_import_shareable_handle" | "hsa_amd_vmem_import_fabric_handle",
            &[_, out],
        ) => {
            imported.insert(returned(out));
        }
        ("hsa_amd_vmem_map", &[address, size, _, handle, _]) => {
            let foreign = imported.contains(&handle).then_some(IMPORTED);
            allocations.insert(span(address, size), Backing { handle: Some(handle), foreign });
        }
        ("hsa_amd_ipc_memory_create", &[address, size, _]) => {
            let whole = allocations.overlapping(span(address, 1));
            allocations.insert(whole.unwrap_or(span(address, size)), foreign(IPC));
        }
        ("hsa_amd_ipc_memory_attach", &[_, size, .., out]) => {
            allocations.insert(span(returned(out), size), foreign(IPC));
        }
        // Memory that keeps its address is registered in a way that the runtime cannot describe.
        ("hsa_amd_memory_lock" | "hsa_amd_memory_lock_to_pool", &[host, size, .., out]) => {
            if returned(out) == host && allocations.overlapping(span(host, size)).is_none() {
                allocations.insert(span(host, size), foreign(REGISTERED));
                registered.insert(host);
            }
        }
        ("hsa_amd_memory_unlock", &[host]) => {
            if registered.remove(&host) {
                allocations.remove(span(host, 1), serial);
            }
        }
        ("hsa_amd_svm_attributes_set", &[address, size, ..]) => {
            if allocations.overlapping(span(address, size)).is_none() {
                allocations.insert(span(address, size), foreign("managed memory"));
            }
        }
        ("hsa_amd_vmem_unmap", &[address, size]) => allocations.remove(span(address, size), serial),
        ("hsa_memory_free" | "hsa_amd_memory_pool_free" | "hsa_amd_ipc_memory_detach", &[at]) => {
            allocations.remove(span(at, 1), serial);
        }
        ("hsa_executable_freeze", &[executable, _]) => program.keep_code(executable).unwrap_or(()),
        ("hsa_executable_destroy", &[executable]) => {
            program.code_objects.retain(|code| code.executable != executable);
            select::forget_handles();
        }
        ("hsa_ext_image_destroy", _) => program.images = program.images.saturating_sub(1),
        (name, _) => program.images += usize::from(name.contains("_image_create")),
    }
}

impl Program {
    fn keep_code(&mut self, executable: Handle) -> Option<()> {
        // SAFETY: the executable has just been frozen.
        for code in unsafe { loader::code_objects(executable) } {
            let loaded = code.place().map(|(address, size)| AddressRange { address, size })?;
            let (bytes, size) = code.storage().map(|it| (it.0 as *const u8, it.1 as usize))?;
            let held: usize =
                self.code_objects.iter().flat_map(|it| &it.image).map(|it| it.len()).sum();
            let fits = !bytes.is_null() && held + size <= MAX_IMAGES;
            // SAFETY: a code object's bytes outlive its reader, which lives at least until now.
            let image = fits.then(|| unsafe { std::slice::from_raw_parts(bytes, size) }.into());
            self.code_objects.push(CodeObject { executable, loaded, image });
        }
        Some(())
    }

    /// The code object that a kernel is in, and where it is loaded. An earlier start of the runtime
    /// may have left others at the same address, so the latest counts.
    pub fn image(&self, kernel_object: u64) -> Result<(Arc<[u8]>, AddressRange)> {
        match self.code_objects.iter().rfind(|code| code.loaded.contains(kernel_object)) {
            Some(CodeObject { image: Some(image), loaded, .. }) => Ok((image.clone(), *loaded)),
            Some(_) => refuse!("over 384 MiB of code objects were loaded before its own"),
            None => refuse!("its code object was not loaded through the HSA loader"),
        }
    }

    /// Every live allocation, as it stands to a kernel on `agent`.
    pub fn allocations(&self, agent: Agent) -> Vec<Allocation> {
        let confirm = |(span, foreign): (AddressRange, Option<&'static str>)| {
            let residence = match (foreign, identify(span.address, agent)) {
                (Some(what), _) => Residence::Foreign(what),
                (_, Some(found)) if found.span.end() >= span.end() => found.residence,
                _ => Residence::Foreign("memory that the runtime does not describe"),
            };
            Allocation { span, residence }
        };
        self.allocations.judged().map(confirm).collect()
    }
}

/// The allocation that holds `address`, according to the runtime.
pub(super) fn identify(address: u64, agent: Agent) -> Option<Allocation> {
    let info = places::describe(address);
    let residence = match info.kind {
        sys::EXT_POINTER_TYPE_HSA if info.owner == agent => Residence::Device,
        sys::EXT_POINTER_TYPE_HSA => match agents::find(info.owner)?.gpu_index {
            Some(_) => Residence::Foreign(PEER),
            None => Residence::Host,
        },
        sys::EXT_POINTER_TYPE_LOCKED => Residence::Foreign(REGISTERED),
        sys::EXT_POINTER_TYPE_GRAPHICS => Residence::Foreign("memory of a graphics interface"),
        sys::EXT_POINTER_TYPE_IPC => Residence::Foreign(IPC),
        _ => return None,
    };
    let span = AddressRange { address: info.agent_address, size: info.bytes };
    span.contains(address).then_some(Allocation { span, residence })
}
