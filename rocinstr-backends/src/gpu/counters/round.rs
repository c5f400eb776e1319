//! One reading of every counter of a plan, gathered from as many launches as it has passes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::plan::Plan;
use super::{Counter, Reading, lock};

/// What the hardware read of one of a schedule's counters.
pub(crate) struct Sample {
    /// The counter's place in the list that was scheduled.
    pub index: usize,
    /// Its description, where the values did not fit the dimensions that were announced.
    pub reshaped: Option<Counter>,
    pub values: Vec<f64>,
    /// Whether earlier passes of the round may have had a share in it.
    pub cumulative: bool,
}

pub(super) struct Round {
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    pub id: u64,
    pub plan: Arc<Plan>,
    failed: AtomicBool,
    gathered: Mutex<Gathered>,
}

struct Gathered {
    launches: Vec<u64>,
    inputs: Vec<Option<Reading>>,
    given: Vec<bool>,
}

impl Round {
    pub fn new(plan: Arc<Plan>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let gathered = Mutex::new(Gathered {
            launches: Vec::new(),
            inputs: vec![None; plan.inputs.len()],
            given: vec![false; plan.outputs.len()],
        });
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Arc::new(Self { id, plan, failed: AtomicBool::new(false), gathered })
    }

    /// Takes the samples of one pass. Gives the readings that they complete and, after the last
    /// pass, the counters that the hardware never gave.
    pub fn gather(&self, launch: u64, samples: Vec<Sample>) -> (Vec<Reading>, Vec<&str>) {
        let mut gathered = lock(&self.gathered);
        let Gathered { launches, inputs, given } = &mut *gathered;
        launches.push(launch);
        for sample in samples {
            let Some(input @ None) = inputs.get_mut(sample.index) else { continue };
            let announced = || self.plan.inputs[sample.index].clone();
            let reading = Reading {
                counter: sample.reshaped.map_or_else(announced, Arc::new),
                values: sample.values,
                launches: if sample.cumulative { launches.clone() } else { vec![launch] },
            };
            *input = reading.value().is_finite().then_some(reading);
        }
        let waiting = self.plan.outputs.iter().zip(given).filter(|(_, given)| !**given);
        let ready =
            waiting.filter_map(|(out, given)| out.evaluate(inputs).inspect(|_| *given = true));
        let ready = ready.collect();
        let is_over = launches.len() == self.plan.schedule.passes;
        let absent =
            self.plan.inputs.iter().zip(inputs).filter(|(_, got)| is_over && got.is_none());
        (ready, absent.map(|(counter, _)| counter.name.as_str()).collect())
    }

    /// A pass gave nothing, so the next launch starts over.
    pub fn fail(&self) {
        self.failed.store(true, Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Relaxed)
    }
}
