//! Hardware counters: a track for each counter of each kernel.

use rocinstr_core::reader::{Counted, Process};

use super::tracks::Tracks;

/// A track holds its value until the next, which is fair only among launches of one kernel.
pub fn plot(tracks: &mut Tracks, process: &Process, kernel: &str, counted: &Counted) {
    let device = process.queue(counted.work.queue).map(|queue| queue.device);
    for reading in &counted.readings {
        let name = format!("{} of {kernel}", reading.counter.name);
        let track = tracks.counter(&name, &reading.counter.unit, device);
        tracks.set_counter(track, counted.work.start, reading.value());
    }
}
