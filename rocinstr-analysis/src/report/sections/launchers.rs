//! Device work that was launched in no span: whom it was inferred to be for, or which thread launched it.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::{Calls, OUTSIDE, add};
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::SiteKind;
use rocinstr_core::reader::{Coverage, Owner, Process, Work};
use std::collections::{BTreeMap, BTreeSet};

const MAIN: &str = "main";
/// A share of the device time that deserves a finding.
const NOTABLE: f64 = 0.05;

/// Launches, their device time, and how far that may be off.
type Sum = [u64; 3];
/// By name.
type Sums = BTreeMap<String, Sum>;

fn add_to(sum: &mut Sum, more: Sum) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| add(sum, more));
}

#[derive(Default)]
pub struct Launchers {
    inferred: Sums,
    by_thread: Sums,
    /// What the process being read launched under no thread's name. That is its main thread's,
    /// unless the recording is another profiler's or an old one.
    unnamed: Sum,
    has_unnamed_threads: bool,
}

impl Section for Launchers {
    fn begin(&mut self, Reading { process, calls, .. }: &Reading) {
        (self.unnamed, self.has_unnamed_threads) = Default::default();
        for total in process.work_totals.iter().filter(|total| !total.counted) {
            let sum = if let Some(owner) = inference(process, total.owner) {
                self.inferred.entry(calls.caller(owner).into()).or_default()
            } else if let Some(name) = thread_name(process, total.owner) {
                self.by_thread.entry(name.into()).or_default()
            } else if calls.caller(total.owner) == OUTSIDE {
                &mut self.unnamed
            } else {
                continue;
            };
            add_to(sum, [total.count, total.total_ns, total.error_ns]);
        }
    }

    #[inline]
    fn work(&mut self, Reading { process, calls, .. }: &Reading, work: &Work) {
        if self.unnamed[0] > 0
            && let Some(launch) = work.launch.filter(|it| it.tid != process.info.pid)
        {
            self.has_unnamed_threads |= calls.annotation_of(launch.owner).is_none()
                && launch.owner != Owner::Unknown
                && thread_name(process, launch.owner).is_none();
        }
    }

    fn end(&mut self, _: &Reading, _: &Coverage) {
        if self.unnamed[0] > 0 {
            let name = if self.has_unnamed_threads { "(unknown)" } else { MAIN };
            add_to(self.by_thread.entry(name.into()).or_default(), self.unnamed);
        }
    }

    fn write(self: Box<Self>, Totals { calls, .. }: &Totals, report: &mut Document) {
        let title = "Device time given to a function by inference";
        let mut inferred = table("inferred", title, "function", &self.inferred, calls);
        if !self.inferred.is_empty() {
            let why = "A thread with no span launched it while only that function was waiting.";
            inferred.note = Some(why.into());
        }
        let title = "Device time outside any annotation, by thread";
        let threads = table("outside_threads", title, "thread", &self.by_thread, calls);
        let is_plain = self.by_thread.keys().all(|name| name == MAIN);
        report.tables.extend([inferred, if is_plain { threads.showing(0) } else { threads }]);

        let share = |ns: u64| ns as f64 / calls.device_ns as f64;
        let on_runners = self.by_thread.iter().filter(|(name, _)| name.starts_with("DSD-"));
        let on_runners = share(on_runners.fold(0, |sum, (_, [_, ns, _])| ns.saturating_add(sum)));
        if on_runners >= NOTABLE {
            let text = format!(
                "CubeCL's own threads launched {} of the device time for no known span. rocinstr's \
                 feature `cubecl` carries spans to them, for CubeCL 0.10 and Burn 0.21. Leave it off if \
                 a forked child uses CubeCL, as in a daemon: the child would hang.",
                Unit::percent(on_runners)
            );
            report.finding("cubecl_threads", on_runners, text);
        }
    }
}

/// The owner or the caller of it that is inferred. It is a caller where a graph's launch was.
fn inference(process: &Process, owner: Owner) -> Option<Owner> {
    let Owner::Path(path) = owner else { return None };
    let callers = std::iter::successors(Some(path), |path| process.path(*path).parent);
    callers.map(Owner::Path).find(|owner| process.is_inferred(*owner))
}

fn thread_name(process: &Process, owner: Owner) -> Option<&str> {
    let Owner::Path(path) = owner else { return None };
    let site =
        Some(process.site(process.path(path).site)).filter(|it| it.kind == SiteKind::Thread)?;
    let name = site.name.strip_prefix("(thread ").and_then(|name| name.strip_suffix(')'));
    Some(name.unwrap_or(&site.name))
}

fn table(
    key: &'static str,
    title: &'static str,
    of: &'static str,
    sums: &Sums,
    calls: &Calls,
) -> Table {
    let columns = [
        Column::name("name", of),
        Column::count("launches", "launches"),
        Column::time("device_ns", "device"),
        Column::time("error_ns", "±"),
        Column::new("device_share", "share", Unit::Share),
    ];
    let mut table = Table::new(key, title, columns);
    for (name, &[launches, ns, error_ns]) in sums {
        let share = Cell::ratio(ns as f64, calls.device_ns as f64);
        table.push([name.as_str().into(), launches.into(), ns.into(), error_ns.into(), share]);
    }
    table.sorted_by("device_ns").showing(5)
}

/// For each function, how much of its device time, with its callees', is inferred.
pub fn inferred_ns(calls: &Calls) -> Vec<u64> {
    let mut sums = vec![0; calls.functions.len()];
    let is_inferred = |function: usize| calls.functions[function].kind == SiteKind::Inferred;
    for node in calls.nodes.iter().filter(|node| is_inferred(node.function)) {
        let callers = std::iter::successors(node.parent, |caller| calls.nodes[*caller].parent);
        for function in BTreeSet::from_iter(callers.map(|caller| calls.nodes[caller].function)) {
            add(&mut sums[function], node.cost.device_ns);
        }
    }
    sums
}
