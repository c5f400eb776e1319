//! Runs of awkward shapes, in both formats that Perfetto loads.

use crate::script::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::Ticks;
use rocinstr_core::writer::Thread;
use rocinstr_tests::{Sandbox, Trace};

fn in_both_formats(sandbox: &Sandbox) -> [Trace; 2] {
    ["x.pftrace", "x.json"].map(|name| {
        sandbox.cli_text(&["convert", "-o", name]);
        Trace::load(&sandbox.path().join(name))
    })
}

fn descend(it: &mut Script, levels: u32) {
    it.call("descend", |it| {
        it.now += 1000;
        if levels > 1 {
            descend(it, levels - 1);
        } else {
            it.kernel(0, "deepest", 500);
            let mark = it.site(SiteKind::Mark, "bottom");
            it.lane.mark(mark, &[], Ticks(it.now));
        }
        it.now += 1000;
    });
}

#[test]
fn calls_too_deep_for_perfetto_are_folded_and_the_outer_ones_stay_true() {
    let sandbox = recorded(|it| {
        it.call("main", |it| {
            descend(it, 600);
            descend(it, 499);
            it.leaf("afterwards", 50 * MS);
        })
    });
    for mut trace in in_both_formats(&sandbox) {
        let outer = "select depth, name, dur from slice where depth < 2 and dur != 0 and name != 'deepest' order by ts, depth";
        assert_eq!(
            trace.rows(outer),
            ["0|main|52198000", "1|descend|1200000", "1|descend|998000", "1|afterwards|50000000"]
        );
        let folded = "select depth, dur, int_value from slice join args using (arg_set_id) where key glob '*.folded_calls'";
        assert_eq!(trace.rows(folded), ["499|204000|101"]);
        let remark = "select name, int_value from slice join args using (arg_set_id) where key glob '*.count'";
        assert_eq!(trace.rows(remark), ["folded: calls more than 500 levels deep|101"]);
        assert_eq!(trace.number("select count(*) from slice where name = 'bottom'"), 2);
        assert_eq!(trace.number("select count(*) from flow"), 2);
    }
}

#[test]
fn what_has_no_name_loads_without_an_error() {
    let sandbox = recorded(|it| {
        it.lane = it.journal.lane(Thread::new(PID + 1, ""), Ticks(0)).unwrap();
        it.call("", |it| {
            it.leaf("work", MS);
            it.kernel(0, "", MS);
            it.counter("", 1.0);
        });
    });
    for mut trace in in_both_formats(&sandbox) {
        let work = "select tid, dur from slice join thread_track track on track.id = track_id join thread using (utid) where slice.name = 'work'";
        assert_eq!(trace.rows(work), ["101|1000000"]);
    }
}
