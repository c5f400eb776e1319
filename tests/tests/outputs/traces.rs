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

/// Every slice and counter with its track's name, and the names at the ends of every arrow.
fn picture(trace: &mut Trace) -> [Vec<String>; 4] {
    [
        "select name, dur from slice order by 1, 2",
        "select distinct ifnull(thread.name, track.name) from slice join track on track.id = track_id
         left join thread_track own on own.id = track_id
         left join thread on thread.utid = own.utid where slice.category = 'kernel'",
        "select replace(replace(name, ' value', ''), 'GPU 0 counters: ', '') as track, cast(value as int)
         from counter join counter_track t on t.id = track_id order by 1, ts",
        "select a.name || ' > ' || b.name as arrow from flow
         join slice a on a.id = slice_out join slice b on b.id = slice_in order by 1",
    ]
    .map(|query| trace.rows(query))
}

#[test]
fn both_formats_show_the_same_things_under_the_same_names() {
    let sandbox = recorded(|it| {
        it.call("step", |it| {
            it.memory(false, 0x1000, 300);
            it.memory(false, 0x2000, 50);
            it.memory(true, 0x3000, 7);
            it.memory(true, 0x1000, 300);
            it.counted_kernel("gemm", 900, &[("SQ_WAVES", [3.0, 4.0])]);
            it.now += 2000;
        });
        it.journal.lose("kernels of the test", 2);
    });
    let [perfetto, chrome] = in_both_formats(&sandbox).map(|mut trace| picture(&mut trace));
    assert_eq!(perfetto, chrome);
    let [slices, queues, counters, arrows] = perfetto;
    assert_eq!(slices, ["dropped: kernels of the test|0", "gemm|900", "launch|0", "step|2040"]);
    assert_eq!(queues, ["GPU 0 stream 0"]);
    assert_eq!(
        counters,
        [
            "GPU 0 memory|300",
            "GPU 0 memory|350",
            "GPU 0 memory|350",
            "GPU 0 memory|50",
            "SQ_WAVES of gemm|7"
        ]
    );
    assert_eq!(arrows, ["launch > gemm"]);
}

#[test]
fn every_format_says_that_summary_mode_kept_no_timeline() {
    let sandbox = Sandbox::default();
    let run = sandbox.path().join("rocinstr-out/run");
    record(&run, in_summary_mode(), |it| (0..3).for_each(|_| it.leaf("step", MS)));
    for mut trace in in_both_formats(&sandbox) {
        let remark = "select name, int_value from slice join args using (arg_set_id) where key glob '*.count'";
        assert_eq!(trace.rows(remark), ["summary mode keeps no timeline|3"]);
    }
    sandbox.cli_text(&["convert", "-o", "x.db"]);
    let dropped = columns(&report(&sandbox, &["x.db"]), "losses", "reason count");
    assert_eq!(dropped, ["spans of which summary mode kept only the totals|3"]);
}

/// Perfetto opens a process only if nothing else is listed, as a clock would be; and it leaves
/// every group inside the process folded.
#[test]
fn perfetto_has_no_reason_to_fold_the_gpus_tracks_away() {
    let sandbox = recorded(|it| {
        it.call("step", |it| (0..2).for_each(|stream| it.kernel(stream, "gemm", MS)));
        it.memory(false, 0x1000, 300);
    });
    let mut trace = sandbox.trace(&[]);
    assert_eq!(trace.number("select count(*) from clock_snapshot"), 0);
    let in_sight = "select name from track where name glob 'GPU*' and parent_id is null order by 1";
    assert_eq!(trace.rows(in_sight), ["GPU 0 memory", "GPU 0 stream 0", "GPU 0 stream 1"]);
}
