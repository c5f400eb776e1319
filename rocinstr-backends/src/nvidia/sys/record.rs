//! Telling activity records apart by their kinds.

use std::ffi::CStr;

use super::*;

/// A record of a kind that we ask for.
#[derive(Clone, Copy)]
pub(crate) enum Record<'a> {
    /// With its name.
    Kernel(&'a Kernel, &'a CStr),
    Transfer(&'a Transfer, Source),
}

/// What every such record has.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub correlation_id: u32,
    /// 0 outside a graph.
    pub graph_node_id: u64,
    pub device: u32,
    pub start: u64,
    pub end: u64,
}

/// The source of a record, with the call and the node from `$ids`.
macro_rules! source {
    ($record:expr, $ids:expr) => {
        Source {
            correlation_id: $ids.correlation_id,
            graph_node_id: $ids.graph_node_id,
            device: $record.device_id,
            start: $record.start,
            end: $record.end,
        }
    };
}

impl Source {
    /// # Safety
    /// `kind` starts a whole record, as from `cuptiActivityGetNextRecord`.
    pub(crate) unsafe fn at(kind: *const u32) -> Option<Self> {
        let (kernel, transfer, peer) =
            (kind.cast::<Kernel>(), kind.cast::<Transfer>(), kind.cast::<PeerCopy>());
        // SAFETY: records are aligned to 8 bytes and start with the kind that gives their layout.
        unsafe {
            match *kind {
                ACTIVITY_KIND_CONCURRENT_KERNEL => Some(source!(*kernel, *kernel)),
                ACTIVITY_KIND_MEMCPY | ACTIVITY_KIND_MEMSET => Some(source!(*transfer, *transfer)),
                ACTIVITY_KIND_MEMCPY2 => Some(source!(*transfer, *peer)),
                _ => None,
            }
        }
    }
}

impl Record<'_> {
    /// # Safety
    /// As for [`Source::at`]; CUPTI wrote the record, and it outlives the result.
    pub(crate) unsafe fn at(kind: *const u32) -> Option<Self> {
        // SAFETY: the caller's promise. A kernel's name is null or a C string that CUPTI keeps.
        unsafe {
            if *kind != ACTIVITY_KIND_CONCURRENT_KERNEL {
                return Source::at(kind).map(|source| Self::Transfer(&*kind.cast(), source));
            }
            let kernel = &*kind.cast::<Kernel>();
            let name = kernel.name;
            Some(Self::Kernel(kernel, if name.is_null() { c"?" } else { CStr::from_ptr(name) }))
        }
    }

    pub(crate) fn source(&self) -> Source {
        match *self {
            Self::Kernel(kernel, _) => source!(kernel, kernel),
            Self::Transfer(_, source) => source,
        }
    }
}
