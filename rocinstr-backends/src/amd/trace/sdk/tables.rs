//! Reading and copying the runtime's `HsaApiTable`, of whatever release.

use std::slice;

use crate::amd::sys::signatures::{
    hsa_queue_add_write_index_scacq_screl, hsa_queue_create, hsa_queue_destroy,
    hsa_signal_store_screlease,
};
use crate::amd::sys::{ApiTable, Pointer, TableVersion};
use crate::amd::trace::functions::Index;

/// The words of a table before its first entry.
const VERSION_WORDS: usize = size_of::<TableVersion>() / size_of::<Pointer>();

/// The core table's functions for queues. The core table has never changed before its end.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "rocprofiler"), allow(dead_code))]
pub struct QueueFunctions {
    pub create: hsa_queue_create,
    pub destroy: hsa_queue_destroy,
    pub add_write_index: hsa_queue_add_write_index_scacq_screl,
    pub store_signal: hsa_signal_store_screlease,
}

impl QueueFunctions {
    /// # Safety
    /// `root` is an `HsaApiTable`.
    pub unsafe fn of(root: Pointer) -> Self {
        // SAFETY: as the caller says; every release's core table has these entries.
        unsafe {
            let core = entries((*root.cast::<ApiTable>()).core_.cast());
            macro_rules! entry {
                ($name:ident) => {
                    std::mem::transmute::<Pointer, $name>(core[Index::$name as usize])
                };
            }
            Self {
                create: entry!(hsa_queue_create),
                destroy: entry!(hsa_queue_destroy),
                add_write_index: entry!(hsa_queue_add_write_index_scacq_screl),
                store_signal: entry!(hsa_signal_store_screlease),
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
