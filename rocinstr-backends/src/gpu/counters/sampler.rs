//! Which launches are counted, and with which pass.
//!
//! The launches of one kernel with one configuration, on behalf of one client, are a series. A
//! round takes all its passes from one series.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap as HashMap};

use super::Kernel;
use super::plan::Plan;
use super::round::Round;

/// A bounded sample covers this many configurations of a kernel.
pub(super) const MOST_CONFIGURATIONS: u32 = 16;
/// Rounds that fail or are interrupted are repeated, up to this many for each one wanted.
const ATTEMPTS: u64 = 3;

/// Who wants counters: the address of an annotated site, or an odd number for a session.
pub(crate) type Client = usize;

/// How many rounds to take of each series.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    Rounds(u64),
    All,
}

pub(super) enum Choice {
    Count(Pass),
    /// Another series holds the hardware.
    Wait,
    /// The series has its sample.
    Skip,
    /// The kernel has more configurations than a sample covers. Given once, then `Skip`.
    Crowded,
}

/// One launch's part in a round.
pub(super) struct Pass {
    pub round: Arc<Round>,
    pub number: usize,
    /// The launch's place in its series.
    pub launch: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    client: Client,
    name: u64,
    handle: u64,
    configuration: ([u32; 3], [u32; 3], u32),
}

#[derive(Default)]
struct Series {
    launches: u64,
    started: u64,
    completed: u64,
    /// The round under way, and its next pass.
    round: Option<(Arc<Round>, usize)>,
    /// How often it has launched in vain since [`Turn::progress`] had this value.
    waited: (u64, u64),
    /// It waits for 2 to this power launches before it takes the hardware over.
    takeovers: u32,
}

/// What holds hardware on which rounds take turns.
#[derive(Default)]
struct Turn {
    schedule: Option<usize>,
    /// The series that is half way through a round.
    owner: Option<Key>,
    /// The launches counted so far.
    progress: u64,
}

/// The choices for one device.
pub(super) struct Sampler {
    series: HashMap<Key, Series>,
    configurations: HashMap<(Client, u64), u32>,
    turn: Option<Turn>,
}

impl Sampler {
    pub fn new(takes_turns: bool) -> Self {
        Self {
            series: HashMap::default(),
            configurations: HashMap::default(),
            turn: takes_turns.then(Turn::default),
        }
    }

    /// Gives a kernel's series a place, if there is room for it.
    fn admit(&mut self, client: Client, extent: Extent, kernel: &Kernel) -> Result<Key, Choice> {
        let name = FxBuildHasher.hash_one(kernel.name);
        let configuration = (kernel.grid, kernel.block, kernel.shared_bytes);
        let key = Key { client, name, handle: kernel.handle, configuration };
        if !self.series.contains_key(&key) {
            let known = self.configurations.entry((client, name)).or_default();
            *known = known.saturating_add(1);
            if extent != Extent::All && *known > MOST_CONFIGURATIONS {
                return Err(if *known == MOST_CONFIGURATIONS + 1 {
                    Choice::Crowded
                } else {
                    Choice::Skip
                });
            }
        }
        Ok(key)
    }

    pub fn choose(
        &mut self,
        client: Client,
        plan: &Arc<Plan>,
        extent: Extent,
        kernel: &Kernel,
    ) -> Choice {
        let key = match self.admit(client, extent, kernel) {
            Ok(key) => key,
            Err(refusal) => return refusal,
        };
        let series = self.series.entry(key).or_default();
        let launch = series.launches;
        series.launches += 1;

        let is_interrupted = self.turn.as_ref().is_some_and(|turn| turn.owner != Some(key));
        let under_way =
            series.round.take().filter(|(round, _)| !is_interrupted && !round.has_failed());
        let (round, pass) = match under_way {
            Some(under_way) => under_way,
            None if series.has_enough(extent) => return Choice::Skip,
            None if self
                .turn
                .as_ref()
                .is_some_and(|turn| series.yields(turn, key, plan, extent)) =>
            {
                return Choice::Wait;
            }
            None => {
                series.started += 1;
                (Round::new(plan.clone()), 0)
            }
        };
        let is_last = pass + 1 == plan.schedule.passes;
        series.completed += u64::from(is_last);
        series.round = (!is_last).then(|| (round.clone(), pass + 1));
        if let Some(turn) = &mut self.turn {
            let (schedule, owner) = (Some(plan.schedule.id), (!is_last).then_some(key));
            *turn = Turn { schedule, owner, progress: turn.progress + 1 };
        }
        Choice::Count(Pass { round, number: pass, launch })
    }

    /// Drops the series of a client that has gone.
    pub fn forget(&mut self, client: Client) {
        self.series.retain(|key, _| key.client != client);
        self.configurations.retain(|key, _| key.0 != client);
        if let Some(turn) = &mut self.turn {
            turn.owner.take_if(|owner| owner.client == client);
        }
    }
}

impl Series {
    fn has_enough(&self, extent: Extent) -> bool {
        let Extent::Rounds(rounds) = extent else { return false };
        self.completed >= rounds || self.started >= rounds.saturating_mul(ATTEMPTS)
    }

    /// Whether to leave the hardware to its present user, who may never launch again.
    fn yields(&mut self, turn: &Turn, key: Key, plan: &Plan, extent: Extent) -> bool {
        let would_interrupt = turn.owner.is_some_and(|owner| owner != key);
        let would_reload = extent != Extent::All && turn.schedule != Some(plan.schedule.id);
        // A first launch may be the only one.
        if self.started == 0 || !(would_interrupt || would_reload) {
            return false;
        }
        let in_vain = if self.waited.1 == turn.progress { self.waited.0 } else { 0 };
        self.waited = (in_vain + 1, turn.progress);
        let yields = in_vain < 1 << self.takeovers.min(32);
        self.takeovers += u32::from(!yields);
        yields
    }
}
