//! One device's counting: who asks for what, and whether the launch at hand is counted.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use rocinstr_core::settings::back_ends::COUNTER_SAMPLES;
use rocinstr_core::{Site, recorder};

use super::chip::{Chip, Kernel};
use super::mailbox::Mailbox;
use super::plan::Plan;
use super::sampler::{Choice, Client, Extent, MOST_CONFIGURATIONS, Sampler};
use super::ticket::Issuer;
use super::{Counted, Error, Ticket, lock, warn};

const SAMPLES_SETTING: &str = COUNTER_SAMPLES.name;
const DEFAULT_SAMPLES: u64 = 4;

static ENABLED_SESSIONS: AtomicUsize = AtomicUsize::new(0);
static SITE_HAS_ASKED: AtomicBool = AtomicBool::new(false);

static EXTENT: LazyLock<Extent> =
    LazyLock::new(|| match COUNTER_SAMPLES.read().inspect_err(|error| warn(error.to_string())) {
        Ok(Some(rounds)) => rounds.map_or(Extent::All, Extent::Rounds),
        Ok(None) | Err(_) => Extent::Rounds(DEFAULT_SAMPLES),
    });

/// Why a launch has no ticket.
#[derive(PartialEq, Eq)]
pub(crate) enum Skipped {
    ForNow,
    /// No later one of the same site, kernel and configuration will, unless a session is enabled.
    ForGood,
}

/// A device with counters.
pub(crate) struct Counting {
    pub(crate) chip: &'static dyn Chip,
    pub(crate) name: String,
    pub(crate) architecture: String,
    state: Mutex<State>,
}

struct State {
    sampler: Sampler,
    /// `None` for a site with nothing that this chip can count.
    plans: HashMap<Client, Option<Arc<Plan>>>,
    session: Option<Enabled>,
    /// The vendor's profiler failed, so sites no longer try it.
    broken: bool,
}

/// A session while it counts. It takes the device over from the sites.
pub(crate) struct Enabled {
    pub client: Client,
    pub plan: Arc<Plan>,
    pub mailbox: Arc<Mailbox<Counted>>,
    /// The one slot whose launch is wanted, if not all are.
    pub only: Option<u64>,
}

/// Whether a launch inside `site` may be counted. This is all that other launches pay.
#[inline]
pub(crate) fn is_wanted(site: Option<&'static Site>) -> bool {
    has_session() || site.is_some_and(asks)
}

/// Whether a session is enabled on any device.
#[inline]
pub(crate) fn has_session() -> bool {
    ENABLED_SESSIONS.load(Relaxed) > 0
}

/// Whether counters were asked for on a site's launches.
#[inline]
pub(crate) fn asks(site: &Site) -> bool {
    let asks = !site.info().counters.is_empty() || from_settings().is_some();
    if asks && !SITE_HAS_ASKED.load(Relaxed) {
        SITE_HAS_ASKED.store(true, Relaxed);
    }
    asks
}

fn from_settings() -> Option<&'static str> {
    recorder::settings()?.counters.as_deref()
}

pub(crate) fn warn_if_unused() {
    if recorder::journal_path().is_some()
        && from_settings().is_some()
        && !SITE_HAS_ASKED.load(Relaxed)
    {
        warn(
            "ROCINSTR_COUNTERS is set, but no launch inside #[profile_kernel] or kernel! was seen",
        );
    }
}

fn note_if_crowded(site: &Site, choice: &Choice) {
    if let Choice::Crowded = choice {
        let text = format!(
            "{} launches a kernel with more than {MOST_CONFIGURATIONS} configurations, of which \
             the first are counted; {SAMPLES_SETTING}=all counts every launch",
            site.name()
        );
        recorder::note("counters", &text);
    }
}

impl Counting {
    pub fn new(chip: &'static dyn Chip, name: String, architecture: String) -> Self {
        let sampler = Sampler::new(chip.takes_turns());
        let state =
            Mutex::new(State { sampler, plans: HashMap::new(), session: None, broken: false });
        Self { chip, name, architecture, state }
    }

    /// Decides on a launch. With a ticket, the vendor counts the pass that it names.
    pub fn select(
        &'static self,
        site: Option<&'static Site>,
        kernel: &Kernel,
    ) -> Result<Ticket, Skipped> {
        if kernel.is_collective() {
            self.refuse(site, "a collective kernel would wait for its peers for ever");
            return Err(Skipped::ForGood);
        }
        let mut state = lock(&self.state);
        let State { sampler, plans, session, broken } = &mut *state;
        if let Some(Enabled { client, plan, mailbox, only }) = session {
            let slot = mailbox.open();
            let is_chosen = only.is_none_or(|only| only == slot);
            let choice = is_chosen.then(|| sampler.choose(*client, plan, Extent::All, kernel));
            if let Some(Choice::Count(pass)) = choice {
                return Ok(Ticket::new(self, pass, kernel, Some((mailbox.clone(), slot))));
            }
            mailbox.fill(slot, Err(Error::NotCounted("another kernel's passes came first")));
            return Err(Skipped::ForNow);
        }
        let site = site.filter(|site| !*broken && asks(site)).ok_or(Skipped::ForGood)?;
        let client = std::ptr::from_ref(site).addr();
        let plan = plans.entry(client).or_insert_with(|| self.plan_for(site));
        match sampler.choose(client, plan.as_ref().ok_or(Skipped::ForGood)?, *EXTENT, kernel) {
            Choice::Count(pass) => Ok(Ticket::new(self, pass, kernel, None)),
            Choice::Wait => Err(Skipped::ForNow),
            refusal => {
                note_if_crowded(site, &refusal);
                Err(Skipped::ForGood)
            }
        }
    }

    /// Tells whoever wanted a launch counted why it cannot be.
    pub fn refuse(&self, site: Option<&'static Site>, reason: &'static str) {
        match (&lock(&self.state).session, site.filter(|site| asks(site))) {
            (Some(session), _) => {
                session.mailbox.fill(session.mailbox.open(), Err(Error::NotCounted(reason)));
            }
            (None, Some(site)) => {
                warn(format!("a launch in {} is not counted: {reason}", site.name()))
            }
            (None, None) => {}
        }
    }

    fn plan_for(&self, site: &Site) -> Option<Arc<Plan>> {
        let lists: Vec<_> = site.info().counters.iter().copied().chain(from_settings()).collect();
        let (plan, errors) = Plan::new(self.chip, &self.architecture, &lists.join("\n"));
        errors.iter().for_each(|error| warn(error.to_string()));
        plan.map(Arc::new)
    }

    pub(crate) fn enable(&self, session: Enabled) -> Result<(), Error> {
        self.chip.listen()?;
        let mut state = lock(&self.state);
        if state.session.is_some() {
            return Err(Error::Busy);
        }
        state.session = Some(session);
        ENABLED_SESSIONS.fetch_add(1, Relaxed);
        Ok(())
    }

    pub(crate) fn disable(&self) {
        lock(&self.state).session = None;
        ENABLED_SESSIONS.fetch_sub(1, Relaxed);
    }

    pub(crate) fn forget(&self, client: Client) {
        lock(&self.state).sampler.forget(client);
    }
}

impl Issuer for Counting {
    fn give_up(&self, cause: &Error) {
        lock(&self.state).broken = true;
        warn(format!("no counters on {}: {cause}", self.name));
    }
}
