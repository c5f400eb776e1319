//! Device time by the function that launched it, with no annotation.

use super::advice::without_closures;
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::native::{Activity, Call, Stack, Times};
use rocinstr_core::format::samples::Origin;
use std::collections::{BTreeMap, BTreeSet};

/// A function through which this share of the device time passes is taken for a mere wrapper.
const WRAPPER_SHARE: f64 = 0.95;

/// By kernel or copy.
type Operations = BTreeMap<String, u64>;

#[derive(Default)]
pub struct Launches {
    /// By the functions on the stack, outermost first: the user's own, if it has any.
    device_ns: BTreeMap<Vec<String>, Operations>,
    /// Of the launches that no span was open for.
    unannotated_ns: u64,
}

fn total(operations: &Operations) -> u64 {
    operations.values().copied().fold(0, u64::saturating_add)
}

impl Launches {
    pub fn add(&mut self, stack: &Stack) {
        let Activity::Device(operation) = stack.activity else { return };
        let is_own = |call: &&Call| call.function.origin == Origin::Program;
        let has_own = stack.calls.iter().any(|call| is_own(&call));
        let calls = stack.calls.iter().filter(|call| is_own(call) || !has_own);
        let names = calls.map(|call| without_closures(&call.function.name).into()).collect();
        add(
            self.device_ns.entry(names).or_default().entry(operation.into()).or_default(),
            stack.ns,
        );
        add(&mut self.unannotated_ns, if stack.spans.is_empty() { stack.ns } else { 0 });
    }

    /// Gives each launch to the innermost function that is no wrapper.
    fn by_function(&self, all_ns: u64) -> BTreeMap<&str, Operations> {
        let mut passing: BTreeMap<&String, u64> = BTreeMap::new();
        for (names, operations) in &self.device_ns {
            for name in BTreeSet::from_iter(names) {
                add(passing.entry(name).or_default(), total(operations));
            }
        }
        let is_telling = |name: &&String| (passing[name] as f64) < WRAPPER_SHARE * all_ns as f64;
        let mut functions: BTreeMap<&str, Operations> = BTreeMap::new();
        for (names, operations) in &self.device_ns {
            let Some(name) = names.iter().rfind(is_telling).or(names.last()) else { continue };
            for (operation, &ns) in operations {
                add(functions.entry(name).or_default().entry(operation.clone()).or_default(), ns);
            }
        }
        functions
    }

    pub fn write(&self, all: Times, report: &mut Document) {
        let columns = [
            Column::name("name", "function"),
            Column::time("device_ns", "device"),
            Column::new("share", "share", Unit::Share),
            Column::name("operation", "most in"),
        ];
        let mut table = Table::new("native_launches", "Device time by native function", columns);
        let functions = self.by_function(all.device_ns);
        for (&name, operations) in &functions {
            let most = operations
                .iter()
                .max_by_key(|&(_, ns)| ns)
                .map(|(name, _)| report.label(name).to_string());
            let share = Cell::ratio(total(operations) as f64, all.device_ns as f64);
            table.push([name.into(), total(operations).into(), share, most.into()]);
        }
        report.tables.push(table.sorted_by("device_ns").showing(8));

        // Where spans have most of the device time, other findings name them.
        let first = functions.iter().map(|(name, it)| (total(it), name)).max();
        if let Some((ns, name)) = first.filter(|_| self.unannotated_ns > all.device_ns / 2) {
            let share = ns as f64 / all.device_ns as f64;
            let text = format!("`{name}` launches {} of the device time.", Unit::percent(share));
            report.finding("hot_launcher", share, text);
        }
    }
}
