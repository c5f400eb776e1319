//! Reading and copying the runtime's `HsaApiTable`, of whatever release.

use std::slice;

use crate::amd::sys::{ApiTable, Pointer, Status, TableVersion};

/// The words of a table before its first entry.
const VERSION_WORDS: usize = size_of::<TableVersion>() / size_of::<Pointer>();

/// The core table's functions for queues. The core table has never changed before its end.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "rocprofiler"), allow(dead_code))]
pub struct QueueFunctions {
    pub create: Pointer,
    pub destroy: unsafe extern "C" fn(Pointer) -> Status,
    pub add_write_index: Pointer,
    pub store_signal: Pointer,
}

// SAFETY: they are the addresses of functions.
unsafe impl Send for QueueFunctions {}
// SAFETY: as above.
unsafe impl Sync for QueueFunctions {}

impl QueueFunctions {
    /// # Safety
    /// `root` is an `HsaApiTable`.
    pub unsafe fn of(root: Pointer) -> Self {
        const QUEUE_CREATE: usize = 7;
        const QUEUE_DESTROY: usize = 9;
        const QUEUE_ADD_WRITE_INDEX_SCACQ_SCREL: usize = 21;
        const SIGNAL_STORE_SCRELEASE: usize = 42;
        // SAFETY: as the caller says; every release's core table has these entries.
        unsafe {
            let core = entries((*root.cast::<ApiTable>()).core_.cast());
            Self {
                create: core[QUEUE_CREATE],
                destroy: std::mem::transmute::<Pointer, unsafe extern "C" fn(Pointer) -> Status>(
                    core[QUEUE_DESTROY],
                ),
                add_write_index: core[QUEUE_ADD_WRITE_INDEX_SCACQ_SCREL],
                store_signal: core[SIGNAL_STORE_SCRELEASE],
            }
        }
    }
}

/// A copy of the table and of those that it points to, with `replace` applied to each function.
/// It is never freed.
///
/// # Safety
/// `root` is an `HsaApiTable`.
#[cfg(feature = "rocprofiler")]
pub unsafe fn copy(root: Pointer, replace: fn(Pointer) -> Pointer) -> Pointer {
    unsafe fn copy_one(table: Pointer, replace: impl Fn(Pointer) -> Pointer) -> Pointer {
        if table.is_null() {
            return table;
        }
        // SAFETY: each table starts with its version.
        let (version, entries) = unsafe {
            (slice::from_raw_parts(table.cast::<Pointer>(), VERSION_WORDS), entries(table))
        };
        let words = version.iter().copied().chain(entries.iter().copied().map(replace));
        words.collect::<Vec<_>>().leak().as_mut_ptr().cast()
    }
    // SAFETY: each entry of the root is a table, or null.
    unsafe { copy_one(root, |part| copy_one(part, replace)) }
}

/// # Safety
/// `table` starts with a [`TableVersion`], and is not written while the result is in use.
unsafe fn entries<'a>(table: Pointer) -> &'a [Pointer] {
    // SAFETY: the version gives the table's size.
    unsafe {
        let words = (*table.cast::<TableVersion>()).minor_id as usize / size_of::<Pointer>();
        let first = table.cast::<Pointer>().add(VERSION_WORDS);
        slice::from_raw_parts(first, words.saturating_sub(VERSION_WORDS))
    }
}
