//! Hardware counters on AMD's real HIP and HSA runtimes, with stand-ins for the driver and for
//! rocprofiler-sdk. No GPU code runs, so the values are the stand-in's.

use std::process::Command;

use rocinstr_core::format::OperationKind::{Copy, Kernel};
use rocinstr_tests::counting::checks::{Program, counted_and_timed, totals};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::sdk::{self, Release};

const KERNELS: &str = r#"
#include <hip/hip_runtime.h>
extern "C" __global__ void add() {}
extern "C" __global__ void multiply_add() {}
"#;

fn program(release: Option<Release>) -> Program {
    let prepare = move |command: &mut Command| {
        rocinstr_rig::attach(command).env("CODE_OBJECT", rocinstr_rig::code_object(KERNELS));
        command.env("ROCM_PATH", "/nonexistent");
        release.map(|release| sdk::attach(command, release));
    };
    Program {
        name: "hip_counting",
        wave: 64,
        waves_counter: "SQ_WAVES",
        prepare: Box::new(prepare),
    }
}

fn newest() -> Program {
    program(Some(Release::V1))
}

rocinstr_tests::counter_tests!(Some(newest()));

mod release_0_4 {
    rocinstr_tests::counter_tests!(Some(super::program(Some(super::Release::V0_4)));
        a_bounded_sample_is_counted_and_kept_out_of_the_times a_large_set_is_split_over_launches);
}

mod release_0_5 {
    rocinstr_tests::counter_tests!(Some(super::program(Some(super::Release::V0_5)));
        a_bounded_sample_is_counted_and_kept_out_of_the_times a_large_set_is_split_over_launches);
}

#[test]
fn a_hip_index_means_the_same_card_and_values_keep_their_dimensions() {
    let gfx942 = "gfx942
die[8] × shader_engine[4] × instance[1] = 40, by die [8.0, 8.0, 4.0, 4.0, 4.0, 4.0, 4.0, 4.0]
die[8] × instance[1] = 1007, by die [1000.0, 1001.0, 1002.0, 1003.0, 1004.0, 1005.0, 1006.0, 1007.0]
";
    let gfx90a = "gfx90a
die[1] × shader_engine[8] × instance[1] = 40, by die [40.0]
die[1] × instance[1] = 1000, by die [1000.0]
";
    for (variable, value, expected) in [
        ("ROCINSTR_MODE", "timeline", gfx942),
        ("ROCINSTR_MODE", "off", gfx942),
        ("HIP_VISIBLE_DEVICES", "1", gfx90a),
        ("ROCR_VISIBLE_DEVICES", "1", gfx90a),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let output =
            newest().command("units").env(variable, value).current_dir(&folder).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{variable}: {output:?}");
    }
}

#[test]
fn hsa_goes_on_recording_and_each_device_has_its_own_values() {
    let run = Recording::of(newest().command("both_devices").env("ROCINSTR_COUNTERS", "SQ_WAVES"));
    let seen = totals(&run, "add", "SQ_WAVES").into_iter();
    let seen: Vec<_> = seen
        .map(|it| (run.process.device(it.device).unwrap().index, it.value, it.units.values.len()))
        .collect();
    assert_eq!(seen, [(0, 256.0, 32), (1, 256.0, 8)]);
    assert_eq!(counted_and_timed(&run, "add"), (8, 8));
    assert!(!run.work(Copy).is_empty());
    // The rig's time for the kernel, not that of the barrier that the SDK puts behind it.
    for work in run.work_in(Kernel, "add") {
        assert!(work.end.since(work.start).abs_diff(100_000) < 2_000, "{work:?}");
    }
}

#[test]
fn few_launches_run_alone_and_a_rare_kernel_is_still_counted() {
    let ran_alone = |run: &Recording| -> u32 {
        run.messages("ran alone")[0].split(' ').nth(1).unwrap().parse().unwrap()
    };
    let run = Recording::of(newest().command("long").env("ROCINSTR_COUNTERS", "waves"));
    let mut readings: Vec<_> =
        totals(&run, "step", "waves").iter().map(|it| (it.value, it.readings)).collect();
    // Which of the two kernels is counted first depends on timing.
    readings.sort_by(|a, b| b.0.total_cmp(&a.0));
    assert_eq!(readings, [(256.0, 4), (32.0, 4)]);
    assert!(ran_alone(&run) < 100, "{}", ran_alone(&run));
    assert_eq!(ran_alone(&Recording::of(&mut newest().command("long"))), 0);
}

#[test]
fn without_the_sdk_one_message_says_so_and_kernels_are_timed() {
    let run = Recording::of(&mut program(None).command("sample"));
    assert_eq!(run.messages("librocprofiler-sdk was not found").len(), 1, "{:?}", run.output);
    assert_eq!(counted_and_timed(&run, "counted_add"), (0, 23));
}

#[test]
fn values_reach_the_report_perfetto_and_rocpd() {
    let run =
        Recording::of(newest().command("sample").env("ROCINSTR_COUNTERS", "SQ_INSTS_VALU_ADD_F64"));
    let report = run.sandbox.report();
    let row = &report["hardware_counters"][0];
    let cells =
        ["kernel", "function", "name", "value", "from_launches"].map(|key| row[key].to_string());
    assert_eq!(cells.join(" "), r#""add" "counted_add" "waves" 256.0 "0-3""#);
    assert!(
        report["findings"]
            .to_string()
            .contains("`SQ_INSTS_VALU_ADD_F64` read zero on every launch")
    );

    run.sandbox.cli_text(&["convert", "-o", "run.db"]);
    let database = rusqlite::Connection::open(run.sandbox.path().join("run.db")).unwrap();
    let in_rocpd = "select count(*) from counters_collection \
                    where kernel_name = 'add' and counter_name = 'waves' and value = 256";
    assert_eq!(database.query_row(in_rocpd, [], |row| row.get(0)), Ok(4));

    let mut trace = run.sandbox.trace(&[]);
    let on_track = "select count(*) from counter c join counter_track t on c.track_id = t.id \
                    where t.name = 'waves of add' and c.value = 256";
    let on_slices = "select count(*) from slice where extract_arg(arg_set_id, 'debug.counted') \
                     and extract_arg(arg_set_id, 'debug.waves') = 256";
    assert_eq!([on_track, on_slices].map(|query| trace.number(query)), [4, 4]);
}

#[test]
fn the_self_test_checks_the_waves_on_each_card() {
    let output = newest().other("cli", ["doctor", "--self-test"]).output().unwrap();
    let text =
        String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ");
    let (_, with_counters) = text.split_once("with counters").expect(&text);
    for gpu in 0..2 {
        for check in ["waves SQ_WAVES reads 2018 for 2018", "count 1000 of 1000", "clock 5 of 5"] {
            assert!(with_counters.contains(&format!("ok GPU {gpu} {check}")), "{output:?}");
        }
    }
}
