//! Makes the runtime allocate at an address of our choosing.
//!
//! The driver layer takes each device address from an `mmap` that names none. If the only gap
//! large enough is the one we want, that is where it lands.

use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::error::{Error, Result};
use std::ffi::c_void;
use std::thread;

/// The largest size of a page.
const FENCE: u64 = 64 << 10;

/// Address space with nothing behind it, given back when dropped.
pub(super) struct Placeholder(AddressRange);

impl Placeholder {
    /// `None` if any of the span is in use.
    pub fn at(span: AddressRange) -> Option<Self> {
        // Kernels before 4.17 take the address as a hint.
        Self::map(span, libc::MAP_FIXED_NOREPLACE).filter(|placeholder| placeholder.0 == span)
    }

    fn map(AddressRange { address, size }: AddressRange, placement: i32) -> Option<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | placement;
        let (address, length) = (address as *mut c_void, size as usize);
        // SAFETY: a new anonymous mapping that replaces nothing.
        let start = unsafe { libc::mmap(address, length, libc::PROT_NONE, flags, -1, 0) };
        (start != libc::MAP_FAILED).then(|| Self(AddressRange { address: start as u64, size }))
    }

    pub fn span(&self) -> AddressRange {
        self.0
    }

    /// Runs `allocate` while this place is the only free one of `size` bytes or more.
    pub fn funnel(self, size: u64, allocate: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        let plug_and_allocate = move || {
            let (mut plugs, mut length) = (Vec::with_capacity(1024), 1 << 48);
            // These keep a gap too small to plug from joining ours.
            for address in [self.0.address.wrapping_sub(FENCE), self.0.end()] {
                let pages = (address..address.wrapping_add(FENCE)).step_by(4096);
                plugs.extend(
                    pages.filter_map(|address| Self::at(AddressRange { address, size: 1 })),
                );
            }
            loop {
                match Self::map(AddressRange { address: 0, size: length }, 0) {
                    Some(plug) => plugs.push(plug),
                    None if length > size => length = size.max(length / 2),
                    None => break,
                }
            }
            drop(self);
            allocate()
        };
        // The main thread's stack could not grow meanwhile.
        let failed = || Error::Refused("cannot run a thread to place the capture's memory".into());
        thread::scope(|scope| {
            let placer = thread::Builder::new().spawn_scoped(scope, plug_and_allocate);
            placer.map_err(|_| failed())?.join().map_err(|_| failed())?
        })
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and nothing refers to it.
        unsafe { libc::munmap(self.0.address as *mut c_void, self.0.size as usize) };
    }
}
