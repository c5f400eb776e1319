//! The table of native functions.

use super::LEAST_FOR_FINDING_NS;
use super::advice::without_closures;
use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::calls::add;
use crate::report::native::{Stack, Times, is_of_program};
use crate::results::Sampled;
use rocinstr_core::format::samples::Function;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// By name, over all processes.
#[derive(Default)]
pub struct Functions {
    rows: FxHashMap<String, Row>,
    stacks: u64,
}

#[derive(Default)]
struct Row {
    /// With callees.
    total: Times,
    /// As `perf` counts it: what is inlined belongs to the function that holds its code.
    self_ns: u64,
    /// While it was the innermost function that is shown, inlined or not.
    own_ns: u64,
    /// For a function of the runtime's, such as `memcpy`: its self time by the innermost of the
    /// program's functions, or else of a library's. The name is empty where there is neither.
    on_behalf_of: BTreeMap<String, u64>,
    source: Source,
    image: String,
    /// The last stack that added to `total`, so that recursion counts once.
    last_stack: u64,
}

impl Row {
    /// A sentence on what to change, for a function that the user cannot.
    fn whose_it_is(&self, own_name: &str) -> Option<String> {
        let share = |ns: u64| Unit::percent(ns as f64 / self.self_ns as f64);
        let named =
            self.on_behalf_of.iter().filter(|(name, _)| !["", own_name].contains(&&***name));
        let (caller, &ns) = named.max_by_key(|(_, ns)| **ns)?;
        let outside = self.on_behalf_of.get("").filter(|outside| **outside > ns);
        let rest = outside.map(|ns| format!(", and {} is outside the program", share(*ns)));
        Some(format!(" Of that, {} is for `{caller}`{}.", share(ns), rest.unwrap_or_default()))
    }
}

/// Where a function starts, or if it is only ever inlined, the first of its lines that was seen.
#[derive(Default)]
pub struct Source(Option<(u32, String)>);

impl Source {
    pub fn note(&mut self, function: &Function, line: u32) {
        let line = if function.line > 0 { function.line } else { line };
        if line > 0 && self.0.as_ref().is_none_or(|(first, _)| line < *first) {
            self.0 = Some((line, function.file.clone()));
        }
    }

    pub fn cell(&self) -> Cell {
        self.0.as_ref().map(|(line, file)| format!("{file}:{line}")).into()
    }
}

impl Functions {
    fn row(&mut self, function: &Function) -> &mut Row {
        if !self.rows.contains_key(&function.name) {
            let row = Row { image: function.image.clone(), ..Row::default() };
            self.rows.insert(function.name.clone(), row);
        }
        self.rows.get_mut(&function.name).expect("it has just been added")
    }

    pub fn add(&mut self, stack: &Stack) {
        self.stacks += 1;
        let (times, number) = (stack.times(), self.stacks);
        for call in &stack.calls {
            let row = self.row(call.function);
            row.source.note(call.function, call.line);
            if std::mem::replace(&mut row.last_stack, number) != number {
                row.total.add(times);
            }
        }
        if let Some(leaf) = stack.leaf().filter(|_| times.running_ns > 0) {
            let row = self.row(leaf);
            add(&mut row.self_ns, times.running_ns);
            if leaf.origin.is_hidden() {
                let mut callers = stack.calls.iter().map(|call| call.function);
                let caller = callers.rfind(|it| is_of_program(it)).or(stack.innermost());
                let name = caller.map_or("", |it| without_closures(&it.name));
                add(row.on_behalf_of.entry(name.into()).or_default(), times.running_ns);
            }
        }
        stack.innermost().inspect(|it| add(&mut self.row(it).own_ns, times.running_ns));
    }

    fn sorted(&self) -> Vec<(&String, &Row)> {
        let weight = |row: &Row| (row.self_ns, row.total.device_ns, row.total.running_ns);
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by(|a, b| weight(b.1).cmp(&weight(a.1)).then(a.0.cmp(b.0)));
        rows
    }

    pub fn results(&self) -> Vec<Sampled> {
        let typed = |(name, row): (&String, &Row)| Sampled {
            name: name.clone(),
            self_ns: row.self_ns,
            total_ns: row.total.running_ns,
            blocked_ns: row.total.blocked_ns,
            device_ns: row.total.device_ns,
        };
        self.sorted().into_iter().map(typed).collect()
    }

    pub fn write(&self, all: Times, report: &mut Document) {
        let columns = [
            Column::name("name", "function"),
            Column::time("self_ns", "self"),
            Column::new("share", "of running", Unit::Share),
            Column::time("total_ns", "total"),
            Column::time("blocked_ns", "blocked").if_room(),
            Column::time("device_ns", "device").if_room(),
            Column::time("own_ns", "own").data_only(),
            Column::name("source", "source").data_only(),
            Column::name("image", "image").data_only(),
        ];
        let (mut table, rows) =
            (Table::new("samples", "Native functions, sampled", columns), self.sorted());
        for (name, row) in &rows {
            table.push([
                name.as_str().into(),
                row.self_ns.into(),
                Cell::ratio(row.self_ns as f64, all.running_ns as f64),
                row.total.running_ns.into(),
                row.total.blocked_ns.into(),
                row.total.device_ns.into(),
                row.own_ns.into(),
                row.source.cell(),
                row.image.as_str().into(),
            ]);
        }
        let busy = rows.iter().filter(|(_, row)| row.self_ns > 0 || row.total.device_ns > 0);
        report.tables.push(table.showing(busy.count().min(10)));

        let Some((name, row)) = rows.first().filter(|_| all.running_ns >= LEAST_FOR_FINDING_NS)
        else {
            return;
        };
        let share = row.self_ns as f64 / all.running_ns as f64;
        if share >= 0.1 {
            let text = format!("`{name}` has {} of the CPU samples.", Unit::percent(share))
                + &row.whose_it_is(name).unwrap_or_default();
            // Where a device does the work, the host's hottest function may hold nothing up.
            report.finding(
                "hot_function",
                if all.device_ns > 0 { share / 4.0 } else { share },
                text,
            );
        }
    }
}
