//! Splits the tables `functions` and `kernels` by a field's value, or `kernels` by launch shape.

mod values;

use super::calls::add;
use super::distribution::Distribution;
use super::section::Reading;
use crate::Error;
use crate::document::{Cell, Column, Document, Table, Unit, configuration};
use crate::results::Spread;
use rocinstr_core::format::{Id, OperationKind};
use rocinstr_core::reader::{
    Begin, Ending, Lengthened, Owner, PathId, Sink, Slice, Task, Thread, Work,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use values::{Calls, Parts};

/// What to split a report's rows by.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// The value of a field, which holds for the span that has it and for all inside that.
    Field(String),
    /// A kernel's grid and block.
    Shape,
}

#[derive(Default)]
struct Row {
    count: u64,
    total_ns: u64,
    self_ns: u64,
    device_ns: u64,
    waiting_ns: u64,
    /// The sum of the durations. It wraps, since one may be taken back before it is added.
    finished_ns: u64,
    durations: Distribution,
}

/// A value or a shape, as an index into [`Parts`]; `None` for what is in no span with the field.
type Part = Option<u32>;

pub struct Split {
    by: By,
    parts: Parts,
    /// The fields that the run has, for when the one asked for is not among them.
    known_fields: Vec<String>,
    functions: FxHashMap<(usize, Part), Row>,
    kernel_names: BTreeMap<String, usize>,
    kernels: FxHashMap<(usize, Part), Row>,
}

impl Split {
    pub fn new(by: By) -> Self {
        let (parts, known_fields, functions, kernel_names, kernels) = Default::default();
        Self { by, parts, known_fields, functions, kernel_names, kernels }
    }

    pub fn add_process(&mut self, reading: &Reading) -> Result<(), Error> {
        let Reading { process, cut, progress, .. } = reading;
        if !process.was_ever(rocinstr_core::format::Mode::keeps_events) {
            return Err(Error::NothingToSplit);
        }
        let names =
            process.sites.iter().flat_map(|site| (0..).map_while(|index| site.fields.get(index)));
        self.known_fields.extend(names.map(str::to_owned));
        self.known_fields.sort();
        self.known_fields.dedup();
        let calls = match &self.by {
            By::Field(field) => Some(Calls::read(reading, field, &mut self.parts)?),
            By::Shape => None,
        };
        let (callees_ns, operations, shapes) = Default::default();
        progress.expect_pass(process);
        process.replay(
            cut,
            &mut Pass { split: self, reading, calls, callees_ns, operations, shapes },
        )?;
        Ok(())
    }

    /// Puts its tables in the place of the whole ones.
    pub fn write(
        self,
        functions: &super::calls::Calls,
        report: &mut Document,
    ) -> Result<(), Error> {
        let heading = match &self.by {
            By::Field(name) if !self.known_fields.contains(name) => {
                return Err(Error::NoField { name: name.clone(), known: self.known_fields });
            }
            By::Field(name) => name.clone(),
            By::Shape => "grid × block".into(),
        };
        let by = || Column::new("by", heading.clone(), Unit::Name);
        let kernel_names: FxHashMap<_, _> =
            self.kernel_names.iter().map(|(name, index)| (*index, name)).collect();
        let rows = |rows: &'_ FxHashMap<(usize, Part), Row>| {
            let mut keys: Vec<_> = rows.keys().copied().collect();
            keys.sort_unstable();
            keys
        };
        let part = |part: Part| Cell::from(part.map(|index| self.parts.name(index)));
        let mean = |it: &Row, spread: Option<Spread>| {
            Cell::from(spread.map(|spread| it.finished_ns / spread.samples))
        };

        let columns = [
            Column::name("name", "kernel"),
            by(),
            Column::count("launches", "launches"),
            Column::time("device_ns", "device"),
            Column::new("device_share", "share", Unit::Share).if_room(),
            Column::time("mean_ns", "mean").if_room(),
        ];
        let mut kernels =
            Table::new("kernels", "Kernels", columns.into_iter().chain(Spread::columns()));
        for key in rows(&self.kernels) {
            let (it, name) = (&self.kernels[&key], kernel_names[&key.0].as_str());
            let (spread, share) = (
                it.durations.spread(),
                Cell::ratio(it.device_ns as f64, functions.device_ns as f64),
            );
            let row = [
                name.into(),
                part(key.1),
                it.count.into(),
                it.device_ns.into(),
                share,
                mean(it, spread),
            ];
            kernels.push(row.into_iter().chain(Spread::cells(spread)));
        }
        report.replace_table(kernels.sorted_by("device_ns").showing(30));

        if self.by != By::Shape {
            let columns = [
                Column::name("name", "function"),
                by(),
                Column::count("calls", "calls"),
                Column::time("total_ns", "total"),
                Column::time("self_ns", "self"),
                Column::time("device_ns", "device"),
                Column::time("waiting_ns", "waiting").if_room(),
                Column::time("mean_ns", "mean").if_room(),
            ];
            let mut table =
                Table::new("functions", "Functions", columns.into_iter().chain(Spread::columns()));
            let mut keys = rows(&self.functions);
            keys.sort_by_key(|key| {
                std::cmp::Reverse(self.functions[key].total_ns.max(self.functions[key].finished_ns))
            });
            for key in keys {
                let (it, name) = (&self.functions[&key], functions.functions[key.0].name.as_str());
                let (spread, times) = (
                    it.durations.spread(),
                    [it.count, it.total_ns, it.self_ns, it.device_ns, it.waiting_ns],
                );
                let row = [name.into(), part(key.1)].into_iter().chain(times.map(Cell::from));
                table.push(row.chain([mean(it, spread)]).chain(Spread::cells(spread)));
            }
            report.replace_table(table.showing(30));
        }
        let by = if let By::Field(name) = &self.by { name } else { "shape" };
        report.fact(Column::text("split_by", "split by"), by);
        Ok(())
    }
}

