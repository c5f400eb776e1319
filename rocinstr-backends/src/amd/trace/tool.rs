//! The way in: the runtime calls a tool's `OnLoad` as it starts.
//!
//! From ROCm 5.3 it finds a loaded tool by the symbol `HSA_AMD_TOOL_PRIORITY`. ROCm 5.2 loads only
//! what `HSA_TOOLS_LIB` names, so we add a name there until the runtime has read it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use rocinstr_core::recorder;

use super::{RUNTIME, hook};
use crate::amd::sys::Pointer;
use crate::process::Error;
use crate::process::library::{Library, file_of};
use crate::process::trampoline_so::{self, Export};

/// Lists the tools that the runtime loads.
pub const VARIABLE: &str = "HSA_TOOLS_LIB";
/// Tools load in rising order. Coming late, we see the program's calls before other tools do.
const PRIORITY: u64 = 1000;
/// Exported from ROCm 5.6 on.
const RECENT_FUNCTION: &str = "hsa_amd_memory_async_copy_on_engine";

/// The byte of the environment at which our addition starts, and its value.
static ADDITION: OnceLock<(&AtomicU8, u8)> = OnceLock::new();

pub(super) fn offer() -> Result<(), Error> {
    let name = name();
    let stub = trampoline_so::load(
        &name,
        [
            ("OnLoad", Export::Function(on_load as Pointer)),
            ("OnUnload", Export::Function(on_unload as Pointer)),
            ("HSA_AMD_TOOL_PRIORITY", Export::Number(PRIORITY)),
        ],
    )?;
    // Only now: before the stub is there, the loader would take the name for the C library's.
    if Library::open(&name)?.symbol("OnLoad") != stub.symbol("OnLoad") {
        return Err(Error::Taken("another copy of rocinstr in this process already has".into()));
    }
    if Library::loaded(RUNTIME).is_none_or(|it| it.symbol(RECENT_FUNCTION).is_err()) {
        add_to_environment(&name);
    }
    Ok(())
}

/// A name that means our stub here, and is harmless to a child that inherits the variable: a
/// roundabout path to the C library, which the child has loaded anyway and which is no tool.
pub(crate) fn name() -> String {
    let function =
        Library::loaded("libc.so.6").and_then(|it| it.symbol("gnu_get_libc_version").ok());
    let libc = function.and_then(file_of).filter(|path| !path.contains([' ', '"', '\\']));
    match libc.as_ref().and_then(|path| path.rsplit_once('/')) {
        Some((folder, file)) => format!("{folder}/././{file}"),
        None => "librocinstr-hsa.so".into(),
    }
}

fn add_to_environment(name: &str) {
    let present = std::env::var_os(VARIABLE).unwrap_or_default();
    // A parent that records may have added the name already.
    let others = present.as_bytes().strip_suffix(name.as_bytes()).unwrap_or(present.as_bytes());
    let others = others.trim_ascii_end();
    let separator = if others.is_empty() { "" } else { " " };
    let value = [others, separator.as_bytes(), name.as_bytes()].concat();
    let start = &recorder::set_variable(VARIABLE, OsStr::from_bytes(&value))[others.len()];
    ADDITION.get_or_init(|| (start, start.load(Ordering::Relaxed)));
}

/// Ends the variable before our addition, or after it. Unlike `setenv`, changing one byte of an
/// entry is safe while other threads read the environment.
fn show_addition(shown: bool) {
    if let Some(&(byte, value)) = ADDITION.get() {
        byte.store(if shown { value } else { 0 }, Ordering::Relaxed);
    }
}

/// For a library that the runtime has loaded as a tool. False if a copy of rocinstr in the program
/// has offered itself.
///
/// # Safety
/// `table` is what the runtime passed to `OnLoad`.
#[cfg(feature = "cuda")]
pub unsafe fn attach_amd(table: *mut std::ffi::c_void) -> bool {
    let is_taken = Library::loaded(name()).is_some_and(|stub| stub.symbol("OnLoad").is_ok());
    // SAFETY: the caller's promise.
    !is_taken && unsafe { on_load(table) }
}

/// What that library does in `OnUnload`.
#[cfg(feature = "cuda")]
pub fn detach_amd() {
    on_unload();
}

unsafe extern "C" fn on_load(table: Pointer) -> bool {
    show_addition(false);
    // SAFETY: the runtime passes its table.
    recorder::guard(|| unsafe { hook::install(table) });
    true
}

extern "C" fn on_unload() {
    recorder::guard(hook::uninstall);
    // The program may start the runtime again.
    show_addition(true);
}
