//! What the running processes did in the last few seconds.

use super::figures::{Figures, Tallies};
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::binned::Binned;
use rocinstr_core::reader::Live;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Compares the running processes of a journal, a run or a folder of runs with what they were.
pub struct Top {
    live: Live,
    window: Duration,
    /// Earliest first.
    looks: BTreeMap<PathBuf, VecDeque<(Instant, Figures)>>,
}

/// What one name does in a second, over all processes.
#[derive(Default)]
struct Rate {
    count: f64,
    total_ns: f64,
    self_ns: f64,
    device_ns: f64,
    device_error_ns: f64,
    error_ns: f64,
    inferred_ns: f64,
    bytes: f64,
    lengths: Binned,
}

#[derive(Default)]
struct Rates(BTreeMap<String, Rate>);

impl Rates {
    /// Names that did nothing between the two are left out.
    fn add(&mut self, before: &Tallies, now: &Tallies, seconds: f64) {
        let nothing = Default::default();
        for (name, now) in now {
            let before = before.get(name).unwrap_or(&nothing);
            let rate = |before: u64, now: u64| now.saturating_sub(before) as f64 / seconds;
            let times =
                [rate(before.total_ns, now.total_ns), rate(before.device_ns, now.device_ns)];
            if now.count == before.count && times.iter().all(|ns| *ns < 1e4) {
                continue;
            }
            let sum = self.0.entry(name.clone()).or_default();
            sum.count += rate(before.count, now.count);
            sum.total_ns += times[0];
            sum.self_ns += rate(before.self_ns, now.self_ns);
            sum.error_ns += now.host_estimated.host_error_since(&before.host_estimated) / seconds;
            sum.device_ns += times[1];
            sum.device_error_ns +=
                now.device_estimated.error_since(&before.device_estimated) / seconds;
            sum.inferred_ns += rate(before.inferred_ns, now.inferred_ns);
            sum.bytes += rate(before.bytes, now.bytes);
            for mut bin in now.bins.values().copied() {
                let earlier = before.bins.get(&bin.id).map_or(0, |it| it.count);
                bin.count = bin.count.saturating_sub(earlier);
                sum.lengths.add(&[bin]);
            }
        }
    }

    /// A row for each name: its count a second, `cells`, and its percentiles.
    fn table<const CELLS: usize>(
        &self,
        (key, title): (&'static str, &'static str),
        [name, count]: [&'static str; 2],
        columns: [Column; CELLS],
        cells: impl Fn(&Rate) -> [Cell; CELLS],
    ) -> Table {
        let order = columns[0].key.clone();
        let first = [Column::name("name", name), Column::new("per_s", count, Unit::Number)];
        let last =
            [Column::time("p50_ns", "p50").if_room(), Column::time("p99_ns", "p99").if_room()];
        let mut table = Table::new(key, title, first.into_iter().chain(columns).chain(last));
        for (name, rate) in &self.0 {
            let spread = rate.lengths.spread(None);
            let last = [spread.map(|it| it.p50_ns).into(), spread.map(|it| it.p99_ns).into()];
            let first = [name.as_str().into(), rate.count.into()];
            table.push(first.into_iter().chain(cells(rate)).chain(last));
        }
        table.sorted_by(&order)
    }
}

/// Of nanoseconds a second. A column that has only these zeros is not shown.
fn share(ns: f64) -> Cell {
    if ns > 0.0 { (ns / 1e9).into() } else { Cell::Integer(0) }
}

fn share_column(key: &'static str, heading: &'static str) -> Column {
    Column::new(key, heading, Unit::Share)
}

impl Top {
    /// The path need not exist yet.
    pub fn new(path: impl Into<PathBuf>, window: Duration) -> Self {
        Self { live: Live::new(path), window, looks: BTreeMap::new() }
    }

    /// Reads the processes again. Each is compared with the latest look that is a window old, or
    /// else the first; at its first look, with its start.
    pub fn look(&mut self) -> Document {
        let mut document = Document::default();
        let mut earlier = std::mem::take(&mut self.looks);
        for journal in self.live.journals() {
            match journal.and_then(|it| Ok((Figures::read(&it)?, it))) {
                Ok((figures, journal)) => {
                    let mut looks = earlier.remove(&journal).unwrap_or_default();
                    while looks.get(1).is_some_and(|(at, _)| at.elapsed() >= self.window) {
                        looks.pop_front();
                    }
                    looks.push_back((Instant::now(), figures));
                    self.looks.insert(journal, looks);
                }
                Err(error) => document.finding("unreadable", 1.0, error.to_string()),
            }
        }
        self.describe(&mut document);
        document
    }

