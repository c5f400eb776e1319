//! The figures that `diff` compares, so that a saved report can be a baseline.

use crate::document::{Column, Document, Table};
use crate::report::section::{Reading, Section, Totals};
use crate::results::{Part, Preemption, Results, Spread};

#[derive(Default)]
pub struct Baseline {
    /// Of the process that lost most.
    preemption: Option<Preemption>,
}

impl Section for Baseline {
    fn begin(&mut self, reading: &Reading) {
        let amounts = ["cpu_time", "involuntary_switches"].map(|name| reading.usage(name));
        let [Some(cpu_ns), Some(switches)] = amounts else { return };
        let recorded_ns = reading.process.end.since(reading.process.start);
        let wall_ns = reading.usage("wall_time").map_or(recorded_ns, |ns| ns as u64);
        let own = Preemption { wall_ns, cpu_ns: cpu_ns as u64, switches: switches as u64 };
        self.preemption =
            self.preemption.into_iter().chain([own]).max_by_key(|it| it.lost_ns() as u64);
    }

    fn results(&self, totals: &Totals, results: &mut Results) {
        (results.steady_times, results.preemption) = (totals.steady_times.rows(), self.preemption);
    }

    fn write(self: Box<Self>, totals: &Totals, report: &mut Document) {
        let mut fact = |column: Column, of: fn(Preemption) -> u64| {
            report.fact(column.data_only(), self.preemption.map(of));
        };
        fact(Column::time("preempted_wall_ns", "wall"), |it| it.wall_ns);
        fact(Column::time("preempted_cpu_ns", "CPU"), |it| it.cpu_ns);
        fact(Column::count("preempted_switches", "switches"), |it| it.switches);
        let columns = [
            Column::name("name", "name"),
            Column::text("kind", "kind"),
            Column::count("calls", "calls"),
            Column::time("total_ns", "total"),
            Column::time("core_wait_ns", "waits for a core").if_room(),
            Column::count("start_up_calls", "in start-up").if_room(),
            Column::count("held_calls", "held by the GPU").if_room(),
            Column::count("interrupted_calls", "interrupted").if_room(),
            Column::text("parts", "parts").data_only(),
        ];
        let title = "Times after the start-up, less waits";
        let mut table =
            Table::new("steady_times", title, columns.into_iter().chain(Spread::columns()));
        for it in totals.steady_times.rows() {
            let row = [
                it.name.into(),
                it.kind.key().into(),
                it.calls.into(),
                it.total_ns.into(),
                it.core_wait_ns.into(),
                it.start_up_calls.into(),
                it.held_calls.into(),
                it.interrupted_calls.into(),
                Part::list(&it.parts).into(),
            ];
            table.push(row.into_iter().chain(Spread::cells(it.spread)));
        }
        report.tables.push(table.showing(0));
    }
}
