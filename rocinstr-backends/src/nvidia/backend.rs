//! NVIDIA's side of [`Backend`].

use std::sync::OnceLock;

use rocinstr_core::format::Vendor;
use rocinstr_core::recorder;
use rocinstr_core::settings::{Mode, Settings};

use super::trace::{activity, chores, failure, graphs, tracer};
use super::{FEATURE, libraries, light};
use crate::gpu::backend::{About, Backend, Wanted};
#[cfg(feature = "replay")]
use crate::gpu::capture::{self, device::Device, device::Request};
use crate::gpu::counters::{self, Counting};
#[cfg(feature = "doctor")]
use crate::gpu::survey::Doctor;
use crate::process::Error;

/// Why GPU work is not recorded, where that was known before the journal started.
static FAILURE: OnceLock<Error> = OnceLock::new();

pub(crate) struct Nvidia;

impl Backend for Nvidia {
    fn about(&self) -> About {
        About {
            vendor: Vendor::Nvidia,
            feature: FEATURE,
            counters_feature: FEATURE,
            is_chosen: cfg!(feature = "attach-cuda"),
            are_counters_chosen: cfg!(feature = "attach-cuda"),
        }
    }

    fn has_driver(&self) -> bool {
        libraries::driver().is_ok()
    }

    /// Listeners hear of a call in this order. Counters come last, so that the other two act
    /// outside a pass of the profiler.
    fn attach(&self, wanted: Wanted) {
        let settings = Settings::current().0;
        if settings.mode == Mode::Light {
            let is_asked = wanted.has_counted_sites
                || settings.counters.is_some()
                || settings.record.is_some();
            let refusal = || Err(Error::Refused("counters or a capture were asked for".into()));
            match if is_asked { refusal() } else { light::attach() } {
                Ok(()) => return,
                Err(cause) => failure::note_instead_of_light(cause.to_string()),
            }
        }
        let attached = tracer::attach().and_then(|()| {
            graphs::attach()?;
            #[cfg(feature = "replay")]
            if wanted.capture {
                super::replay::attach();
            }
            super::counters::listen()
        });
        if let Err(cause) = attached {
            // Without a driver the machine has no NVIDIA GPU, and the news can wait for the exit.
            if self.has_driver() {
                failure::say(&cause);
            }
            FAILURE.get_or_init(|| cause);
        }
    }

    fn flush(&self) {
        light::flush();
        activity::flush();
    }

    fn finish(&self, has_other_gpu: bool) {
        light::stop();
        activity::stop();
        chores::count_untraced();
        let is_news = recorder::journal_path().is_some() && (self.has_driver() || !has_other_gpu);
        if let Some(cause) = FAILURE.get().filter(|_| is_news) {
            if !self.has_driver() {
                failure::say(cause);
            }
            failure::note(cause);
        }
    }

    fn counters(&self, index: u32) -> Option<Result<&'static Counting, counters::Error>> {
        light::handover::give_way_to_counters();
        Some(super::counters::device(index))
    }

    #[cfg(feature = "replay")]
    fn open_for_replay(&self, request: &Request) -> capture::error::Result<Box<dyn Device>> {
        super::replay::open(request)
    }

    #[cfg(feature = "doctor")]
    fn doctor(&self) -> Option<&'static dyn Doctor> {
        Some(&super::doctor::Checks)
    }
}