    fn describe(&self, document: &mut Document) {
        let mut processes = Table::new(
            "processes",
            "Processes",
            [
                Column::name("name", "process"),
                Column::text("mode", "mode"),
                Column::time("wall_ns", "up"),
                Column::new("memory_bytes", "GPU memory", Unit::Bytes).if_room(),
                Column::count("in_flight", "in flight").if_room(),
                Column::count("dropped", "dropped"),
            ],
        );
        let mut devices = Table::new(
            "devices",
            "Devices",
            [
                Column::name("name", "device"),
                Column::name("process", "process"),
                share_column("device_share", "work"),
                share_column("device_error_share", "±"),
                Column::new("power_w", "power", Unit::Watts),
            ],
        );
        let [mut functions, mut api_calls, mut kernels, mut copies] = <[Rates; 4]>::default();
        let (at_start, mut longest) = (Figures::default(), 0f64);
        for looks in self.looks.values() {
            let (Some((then, before)), Some((at, now))) = (looks.front(), looks.back()) else {
                continue;
            };
            let (before, seconds) = match looks.len() {
                1 => (&at_start, now.length_ns as f64 / 1e9),
                _ => (before, at.duration_since(*then).as_secs_f64()),
            };
            longest = longest.max(seconds);
            functions.add(&before.functions, &now.functions, seconds);
            api_calls.add(&before.api_calls, &now.api_calls, seconds);
            kernels.add(&before.kernels, &now.kernels, seconds);
            copies.add(&before.copies, &now.copies, seconds);
            for name in BTreeSet::from_iter(now.devices.keys().chain(now.cards.keys())) {
                let [earlier, work] =
                    [before, now].map(|it| it.devices.get(name).cloned().unwrap_or_default());
                let error =
                    share(work.device_estimated.error_since(&earlier.device_estimated) / seconds);
                let work = Cell::ratio(
                    work.device_ns.saturating_sub(earlier.device_ns) as f64 / 1e9,
                    seconds,
                );
                let [earlier, (readings, watts)] =
                    [before, now].map(|it| it.cards.get(name).copied().unwrap_or_default().power);
                let power =
                    Cell::ratio(watts - earlier.1, readings.saturating_sub(earlier.0) as f64);
                devices.push([name.as_str().into(), now.name.as_str().into(), work, error, power]);
            }
            processes.push([
                now.name.as_str().into(),
                now.mode.name().into(),
                now.length_ns.into(),
                now.held_bytes().into(),
                now.in_flight.into(),
                now.losses.values().copied().fold(0, u64::saturating_add).into(),
            ]);
        }
        let path = self.live.path().display();
        document.title = match self.looks.len() {
            0 => format!("{path}: no process is running"),
            _ => format!("{path}: the last {}", Unit::Nanoseconds.of(longest * 1e9)),
        };
        document.label_kernels(kernels.0.keys().map(String::as_str));
        let device = || share_column("device_share", "device");
        let error = || share_column("error_share", "±");
        let (own, total) =
            (share_column("self_share", "self"), share_column("total_share", "total"));
        document.tables = vec![
            processes,
            devices,
            functions.table(
                ("functions", "Functions"),
                ["function", "calls/s"],
                [
                    own,
                    total.clone(),
                    error(),
                    device(),
                    share_column("device_error_share", "±"),
                    share_column("inferred_share", "of it inferred"),
                ],
                |it| {
                    [
                        it.self_ns,
                        it.total_ns,
                        it.error_ns,
                        it.device_ns,
                        it.device_error_ns,
                        it.inferred_ns,
                    ]
                    .map(share)
                },
            ),
            kernels.table(
                ("kernels", "Kernels"),
                ["kernel", "launches/s"],
                [device(), error()],
                |it| [it.device_ns, it.device_error_ns].map(share),
            ),
            copies
                .table(
                    ("copies", "Copies and fills"),
                    ["operation", "count/s"],
                    [device(), error(), Column::new("bytes_per_s", "size/s", Unit::Bytes)],
                    |it| [share(it.device_ns), share(it.device_error_ns), it.bytes.into()],
                )
                .showing(5),
            api_calls
                .table(("api_calls", "Runtime calls"), ["call", "calls/s"], [total], |it| {
                    [share(it.total_ns)]
                })
                .showing(5),
        ];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live::figures::Tally;
    use crate::report::estimated::Estimated;
    use rocinstr_core::reader::CallPath;

    /// A function that skips 1,000 calls each second. They add 3 ms of chance and 5 ms of doubt.
    fn after(seconds: u64) -> Tallies {
        let mut path = CallPath::default();
        path.estimated_calls = 1000 * seconds;
        path.chance_ns = (3e6 * (seconds as f64).sqrt()) as u64;
        path.error_ns = CallPath::UNSEEN_NS + path.chance_ns + 5_000_000 * seconds;
        let host_estimated = Estimated::of_calls(&path);
        [("hot".into(), Tally { count: 1010 * seconds, host_estimated, ..Tally::default() })].into()
    }

    fn bound_ms(before: &Tallies, now: &Tallies) -> f64 {
        let mut rates = Rates::default();
        rates.add(before, now, 1.0);
        (rates.0["hot"].error_ns / 1e6).round()
    }

    #[test]
    fn the_bound_of_a_host_time_is_that_of_its_window_however_old_the_process() {
        assert_eq!(bound_ms(&Tallies::new(), &after(1)), 20.0);
        for age in [1, 60, 86_400] {
            assert_eq!(bound_ms(&after(age), &after(age + 1)), 20.0, "{age}");
        }
    }

    #[test]
    fn a_window_in_which_every_call_was_timed_has_no_bound() {
        let mut now = after(60);
        now.get_mut("hot").unwrap().count += 10;
        assert_eq!(bound_ms(&after(60), &now), 0.0);
    }
}
