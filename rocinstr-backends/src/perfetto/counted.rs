//! Hardware counters: a track for each counter of each kernel, and arguments on the launch.

use std::collections::HashMap;

use rocinstr_core::Value;
use rocinstr_core::format::Id;
use rocinstr_core::reader::{Counted, Nanos, Process, Work};

use super::proto::Proto;
use super::tracks::Tracks;

/// The counted launches whose device work has not come yet.
pub struct CountedLaunches(HashMap<(Id, u64, Option<Nanos>), Counted>);

fn key(work: &Work) -> (Id, u64, Option<Nanos>) {
    (work.queue, work.correlation, work.launch.map(|launch| launch.at))
}

impl CountedLaunches {
    pub fn of(process: &Process) -> Self {
        Self(process.counted().map(|counted| (key(&counted.work), counted)).collect())
    }

    pub fn take(&mut self, work: &Work) -> Option<Counted> {
        work.counted.then(|| self.0.remove(&key(work)))?
    }
}

/// A track holds its value until the next, which is fair only among launches of one kernel.
pub fn plot(tracks: &mut Tracks, process: &Process, kernel: &str, counted: &Counted) {
    let device = process.queue(counted.work.queue).map(|queue| queue.device);
    for reading in &counted.readings {
        let name = format!("{} of {kernel}", reading.counter.name);
        let track = tracks.counter(&name, &reading.counter.unit, device);
        tracks.set_counter(track, counted.work.start, reading.value());
    }
}

pub fn arguments(out: &mut Proto, counted: &Counted) {
    out.argument("launch", Value::Uint(counted.number));
    out.argument("pass", Value::Text(&format!("{} of {}", counted.pass + 1, counted.passes)));
    for reading in &counted.readings {
        // Perfetto takes a dot for nesting.
        out.argument(&reading.counter.name.replace('.', "_"), Value::Float(reading.value()));
    }
}
