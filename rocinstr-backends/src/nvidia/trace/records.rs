//! What CUPTI's records are in the journal's terms.

use std::ops::RangeInclusive;

use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::recorder::Work;

use super::catalog;
use crate::nvidia::sys::{self, Record};

impl Record<'_> {
    /// Whether it is a kernel's, and not one of rocinstr's own.
    pub(super) fn is_programs_kernel(&self) -> bool {
        matches!(self, Self::Kernel(_, name) if !name.to_bytes().starts_with(b"rocinstr_"))
    }

    /// All but its launch. The operation and the queue are the default if the journal has no room.
    pub(super) fn work(&self) -> Work {
        let (operation, device, stream, work) = match *self {
            Self::Kernel(kernel, name) => {
                let work = Work {
                    start: Ticks(kernel.start),
                    end: Ticks(kernel.end),
                    grid: [kernel.grid_x, kernel.grid_y, kernel.grid_z],
                    block: [kernel.block_x, kernel.block_y, kernel.block_z],
                    shared_bytes: kernel
                        .static_shared_memory
                        .saturating_add(kernel.dynamic_shared_memory),
                    scratch_bytes: kernel.local_memory_per_thread,
                    ..Work::default()
                };
                let operation = catalog::kernel(name, Some(kernel.registers_per_thread));
                (operation, kernel.device_id, kernel.stream_id, work)
            }
            Self::Transfer(transfer, _) => {
                let (start, end) = (Ticks(transfer.start), Ticks(transfer.end));
                let work = Work { start, end, bytes: transfer.bytes, ..Work::default() };
                let operation = match transfer.kind {
                    sys::ACTIVITY_KIND_MEMSET => fill(),
                    _ => copy(transfer.copy_kind),
                };
                (operation, transfer.device_id, transfer.stream_id, work)
            }
        };
        let queue = catalog::queue(device, stream).unwrap_or_default();
        let correlation = self.source().correlation_id.into();
        Work { operation: operation.unwrap_or_default(), queue, correlation, ..work }
    }
}

pub(crate) fn fill() -> Option<Id> {
    catalog::operation(OperationKind::Fill, "fill")
}

/// A CUDA array counts as device memory. Kind 0 is a direction that is not known.
pub(crate) fn copy(kind: u8) -> Option<Id> {
    let name = match kind {
        sys::ACTIVITY_MEMCPY_KIND_HTOD | sys::ACTIVITY_MEMCPY_KIND_HTOA => "copy host to device",
        sys::ACTIVITY_MEMCPY_KIND_DTOH | sys::ACTIVITY_MEMCPY_KIND_ATOH => "copy device to host",
        sys::ACTIVITY_MEMCPY_KIND_HTOH => "copy host to host",
        sys::ACTIVITY_MEMCPY_KIND_PTOP => "copy peer to peer",
        0 => "copy",
        _ => "copy device to device",
    };
    catalog::operation(OperationKind::Copy, name)
}

/// The times that work can have had by now. CUPTI has been seen to give some on another clock, and
/// one of those would spoil every total.
pub(super) fn possible_times(started: Ticks, second: u64) -> RangeInclusive<Ticks> {
    let now = clock::now().0;
    // CUPTI's mapping of the device's clock may drift.
    let slack = second + now.saturating_sub(started.0) / 1000;
    Ticks(started.0.saturating_sub(slack).max(1))..=Ticks(now.saturating_add(slack))
}
