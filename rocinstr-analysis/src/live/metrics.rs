//! The metrics of every process that is running.

use super::figures::Figures;
use super::listing::*;
use super::prometheus::{Exposition, Family, label, seconds};
use rocinstr_core::reader::{Error, Live};
use std::collections::BTreeMap;
use std::path::PathBuf;

const PROCESSES: Family = ("processes", "gauge", "Processes that are running.");
const UNLISTED: Family =
    ("unlisted_processes", "gauge", "Processes past the limit, which have no series.");
const UNREADABLE: Family =
    ("unreadable_journals", "gauge", "Journals or folders that cannot be read.");
const RUNNING: Family = ("running", "gauge", "1 while the process runs.");
const STARTED: Family = ("start_time_seconds", "gauge", "When recording began, since 1970.");
const MODE: Family = ("mode", "gauge", "1 for the mode that the process is in.");
const ALLOCATED: Family =
    ("allocated_bytes_total", "counter", "Memory that GPU runtimes have allocated.");
const HELD: Family =
    ("memory_bytes", "gauge", "Memory that GPU runtimes hold, on devices and on the host.");
const IN_FLIGHT: Family = ("launches_in_flight", "gauge", "Launches not yet seen to end.");
const ENERGY: Family =
    ("energy_joules_total", "counter", "Energy that a device's whole card has used.");
const LOST: Family = ("lost_total", "counter", "Things that could not be recorded.");
const DEVICE_ERROR: &str = "How far its device time may be off, since that is from a sample.";

/// The series that one kind of name has.
struct Group {
    label: &'static str,
    /// Each with its place in [`Counters`].
    counters: &'static [(usize, &'static str, &'static str)],
    histogram: Option<(&'static str, &'static str)>,
}

const GROUPS: [Group; 5] = [
    Group {
        label: "function",
        counters: &[
            (COUNT, "calls_total", "Calls that have begun."),
            (TOTAL_NS, "host_seconds_total", "Time on a thread, with callees."),
            (SELF_NS, "self_seconds_total", "Time on a thread, without callees."),
            (ESTIMATED, "estimated_calls_total", "Calls whose time is estimated from a sample."),
            (ERROR_NS, "host_error_seconds_total", "How far that may put its host time off."),
            (DEVICE_NS, "device_seconds_total", "Device time of what it and its callees launched."),
            (INFERRED_NS, "inferred_device_seconds_total", "The part of it that is inferred."),
            (DEVICE_ERROR_NS, "device_error_seconds_total", DEVICE_ERROR),
        ],
        histogram: Some(("call_duration_seconds", "Lengths of finished calls.")),
    },
    Group {
        label: "call",
        counters: &[
            (COUNT, "api_calls_total", "Calls into GPU runtimes and MPI."),
            (TOTAL_NS, "api_seconds_total", "Time in calls into GPU runtimes and MPI."),
        ],
        histogram: None,
    },
    Group {
        label: "kernel",
        counters: &[
            (COUNT, "kernel_launches_total", "Launches that have finished."),
            (DEVICE_NS, "kernel_seconds_total", "Device time of kernels."),
            (
                UNTIMED,
                "estimated_launches_total",
                "Launches whose time is estimated from a sample.",
            ),
            (DEVICE_ERROR_NS, "kernel_error_seconds_total", DEVICE_ERROR),
        ],
        histogram: Some(("kernel_duration_seconds", "Device times of launches.")),
    },
    Group {
        label: "operation",
        counters: &[
            (COUNT, "copies_total", "Copies and fills that have finished."),
            (BYTES, "copy_bytes_total", "Bytes copied and filled."),
            (DEVICE_NS, "copy_seconds_total", "Device time of copies and fills."),
            (DEVICE_ERROR_NS, "copy_error_seconds_total", DEVICE_ERROR),
        ],
        histogram: None,
    },
    Group {
        label: "device",
        counters: &[
            (DEVICE_NS, "gpu_seconds_total", "Time of all work; what overlaps counts in full."),
            (DEVICE_ERROR_NS, "gpu_error_seconds_total", DEVICE_ERROR),
        ],
        histogram: None,
    },
];

/// What bounds the number of series.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most functions of a process that have series of their own; likewise kernels and the rest.
    pub names: usize,
    /// The most processes that have series.
    pub processes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { names: 100, processes: 64 }
    }
}

struct Listed {
    labels: String,
    listings: [Listing; GROUPS.len()],
}

/// Prometheus's text for the running processes of a journal, a run or a folder of runs. Keep it
/// from one scrape to the next: no counter then ever falls.
pub struct Metrics {
    live: Live,
    limits: Limits,
    listed: BTreeMap<PathBuf, Listed>,
}

impl Metrics {
    /// The path need not exist yet.
    pub fn new(path: impl Into<PathBuf>, limits: Limits) -> Self {
        Self { live: Live::new(path), limits, listed: BTreeMap::new() }
    }

