//! Keeps the cubin of each loaded module, and finds the one that a function came from.

use super::driver::{Handle, call};
use crate::gpu::capture::device::MAX_IMAGES;
use crate::gpu::capture::error::{Result, refuse};
use crate::gpu::capture::image::{self, Image};
use crate::gpu::capture::ranges::next_serial;
pub(super) use crate::nvidia::sys::ModuleData as Resource;
use crate::nvidia::trace::subscriber::Call;
use std::sync::{Arc, Mutex, MutexGuard};

use rocinstr_core::sync::lock;

/// The handle that was in use when a cubin was loaded. CUPTI names no handle itself.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Module(Handle),
    Library(Handle),
    Function(Handle),
}

#[derive(Clone)]
struct Module {
    id: u32,
    context: Handle,
    serial: u64,
    thread: libc::pthread_t,
    owner: Option<Owner>,
    /// `None` past [`MAX_IMAGES`].
    cubin: Option<Arc<[u8]>>,
}

static MODULES: Mutex<Vec<Module>> = Mutex::new(Vec::new());

fn modules() -> MutexGuard<'static, Vec<Module>> {
    lock(&MODULES)
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

pub(super) fn loaded(context: Handle, &Resource { id, size, cubin }: &Resource) {
    let mut modules = modules();
    let held: usize = modules.iter().flat_map(|module| &module.cubin).map(|c| c.len()).sum();
    let fits = !cubin.is_null() && held + size <= MAX_IMAGES;
    // SAFETY: CUPTI's pointer and size hold for the length of its callback.
    let cubin = fits.then(|| unsafe { std::slice::from_raw_parts(cubin, size) }.into());
    modules.push(Module {
        id,
        context,
        serial: next_serial(),
        thread: this_thread(),
        owner: None,
        cubin,
    });
}

pub(super) fn unloaded(context: Handle, resource: Option<&Resource>) {
    let gone = |m: &Module| m.context == context && resource.is_none_or(|r| r.id == m.id);
    modules().retain(|module| !gone(module));
}

/// The calls, other than launches, in which a cubin may be loaded.
pub(super) fn wants(name: &str) -> bool {
    ["cuModuleLoad", "cuLibraryLoad"].iter().any(|prefix| name.starts_with(prefix))
        || matches!(
            name,
            "cuModuleGetFunction"
                | "cuLibraryGetKernel"
                | "cuLibraryGetModule"
                | "cuKernelGetFunction"
        )
}

/// The handle that one of those calls was about, once it has succeeded.
pub(super) fn owner_in(call: &Call) -> Option<Owner> {
    // SAFETY: the loading calls give their handle through the first parameter, and the others
    // take it as their second.
    wants(call.name).then(|| unsafe {
        let made = || *(call.parameter(0) as *const Handle);
        match call.name {
            "cuModuleGetFunction" => Owner::Module(call.parameter(1) as Handle),
            "cuKernelGetFunction" => Owner::Function(call.parameter(1) as Handle),
            "cuLibraryGetKernel" | "cuLibraryGetModule" => {
                Owner::Library(call.parameter(1) as Handle)
            }
            name if name.starts_with("cuModuleLoad") => Owner::Module(made()),
            _ => Owner::Library(made()),
        }
    })
}

/// Gives `owner` the cubins that this thread has loaded since `serial`.
pub(super) fn claim(serial: u64, owner: Owner) {
    let mut modules = modules();
    let recent = modules.iter_mut().rev().take_while(|module| module.serial >= serial);
    recent.filter(|module| module.thread == this_thread()).for_each(|m| m.owner = Some(owner));
}

/// The `CUfunction` and its module in the current context, for a `CUfunction` or a `CUkernel`.
pub(super) fn resolve(handle: Handle) -> Result<(Handle, Handle)> {
    let (mut function, mut module) = (handle, 0);
    // SAFETY: the pointers are valid, and the driver rejects a handle of the other kind.
    unsafe {
        if call!(cuFuncGetModule(&mut module, handle)).is_err() {
            call!(cuKernelGetFunction(&mut function, handle))?;
            call!(cuFuncGetModule(&mut module, function))?;
        }
    }
    Ok((function, module))
}

impl Owner {
    fn module(self) -> Option<Handle> {
        let mut module = 0;
        match self {
            Self::Module(module) => Some(module),
            Self::Function(handle) => resolve(handle).ok().map(|(_, module)| module),
            Self::Library(of) => {
                // SAFETY: the pointer is valid, and the library's cubin is still loaded.
                unsafe { call!(cuLibraryGetModule(&mut module, of)) }.ok().map(|()| module)
            }
        }
    }
}

/// The cubin of `module`, which has `kernel`.
pub(super) fn cubin(context: Handle, module: Handle, kernel: &str) -> Result<Arc<[u8]>> {
    let mut candidates = modules().clone();
    let defines = |cubin: &Arc<[u8]>| Image::parse(cubin).is_ok_and(|i| i.find(kernel).is_some());
    candidates.retain(|found| found.context == context && found.cubin.as_ref().is_none_or(defines));
    if candidates.array_windows().any(|[a, b]| a.cubin != b.cubin) {
        candidates.retain(|found| found.owner.and_then(Owner::module) == Some(module));
        if candidates.len() != 1 {
            refuse!("several modules have a kernel of this name, and its own is not known");
        }
    }
    match candidates.pop().map(|found| found.cubin) {
        Some(Some(cubin)) => Ok(cubin),
        Some(None) => refuse!("over 384 MiB of modules are loaded (try CUDA_MODULE_LOADING=LAZY)"),
        None => refuse!("its module was loaded before rocinstr started"),
    }
}

/// The driver takes no length with an image, so one that is cut short must not reach it.
pub(super) fn check_whole(image: &[u8]) -> Result<()> {
    const FATBIN: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
    if image.starts_with(b"\x7fELF") {
        return image::check_whole(image);
    }
    let length = || {
        let header = u16::from_le_bytes(*image.get(6..)?.first_chunk()?);
        u64::from_le_bytes(*image.get(8..)?.first_chunk()?).checked_add(header.into())
    };
    match image.starts_with(&FATBIN) {
        true if length().is_none_or(|length| length > image.len() as u64) => {
            refuse!("the module is a fatbin that is cut short")
        }
        false if image.is_empty() || str::from_utf8(image).is_err() => {
            refuse!("the module is not a cubin, a fatbin or PTX")
        }
        _ => Ok(()),
    }
}
