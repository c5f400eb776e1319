//! Times one launch with a pair of events.
//!
//! On an idle stream the first event would be stamped while the host is still making the launch.
//! So a kernel of ours, the *gate*, holds the stream until the second event is queued too. What
//! the events then add is nearly constant, and is measured once on an empty kernel. The gate gives
//! up after [`PATIENCE`], so it cannot hang whatever the host does.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::driver::Driver;
use crate::gpu::estimate::Measured;
use crate::nvidia::sys::light::{self, NOT_READY};
use crate::nvidia::sys::{Handle, SUCCESS, Status};

/// How many samples of a context can be unfinished or unread.
pub(super) const MOST_LAPS: usize = 4096;
const PATIENCE: Duration = Duration::from_micros(100);
/// The part of an empty kernel's reading that the events add, by CUPTI's times on Hopper.
const EVENTS_SHARE: f64 = 0.75;
/// No launch is taken to be shorter.
const SHORTEST_NS: f64 = 500.0;
/// What the events add varies by up to this from kernel to kernel.
const DOUBT_NS: f64 = 1e3;
/// A call that may wait for its work is taken to start it no later than this.
const LONGEST_LEAD_NS: f64 = 10e3;
const CALIBRATIONS: usize = 9;
/// On a card that others keep busy, it makes do with fewer of them, or with the H100's reading.
const LONGEST_CALIBRATION: Duration = Duration::from_millis(20);
const USUAL_EMPTY_NS: f64 = 3100.0;

/// A gate's two words, as `gate.ptx` describes them.
pub(super) type Words = [AtomicU32; 2];
const OPEN: usize = 0;
const PASSED: usize = 1;
const IN_TIME: u32 = 2;

/// One context's. Its functions must be called [within](Driver::within) that.
#[derive(Clone, Copy)]
pub(super) struct Stopwatch {
    gate: Handle,
    words: &'static [Words; MOST_LAPS],
    words_on_device: u64,
    overhead_ns: f64,
}

/// What one sample needs. It is used again once that has been read.
#[derive(Clone, Copy)]
pub(super) struct Lap {
    start: Handle,
    end: Handle,
    words: &'static Words,
    words_on_device: u64,
}

/// How the host's side of a sample went.
#[derive(Clone, Copy, Default)]
pub(super) struct Conditions {
    pub is_gated: bool,
    /// The device had not come to the first event when the second was queued.
    pub was_ahead: bool,
    /// The work starts as its call returns, and not at some time within it.
    pub starts_last: bool,
    /// Another thread's launch may be between the events too.
    pub is_disturbed: bool,
    pub call_ns: f64,
}

