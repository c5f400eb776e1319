//! A launch that is being counted, from the choice to the delivery of its values.

use std::sync::Arc;

use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Work};

use super::mailbox::Mailbox;
use super::sampler::Pass;
use super::{Counted, Error, Kernel, Sample, Schedule, journal};

/// A session's mailbox, and the slot in it.
type Slot = (Arc<Mailbox<Counted>>, u64);

/// The device that gave a ticket out.
pub(super) trait Issuer: Sync {
    /// Its profiler has failed, so annotations should no longer try it.
    fn give_up(&self, cause: &Error);
}

pub(crate) struct Ticket {
    device: &'static dyn Issuer,
    pass: Pass,
    counted: Counted,
    slot: Option<Slot>,
}

impl Ticket {
    pub(super) fn new(
        device: &'static dyn Issuer,
        pass: Pass,
        kernel: &Kernel,
        slot: Option<Slot>,
    ) -> Self {
        let counted = Counted {
            kernel: kernel.name.into(),
            grid: kernel.grid,
            block: kernel.block,
            readings: Vec::new(),
        };
        Self { device, pass, counted, slot }
    }

    pub fn schedule(&self) -> Schedule {
        self.pass.round.plan.schedule
    }

    pub fn pass(&self) -> usize {
        self.pass.number
    }

    /// Equal for the passes of one round.
    #[cfg(feature = "cuda")]
    pub fn round(&self) -> u64 {
        self.pass.round.id
    }

    /// Whether a session wants its values as soon as the launch ends.
    #[cfg(feature = "cuda")]
    pub fn is_awaited(&self) -> bool {
        self.slot.is_some()
    }

    /// Delivers what the hardware read. `work` is the launch as the journal knows it, if it does.
    pub fn finish(mut self, samples: Result<Vec<Sample>, Error>, work: Option<Work>) {
        let Pass { round, number, launch } = &self.pass;
        let work = work.map(|work| Work { counted: true, ..work });
        work.iter().for_each(recorder::device_work);
        let gathered = samples.map(|samples| round.gather(*launch, samples));
        match &gathered {
            Ok((readings, absent)) => {
                self.counted.readings.clone_from(readings);
                if let Some(work) = &work {
                    journal::write(work, *launch, *number, round.plan.schedule.passes, readings);
                    journal::note_absent(absent);
                }
            }
            Err(_) => round.fail(),
        }
        match (self.slot, gathered) {
            (Some((mailbox, slot)), gathered) => mailbox.fill(slot, gathered.map(|_| self.counted)),
            (None, Err(Error::NotCounted(reason))) => {
                recorder::lose(Lost::LaunchUncounted, 1);
                super::warn(format!("a launch was not counted: {reason}"));
            }
            (None, Err(cause)) => self.device.give_up(&cause),
            (None, Ok(_)) => {}
        }
    }
}
