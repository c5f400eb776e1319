//! Joins CUPTI's records with their launches, and enters them in the journal.

use std::ffi::CStr;
use std::mem;
use std::sync::{LazyLock, Mutex};

use rocinstr_core::clock::Ticks;
use rocinstr_core::format::Lost;
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::hooks::Hooks;
use rocinstr_core::recorder::{self, Launch, Work};
use rocinstr_core::sync::lock;

use super::calls::Yields;
use super::catalog;
use super::pending_launches::{Owner, Pending};
use crate::nvidia::sys::{self, Record};
use crate::process::system_heap::{self, List};

/// What a launching thread leaves for the records of its call.
pub(super) enum Parked {
    Launch { launch: Launch, yields: Yields },
    Quiet,
}

/// How much one buffer held.
#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub records: u64,
    pub busy_ticks: u64,
}

struct Ledger {
    pending: Pending<Launch>,
    /// Swapped with [`INBOX`], so that neither is allocated again.
    spare_inbox: List<(u32, Parked)>,
}

/// Shown every kernel's record, with the kernel's name.
pub(crate) static ON_KERNEL: Hooks<fn(&sys::Kernel, &CStr)> = Hooks::new();
/// Launching threads hold this lock for one push, and never wait for records to be written.
static INBOX: Mutex<List<(u32, Parked)>> = Mutex::new(system_heap::list());
static LEDGER: LazyLock<Mutex<Ledger>> = LazyLock::new(|| {
    Mutex::new(Ledger { pending: Pending::new(), spare_inbox: system_heap::list() })
});

pub(super) fn park(correlation_id: u32, parked: Parked) {
    lock(&INBOX).push((correlation_id, parked));
}

/// Enters a buffer's records. Their launches were parked before the driver made them.
pub(super) fn enter<'a>(records: impl Iterator<Item = Record<'a>>) -> Tally {
    let mut ledger = lock(&LEDGER);
    ledger.empty_inbox();
    let mut tally = Tally::default();
    for record in records {
        let busy_ticks = match record {
            Record::Kernel(kernel, name) => ledger.kernel(kernel, name),
            Record::Transfer(transfer, correlation_id) => ledger.transfer(transfer, correlation_id),
            Record::Other => None,
        };
        tally.records += 1;
        tally.busy_ticks += busy_ticks.unwrap_or(0);
    }
    tally
}

impl Ledger {
    fn empty_inbox(&mut self) {
        let spare = &mut self.spare_inbox;
        mem::swap(spare, &mut lock(&INBOX));
        for (id, parked) in spare.drain(..) {
            match parked {
                Parked::Launch { launch, yields } => {
                    self.pending.park(id, launch, yields);
                }
                Parked::Quiet => self.pending.park_quiet(id),
            }
        }
    }

    /// What the launch says about a record; `None` for rocinstr's own.
    fn claim(&mut self, id: u32, is_programs_kernel: bool) -> Option<Work> {
        let launch = match self.pending.claim(id, is_programs_kernel) {
            Owner::Launch(launch) => Some(launch),
            Owner::Unknown => None,
            Owner::Profiler => return None,
        };
        Some(Work { launch, correlation: id.into(), ..Work::default() })
    }

    fn kernel(&mut self, kernel: &sys::Kernel, name: &CStr) -> Option<u64> {
        ON_KERNEL.each(|see| see(kernel, name));
        let is_programs = !name.to_bytes().starts_with(b"rocinstr_");
        let work = Work {
            start: Ticks(kernel.start),
            end: Ticks(kernel.end),
            grid: [kernel.grid_x, kernel.grid_y, kernel.grid_z],
            block: [kernel.block_x, kernel.block_y, kernel.block_z],
            shared_bytes: kernel.static_shared_memory.saturating_add(kernel.dynamic_shared_memory),
            scratch_bytes: kernel.local_memory_per_thread,
            ..self.claim(kernel.correlation_id, is_programs)?
        };
        let operation = catalog::kernel(name, Some(kernel.registers_per_thread));
        write(work, operation, catalog::queue(kernel.device_id, kernel.stream_id))
    }

    fn transfer(&mut self, transfer: &sys::Transfer, correlation_id: u32) -> Option<u64> {
        let work = Work {
            start: Ticks(transfer.start),
            end: Ticks(transfer.end),
            bytes: transfer.bytes,
            ..self.claim(correlation_id, false)?
        };
        let operation = match transfer.kind {
            sys::ACTIVITY_KIND_MEMSET => catalog::transfer(OperationKind::Fill, "fill"),
            _ => catalog::transfer(OperationKind::Copy, copy_name(transfer.copy_kind)),
        };
        write(work, operation, catalog::queue(transfer.device_id, transfer.stream_id))
    }
}

/// Returns the work's length in ticks.
fn write(work: Work, operation: Option<Id>, queue: Option<Id>) -> Option<u64> {
    match operation.zip(queue) {
        _ if work.start.0 == 0 || work.end < work.start => {
            recorder::lose(Lost::WorkUnfinishedOrUntimed, 1);
        }
        None => recorder::lose(Lost::WorkWithoutRoom, 1),
        Some((operation, queue)) => {
            recorder::device_work(&Work { operation, queue, ..work });
            return Some(work.end.0 - work.start.0);
        }
    }
    None
}

/// A CUDA array counts as device memory.
fn copy_name(kind: u8) -> &'static str {
    match kind {
        sys::ACTIVITY_MEMCPY_KIND_HTOD | sys::ACTIVITY_MEMCPY_KIND_HTOA => "copy host to device",
        sys::ACTIVITY_MEMCPY_KIND_DTOH | sys::ACTIVITY_MEMCPY_KIND_ATOH => "copy device to host",
        sys::ACTIVITY_MEMCPY_KIND_HTOH => "copy host to host",
        sys::ACTIVITY_MEMCPY_KIND_PTOP => "copy peer to peer",
        0 => "copy",
        _ => "copy device to device",
    }
}
