//! What `counter!`, `mark!` and the components of bundles recorded.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::SiteKind;
use rocinstr_core::format::card::Sensor;
use rocinstr_core::format::metric;
use rocinstr_core::reader::{Coverage, Nanos, SiteId, ValueTotal};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Values {
    counters: BTreeMap<String, Series>,
    /// By name, then by the function they were recorded in.
    marks: BTreeMap<(String, String), Series>,
    metrics: BTreeMap<(String, String), Series>,
    /// Each counter's latest value in the process being read.
    latest: BTreeMap<SiteId, (Nanos, f64)>,
}

struct Series {
    unit: String,
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
    latest: Option<(Nanos, f64)>,
}

impl Series {
    fn new(unit: &str) -> Self {
        Self {
            unit: unit.into(),
            count: 0,
            sum: 0.0,
            min: f64::INFINITY,
            max: f64::NEG_INFINITY,
            latest: None,
        }
    }

    fn add(&mut self, total: &ValueTotal) {
        add(&mut self.count, total.count);
        (self.sum, self.min, self.max) =
            (self.sum + total.sum, self.min.min(total.min), self.max.max(total.max));
    }

    fn columns() -> [Column; 5] {
        let number = |key| Column::new(key, key, Unit::Number);
        [
            Column::count("count", "count"),
            number("mean"),
            number("min").if_room(),
            number("max"),
            Column::name("unit", "unit"),
        ]
    }

    fn cell(&self, value: f64) -> Cell {
        match &*self.unit {
            "ns" if value.is_finite() => Cell::Quantity(value, Unit::Nanoseconds),
            "B" if value.is_finite() => Cell::Quantity(value, Unit::Bytes),
            _ => value.into(),
        }
    }

    fn cells(&self) -> [Cell; 5] {
        let mean = if self.min.is_finite() { self.sum / self.count as f64 } else { f64::NAN };
        let [mean, min, max] = [mean, self.min, self.max].map(|value| self.cell(value));
        let unit = Some(self.unit.as_str()).filter(|unit| !unit.is_empty());
        [self.count.into(), mean, min, max, unit.into()]
    }
}

fn is_memory(metric: &str) -> bool {
    [metric::ALLOCATED, metric::FREED].contains(&metric)
}

impl Section for Values {
    fn begin(&mut self, reading: &Reading) {
        for total in &reading.process.value_totals {
            let site = reading.process.site(total.site);
            let key = (site.name.to_string(), reading.calls.caller(total.owner).to_owned());
            let empty = Series::new(&site.unit);
            match site.kind {
                // These are shown by card.
                _ if Sensor::of(site).is_some() => {}
                SiteKind::Counter => self.counters.entry(key.0).or_insert(empty).add(total),
                SiteKind::Mark => self.marks.entry(key).or_insert(empty).add(total),
                // These are shown as rates.
                _ if [metric::BYTES, metric::FLOPS].contains(&&*site.name) => {}
                _ if is_memory(&site.name) => {}
                _ => self.metrics.entry(key).or_insert(empty).add(total),
            }
        }
    }

    fn counter(&mut self, _: &Reading, at: Nanos, site: SiteId, value: f64) {
        let latest = self.latest.entry(site).or_default();
        if at >= latest.0 {
            *latest = (at, value);
        }
    }

    fn end(&mut self, reading: &Reading, coverage: &Coverage) {
        // The memory tables come from the timeline. Where that has gaps, only these totals are whole.
        for total in reading.process.value_totals.iter().filter(|_| !coverage.complete) {
            let site = reading.process.site(total.site);
            if site.kind == SiteKind::Metric && is_memory(&site.name) {
                let key = (site.name.to_string(), reading.calls.caller(total.owner).to_owned());
                self.metrics.entry(key).or_insert_with(|| Series::new(&site.unit)).add(total);
            }
        }
        for (site, latest) in std::mem::take(&mut self.latest) {
            if let Some(series) = self.counters.get_mut(&*reading.process.site(site).name)
                && series.latest.is_none_or(|(at, _)| at <= latest.0)
            {
                series.latest = Some(latest);
            }
        }
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        let last = Column::new("last", "last", Unit::Number).if_room();
        let columns =
            [Column::name("name", "counter")].into_iter().chain(Series::columns()).chain([last]);
        let mut counters = Table::new("counters", "Counters", columns);
        for (name, series) in &self.counters {
            let last = series.latest.map(|(_, value)| value).into();
            counters.push([name.as_str().into()].into_iter().chain(series.cells()).chain([last]));
        }

        let first = [
            Column::name("name", "metric"),
            Column::name("function", "function"),
            Column::new("sum", "sum", Unit::Number),
        ];
        let mut metrics =
            Table::new("metrics", "Metrics", first.into_iter().chain(Series::columns()));
        let mut rows: Vec<_> = self.metrics.iter().collect();
        // The program's own metrics come first.
        rows.sort_by(|((a, _), x), ((b, _), y)| {
            (is_memory(a), a).cmp(&(is_memory(b), b)).then(y.sum.total_cmp(&x.sum))
        });
        for ((name, function), series) in rows {
            // Percentages do not add up.
            let sum = if series.unit == "%" { Cell::Empty } else { series.cell(series.sum) };
            metrics.push(
                [name.as_str().into(), function.as_str().into(), sum]
                    .into_iter()
                    .chain(series.cells()),
            );
        }

        let columns = [
            Column::name("name", "mark"),
            Column::name("function", "function"),
            Column::count("count", "count"),
        ];
        let mut marks = Table::new("marks", "Marks", columns);
        for ((name, function), series) in &self.marks {
            marks.push([name.as_str().into(), function.as_str().into(), series.count.into()]);
        }
        report.tables.extend([counters, metrics, marks.sorted_by("count")]);
    }
}
