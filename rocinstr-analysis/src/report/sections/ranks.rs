//! A parallel job: each function across the ranks, the rank that holds the others up, and how
//! far the ranks' clocks can be trusted.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::{OUTSIDE, add};
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::format::MPI_CATEGORY;
use rocinstr_core::quantile::of_unsorted;
use rocinstr_core::reader::{Alignment, Run};
use std::collections::{BTreeMap, BTreeSet};

/// A rank that is behind by less than this share of the run is not worth naming.
const LEAST_LAG: f64 = 0.05;

/// A rank, with any processes that it started.
#[derive(Default)]
struct Rank {
    host: String,
    alignment: Alignment,
    wall_ns: u64,
    mpi_ns: u64,
    device_ns: u64,
    device_error_ns: u64,
    outside_ns: u64,
    /// In the order of the run's functions; it may end early.
    functions: Vec<Times>,
}

#[derive(Clone, Copy, Default)]
struct Times {
    total_ns: u64,
    self_ns: u64,
}

impl Rank {
    fn times(&self, function: usize) -> Times {
        self.functions.get(function).copied().unwrap_or_default()
    }

    /// The time that it spent in a function itself, or with `None` in no span.
    fn own_ns(&self, function: Option<usize>) -> u64 {
        function.map_or(self.outside_ns, |function| self.times(function).self_ns)
    }
}

pub struct Ranks {
    alignments: Vec<Alignment>,
    launched: u32,
    ranks: BTreeMap<u32, Rank>,
}

impl Ranks {
    pub fn new(run: &Run) -> Self {
        let launched = run.journals.iter().filter_map(|it| it.info.job.as_ref()?.ranks).max();
        Self {
            alignments: run.journals.iter().map(|journal| journal.alignment).collect(),
            // One journal, asked for by name, is not a job with its other ranks missing.
            launched: launched.filter(|_| run.path.is_dir()).unwrap_or(0),
            ranks: BTreeMap::new(),
        }
    }
}

impl Section for Ranks {
    fn begin(&mut self, Reading { process, calls, .. }: &Reading) {
        let Some(number) = process.info.rank else { return };
        let rank = self.ranks.entry(number).or_insert_with(|| Rank {
            host: process.info.host.clone(),
            alignment: self.alignments[process.index],
            ..Rank::default()
        });
        rank.functions.resize(calls.functions.len(), Times::default());
        let mut outside_ns = process.end.since(process.start);
        rank.wall_ns = rank.wall_ns.max(outside_ns);
        for (path, node) in process.paths.iter().zip(calls.nodes_of_process()) {
            outside_ns = outside_ns.saturating_sub(path.self_ns);
            if process.site(path.site).category == MPI_CATEGORY {
                add(&mut rank.mpi_ns, path.self_ns);
            }
            if let Some(times) = node.map(|node| &mut rank.functions[node.function]) {
                add(&mut times.self_ns, path.self_ns);
                add(&mut times.total_ns, if path.recursive { 0 } else { path.busy_ns });
            }
        }
        add(&mut rank.outside_ns, outside_ns);
        for work in process.work_totals.iter().filter(|work| !work.counted) {
            add(&mut rank.device_ns, work.total_ns);
            add(&mut rank.device_error_ns, work.error_ns);
        }
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        report.tables.extend([self.functions(totals), self.table()]);
        self.find_missing(report);
        self.find_straggler(totals, report);
        let unmeasured = self.ranks.values().filter(|rank| rank.alignment.error_ns.is_none());
        let hosts: BTreeSet<_> = self.ranks.values().map(|rank| &rank.host).collect();
        if hosts.len() > 1 && unmeasured.count() > 0 {
            let text = "Hosts are matched by their wall clocks, which may differ by milliseconds. \
                        The `mpi` feature measures the offsets.";
            report.finding("wall_clocks", LEAST_LAG, text.into());
        }
    }
}

impl Ranks {
    fn functions(&self, totals: &Totals) -> Table {
        let mut table = Table::new(
            "rank_functions",
            "Total time across ranks",
            [
                Column::name("name", "function"),
                Column::time("least_ns", "least"),
                Column::time("mean_ns", "mean"),
                Column::time("most_ns", "most"),
                Column::text("most_rank", "most on"),
                Column::text("least_rank", "least on").if_room(),
                Column::count("ranks", "ranks").if_room(),
            ],
        );
        for (index, function) in totals.calls.functions.iter().enumerate() {
            let each = || self.ranks.iter().map(|(number, it)| (it.times(index).total_ns, *number));
            let callers = each().filter(|(ns, _)| *ns > 0).count();
            let (Some(least), Some(most), 1..) = (each().min(), each().max(), callers) else {
                continue;
            };
            let mean =
                each().map(|(ns, _)| u128::from(ns)).sum::<u128>() / self.ranks.len() as u128;
            let numbers = [least.0, mean as u64, most.0].map(Cell::from);
            let ranks = [most.1, least.1].map(|rank| u64::from(rank).into());
            let name = [function.name.as_str().into()].into_iter();
            table.push(name.chain(numbers).chain(ranks).chain([callers.into()]));
        }
        table.sorted_by("most_ns").showing(if self.ranks.len() > 1 { 10 } else { 0 })
    }

