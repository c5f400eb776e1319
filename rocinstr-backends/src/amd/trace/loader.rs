//! What AMD's loader says of an executable's code objects.

use super::original;
use crate::amd::sys::{self, Handle, LoaderTable, Pointer, Status};

/// A code object of an executable that has just been frozen.
pub(crate) struct Loaded {
    handle: Handle,
    get_info: unsafe extern "C" fn(Handle, u32, Pointer) -> Status,
}

/// # Safety
/// The executable is frozen, and outlives the result.
pub(crate) unsafe fn code_objects(executable: Handle) -> Vec<Loaded> {
    let Some(LoaderTable {
        iterate_loaded_code_objects: Some(iterate),
        loaded_code_object_get_info: Some(get_info),
        ..
    }) = table()
    else {
        return Vec::new();
    };
    // SAFETY: as the caller says.
    let handles = sys::list_parts(|each, data| unsafe { iterate(executable, each, data) });
    handles.into_iter().map(|handle| Loaded { handle, get_info }).collect()
}

fn table() -> Option<LoaderTable> {
    // SAFETY: the runtime fills no more of the table than the size given.
    sys::query(|table| unsafe {
        let size = size_of::<LoaderTable>();
        original::hsa_system_get_major_extension_table(sys::EXTENSION_AMD_LOADER, 1, size, table)
    })
}

/// Where the loader keeps its own copy of the code at this address.
pub(super) fn on_host(address: u64) -> Option<usize> {
    let query = table()?.query_host_address?;
    // SAFETY: the loader looks the address up, and writes one.
    sys::query(|out| unsafe { query(address, out) }).filter(|address| *address != 0)
}

impl Loaded {
    pub fn agent(&self) -> Option<sys::Agent> {
        self.word(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_AGENT).map(sys::Agent)
    }

    /// Where it is loaded, and its size there.
    pub fn place(&self) -> Option<(u64, u64)> {
        let base = self.word(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_BASE);
        base.zip(self.word(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_SIZE))
    }

    /// What loading added to the file's addresses.
    pub fn delta(&self) -> Option<i64> {
        self.word(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_LOAD_DELTA).map(u64::cast_signed)
    }

    /// The address and size of the bytes that it was loaded from. The address may be null.
    #[cfg(feature = "replay")]
    pub fn storage(&self) -> Option<(u64, u64)> {
        let base =
            self.word(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE);
        base.zip(
            self.word(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE),
        )
    }

    pub fn uri(&self) -> Option<String> {
        // SAFETY: the code object is loaded, and the URI has the length that the loader gives.
        let get = |attribute| move |out| unsafe { (self.get_info)(self.handle, attribute, out) };
        let length: u32 = sys::query(get(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI_LENGTH))?;
        Some(sys::query_text(length as usize, get(sys::VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_URI)))
    }

    fn word(&self, attribute: u32) -> Option<u64> {
        // SAFETY: the code object is loaded, and callers name attributes of 64 bits.
        sys::query(|out| unsafe { (self.get_info)(self.handle, attribute, out) })
    }
}
