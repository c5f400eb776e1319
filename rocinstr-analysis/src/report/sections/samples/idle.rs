//! What the host ran while a device was idle: the samples, in each gap, of the thread that ended it.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::native::{Activity, NO_FUNCTION, Stack};
use crate::report::section::Reading;
use crate::report::timeline::unbroken_timeline;
use rocinstr_core::format::Id;
use rocinstr_core::format::samples::State;
use rocinstr_core::reader::{Owner, Sample, Samples, Work};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Idle {
    /// Of the process that is being read, by device: each piece's start, end and launching thread.
    work: BTreeMap<Id, Vec<(u64, u64, u32)>>,
    by_function: BTreeMap<(String, State), f64>,
    idle_ns: f64,
    busy_ns: f64,
}

impl Idle {
    pub fn add_work(&mut self, reading: &Reading, work: &Work) {
        let tid = work.launch.map_or(reading.process.info.pid, |launch| launch.tid);
        let on_device = self.work.entry(reading.device_of(work.queue)).or_default();
        on_device.push((work.start.0, work.end.0, tid));
    }

    /// The gaps in one device's work, in order, by the thread whose launch ended them.
    fn gaps(&mut self, mut work: Vec<(u64, u64, u32)>) -> FxHashMap<u32, Vec<Range<u64>>> {
        work.sort_unstable();
        let mut gaps: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut busy_until = work.first().map_or(0, |(start, ..)| *start);
        for (start, end, tid) in work {
            if start > busy_until {
                gaps.entry(tid).or_default().push(busy_until..start);
                self.idle_ns += (start - busy_until) as f64;
            }
            self.busy_ns += end.saturating_sub(start.max(busy_until)) as f64;
            busy_until = busy_until.max(start).max(end);
        }
        gaps
    }

    pub fn explain(&mut self, reading: &Reading, samples: &Samples, is_complete: bool) {
        let Reading { process, cut, .. } = reading;
        if unbroken_timeline(process, is_complete).is_none() {
            return self.work.clear();
        }
        let mut by_frame: BTreeMap<_, f64> = BTreeMap::new();
        for work in std::mem::take(&mut self.work).into_values() {
            let gaps = self.gaps(work);
            for sample in samples.within(cut) {
                let ns = gaps.get(&sample.tid).map_or(0.0, |gaps| time_inside(&sample, gaps));
                if ns > 0.0 {
                    *by_frame.entry((sample.frame, sample.state)).or_default() += ns;
                }
            }
        }
        for ((frame, state), ns) in by_frame {
            let place = (Owner::Outside, Some(frame));
            if let Some(stack) =
                Stack::new((process, samples, cut), place, Activity::Thread(state), 0)
            {
                let name = stack.innermost().map_or(NO_FUNCTION, |function| &function.name);
                *self.by_function.entry((name.to_owned(), state)).or_default() += ns;
            }
        }
    }

    pub fn write(&self, report: &mut Document) {
        let columns = [
            Column::name("name", "function"),
            Column::text("state", "state"),
            Column::time("idle_ns", "idle"),
            Column::new("share", "of idle", Unit::Share),
        ];
        let mut table = Table::new("idle_samples", "While the GPU was idle, sampled", columns);
        let share = |ns: f64| (ns / self.idle_ns).min(1.0);
        for ((name, state), &ns) in &self.by_function {
            let cells = [name.as_str().into(), state.name().into(), Cell::Integer(ns as u64)];
            table.push(cells.into_iter().chain([share(ns).into()]));
        }
        report.tables.push(table.sorted_by("idle_ns").showing(5));

        let longest = self.by_function.iter().max_by(|a, b| a.1.total_cmp(b.1));
        let Some(((name, state), &ns)) = longest else { return };
        let of_device = ns.min(self.idle_ns) / (self.idle_ns + self.busy_ns);
        if of_device >= 0.1 && ns >= super::LEAST_FOR_FINDING_NS as f64 {
            let (share, state) = (Unit::percent(share(ns)), state.name());
            let text = format!(
                "For about {share} of the GPU's idle time the host is in `{name}` ({state})."
            );
            report.finding("idle_function", of_device, text);
        }
    }
}

fn time_inside(sample: &Sample, gaps: &[Range<u64>]) -> f64 {
    let (start, length) = (sample.at.0, sample.length_ns);
    let mut ahead = gaps[gaps.partition_point(|gap| gap.end <= start)..].iter();
    if sample.state == State::Running {
        // It was taken at one moment, and stands for its whole period.
        return ahead.next().filter(|gap| gap.start <= start).map_or(0.0, |_| length as f64);
    }
    let end = start.saturating_add(length);
    let overlap = |gap: &Range<u64>| gap.end.min(end).saturating_sub(gap.start.max(start)) as f64;
    ahead.take_while(|gap| gap.start < end).map(overlap).sum()
}
