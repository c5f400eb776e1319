//! A pass of the profiler, during which kernel timing is off for every thread: its instrumentation
//! would be counted too.
//!
//! Opening and closing a pass is two thirds of the cost of counting a launch. So a pass whose values
//! nobody waits for lingers, and takes the next launch too if that is counted in the same way. Any
//! other launch closes it first, and so do the periodic flush and the exit.

use std::sync::{Arc, Mutex};

use rocinstr_core::recorder::{self, Work};

use super::gpus::Gpu;
use super::profiler::{MOST_LAUNCHES, Profiler};
use super::support;
use crate::gpu::counters::{self, Error, Sample, Schedule, Ticket, lock};
use crate::nvidia::sys::Context;
use crate::nvidia::trace::subscriber::quiet;
use crate::nvidia::trace::{activity, subscriber};

/// Locked until a pass that is taken from it has closed, so that no launch slips in before.
static LINGERING: Mutex<Option<Pass>> = Mutex::new(None);

pub struct Pass {
    gpu: &'static Gpu,
    context: Context,
    schedule: Schedule,
    may_linger: bool,
    launches: Vec<(Ticket, Option<Work>)>,
}

// SAFETY: a context may be made current on any thread.
unsafe impl Send for Pass {}

/// Closes the pass that lingers, if one does, and delivers its values.
pub(crate) fn settle() {
    let mut lingering = lock(&LINGERING);
    if let Some(pass) = lingering.take() {
        quiet(|| pass.gpu.within(pass.context, || pass.close()));
    }
}

impl Pass {
    /// A pass that will count the next kernel. No other thread may launch until [`Self::add`].
    pub fn open(gpu: &'static Gpu, context: Context, ticket: &Ticket) -> Result<Self, Error> {
        let schedule = ticket.schedule();
        let fits = |pass: &mut Self| (pass.context, pass.schedule) == (context, schedule);
        let lingering = lock(&LINGERING).take_if(fits);
        if let Some(pass) = lingering {
            return Ok(pass);
        }
        settle();
        gpu.synchronize()?;
        activity::trace_kernels(false)?;
        let (mut slot, wanted) = (lock(&gpu.profiler), gpu.metrics.configuration(schedule));
        slot.take_if(|held| held.context != context || !Arc::ptr_eq(&held.configuration, &wanted));
        let may_linger = slot.is_some() && schedule.passes == 1;
        let profiler = slot.take().map_or_else(|| Profiler::new(gpu.api, context, wanted), Ok);
        let started = profiler
            .and_then(|profiler| slot.insert(profiler).start(ticket.round(), ticket.pass()))
            .map_err(|error| support::explain(gpu.api, gpu.ordinal, error));
        if started.is_err() {
            *slot = None;
            resume_timing();
        }
        started.map(|()| Self { gpu, context, schedule, may_linger, launches: Vec::new() })
    }

    /// Takes a launch that has run.
    pub fn add(mut self, ticket: Ticket, work: Option<Work>) {
        let may_linger = self.may_linger && !ticket.is_awaited() && activity::is_running();
        self.launches.push((ticket, work));
        if may_linger && self.launches.len() < MOST_LAUNCHES {
            *lock(&LINGERING) = Some(self);
        } else {
            self.close();
        }
    }

    /// On a thread where the pass's context is current.
    pub fn close(self) {
        let read = self.read();
        resume_timing();
        let mut read = read.map(Vec::into_iter);
        for (ticket, work) in self.launches {
            let samples = read.as_mut().map(|each| each.next().unwrap_or_default());
            ticket.finish(samples.map_err(|cause| cause.clone()), work);
        }
    }

    fn read(&self) -> Result<Vec<Vec<Sample>>, Error> {
        extern "C" fn at_exit() {
            // A forked child inherits this handler and the parent's pass, but no working CUPTI.
            if !subscriber::is_forked() {
                recorder::guard(settle);
            }
        }
        let mut slot = lock(&self.gpu.profiler);
        let profiler = slot.as_mut().ok_or(Error::NotCounted("its context was destroyed"))?;
        let read = profiler.stop(self.launches.len());
        if let Err(Error::Unavailable(_)) = read {
            *slot = None;
        } else if !self.may_linger && self.schedule.passes == 1 {
            // A profiler's first pass never lingers, so that CUPTI has registered its own exit
            // handlers by now and this one runs before them.
            // SAFETY: the handler takes nothing, and the C library runs it before unloading this code.
            unsafe { libc::atexit(at_exit) };
        }
        read
    }
}

fn resume_timing() {
    if let Err(cause) = activity::trace_kernels(true) {
        counters::warn(format!("kernels are no longer timed: {cause}"));
    }
}
