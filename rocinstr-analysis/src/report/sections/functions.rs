//! Each function over all its callers; and apart from them, the calls into vendors' libraries.

use super::launchers::inferred_ns;
use crate::document::{Column, Document, Table, Unit};
use crate::report::calls::{Cost, Function};
use crate::report::section::{Section, Totals};
use crate::results::{self, Results, Spread};
use std::cmp::Reverse;

/// A span costs tens of nanoseconds, which is a large part of a call this short.
const TOO_SHORT_NS: u64 = 100;
const MANY_CALLS: u64 = 100_000;
const ESTIMATES: &str = "Times with a ± are from a sample, and within that 19 times in 20. The self \
                         times of their callers are off by as much.";

pub struct Functions;

impl Section for Functions {
    fn results(&self, Totals { calls, spreads, .. }: &Totals, results: &mut Results) {
        let used = calls.functions.iter().zip(spreads.iter().zip(inferred_ns(calls)));
        let used = used.filter(|(it, _)| it.cost.is_used());
        for (Function { name, cost, .. }, (spread, inferred_ns)) in
            used.filter(|(it, _)| it.is_annotation())
        {
            results.functions.push(results::Function {
                name: name.clone(),
                calls: cost.calls,
                unfinished: cost.unfinished,
                total_ns: cost.total_ns,
                self_ns: cost.self_ns,
                estimated_calls: cost.host_estimated.untimed,
                error_ns: cost.host_estimated.error_ns,
                device_ns: cost.device_ns,
                device_error_ns: cost.device_estimated.error_ns,
                inferred_ns,
                waiting_ns: cost.waiting_ns,
                blocked_ns: cost.blocked_ns,
                mean_ns: mean(cost, calls.lacks_lengths),
                outer_calls: Some(cost.outer.calls),
                outer_ns: cost.outer.ns(),
                spread: *spread,
            });
        }
        results.functions.sort_by_key(|it| Reverse(it.self_ns));
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let mut functions = Table::new("functions", "Functions, by self time", columns("function"));
        let mut api_calls = Table::new("api_calls", "Runtime calls", columns("call")).showing(5);
        let host_ns: f64 = totals.calls.functions.iter().map(|it| it.cost.self_ns as f64).sum();
        let mean = |cost: &Cost| mean(cost, totals.calls.lacks_lengths);
        let figures = totals.spreads.iter().zip(inferred_ns(&totals.calls));
        for (function, (&spread, inferred_ns)) in totals.calls.functions.iter().zip(figures) {
            let Function { name, category, source, cost, .. } = function;
            if !cost.is_used() || function.kind.is_stand_in() {
                continue;
            }
            let first = [
                name.as_str().into(),
                cost.calls.into(),
                cost.total_ns.into(),
                cost.self_ns.into(),
                cost.host_estimated.error_ns.into(),
                cost.device_ns.into(),
                cost.device_estimated.error_ns.into(),
                inferred_ns.into(),
                cost.waiting_ns.into(),
                cost.blocked_ns.into(),
                mean(cost).into(),
            ];
            let last = [
                cost.host_estimated.untimed.into(),
                cost.unfinished.into(),
                cost.outer.calls.into(),
                cost.outer.ns().into(),
                category.as_str().into(),
                source.as_str().into(),
            ];
            let table = if function.is_annotation() { &mut functions } else { &mut api_calls };
            table.push(first.into_iter().chain(Spread::cells(spread)).chain(last));
        }
        if totals.calls.functions.iter().any(|it| it.cost.host_estimated.untimed > 0) {
            functions.note = Some(ESTIMATES.into());
        }
        report.tables.extend([functions, api_calls].map(|table| table.sorted_by("self_ns")));

        let annotated = || totals.calls.functions.iter().filter(|it| it.is_annotation());
        // A call that is only counted costs about half of one that is timed.
        let limit =
            |cost: &Cost| TOO_SHORT_NS / if cost.host_estimated.untimed > 0 { 2 } else { 1 };
        let is_too_short = |Function { cost, .. }: &&Function| {
            cost.calls >= MANY_CALLS && mean(cost) < Some(limit(cost))
        };
        if let Some(it) = annotated().filter(is_too_short).max_by_key(|it| it.cost.calls) {
            let (under, ns, doing) = match it.cost.host_estimated.untimed {
                0 => ("", mean(&it.cost).unwrap_or(0), "timing"),
                _ => ("under ", limit(&it.cost), "counting"),
            };
            let text = format!(
                "`{}` is called {} times and takes {under}{} a call, much of it the cost of {doing} \
                 it. Annotate its caller instead.",
                it.name,
                Unit::Count.of(it.cost.calls as f64),
                Unit::Nanoseconds.of(ns as f64),
            );
            report.finding(
                "short_spans",
                it.cost.total_ns as f64 / host_ns.max(totals.process_ns as f64),
                text,
            );
        }
    }
}

fn columns(heading: &'static str) -> impl Iterator<Item = Column> {
    let first = [
        Column::name("name", heading),
        Column::count("calls", "calls"),
        Column::time("total_ns", "total"),
        Column::time("self_ns", "self"),
        Column::time("error_ns", "±"),
        Column::time("device_ns", "device"),
        Column::time("device_error_ns", "±"),
        Column::time("inferred_ns", "of it inferred"),
        Column::time("waiting_ns", "waiting").if_room(),
        Column::time("blocked_ns", "blocked").data_only(),
        Column::time("mean_ns", "mean").if_room(),
    ];
    let last = [
        Column::count("estimated_calls", "estimated calls").data_only(),
        Column::count("unfinished", "unfinished").data_only(),
        Column::count("outer_calls", "outer calls").data_only(),
        Column::time("outer_ns", "outer").data_only(),
        Column::text("category", "category").data_only(),
        Column::name("source", "source").data_only(),
    ];
    first.into_iter().chain(Spread::columns()).chain(last)
}

/// Of the finished calls; a future's lasts from its first poll to its end.
fn mean(cost: &Cost, lacks_lengths: bool) -> Option<u64> {
    match lacks_lengths {
        true => cost.total_ns.saturating_add(cost.waiting_ns).checked_div(cost.calls),
        false => cost.finished.ns()?.checked_div(cost.finished.calls),
    }
}
