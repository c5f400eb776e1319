//! A process's hardware counters: launch by launch, and summed up.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Launch, Owner, Process, Work};
use crate::format::{Counter, Definition, Id, Reading, ReadingRecord, Reduce};

/// A launch that was counted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Counted {
    /// The launch. [`Sink::work`](super::Sink::work) is given the same, by `correlation`.
    pub work: Work,
    /// Its number among those of the same kernel and configuration.
    pub number: u64,
    /// Which pass it made, from 0.
    pub pass: u32,
    /// How many launches it takes to read every counter once.
    pub passes: u32,
    /// The readings that it completed.
    pub readings: Vec<Reading>,
}

/// One counter of one kernel and configuration, on one device and for one owner.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CounterTotal {
    /// Who launched the kernel.
    pub owner: Owner,
    /// The kernel.
    pub operation: Id,
    /// Its device.
    pub device: Id,
    /// Its blocks in each dimension.
    pub grid: [u32; 3],
    /// The threads of each block.
    pub block: [u32; 3],
    /// Each unit's mean over the readings, and all the launches that they come from.
    pub units: Reading,
    /// How many readings there are.
    pub readings: u64,
    /// The mean of their values for the whole device.
    pub value: f64,
    /// The least of those.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// The counter read zero on every launch of every kernel, as it does where the hardware does
    /// not feed it.
    pub is_suspect: bool,
}

impl Process {
    /// Its counted launches, in the order that their values arrived. Every mode keeps them.
    pub fn counted(&self) -> impl Iterator<Item = Counted> {
        // A counter is defined before its first reading.
        let mut counters = FxHashMap::<Id, Arc<Counter>>::default();
        self.definitions.iter().filter_map(move |(id, definition)| {
            if let Definition::HardwareCounter(counter) = definition {
                counters.insert(*id, Arc::new(counter.clone()));
            }
            let Definition::Counted(record) = definition else { return None };
            let reading = |ReadingRecord { counter, values, launches }: &ReadingRecord| {
                let counter =
                    counters.get(counter).filter(|known| known.units() == values.len())?;
                let (values, launches) = (values.clone(), launches.clone());
                Some(Reading { counter: counter.clone(), values, launches })
            };
            let work = &record.work;
            let launch = work.launch.map(|launch| Launch {
                owner: self.owner(launch.node),
                stack: self.ids.stack(launch.node),
                tid: launch.tid,
                at: self.moment(launch.at),
            });
            Some(Counted {
                work: work.with(self.moment(work.start), self.moment(work.end), launch),
                number: record.number,
                pass: record.pass,
                passes: record.passes,
                readings: record.readings.iter().filter_map(reading).collect(),
            })
        })
    }

    /// Its counters per launch. Those of one kernel, configuration and owner come together.
    pub fn counter_totals(&self) -> Vec<CounterTotal> {
        let (mut kernels, mut places) = (FxHashMap::default(), FxHashMap::default());
        let (mut groups, mut nonzero) = (Vec::new(), FxHashSet::default());
        for Counted { work, readings, .. } in self.counted() {
            let owner = work.launch.map_or(Owner::Unknown, |launch| launch.owner);
            let device = self.queue(work.queue).map_or(Id::default(), |queue| queue.device);
            let kernel = (owner, work.operation, device, work.grid, work.block);
            let next = kernels.len();
            let order = *kernels.entry((kernel, work.shared_bytes)).or_insert(next);
            for reading in readings {
                let counter = Arc::as_ptr(&reading.counter);
                nonzero.extend((reading.value() != 0.0).then_some((device, counter)));
                let place = *places.entry((order, counter)).or_insert(groups.len());
                if place == groups.len() {
                    groups.push((order, kernel, Vec::new()));
                }
                groups[place].2.push(reading);
            }
        }
        groups.sort_by_key(|group| group.0);
        let totals = groups.into_iter().map(|(_, (owner, operation, device, grid, block), all)| {
            let over_launches = |reduce: Reduce| reduce.apply(all.iter().map(Reading::value));
            CounterTotal {
                owner,
                operation,
                device,
                grid,
                block,
                readings: all.len() as u64,
                value: over_launches(Reduce::Mean),
                min: over_launches(Reduce::Min),
                max: over_launches(Reduce::Max),
                is_suspect: !nonzero.contains(&(device, Arc::as_ptr(&all[0].counter))),
                units: mean(&all),
            }
        });
        totals.collect()
    }
}

/// Of one or more readings of one counter.
fn mean(readings: &[Reading]) -> Reading {
    let counter = readings[0].counter.clone();
    let of_unit = |unit: usize| Reduce::Mean.apply(readings.iter().map(|one| one.values[unit]));
    let mut launches: Vec<_> = readings.iter().flat_map(|one| &one.launches).copied().collect();
    launches.sort_unstable();
    launches.dedup();
    Reading { values: (0..counter.units()).map(of_unit).collect(), counter, launches }
}
