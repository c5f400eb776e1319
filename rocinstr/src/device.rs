#![cfg_attr(doc, doc = include_str!("../docs/devices.md"))]
#![cfg_attr(not(doc), doc = "Device work from a runtime that rocinstr has no back end for.")]

use std::time::Instant;

use crate::recording::device::{self as recorded, Id, Pending};

/// A GPU or other accelerator.
#[derive(Clone, Copy, Debug)]
pub struct Device(Id);

impl Device {
    /// The device that this vendor's runtime numbers `index`. Asking again gives the same one.
    #[inline]
    pub fn new(vendor: &str, index: u32, product: &str) -> Self {
        Self(recorded::device(vendor, index, product))
    }

    /// Its queue of this name, which has a track in the timeline.
    #[inline]
    pub fn queue(self, name: &str) -> Queue {
        Queue(recorded::queue(self.0, name))
    }
}

/// A line of work on a [`Device`].
#[derive(Clone, Copy, Debug)]
pub struct Queue(Id);

impl Queue {
    /// Notes that this thread is submitting work now. The work belongs to its open spans.
    #[inline]
    pub fn launch(self, operation: Operation) -> Launch {
        Launch(Pending::new(self.0, operation.0))
    }
}

/// What a piece of work does. Making one takes a lock, so keep it for many launches.
#[derive(Clone, Copy, Debug)]
pub struct Operation(Id);

impl Operation {
    /// A kernel. A mangled name is shown demangled.
    #[inline]
    pub fn kernel(name: &str) -> Self {
        Self(recorded::kernel(name))
    }

    /// A kind of copy, such as `copy host to device`.
    #[inline]
    pub fn copy(name: &str) -> Self {
        Self(recorded::copy(name))
    }

    /// A kind of fill.
    #[inline]
    pub fn fill(name: &str) -> Self {
        Self(recorded::fill(name))
    }
}

/// Work that has been submitted. Any thread may finish it.
#[derive(Debug)]
#[must_use = "a launch that is dropped without `finish` is counted as lost"]
pub struct Launch(Pending);

impl Launch {
    /// Gives a kernel its blocks (workgroups) in each dimension, and the threads of each.
    #[inline]
    pub fn shape(mut self, grid: [u32; 3], block: [u32; 3]) -> Self {
        self.0.shape(grid, block);
        self
    }

    /// Gives a copy or a fill its size.
    #[inline]
    pub fn bytes(mut self, bytes: u64) -> Self {
        self.0.bytes(bytes);
        self
    }

    /// Records when the device began and ended the work.
    #[inline]
    pub fn finish(self, start: Instant, end: Instant) {
        self.0.finish(start, end);
    }
}
