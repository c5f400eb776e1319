//! Reads, writes and hashes the memory of one CUDA context, on a stream of our own.

use super::driver::{Current, Handle, LaunchConfig, STREAM_NON_BLOCKING, call};
use crate::gpu::capture::address_range::AddressRange;
use crate::gpu::capture::device::{Fingerprint, Memory, STAGING};
use crate::gpu::capture::error::Result;
use std::{ptr, slice};

const FINGERPRINT: &str = concat!(include_str!("fingerprint.ptx"), "\0");
pub(super) const FINGERPRINT_KERNEL: &std::ffi::CStr = c"rocinstr_fingerprint";
/// Chunks in one launch of that kernel: their spans and their results share the staging buffer.
const PER_LAUNCH: usize = STAGING / (size_of::<AddressRange>() + size_of::<Fingerprint>());

pub(super) struct ContextMemory {
    pub context: Handle,
    pub stream: Handle,
    /// Pinned, and so at the same address on the device. It takes no device memory from a
    /// program that may have none to spare.
    staging: *mut u8,
    module: Handle,
    /// Zero where the driver cannot compile PTX.
    kernel: Handle,
}

// SAFETY: the buffer is owned, and driver handles may be used from any thread.
unsafe impl Send for ContextMemory {}

impl ContextMemory {
    pub fn new(context: Handle) -> Result<Self> {
        let _current = Current::push(context)?;
        let mut new = Self { context, stream: 0, staging: ptr::null_mut(), module: 0, kernel: 0 };
        // SAFETY: the pointers are valid, and the texts end in a zero.
        unsafe {
            call!(cuStreamCreate(&mut new.stream, STREAM_NON_BLOCKING))?;
            call!(cuMemHostAlloc(&mut new.staging, STAGING, 0))?;
            let name = FINGERPRINT_KERNEL.as_ptr();
            let loaded = call!(cuModuleLoadData(&mut new.module, FINGERPRINT.as_ptr()))
                .and_then(|()| call!(cuModuleGetFunction(&mut new.kernel, new.module, name)));
            if let Err(error) = loaded {
                rocinstr_core::recorder::debug(format_args!("hashing on the host: {error}"));
            }
        }
        Ok(new)
    }

    fn copy(
        &mut self,
        spans: &[AddressRange],
        ends: impl Fn(u64, u64) -> (u64, u64),
    ) -> Result<()> {
        assert!(spans.iter().map(|span| span.size).sum::<u64>() <= STAGING as u64);
        let _current = Current::push(self.context)?;
        let mut host = self.staging as u64;
        let queued = spans.iter().try_for_each(|span| {
            let (to, from) = ends(host, span.address);
            host += span.size;
            // SAFETY: the host side is within the buffer, and the span is memory of the driver's.
            unsafe { call!(cuMemcpyAsync(to, from, span.size, self.stream)) }
        });
        // SAFETY: the stream is ours. Waiting after a failure too leaves the buffer at rest.
        queued.and(unsafe { call!(cuStreamSynchronize(self.stream)) })
    }
}

impl Memory for ContextMemory {
    fn staging(&mut self) -> &mut [u8] {
        // SAFETY: the buffer is ours, and the device uses it only inside our other methods.
        unsafe { slice::from_raw_parts_mut(self.staging, STAGING) }
    }

    fn download(&mut self, spans: &[AddressRange]) -> Result<()> {
        self.copy(spans, |host, device| (host, device))
    }

    fn upload(&mut self, spans: &[AddressRange]) -> Result<()> {
        self.copy(spans, |host, device| (device, host))
    }

    fn fingerprints(&mut self, chunks: &[AddressRange]) -> Result<Option<Vec<Fingerprint>>> {
        if self.kernel == 0 {
            return Ok(None);
        }
        let _current = Current::push(self.context)?;
        let mut prints = Vec::with_capacity(chunks.len());
        for batch in chunks.chunks(PER_LAUNCH) {
            let config = LaunchConfig {
                grid: [batch.len() as u32, 1, 1],
                block: [256, 1, 1],
                shared_bytes: 0,
                stream: self.stream as _,
                attributes: ptr::null(),
                attribute_count: 0,
            };
            // SAFETY: the page-aligned buffer has room for both arrays, and the kernel reads only
            // the spans, which callers have found to be readable memory of this device.
            unsafe {
                let spans = self.staging.cast::<AddressRange>();
                let sums = spans.add(batch.len()).cast::<Fingerprint>();
                spans.copy_from_nonoverlapping(batch.as_ptr(), batch.len());
                let parameters = [(&raw const spans).cast(), (&raw const sums).cast()];
                call!(cuLaunchKernelEx(&config, self.kernel, parameters.as_ptr(), ptr::null()))?;
                call!(cuStreamSynchronize(self.stream))?;
                prints.extend_from_slice(slice::from_raw_parts(sums, batch.len()));
            }
        }
        Ok(Some(prints))
    }
}

impl Drop for ContextMemory {
    fn drop(&mut self) {
        let Ok(_current) = Current::push(self.context) else { return };
        // SAFETY: all three are ours and idle. The driver rejects one that was never made.
        unsafe {
            drop(call!(cuModuleUnload(self.module)));
            drop(call!(cuMemFreeHost(self.staging.cast())));
            drop(call!(cuStreamDestroy_v2(self.stream)));
        }
    }
}
