//! Device times for the program itself, taken from the records on their way to the journal.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, Once};

use rocinstr_core::clock::{self, Reading, Ticks};
use rocinstr_core::recorder::{self, Tap, Work};

use rocinstr_core::sync::lock;

/// Any error of the program's, or of rocinstr's.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// Each stopwatch's id, and the device work since it was reset.
static HEARD: Mutex<Vec<(usize, Vec<Work>)>> = Mutex::new(Vec::new());
/// The length of [`HEARD`], which spares all other work the lock.
static LISTENING: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Stopwatch {
    id: usize,
    started: Reading,
    /// When each timed call was made, in order.
    laps: Vec<Range<Ticks>>,
}

struct Hearing;

impl Tap for Hearing {
    fn device_work(&self, work: &Work) {
        if LISTENING.load(Relaxed) > 0 {
            lock(&HEARD).iter_mut().for_each(|(_, heard)| heard.push(*work));
        }
    }
}

impl Stopwatch {
    pub fn new() -> Result<Self, Failure> {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        recorder::settings().ok_or("tuning needs device times, but recording is off")?;
        static TAPPED: Once = Once::new();
        TAPPED.call_once(|| recorder::tap(&Hearing));
        let id = NEXT_ID.fetch_add(1, Relaxed);
        lock(&HEARD).push((id, Vec::new()));
        LISTENING.fetch_add(1, Relaxed);
        Ok(Self { id, started: Reading::now(), laps: Vec::new() })
    }

    pub fn reset(&mut self) {
        self.laps.clear();
        self.take();
    }

    pub fn lap<T>(&mut self, call: impl FnOnce() -> T) -> T {
        let start = clock::now();
        let result = call();
        self.laps.push(start..clock::now());
        result
    }

    /// The device's busy time for each lap, in nanoseconds. The device must have finished.
    pub fn read(&mut self) -> Result<Vec<f64>, Failure> {
        crate::vendors::flush();
        let tick_ns = Reading::now().tick_ns_since(self.started);
        let busy = busy_ticks(&self.laps, self.take());
        if busy.is_empty() {
            return Err(
                "no device work was timed; is it launched in this call, and not counted?".into()
            );
        }
        Ok(busy.into_iter().map(|ticks| ticks as f64 * tick_ns).collect())
    }

    fn take(&self) -> Vec<Work> {
        let mut all = lock(&HEARD);
        all.iter_mut()
            .filter(|(id, _)| *id == self.id)
            .flat_map(|(_, heard)| heard.drain(..))
            .collect()
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        lock(&HEARD).retain(|(id, _)| *id != self.id);
        LISTENING.fetch_sub(1, Relaxed);
    }
}

/// Work that overlaps counts once. A lap with no work, or with a counted launch, is left out.
fn busy_ticks(laps: &[Range<Ticks>], mut heard: Vec<Work>) -> Vec<u64> {
    heard.sort_by_key(|work| work.start);
    let mut totals = vec![(Some(0), Ticks(0)); laps.len()];
    for work in heard {
        let Some(at) = work.launch.map(|launch| launch.at) else { continue };
        let lap = laps.partition_point(|lap| lap.end <= at);
        if laps.get(lap).is_some_and(|lap| lap.contains(&at)) {
            let (busy, until) = &mut totals[lap];
            let more = work.end.0.saturating_sub(work.start.max(*until).0);
            *busy = busy.filter(|_| !work.counted).map(|busy| busy + more);
            *until = work.end.max(*until);
        }
    }
    totals.into_iter().filter_map(|(busy, _)| busy).filter(|busy| *busy > 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lap_has_the_busy_time_of_what_it_launched() {
        let work = |at, start, end, counted| {
            let mut launch = recorder::Launch::default();
            launch.at = Ticks(at);
            Work {
                launch: Some(launch),
                start: Ticks(start),
                end: Ticks(end),
                counted,
                ..Work::default()
            }
        };
        let laps = [10..20, 20..30, 40..50, 50..60].map(|lap| Ticks(lap.start)..Ticks(lap.end));
        let heard = vec![
            work(12, 105, 120, false),
            work(11, 100, 110, false),
            work(19, 130, 135, false),
            work(20, 140, 147, false),
            work(35, 150, 190, false),
            work(41, 200, 900, true),
            work(42, 900, 910, false),
        ];
        assert_eq!(busy_ticks(&laps, heard), [25, 7]);
    }
}
