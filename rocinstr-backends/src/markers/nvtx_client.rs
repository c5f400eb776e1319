//! Connecting to an NVTX tool, as NVIDIA's header does for a module in C.

use std::ffi::{OsStr, c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr;
use std::sync::atomic::AtomicPtr;

use super::nvtx::{self, Callbacks, Entry, FunctionTable, Pointer, Version};
use super::outward::Tool;
use crate::process::Error;
use crate::process::library::Library;

/// How many callback ids each module has, from module 1 on. Id 0 is unused.
const IDS: [usize; 6] = [16, 9, 15, 7, 16, 7];

static CALLBACKS: Callbacks = Callbacks { size: size_of::<Callbacks>(), table };
static VERSION: Version =
    Version { size: size_of::<Version>(), version: 3, reserved: 0, set_tool_version };

/// What the tool fills, and may keep pointers into. We only read it.
static FUNCTIONS: [[AtomicPtr<c_void>; 16]; 6] =
    [const { [const { AtomicPtr::new(ptr::null_mut()) }; 16] }; 6];
/// The addresses of those, between two nulls.
static mut TABLES: [[*mut Pointer; 17]; 6] = {
    let mut tables = [[ptr::null_mut(); 17]; 6];
    let mut slot = 0;
    while slot < 6 * 16 {
        let (module, id) = (slot / 16, slot % 16);
        if id > 0 && id < IDS[module] {
            tables[module][id] = FUNCTIONS[module][id].as_ptr();
        }
        slot += 1;
    }
    tables
};

pub(super) fn connect(path: &OsStr) -> Result<Tool, Error> {
    let entry = Library::open(path)?.symbol(nvtx::ENTRY)?;
    rocinstr_core::recorder::stay_loaded();
    // SAFETY: that is the symbol's type in every tool.
    if unsafe { transmute::<Pointer, Entry>(entry)(export_table) } == 0 {
        return Err(Error::Refused(format!("{} declined", path.display())));
    }
    let core = &FUNCTIONS[nvtx::MODULE_CORE as usize - 1];
    Ok(Tool { push: &core[nvtx::RANGE_PUSH_A], pop: &core[nvtx::RANGE_POP] })
}

extern "C" fn export_table(id: u32) -> *const c_void {
    match id {
        nvtx::EXPORT_CALLBACKS => (&raw const CALLBACKS).cast(),
        nvtx::EXPORT_VERSION => (&raw const VERSION).cast(),
        _ => ptr::null(),
    }
}

extern "C" fn set_tool_version(_: u32) {}

unsafe extern "C" fn table(module: c_int, table: *mut FunctionTable, length: *mut c_uint) -> c_int {
    let index = (module as usize).wrapping_sub(1);
    let Some(ids) = IDS.get(index) else { return 0 };
    // SAFETY: the index is in range, and each pointer is null or the tool's to have written.
    unsafe {
        table.as_mut().into_iter().for_each(|table| *table = (&raw const TABLES[index]).cast());
        length.as_mut().into_iter().for_each(|length| *length = *ids as c_uint);
    }
    1
}
