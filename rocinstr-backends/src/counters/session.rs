//! Counters for the program itself.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::{Counted, Counter, Device, Error, Reading};
use crate::gpu::counters::{Client, Enabled, Mailbox, Plan};

const KEPT_DISPATCHES: usize = 4096;

/// Runs a function with the session enabled.
type Count<'a, E> = &'a mut dyn FnMut(&mut dyn FnMut() -> Result<(), E>) -> Result<(), E>;

/// A choice of counters on one device. While it is enabled, every kernel launched on that device
/// is counted, whichever thread launches it, and runs alone.
pub struct Session {
    device: Device,
    plan: Arc<Plan>,
    mailbox: Arc<Mailbox<Counted>>,
    client: Client,
    is_enabled: bool,
}

/// One launch among those that a session has seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Dispatch(u64);

impl Session {
    /// Chooses counters by a list such as `ROCINSTR_COUNTERS` takes. The session starts disabled.
    pub fn new(device: Device, counters: &str) -> Result<Self, Error> {
        let (plan, errors) = Plan::new(device.0.chip, device.architecture(), counters);
        errors.into_iter().next().map_or(Ok(()), Err)?;
        let plan = plan.ok_or_else(|| Error::BadRequest("there is nothing to count".into()))?;
        let mailbox = Arc::new(Mailbox::new(KEPT_DISPATCHES));
        Ok(Self { device, plan: Arc::new(plan), mailbox, client: new_client(), is_enabled: false })
    }

    /// The counters that were chosen, with presets spelt out.
    pub fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.plan.outputs.iter().map(|output| &*output.counter)
    }

    /// How many launches of one kernel and configuration it takes to read every counter. Each
    /// launch gives the readings that it completes.
    pub fn passes(&self) -> usize {
        self.plan.schedule.passes
    }

    /// Counts launches from now on. One session at a time can be enabled on a device.
    pub fn enable(&mut self) -> Result<(), Error> {
        if self.is_enabled { Ok(()) } else { self.enable_as(self.client, None) }
    }

    /// Lets later launches run at full speed. Those under way can still be fetched.
    pub fn disable(&mut self) {
        if std::mem::take(&mut self.is_enabled) {
            self.device.0.disable();
        }
    }

    /// What the next kernel launched while enabled will be fetched by.
    pub fn next_dispatch(&self) -> Dispatch {
        Dispatch(self.mailbox.opened())
    }

    /// Waits for a launch to end, and gives its values. The latest 4,096 launches are kept.
    pub fn fetch(&self, dispatch: Dispatch, timeout: Duration) -> Result<Counted, Error> {
        self.mailbox.wait(dispatch.0, timeout)
    }

    /// Reads every counter of each kernel that `launch` launches, in the order of their launch.
    ///
    /// With one pass, `launch` is called once. With more, it is called once for each pass of each
    /// kernel, and must do the same work every time. `timeout` bounds each wait for a kernel.
    /// The session is left disabled.
    pub fn measure<E: From<Error>>(
        &mut self,
        timeout: Duration,
        mut launch: impl FnMut() -> Result<(), E>,
    ) -> Result<Vec<Counted>, E> {
        self.measure_calls(timeout, |count| count(&mut launch))
    }

    /// As [`Self::measure`], for calls that launch uncounted work too: each hands its launches to
    /// the function that it is given.
    pub(crate) fn measure_calls<E: From<Error>>(
        &mut self,
        timeout: Duration,
        mut call: impl FnMut(Count<E>) -> Result<(), E>,
    ) -> Result<Vec<Counted>, E> {
        self.disable();
        if self.passes() == 1 {
            let slots = self.count_call(self.client, None, &mut call)?;
            return Ok(slots
                .map(|slot| self.mailbox.wait(slot, timeout))
                .collect::<Result<_, _>>()?);
        }
        let mut kernels = Vec::new();
        loop {
            // A client of its own keeps two launches of one kernel from sharing a round.
            let client = new_client();
            let measured = self.measure_one(client, kernels.len() as u64, timeout, &mut call);
            self.device.0.forget(client);
            let (kernel, launched) = measured?;
            kernels.push(kernel);
            if kernels.len() as u64 >= launched {
                return Ok(kernels);
            }
        }
    }

    /// Gives a whole round of the launch at `position`, and the number of launches in a call.
    fn measure_one<E: From<Error>>(
        &mut self,
        client: Client,
        position: u64,
        timeout: Duration,
        call: &mut impl FnMut(Count<E>) -> Result<(), E>,
    ) -> Result<(Counted, u64), E> {
        let unsteady = || Error::NotCounted("the calls did not all launch the same kernels");
        let passes = self.passes();
        let mut pass = || -> Result<_, E> {
            let slot = self.mailbox.opened() + position;
            let slots = self.count_call(client, Some(slot), call)?;
            slots.contains(&slot).then_some(()).ok_or_else(unsteady)?;
            Ok((self.mailbox.wait(slot, timeout)?, slots.end - slots.start))
        };
        let (mut whole, launched) = pass()?;
        for _ in 1..passes {
            let (part, _) = pass()?;
            if (&part.kernel, part.grid, part.block) != (&whole.kernel, whole.grid, whole.block) {
                return Err(unsteady().into());
            }
            whole.readings.extend(part.readings);
        }
        let place =
            |reading: &Reading| self.counters().position(|c| c.name == reading.counter.name);
        whole.readings.sort_by_key(place);
        Ok((whole, launched))
    }

    /// Gives the slots of the launches that one call made.
    fn count_call<E: From<Error>>(
        &mut self,
        client: Client,
        only: Option<u64>,
        call: &mut impl FnMut(Count<E>) -> Result<(), E>,
    ) -> Result<Range<u64>, E> {
        let first = self.mailbox.opened();
        call(&mut |launch| {
            self.enable_as(client, only)?;
            let launched = launch();
            self.disable();
            launched
        })?;
        let slots = first..self.mailbox.opened();
        if slots.is_empty() {
            return Err(Error::NotCounted("no kernel was launched on the session's device").into());
        }
        Ok(slots)
    }

    fn enable_as(&mut self, client: Client, only: Option<u64>) -> Result<(), Error> {
        let (plan, mailbox) = (self.plan.clone(), self.mailbox.clone());
        self.device.0.enable(Enabled { client, plan, mailbox, only })?;
        self.is_enabled = true;
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.disable();
        self.device.0.forget(self.client);
    }
}

fn new_client() -> Client {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    NEXT.fetch_add(2, Relaxed)
}