    /// The journals that are being written, and why each of the unreadable ones is so.
    pub fn running(&mut self) -> Vec<Result<PathBuf, Error>> {
        self.live.journals()
    }

    /// The text for these journals, as from [`Metrics::running`].
    pub fn text(&mut self, journals: &[Result<PathBuf, Error>]) -> String {
        let (mut text, mut running, mut unlisted) = (Exposition::default(), 0, 0);
        let mut unreadable = journals.iter().filter(|it| it.is_err()).count();
        let present: std::collections::BTreeSet<_> = journals.iter().flatten().collect();
        self.listed.retain(|journal, _| present.contains(journal));
        for journal in present {
            if !self.listed.contains_key(journal) && self.listed.len() >= self.limits.processes {
                unlisted += 1;
                continue;
            }
            let Ok(figures) = Figures::read(journal) else {
                unreadable += 1;
                continue;
            };
            running += usize::from(figures.is_running);
            let listed = self.listed.remove(journal).unwrap_or_else(|| self.list(&figures));
            let listed = self.listed.entry(journal.clone()).or_insert(listed);
            listed.write(&figures, self.limits.names, &mut text);
        }
        text.sample(PROCESSES, "", "", running + unlisted);
        text.sample(UNLISTED, "", "", unlisted);
        text.sample(UNREADABLE, "", "", unreadable);
        text.finish()
    }

    fn list(&self, Figures { info, .. }: &Figures) -> Listed {
        let rank = info.rank.map(|rank| format!(",rank=\"{rank}\"")).unwrap_or_default();
        let identity =
            format!("{},pid=\"{}\"{rank}", label("program", Some(&info.program)), info.pid);
        // A plug-in has its process's id, and so may a process in another container.
        let is_free = |labels: &String| self.listed.values().all(|it| it.labels != *labels);
        let copies = (2..).map(|copy| format!("{identity},copy=\"{copy}\""));
        let labels = [identity.clone()].into_iter().chain(copies).find(is_free).unwrap_or_default();
        Listed { labels, listings: Default::default() }
    }
}

impl Listed {
    fn write(&mut self, figures: &Figures, most: usize, text: &mut Exposition) {
        let Figures { functions, api_calls, kernels, copies, devices, .. } = figures;
        let process = &self.labels;
        let with = |key, name: &str| format!("{},{process}", label(key, Some(name)));
        text.sample(RUNNING, "", process, u8::from(figures.is_running));
        text.sample(STARTED, "", process, seconds(figures.info.start_unix_ns));
        text.sample(MODE, "", &with("mode", figures.mode.name()), 1);
        if let Some(([allocated, _], held)) = figures.memory.zip(figures.held_bytes()) {
            text.sample(ALLOCATED, "", process, allocated);
            text.sample(HELD, "", process, held);
        }
        figures.in_flight.into_iter().for_each(|it| text.sample(IN_FLIGHT, "", process, it));
        for (device, card) in &figures.cards {
            if let Some((joules, is_estimated)) = card.energy {
                let labels = format!("{},estimated=\"{is_estimated}\"", with("device", device));
                text.sample(ENERGY, "", &labels, joules);
            }
        }
        for (kind, count) in &figures.losses {
            text.sample(LOST, "", &with("kind", kind), count);
        }
        let groups = GROUPS.iter().zip([functions, api_calls, kernels, copies, devices]);
        for ((group, tallies), listing) in groups.zip(&mut self.listings) {
            listing.update(tallies, most);
            for (name, counters) in listing.rows() {
                group.write(&format!("{},{process}", label(group.label, name)), counters, text);
            }
        }
    }
}

impl Group {
    fn write(&self, labels: &str, counters: &Counters, text: &mut Exposition) {
        for &(at, name, help) in self.counters {
            match at {
                INFERRED_NS | ESTIMATED | ERROR_NS | UNTIMED | DEVICE_ERROR_NS
                    if counters[at] == 0 => {}
                COUNT | ESTIMATED | UNTIMED | BYTES => {
                    text.sample((name, "counter", help), "", labels, counters[at])
                }
                _ => text.sample((name, "counter", help), "", labels, seconds(counters[at])),
            }
        }
        let Some((name, help)) = self.histogram else { return };
        let family = (name, "histogram", help);
        let bounds = BOUNDS_US.iter().map(|us| seconds(1000 * us).to_string());
        for (bound, count) in bounds.chain(["+Inf".into()]).zip(&counters[BUCKETS..]) {
            text.sample(family, "_bucket", &format!("{labels},le=\"{bound}\""), count);
        }
        text.sample(family, "_sum", labels, seconds(counters[FINISHED_NS]));
        text.sample(family, "_count", labels, counters[counters.len() - 1]);
    }
}
