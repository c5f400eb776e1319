//! A context that is destroyed takes its events and our kernel with it, and its handle may return.

use std::ptr;

use super::driver::Driver;
use super::meter::{self, Meter};
use super::{collector, epoch};
use crate::nvidia::sys::{self, Handle, Status};
use crate::nvidia::trace::{allocations, catalog};
use crate::process::system_heap::{self, List};

/// A call that may destroy contexts.
pub(super) struct Teardown {
    meters: List<&'static Meter>,
    /// The device whose primary context is released, which others may still hold.
    released: Option<i32>,
}

impl Teardown {
    /// `subject` is the first argument of the function with this name.
    pub fn begin(name: &str, subject: u64) -> Self {
        let (mut context, mut meters) = (subject as Handle, system_heap::list());
        if name == "cuGreenCtxDestroy" {
            // SAFETY: the pointer is valid, and the program has just given the driver this context.
            unsafe { Driver::get().timing.cuCtxFromGreenCtx(&mut context, subject as Handle) };
        }
        // Nothing says which context is the primary one. Any other is then set up anew.
        let device = name.starts_with("cuDevicePrimaryCtx").then_some(subject as i32);
        meters.extend(meter::all().filter(|meter| {
            let books = meter.books();
            books.context != 0
                && device.map_or(books.context == context, |it| it == books.ordinal as i32)
        }));
        meters.iter().for_each(|meter| collector::begin_ending(meter));
        Self { meters, released: device.filter(|_| name.ends_with("Release")) }
    }

    pub fn end(self, status: Status) {
        let is_held = |device| {
            let mut is_active = 0;
            // SAFETY: the pointers are valid.
            unsafe {
                Driver::get().timing.cuDevicePrimaryCtxGetState(device, &mut 0, &mut is_active)
            };
            is_active != 0
        };
        let is_gone = status == sys::SUCCESS && !self.released.is_some_and(is_held);
        for meter in self.meters {
            if is_gone {
                catalog::forget_handles();
                epoch::advance();
                let context = meter.books().context;
                allocations::end_context(ptr::without_provenance_mut(context));
            }
            collector::finish_ending(meter, is_gone);
        }
    }
}
