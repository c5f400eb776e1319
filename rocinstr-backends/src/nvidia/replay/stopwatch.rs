//! The device's own time for one launch, from the records that CUPTI gives the tracer.

use super::driver::Handle;
use crate::gpu::capture::error::Result;
use crate::nvidia::trace::{activity, correlate};
use crate::nvidia::{libraries, sys};
use std::ffi::CStr;
use std::sync::{Mutex, MutexGuard, Once};
use std::time::Duration;

use rocinstr_core::sync::lock;

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Call(u32),
    Stream(u32),
}

/// Each running stopwatch, and the ticks of its kernel once that is reported.
static WATCHED: Mutex<Vec<(Key, Option<u64>)>> = Mutex::new(Vec::new());

fn watched() -> MutexGuard<'static, Vec<(Key, Option<u64>)>> {
    lock(&WATCHED)
}

fn see(kernel: &sys::Kernel, name: &CStr) {
    let keys = [Key::Call(kernel.correlation_id), Key::Stream(kernel.stream_id)];
    for (key, ticks) in watched().iter_mut() {
        if keys.contains(key) && name != super::memory::FINGERPRINT_KERNEL && kernel.start != 0 {
            *ticks = kernel.end.checked_sub(kernel.start);
        }
    }
}

pub(super) struct Stopwatch(Key);

impl Stopwatch {
    /// For the program's launch in flight.
    pub fn for_call(correlation_id: u32) -> Self {
        Self::start(Key::Call(correlation_id))
    }

    /// For the next launch on an idle stream of ours.
    pub fn for_stream(context: Handle, stream: Handle) -> Result<Self> {
        let cupti = libraries::cupti()?;
        let (context, stream, mut id) = (context as sys::Context, stream as *mut _, 0);
        // SAFETY: the handles are live, and the pointer is valid.
        let status = unsafe { cupti.functions.cuptiGetStreamIdEx(context, stream, 0, &mut id) };
        cupti.functions.check("cuptiGetStreamIdEx", status)?;
        Ok(Self::start(Key::Stream(id)))
    }

    fn start(key: Key) -> Self {
        static HOOKED: Once = Once::new();
        HOOKED.call_once(|| correlate::ON_KERNEL.add(see));
        watched().push((key, None));
        Self(key)
    }

    /// The kernel's time, once it has ended. A launch that was counted has none.
    pub fn read(self) -> Option<Duration> {
        // The periodic flush may hold the record's buffer at this moment.
        (0..8).find_map(|attempt| {
            std::thread::sleep(Duration::from_micros(100) * ((1 << attempt) - 1));
            activity::flush();
            let ticks = watched().iter().find(|(key, _)| *key == self.0)?.1?;
            Some(Duration::from_nanos((ticks as f64 * activity::tick_ns()).round() as u64))
        })
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        watched().retain(|(key, _)| *key != self.0);
    }
}
