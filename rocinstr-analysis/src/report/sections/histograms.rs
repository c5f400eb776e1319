//! Percentiles from the journal's histograms, for the functions and kernels that the timeline
//! cannot give them for.

use crate::document::{Cell, Column, Document};
use crate::report::binned::Binned;
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use crate::results::{Results, Spread};
use rocinstr_core::format::{Id, Mode};
use rocinstr_core::reader::{Coverage, Owner};
use std::collections::{BTreeMap, HashMap};

const NOTE: &str = "Percentiles are from histograms: within 6%, and from a sample below 4 µs.";

#[derive(Default)]
pub struct Histograms {
    /// By name, for the tables `functions`, `api_calls` and `kernels`.
    functions: HashMap<String, Binned>,
    api_calls: HashMap<String, Binned>,
    kernels: HashMap<String, Binned>,
    /// A process's mode left out its events, so what timeline there is stands for only a part.
    is_preferred: bool,
}

impl Section for Histograms {
    fn end(&mut self, reading: &Reading, coverage: &Coverage) {
        let Reading { process, calls, cut, .. } = reading;
        let is_recounted = cut.from.or(cut.to).is_some() || !cut.filter.is_empty();
        if is_recounted || coverage.complete && !reading.is_one_of_many {
            return;
        }
        self.is_preferred |= process.was_ever(|mode| matches!(mode, Mode::Summary | Mode::Light));
        let histograms = process.histograms();
        for (path, bins) in &histograms.calls {
            let Some(node) = calls.kept_node(*path) else { continue };
            let function = &calls.functions[calls.nodes[node].function];
            let table =
                if function.is_annotation() { &mut self.functions } else { &mut self.api_calls };
            table.entry(function.name.clone()).or_default().add(bins);
        }
        let mut by_operation = BTreeMap::<Id, (BTreeMap<Owner, (u64, u64)>, u64)>::new();
        for total in process.work_totals.iter().filter(|total| !total.counted) {
            let (owners, untimed) = by_operation.entry(total.operation).or_default();
            add(untimed, total.estimated_launches);
            let (least, most) = owners.entry(total.owner).or_insert((u64::MAX, 0));
            (*least, *most) = (total.min_ns.min(*least), total.max_ns.max(*most));
        }
        for (operation, (owners, untimed)) in by_operation {
            let binned = self.kernels.entry(process.operation_name(operation)).or_default();
            add(&mut binned.untimed, untimed);
            for (owner, extremes) in owners {
                let bins = histograms.work.get(&(owner, operation));
                binned.add_between(bins.map_or(&[], Vec::as_slice), extremes);
            }
        }
    }

    fn results(&self, _: &Totals, results: &mut Results) {
        for it in &mut results.functions {
            let better = self.better(&self.functions, &it.name, it.spread.is_some(), it.mean_ns);
            it.spread = better.or(it.spread);
        }
        for it in &mut results.kernels {
            let mean = it.device_ns.checked_div(it.launches.saturating_sub(it.counted));
            it.spread =
                self.better(&self.kernels, &it.name, it.spread.is_some(), mean).or(it.spread);
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        for table in &mut report.tables {
            let binned = match table.key {
                "functions" => &self.functions,
                "api_calls" => &self.api_calls,
                "kernels" => &self.kernels,
                _ => continue,
            };
            let column = |key: &str| table.columns.iter().position(|it| it.key == key);
            let (Some(first), Some(mean)) = (column(&Spread::columns()[0].key), column("mean_ns"))
            else {
                continue;
            };
            table.columns.push(Column::count("binned", "from a histogram").data_only());
            let mut has_any = false;
            for row in &mut table.rows {
                let name = if let Cell::Text(name) = &row[0] { name.as_str() } else { "" };
                let mean = row[mean].number().map(|it| it as u64);
                let better = self.better(binned, name, row[first] != Cell::Empty, mean);
                row.push(better.map_or(0, |it| it.binned).into());
                if better.is_some() {
                    row[first..]
                        .iter_mut()
                        .zip(Spread::cells(better))
                        .for_each(|(old, new)| *old = new);
                    has_any = true;
                }
            }
            if has_any {
                table.add_note(NOTE);
            }
        }
    }
}

impl Histograms {
    fn better(
        &self,
        all: &HashMap<String, Binned>,
        name: &str,
        is_in_timeline: bool,
        mean_ns: Option<u64>,
    ) -> Option<Spread> {
        all.get(name).filter(|_| self.is_preferred || !is_in_timeline)?.spread(mean_ns)
    }
}