impl Row {
    fn add_duration(&mut self, ns: u64) {
        self.finished_ns = self.finished_ns.wrapping_add(ns);
        self.durations.add(ns);
    }
}

struct Pass<'a> {
    split: &'a mut Split,
    reading: &'a Reading<'a>,
    /// `None` when splitting by shape.
    calls: Option<Calls>,
    /// For each lane and each of its open slices, the time in callees so far.
    callees_ns: Vec<Vec<u64>>,
    /// The index of each operation's name, if it is a kernel.
    operations: FxHashMap<Id, Option<usize>>,
    shapes: FxHashMap<([u32; 3], [u32; 3]), u32>,
}

impl Pass<'_> {
    /// The row of an annotated path, for the call that was running on a thread at a time.
    fn row(&mut self, path: PathId, tid: u32, at: u64) -> Option<&mut Row> {
        let (tree, part) = (self.reading.calls, self.calls.as_ref()?.part(path, tid, at));
        let function = tree.nodes[tree.kept_node(path)?].function;
        tree.functions[function]
            .is_annotation()
            .then(|| self.split.functions.entry((function, part)).or_default())
    }
}

impl Sink for Pass<'_> {
    fn begin(&mut self, thread: &Thread, _: &Begin) {
        self.callees_ns.resize(self.callees_ns.len().max(thread.lane + 1), Vec::new());
        self.callees_ns[thread.lane].push(0);
    }

    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let (open, length) = (&mut self.callees_ns[thread.lane], slice.end.since(slice.start));
        let own = length.saturating_sub(open.pop().unwrap_or(0));
        open.last_mut().into_iter().for_each(|caller| add(caller, length));
        let is_inner = self.reading.process.path(slice.path).recursive;
        let Some(row) = self.row(slice.path, thread.tid, slice.start.0) else { return };
        row.count += u64::from(!slice.resumed);
        add(&mut row.self_ns, own);
        add(&mut row.total_ns, if is_inner { 0 } else { length });
        if slice.is_whole_call() {
            row.add_duration(length);
        }
    }

    fn task(&mut self, task: &Task) {
        let length = task.end.since(task.start);
        let tid = self.calls.as_ref().map_or(0, |calls| calls.first_polled_on(task));
        let Some(row) = self.row(task.path, tid, task.start.0) else { return };
        add(&mut row.waiting_ns, task.busy_ns.map_or(0, |busy| length.saturating_sub(busy)));
        if task.ending == Ending::Finished {
            row.add_duration(length);
        }
    }

    fn lengthened(&mut self, call: &Lengthened) {
        let start = call.end.0.saturating_sub(call.length_ns.unwrap_or(0));
        let Some(row) = self.row(call.path, 0, start) else { return };
        add(&mut row.waiting_ns, call.waited_ns);
        if let Some(earlier) = call.earlier_ns {
            row.durations.withdraw(earlier);
            row.finished_ns = row.finished_ns.wrapping_sub(earlier);
        }
        call.length_ns.into_iter().for_each(|length| row.add_duration(length));
    }

    fn work(&mut self, work: &Work) {
        let process = self.reading.process;
        let ns = if work.counted { 0 } else { work.end.since(work.start) };
        let launch = work.launch.and_then(|it| match it.owner {
            Owner::Path(path) => Some((path, it.tid, it.at.0)),
            _ => None,
        });
        if let Some((path, tid, at)) = launch.filter(|_| self.calls.is_some()) {
            let callers = std::iter::successors(Some(path), |path| process.path(*path).parent);
            for caller in callers.filter(|it| !process.path(*it).recursive) {
                self.row(caller, tid, at).into_iter().for_each(|row| add(&mut row.device_ns, ns));
            }
        }
        let Split { kernel_names, parts, kernels, .. } = &mut *self.split;
        let name = *self.operations.entry(work.operation).or_insert_with(|| {
            let is_kernel =
                process.operation(work.operation).is_none_or(|it| it.kind == OperationKind::Kernel);
            let next = kernel_names.len();
            is_kernel.then(|| {
                *kernel_names.entry(process.operation_name(work.operation)).or_insert(next)
            })
        });
        let Some(name) = name else { return };
        let part = match &self.calls {
            Some(calls) => launch.and_then(|(path, tid, at)| calls.part(path, tid, at)),
            None => {
                let shape = self.shapes.entry((work.grid, work.block));
                Some(*shape.or_insert_with(|| parts.index(&configuration(work.grid, work.block))))
            }
        };
        let row = kernels.entry((name, part)).or_default();
        row.count += 1;
        add(&mut row.device_ns, ns);
        if !work.counted {
            row.add_duration(ns);
        }
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.reading.progress.advance(bytes);
        ControlFlow::Continue(())
    }
}
