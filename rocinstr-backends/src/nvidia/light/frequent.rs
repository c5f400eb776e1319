//! Wrappers of their own for the few functions that a program calls for every kernel.
//!
//! Between two such calls the driver has pushed our code out of the processor's caches, so each
//! jump costs more than the work does. These have their usual case in one straight line, and leave
//! every other to the function's general wrapper.

use std::sync::OnceLock;

use rocinstr_core::recorder::guard;

use super::books::StreamKey;
use super::fault::check_for_fault;
use super::functions::{Arguments, Entry, Layout, Target};
use super::shortcut::{Key, Shortcut};
use crate::nvidia::sys::light::NOT_INITIALIZED;
use crate::nvidia::sys::{self, Handle, Status};
use crate::nvidia::trace::allocations;
use crate::nvidia::trace::subscriber::{is_quiet, quiet};
use crate::process::fork::Birthplace;

#[derive(Clone, Copy)]
enum Job {
    Launch { layout: Layout, is_per_thread: bool },
    AllocateFromPool,
    FreeToPool,
}

const fn launch(layout: Layout, is_per_thread: bool) -> Job {
    Job::Launch { layout, is_per_thread }
}

const JOBS: [(&str, Job); 10] = [
    ("cuLaunchKernel", launch(Layout::Kernel, false)),
    ("cuLaunchKernel_ptsz", launch(Layout::Kernel, true)),
    ("cuLaunchKernelEx", launch(Layout::KernelWithConfig, false)),
    ("cuLaunchKernelEx_ptsz", launch(Layout::KernelWithConfig, true)),
    ("cuMemAllocAsync", Job::AllocateFromPool),
    ("cuMemAllocAsync_ptsz", Job::AllocateFromPool),
    ("cuMemAllocFromPoolAsync", Job::AllocateFromPool),
    ("cuMemAllocFromPoolAsync_ptsz", Job::AllocateFromPool),
    ("cuMemFreeAsync", Job::FreeToPool),
    ("cuMemFreeAsync_ptsz", Job::FreeToPool),
];

#[rustfmt::skip]
static WRAPPERS: [Entry; JOBS.len()] = [
    wrapper::<0>, wrapper::<1>, wrapper::<2>, wrapper::<3>, wrapper::<4>,
    wrapper::<5>, wrapper::<6>, wrapper::<7>, wrapper::<8>, wrapper::<9>,
];
/// The driver's function for each job, and its general wrapper.
static TARGETS: [OnceLock<(Target, Target)>; JOBS.len()] = [const { OnceLock::new() }; _];
/// The process that records allocations, once it does.
static RECORDS_ALLOCATIONS: OnceLock<Birthplace> = OnceLock::new();

/// `None` if the function is not one of them.
pub(super) fn wrap(symbol: &str, real: Target, general: Target) -> Option<Entry> {
    let job = JOBS.iter().position(|it| it.0 == symbol)?;
    TARGETS[job].set((real, general)).ok().map(|()| WRAPPERS[job])
}

pub(super) fn start_recording_allocations() {
    RECORDS_ALLOCATIONS.get_or_init(Birthplace::here);
}

#[rustfmt::skip]
unsafe extern "C" fn wrapper<const JOB: usize>(
    a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64,
) -> Status {
    let Some(&(real, general)) = TARGETS[JOB].get() else { return NOT_INITIALIZED };
    match usual_case::<JOB>(real, &[a, b, c, d, e, f, g, h, i, j, k]) {
        Some(status) => check_for_fault(status),
        None => {
            std::hint::cold_path();
            general.call(&[a, b, c, d, e, f, g, h, i, j, k])
        }
    }
}

/// `None` if it has not made the call.
#[inline(always)]
fn usual_case<const JOB: usize>(real: Target, arguments: &Arguments) -> Option<Status> {
    let records_allocations = || RECORDS_ALLOCATIONS.get().is_some_and(|it| it.is_here());
    match const { JOBS[JOB].1 } {
        _ if is_quiet() => None,
        // A thread has no route before recording has started, nor in a forked child.
        Job::Launch { layout, is_per_thread } => {
            // SAFETY: these are the call's arguments, and this is its layout.
            let request = unsafe { layout.read(arguments) }?;
            let stream = StreamKey::new(request.stream as Handle, is_per_thread);
            let shortcut = guard(|| Shortcut::take(Key::of(&request, stream)?, 0))??;
            Some(shortcut.follow(real, arguments))
        }
        _ if !records_allocations() => None,
        Job::AllocateFromPool => {
            let status = real.call(arguments);
            if status == sys::SUCCESS {
                // SAFETY: the call has written an address through its first argument.
                let address = unsafe { *(arguments[0] as *const u64) };
                guard(|| quiet(|| allocations::add_pooled(address, arguments[1])));
            }
            Some(status)
        }
        Job::FreeToPool => {
            guard(|| quiet(|| allocations::remove(arguments[0])));
            Some(real.call(arguments))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nvidia::light::functions::{Kind, kind};
    use crate::nvidia::trace::calls::{Change, Role, role};

    /// The jobs must be constants, so they say again what the general wrappers work out from a name.
    #[test]
    fn each_job_is_what_the_general_wrapper_would_do() {
        for (symbol, job) in JOBS {
            let name = symbol.trim_end_matches("_ptsz");
            let only = |change| Role { change: Some(change), ..Role::default() };
            match job {
                Job::Launch { layout, is_per_thread } => {
                    assert_eq!(kind(symbol), Some(Kind::Submit(layout)), "{symbol}");
                    assert_eq!(is_per_thread, name != symbol, "{symbol}");
                }
                Job::AllocateFromPool => assert_eq!(role(name), only(Change::Allocate), "{symbol}"),
                Job::FreeToPool => assert_eq!(role(name), only(Change::Free), "{symbol}"),
            }
        }
    }
}