fn check(status: Status) -> Result<(), Status> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// Memory for a context's gates. It is never unmapped, so it can be read whatever the driver does.
pub(super) fn map_words() -> Option<&'static [Words; MOST_LAPS]> {
    // Shared, so that after a fork it is still the page that the device sees.
    let (size, flags) = (size_of::<[Words; MOST_LAPS]>(), libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: it maps new zeros, which are valid words.
    unsafe {
        let words =
            libc::mmap(ptr::null_mut(), size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        (words != libc::MAP_FAILED).then(|| &*words.cast())
    }
}

impl Stopwatch {
    /// Loading a module may wait for the context's work, so call this before there is any.
    pub fn new(words: &'static [Words; MOST_LAPS]) -> Result<(Self, Lap), Status> {
        let Driver { base, timing, .. } = Driver::get();
        let (mut module, mut gate, mut nothing, mut words_on_device, mut stream) = (0, 0, 0, 0, 0);
        let memory = words.as_ptr().cast_mut().cast();
        // SAFETY: the pointers are valid, the texts end in 0, and the memory stays mapped.
        unsafe {
            check(
                base.cuModuleLoadData(
                    &mut module,
                    concat!(include_str!("gate.ptx"), "\0").as_ptr(),
                ),
            )?;
            check(base.cuModuleGetFunction(&mut gate, module, c"rocinstr_gate".as_ptr()))?;
            check(base.cuModuleGetFunction(&mut nothing, module, c"rocinstr_nothing".as_ptr()))?;
            // An earlier context may have left it registered.
            timing.cuMemHostRegister_v2(
                memory,
                size_of_val(words),
                light::MEMHOSTREGISTER_DEVICEMAP,
            );
            check(timing.cuMemHostGetDevicePointer_v2(&mut words_on_device, memory, 0))?;
            check(timing.cuStreamCreate(&mut stream, light::STREAM_NON_BLOCKING))?;
        }
        let stopwatch = Self { gate, words, words_on_device, overhead_ns: 0.0 };
        let calibrated = stopwatch.new_lap(0).map(|lap| {
            let empty_ns = stopwatch.time_nothing(lap, nothing, stream).unwrap_or(USUAL_EMPTY_NS);
            (Self { overhead_ns: empty_ns * EVENTS_SHARE, ..stopwatch }, lap)
        });
        // SAFETY: the stream is ours, and destroying it waits for nothing.
        unsafe { timing.cuStreamDestroy_v2(stream) };
        calibrated
    }

    /// The median reading for an empty kernel.
    fn time_nothing(&self, lap: Lap, nothing: Handle, stream: Handle) -> Option<f64> {
        let (mut readings, mut count, began) = ([0.0; CALIBRATIONS], 0, Instant::now());
        let has_time = || began.elapsed() < LONGEST_CALIBRATION;
        while count < CALIBRATIONS && has_time() && !Driver::get().do_launches_block {
            self.begin(lap, stream, true).ok()?;
            let launched = launch(nothing, stream, &mut []);
            lap.end(stream).and(launched).ok()?;
            while lap.has_ended() == Ok(false) && has_time() {}
            if let Some(ns) = lap.reading_ns().filter(|_| lap.was_gate_opened_in_time()) {
                readings[count] = ns;
                count += 1;
            }
        }
        readings[..count].sort_unstable_by(f64::total_cmp);
        readings[..count].get(count / 2).copied()
    }

    /// `index` is below [`MOST_LAPS`], and no other lap's.
    pub fn new_lap(&self, index: usize) -> Result<Lap, Status> {
        let mut events = [0; 2];
        // SAFETY: the pointer is valid.
        let create =
            |event: &mut Handle| check(unsafe { Driver::get().timing.cuEventCreate(event, 0) });
        events.iter_mut().try_for_each(create)?;
        let words_on_device = self.words_on_device + (index * size_of::<Words>()) as u64;
        Ok(Lap { start: events[0], end: events[1], words: &self.words[index], words_on_device })
    }

    /// Queues what comes before the launch. [`Lap::end`] must follow, even after an error.
    pub fn begin(&self, lap: Lap, stream: Handle, is_gated: bool) -> Result<(), Status> {
        lap.words[OPEN].store(0, SeqCst);
        lap.words[PASSED].store(0, SeqCst);
        if is_gated {
            let mut arguments = [lap.words_on_device, PATIENCE.as_nanos() as u64];
            launch(
                self.gate,
                stream,
                &mut arguments.each_mut().map(|it| ptr::from_mut(it).cast()),
            )?;
        }
        record(lap.start, stream)
    }

    /// The launch's length; `None` if the events cannot be read, as after a fault.
    pub fn read(&self, lap: Lap, conditions: Conditions) -> Option<Measured> {
        let ns = (lap.reading_ns()? - self.overhead_ns).max(SHORTEST_NS);
        let was_in_time = conditions.was_ahead || lap.was_gate_opened_in_time();
        Some(conditions.measure(ns, was_in_time))
    }
}

impl Conditions {
    /// Unless the host `was_in_time`, the stream may have stood idle during the call.
    fn measure(self, ns: f64, was_in_time: bool) -> Measured {
        let held_ns = if self.is_gated { PATIENCE.as_nanos() as f64 } else { 0.0 };
        let late_ns = if was_in_time { 0.0 } else { (self.call_ns - held_ns).max(0.0) };
        let idle_ns = if self.starts_last { late_ns } else { late_ns.min(LONGEST_LEAD_NS) };
        // Earlier work may have filled some of that time. It would have to be about as long as this
        // launch to leave little over, which is a chance of 1 in 20.
        let filled_ns = idle_ns.min(ns).min(20.0 * ((ns - idle_ns).abs() + DOUBT_NS));
        // Of a long call, such as a copy through pageable memory, more may be the host's.
        let doubt_ns =
            if self.is_disturbed { ns } else { filled_ns + (late_ns - idle_ns).min(ns) / 2.0 };
        let ns = (ns - idle_ns).max(ns.min(DOUBT_NS));
        // A kernel's length also moves with the clock's speed and with what the caches hold.
        Measured { ns, doubt_ns: DOUBT_NS + doubt_ns + ns / 100.0 }
    }
}

impl Lap {
    /// Queues the second event, and opens the gate.
    pub fn end(self, stream: Handle) -> Result<(), Status> {
        let recorded = record(self.end, stream);
        self.words[OPEN].store(1, SeqCst);
        recorded
    }

    /// Whether the stream has come to the launch. The gate says so even after a fault.
    pub fn has_begun(self) -> bool {
        self.words[PASSED].load(SeqCst) != 0 || query(self.start) == Ok(true)
    }

    fn was_gate_opened_in_time(self) -> bool {
        self.words[PASSED].load(SeqCst) == IN_TIME
    }

    /// If so, the sample is a rough one.
    pub fn has_gate_given_up(self) -> bool {
        !matches!(self.words[PASSED].load(SeqCst), 0 | IN_TIME)
    }

    pub fn has_ended(self) -> Result<bool, Status> {
        query(self.end)
    }

    fn reading_ns(self) -> Option<f64> {
        let (timing, mut milliseconds) = (&Driver::get().timing, 0.0);
        // SAFETY: the pointer is valid, and the events last as long as their context.
        check(unsafe { timing.cuEventElapsedTime(&mut milliseconds, self.start, self.end) })
            .ok()?;
        Some(f64::from(milliseconds) * 1e6)
    }
}

/// Whether all of a live stream's work has ended. It must not be capturing.
pub(super) fn is_idle(stream: Handle) -> Result<bool, Status> {
    // SAFETY: the call takes no pointer.
    is_done(unsafe { Driver::get().timing.cuStreamQuery(stream) })
}

fn query(event: Handle) -> Result<bool, Status> {
    // SAFETY: the event lasts as long as its context.
    is_done(unsafe { Driver::get().timing.cuEventQuery(event) })
}

fn is_done(status: Status) -> Result<bool, Status> {
    if status == NOT_READY { Ok(false) } else { check(status).map(|()| true) }
}

fn record(event: Handle, stream: Handle) -> Result<(), Status> {
    // SAFETY: the event lasts as long as its context, and the stream until the call in flight ends.
    check(unsafe { Driver::get().timing.cuEventRecord(event, stream) })
}

fn launch(kernel: Handle, stream: Handle, arguments: &mut [*mut c_void]) -> Result<(), Status> {
    let (driver, arguments) = (Driver::get().base, arguments.as_mut_ptr());
    // SAFETY: the callers give each kernel of `gate.ptx` its arguments.
    check(unsafe {
        driver.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, ptr::null_mut())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_that_the_stream_stood_idle_is_taken_off_and_doubted() {
        let kernel = Conditions { starts_last: true, call_ns: 400e3, ..Conditions::default() };
        let (gated, copy) =
            (Conditions { is_gated: true, ..kernel }, Conditions { starts_last: false, ..kernel });
        let measure = |it: Conditions, was_in_time| {
            let Measured { ns, doubt_ns } = it.measure(500e3, was_in_time);
            [ns, doubt_ns].map(|it| (it / 1e3).round())
        };
        assert_eq!(measure(gated, true), [500.0, 6.0]);
        assert_eq!(measure(gated, false), [200.0, 303.0]);
        assert_eq!(measure(kernel, false), [100.0, 402.0]);
        assert_eq!(measure(copy, false), [490.0, 211.0]);
        // A first launch, whose call loads the kernel.
        assert_eq!(measure(Conditions { call_ns: 597e3, ..gated }, false), [3.0, 81.0]);
    }
}
