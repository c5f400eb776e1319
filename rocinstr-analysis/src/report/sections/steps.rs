//! The steady state: each process's step, and what the busiest one does in it.

use crate::document::{Cell, Column, Document, Table, Unit};
use crate::report::findings::{self, Subject};
use crate::report::section::{Section, Totals};
use crate::report::timeline::Phases;
use crate::results::{Limit, Results, Spread, Step, StepFunction, StepKernel};
use std::cmp::Reverse;

pub struct Steps;

/// A process's row of the table `steps`.
pub fn step(totals: &Totals, phases: &Phases) -> Option<Step> {
    let (repeats, profile) = (&phases.steady.as_ref()?.repeats, &phases.main);
    let claims = Subject::new(totals, phases, &Document::default()).claims();
    let limit = claims.iter().find_map(|claim| claim.limit);
    let busiest = profile.devices.first();
    Some(Step {
        name: repeats.name.clone(),
        process: phases.process.clone(),
        steps: repeats.steps,
        warm_up_steps: repeats.warm_up_steps,
        from_ns: repeats.window.start,
        to_ns: repeats.window.end,
        step_ns: profile.length_ns / repeats.steps,
        limit: limit.map(|(limit, _)| limit),
        gain_ns: limit.map(|(_, ns)| ns / repeats.steps),
        idle_share: busiest.map(|it| it.idle_ns() as f64 / it.length_ns().max(1) as f64),
        is_exact: profile.is_exact,
        spread: repeats.lengths.spread(),
    })
}

pub fn per_step(totals: &Totals) -> (Vec<StepFunction>, Vec<StepKernel>) {
    let Some(Phases { main, steady: Some(steady), .. }) = &totals.lead else {
        return Default::default();
    };
    let steps = steady.repeats.steps;
    let functions = main.functions.iter().map(|(&function, it)| StepFunction {
        name: totals.calls.functions[function].name.clone(),
        calls: it.calls / steps as f64,
        time: it.own.divided_by(steps),
        spread: it.durations.spread(),
    });
    let kernels = main.operations.iter().filter(|it| it.is_kernel).map(|it| StepKernel {
        name: it.name.clone(),
        launches: it.launches / steps as f64,
        device_ns: it.device_ns / steps,
        spread: it.durations.spread(),
    });
    let (mut functions, mut kernels) = (Vec::from_iter(functions), Vec::from_iter(kernels));
    functions.sort_by_key(|it| Reverse(it.parts().into_iter().max()));
    kernels.sort_by_key(|it| Reverse(it.device_ns));
    (functions, kernels)
}

fn spread_columns() -> [Column; 10] {
    Spread::columns().map(Column::data_only)
}

impl Section for Steps {
    fn results(&self, totals: &Totals, results: &mut Results) {
        results.steps = totals.steps.clone();
        (results.step_functions, results.step_kernels) = totals.per_step.clone();
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        if let Some(lead) = &totals.lead {
            findings::add(Subject::new(totals, lead, report).claims(), report);
        }
        let (functions, kernels) = &totals.per_step;
        report.tables.extend([
            step_table(totals),
            function_table(functions, totals),
            kernel_table(kernels),
        ]);
    }
}

fn step_table(totals: &Totals) -> Table {
    let process = Column::name("process", "process");
    let columns = [
        Column::name("name", "step"),
        if totals.is_of_several_processes { process } else { process.data_only() },
        Column::count("steps", "steps"),
        Column::time("step_ns", "each"),
        Column::text("limit", "limit"),
        Column::new("idle_share", "GPU idle", Unit::Share).if_room(),
        Column::count("warm_up_steps", "warm-up").if_room(),
        Column::time("from_ns", "from").if_room(),
        Column::time("to_ns", "to").if_room(),
        Column::time("gain_ns", "gain at most").data_only(),
        Column::count("is_exact", "exact").data_only(),
    ];
    let mut table =
        Table::new("steps", "Steady state", columns.into_iter().chain(spread_columns()));
    for it in &totals.steps {
        let row = [
            it.name.as_str().into(),
            it.process.as_str().into(),
            it.steps.into(),
            it.step_ns.into(),
            it.limit.map(Limit::key).into(),
            it.idle_share.into(),
            it.warm_up_steps.into(),
            it.from_ns.into(),
            it.to_ns.into(),
            it.gain_ns.into(),
            u64::from(it.is_exact).into(),
        ];
        table.push(row.into_iter().chain(Spread::cells(it.spread)));
    }
    table.showing(4)
}

fn function_table(functions: &[StepFunction], totals: &Totals) -> Table {
    let columns = [
        Column::name("name", "function"),
        Column::new("calls", "calls", Unit::Number),
        Column::time("running_ns", "running"),
        Column::time("runtime_ns", "in runtime").if_room(),
        Column::time("blocked_ns", "in syncs"),
        Column::time("queue_full_ns", "queue full*"),
        Column::time("joining_ns", "for threads*"),
        Column::time("awaiting_ns", "awaiting"),
        Column::time("device_ns", "device"),
    ];
    let title = "One steady step, by each function's own time";
    let mut table =
        Table::new("step_functions", title, columns.into_iter().chain(spread_columns()));
    for it in functions {
        let row = [it.name.as_str().into(), it.calls.into()]
            .into_iter()
            .chain(it.parts().map(Cell::from));
        table.push(row.chain(Spread::cells(it.spread)));
    }
    let is_inferred = functions.iter().any(|it| it.queue_full_ns > 0 || it.joining_ns > 0);
    let is_sampled = totals.steps.first().is_some_and(|step| !step.is_exact);
    let notes = [
        (is_inferred, "* Inferred from the timing."),
        (is_sampled, "These are estimated from a sample of the run."),
    ];
    let notes: Vec<_> =
        notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect();
    table.note = (!notes.is_empty()).then(|| notes.join(" "));
    table.showing(8)
}

fn kernel_table(kernels: &[StepKernel]) -> Table {
    let columns = [
        Column::name("name", "kernel"),
        Column::new("launches", "launches", Unit::Number),
        Column::time("device_ns", "device"),
    ];
    let mut table = Table::new(
        "step_kernels",
        "One steady step, by kernel",
        columns.into_iter().chain(Spread::columns()),
    );
    for it in kernels {
        let row = [it.name.as_str().into(), it.launches.into(), it.device_ns.into()];
        table.push(row.into_iter().chain(Spread::cells(it.spread)));
    }
    table.showing(0)
}
