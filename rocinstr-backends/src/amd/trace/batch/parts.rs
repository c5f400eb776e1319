//! Sending a batch on in parts, so that capture can run one of its kernels alone.

use std::cell::Cell;
use std::ops::Range;

use rocinstr_core::recorder::Launch;

use super::Batch;
use crate::amd::sys::{self, Marker, Packet};
use crate::amd::trace::dispatch::Setting;
use crate::amd::trace::original;

impl Batch<'_> {
    /// Who launched a packet.
    pub fn launcher(&self, position: usize) -> Option<Launch> {
        self.memory.origins[position].launch
    }

    /// Packets that hold the kernel at `position` and no other, and that can be sent by themselves
    /// after those before them.
    pub fn around(&mut self, position: usize) -> Option<Range<usize>> {
        let later = self.packets[position + 1..].iter().position(Packet::is_kernel);
        let end = later.map_or(self.packets.len(), |skipped| position + 1 + skipped);
        let is_whole = position == self.sent && later.is_none();
        if is_whole || self.has_room_for(end - self.sent) {
            return Some(position..end);
        }
        let has_earlier = self.packets[self.sent..position].iter().any(Packet::is_kernel);
        (!has_earlier && later.is_none()).then_some(self.sent..end)
    }

    /// Whether that many of the program's packets surely fit in the device's ring now.
    fn has_room_for(&mut self, count: usize) -> bool {
        if self.queue.is_written_once {
            return false;
        }
        if self.memory.hardware.is_none() {
            self.memory.hardware = self.find_hardware();
        }
        let Some(hardware) = self.memory.hardware else { return false };
        // SAFETY: the device's queue lives as long as the intercept queue around it.
        let (size, read, written) = unsafe {
            (
                (*(hardware as *const sys::Queue)).size,
                original::hsa_queue_load_read_index_relaxed(hardware as _),
                original::hsa_queue_load_write_index_relaxed(hardware as _),
            )
        };
        // Timing and counting make up to five packets of one. For a tool below, it is a guess.
        let growth = if self.queue.setting == Setting::AboveTool { 32 } else { 5 };
        written.saturating_sub(read) + growth * count as u64 + 2 <= size.into()
    }

    /// The runtime answers a marker with the queue that it would have been written to.
    fn find_hardware(&self) -> Option<usize> {
        thread_local! {
            static FOUND: Cell<Option<usize>> = const { Cell::new(None) };
        }
        extern "C" fn note(_: *const Marker, queue: *const sys::Queue, _: u64) {
            FOUND.set(Some(queue as usize));
        }
        let marker = Marker {
            header: sys::PACKET_TYPE_VENDOR_SPECIFIC,
            format: sys::AMD_AQL_FORMAT_INTERCEPT_MARKER,
            reserved: [0; 5],
            callback: note,
            user_data: [0; 6],
        };
        FOUND.set(None);
        // SAFETY: from ROCm 6 the writer takes markers, which need no room, and further calls.
        unsafe { (self.writer)((&raw const marker).cast(), 1) };
        FOUND.take()
    }
}