    fn table(&self) -> Table {
        let mut table = Table::new(
            "ranks",
            "Ranks, least time in MPI first",
            [
                Column::text("rank", "rank"),
                Column::name("host", "host"),
                Column::time("wall_ns", "wall"),
                Column::time("mpi_ns", "in MPI"),
                Column::time("device_ns", "device"),
                Column::time("device_error_ns", "±"),
                Column::time("clock_offset_ns", "clock ahead").if_room(),
                Column::time("clock_error_ns", "±").if_room(),
                Column::new("clock_drift_ppm", "drift, ppm", Unit::Number).if_room(),
            ],
        );
        let mut ranks: Vec<_> = self.ranks.iter().collect();
        ranks.sort_by_key(|(_, rank)| rank.mpi_ns);
        for (number, rank) in ranks {
            let Alignment { offset_ns, drift, error_ns, .. } = rank.alignment;
            table.push([
                u64::from(*number).into(),
                rank.host.as_str().into(),
                rank.wall_ns.into(),
                rank.mpi_ns.into(),
                rank.device_ns.into(),
                rank.device_error_ns.into(),
                error_ns.map(|_| offset_ns as f64).into(),
                error_ns.into(),
                drift.map(|drift| drift * 1e6).into(),
            ]);
        }
        table.showing(if self.uses_mpi() { 8 } else { 0 })
    }

    fn uses_mpi(&self) -> bool {
        self.ranks.values().any(|rank| rank.mpi_ns > 0)
    }

    fn find_missing(&self, report: &mut Document) {
        let count = self.launched as usize - self.ranks.range(..self.launched).count();
        if let Some(first) = (0..self.launched).find(|rank| !self.ranks.contains_key(rank)) {
            let text = format!(
                "No journal from {count} of the {} ranks, the first of them rank {first}.",
                self.launched
            );
            report.finding("missing_ranks", 1.0, text);
        }
    }

    /// Ranks that wait for each other all take as long, so the straggler shows only in where the
    /// time goes. Waits in MPI are left out. Where MPI is not traced they hide in some function,
    /// so there the time by which a rank is ahead does not count for it.
    fn find_straggler(&self, Totals { calls, .. }: &Totals, report: &mut Document) {
        let is_work = |index: &usize| calls.functions[*index].category != MPI_CATEGORY;
        let parts = (0..calls.functions.len()).filter(is_work).map(Some).chain([None]);
        let usual: Vec<_> = parts
            .map(|part| (part, of_unsorted(self.ranks.values().map(|it| it.own_ns(part)), 0.5)))
            .collect();
        let floor = if self.uses_mpi() { i128::MIN } else { 0 };
        let lag = |rank: &Rank, (part, usual): (Option<usize>, u64)| {
            (i128::from(rank.own_ns(part)) - i128::from(usual)).max(floor)
        };
        let lags = self.ranks.iter().map(|(number, rank)| {
            (usual.iter().map(|part| lag(rank, *part)).sum::<i128>(), *number)
        });
        let lags: Vec<_> = lags.collect();
        // In a run of many functions every rank is behind in some, by chance.
        let usual_lag = of_unsorted(lags.iter().map(|(lag, _)| *lag), 0.5);
        let Some(&(lag_ns, number)) = lags.iter().max() else { return };
        let (rank, lag_ns) = (&self.ranks[&number], (lag_ns - usual_lag) as f64);
        let share = lag_ns / self.ranks.values().map(|rank| rank.wall_ns).fold(1, u64::max) as f64;
        let worst = usual.iter().max_by_key(|part| lag(rank, **part));
        let Some(&(part, usual_ns)) = worst.filter(|_| share >= LEAST_LAG) else {
            return report.fact(straggler(), Cell::Empty);
        };
        let [own, usual] = [rank.own_ns(part), usual_ns].map(|ns| Unit::Nanoseconds.of(ns as f64));
        let text = format!(
            "Rank {number} on `{}` is the straggler, {} behind the median rank. \
             `{}` takes it {own} against {usual}.",
            rank.host,
            Unit::Nanoseconds.of(lag_ns),
            part.map_or(OUTSIDE, |function| &calls.functions[function].name),
        );
        report.fact(straggler(), u64::from(number));
        // Every other rank waits that long, so it comes before the findings about waiting.
        report.finding("straggler", 0.99, text);
    }
}

fn straggler() -> Column {
    Column::text("straggler", "straggler").data_only()
}
