//! Hardware counters on AMD's real HIP and HSA runtimes, over the stand-in for the driver, with the
//! real rocprofiler-sdk where `ROCM_PATH` has one and else a stand-in for that too. No GPU code
//! runs: waves and FLOPs follow from a launch's shape, and other values are made up.

use rocinstr_core::format::OperationKind::{Copy, Kernel};
use rocinstr_skip::{Need, has};
use rocinstr_tests::counting::amd::{program as newest, program_on, rig, with_stand_in};
use rocinstr_tests::counting::checks::{Program, counted_and_timed, totals};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::sdk::{self, Release};

rocinstr_tests::counter_tests!(Some(newest()));

mod release_0_4 {
    rocinstr_tests::counter_tests!(super::with_stand_in(Some(super::Release::V0_4));
        a_bounded_sample_is_counted_and_kept_out_of_the_times a_large_set_is_split_over_launches);
}

mod release_0_5 {
    rocinstr_tests::counter_tests!(super::with_stand_in(Some(super::Release::V0_5));
        a_bounded_sample_is_counted_and_kept_out_of_the_times a_large_set_is_split_over_launches);
}

fn on(chips: &str) -> Program {
    program_on(rig(chips), Some(Release::V1))
}

/// A scenario with `waves` counted at each annotated launch. It may lose values.
fn counting_all(scenario: &str) -> Recording {
    let mut command = newest().command(scenario);
    command.env("ROCINSTR_COUNTERS", "waves").env("ROCINSTR_COUNTER_SAMPLES", "all");
    let run = Recording::of_any(&mut command);
    assert!(run.output.status.success(), "{:?}", run.output);
    run
}

/// That `add` has this many exact readings, and that nothing ran beside a launch of it that did.
#[track_caller]
fn assert_counted_alone(run: &Recording, readings: u64) {
    let totals = totals(run, "add", "waves");
    let read = totals.iter().map(|total| total.readings).sum::<u64>();
    assert_eq!(read, readings, "{:?}", run.output);
    assert!(totals.iter().all(|total| (total.min, total.max) == (256.0, 256.0)), "{totals:?}");
    let kernels = run.work(Kernel);
    for counted in run.work_in(Kernel, "add").iter().filter(|work| work.counted) {
        // The two come through different clocks, which agree to a few microseconds.
        let overlap = |other: &&rocinstr_core::reader::Work| {
            other.end.min(counted.end).since(other.start.max(counted.start)) > 20_000
        };
        assert_eq!(kernels.iter().filter(overlap).count(), 1, "{counted:?}");
    }
}

#[test]
fn counting_starts_behind_kernels_and_copies_that_are_in_flight() {
    for (scenario, readings, others) in
        [("in_flight", 1, 40), ("synced", 1, 40), ("behind_copy", 4, 3)]
    {
        let run = counting_all(scenario);
        assert_counted_alone(&run, readings);
        assert_eq!(
            (run.work(Kernel).len() as u64, &*run.process.losses),
            (readings + others, &[][..])
        );
    }
}

#[test]
fn threads_count_on_streams_of_their_own() {
    let run = counting_all("crowd");
    assert_counted_alone(&run, 100);
    assert_eq!((run.work(Kernel).len(), &*run.process.losses), (200, &[][..]));
}

#[test]
fn a_session_can_be_opened_while_the_device_is_busy() {
    let run = Recording::of(&mut newest().command("late_session"));
    assert_eq!(String::from_utf8_lossy(&run.output.stdout), "256\n".repeat(10));
    assert_counted_alone(&run, 10);
}

#[test]
fn kernels_that_are_not_counted_run_at_the_same_time() {
    let run = counting_all("peers");
    assert_counted_alone(&run, 4);
    assert_eq!((counted_and_timed(&run, "peers"), &*run.process.losses), ((0, 8), &[][..]));
}

#[test]
fn a_launch_that_cannot_be_alone_runs_uncounted_and_says_so() {
    for (scenario, reason) in [
        ("between_peers", "a kernel of another stream did not end"),
        ("counted_peer", "it did not end while other streams waited"),
    ] {
        let run = counting_all(scenario);
        assert_eq!(run.messages(reason).len(), 1, "{:?}", run.output);
        let losses = format!("{:?}", run.process.losses);
        assert!(run.process.losses.len() == 1 && losses.contains("counters could not be read"));
        assert_eq!(run.process.counted().count(), 1);
        assert_counted_alone(&run, 1);
    }
}

#[test]
fn launches_that_are_still_queued_at_exit_are_counted_as_lost() {
    let run = counting_all("exit_in_flight");
    let lost: u64 = run.process.losses.iter().map(|loss| loss.count).sum();
    assert!(lost > 0 && run.work(Kernel).len() as u64 + lost >= 5, "{:?}", run.process.losses);
}

#[test]
fn any_list_of_listed_counters_is_counted_or_refused() {
    // With `accumulate`, seven of the SQ block's eight slots are too many; gfx12 has 8, not 16.
    let lists = [
        ("gfx942", "compute occupancy MeanOccupancyPerCU"),
        (
            "gfx90a",
            "SQ_WAVES SQ_INSTS SQ_INSTS_VALU SQ_INSTS_VALU_ADD_F32 SQ_INSTS_VALU_MUL_F32 \
             SQ_INSTS_VALU_FMA_F32 SQ_INSTS_VALU_ADD_F64 MeanOccupancyPerCU",
        ),
        ("gfx1100", "LDSBankConflict LdsLatency MeanOccupancyPerActiveCU SFetchInsts"),
        (
            "gfx1201",
            "SQ_BUSY_CYCLES SQ_INSTS_FLAT SQ_INSTS_LDS SQ_INSTS_SALU SQ_INSTS_SMEM SQ_INSTS_VALU \
             SQ_WAIT_ANY SQ_WAVES SQ_WAVE_CYCLES",
        ),
    ];
    for (chip, list) in lists.into_iter().take(if sdk::is_real() { 4 } else { 2 }) {
        let run = Recording::of_any(on(chip).command("lists").arg(list));
        assert!(run.output.status.success(), "{chip}: {:?}", run.output);
        let outcomes = String::from_utf8_lossy(&run.output.stdout).into_owned();
        let (read, asked) = outcomes.lines().next().unwrap().split_once(" of ").unwrap();
        assert_eq!(read, asked, "{chip}: {:?}", run.output);
    }
}

fn units(program: &Program, variable: &str, value: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let output =
        program.command("units").env(variable, value).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn values_keep_their_dimensions() {
    let gfx942 = "gfx942
die[8] × shader_engine[4] × instance[1] = 40, by die [8, 8, 4, 4, 4, 4, 4, 4]
die[8] × instance[1] = 1070000, by die [1000000, 1010000, 1020000, 1030000, 1040000, 1050000, 1060000, 1070000]
";
    for mode in ["timeline", "off"] {
        assert_eq!(units(&newest(), "ROCINSTR_MODE", mode), gfx942);
    }
    if has(Need::RocprofilerSdk, sdk::is_real()) {
        // The rig deals 80 waves to 48 units in order, which AMD's labels would scatter.
        let waves = "shader_engine[6] × shader_array[2] × wgp[4] = 80, by shader_engine [16, 16, 16, 16, 8, 8]";
        assert_eq!(units(&on("gfx1100"), "ROCINSTR_MODE", "off").lines().nth(1), Some(waves));
    }
}

#[test]
fn a_hip_index_means_the_same_card() {
    for (variable, value, chip) in [
        ("HIP_VISIBLE_DEVICES", "0", "gfx942"),
        ("HIP_VISIBLE_DEVICES", "1", "gfx90a"),
        ("ROCR_VISIBLE_DEVICES", "1", "gfx90a"),
    ] {
        let seen = units(&on("gfx942,gfx90a"), variable, value);
        assert!(seen.starts_with(chip) && seen.contains(" = 40, "), "{variable}: {seen}");
    }
}

#[test]
fn an_sdk_that_confuses_unlike_cards_counts_on_the_first_alone() {
    let mut command = program_on(rig("gfx942,gfx90a"), Some(Release::V0_5)).command("both_devices");
    let run = Recording::of(command.env("ROCINSTR_COUNTERS", "SQ_WAVES"));
    let seen: Vec<_> = totals(&run, "add", "SQ_WAVES").iter().map(|it| it.value).collect();
    // A real SDK from 1.1 on counts on both.
    let is_refused = run.messages("counts on one kind of GPU").len() == 1;
    assert!(is_refused || sdk::is_real());
    assert_eq!(seen, vec![256.0; 2 - usize::from(is_refused)]);
}

#[test]
fn hsa_goes_on_recording_and_each_device_has_its_own_values() {
    let run = Recording::of(newest().command("both_devices").env("ROCINSTR_COUNTERS", "SQ_WAVES"));
    let seen = totals(&run, "add", "SQ_WAVES").into_iter();
    let seen: Vec<_> = seen
        .map(|it| (run.process.device(it.device).unwrap().index, it.value, it.units.values.len()))
        .collect();
    assert_eq!(seen, [(0, 256.0, 32), (1, 256.0, if sdk::is_real() { 32 } else { 8 })]);
    assert_eq!(counted_and_timed(&run, "add"), (8, 8));
    assert!(!run.work(Copy).is_empty());
    // The rig's time for the kernel, not that of the barrier that the SDK puts behind it.
    for work in run.work_in(Kernel, "add") {
        assert!(work.end.since(work.start).abs_diff(100_000) < 2_000, "{work:?}");
    }
}

#[test]
fn only_the_sample_runs_alone_and_a_rare_kernel_is_in_it() {
    let run = Recording::of(newest().command("long").env("ROCINSTR_COUNTERS", "waves"));
    let readings: Vec<_> =
        totals(&run, "step", "waves").iter().map(|it| (it.value, it.readings)).collect();
    assert_eq!(readings, [(256.0, 4), (32.0, 4)]);
    assert_eq!(counted_and_timed(&run, "step"), (8, 542));
    assert!(sdk::is_real() || run.messages("saw 8 kernels, of which 8 ran alone").len() == 1);
}

#[test]
fn without_the_sdk_one_message_says_so_and_kernels_are_timed() {
    let Some(program) = with_stand_in(None) else { return };
    let run = Recording::of(&mut program.command("sample"));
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

#[test]
fn the_hip_example_reports_its_roofline_counters_by_function() {
    let (example, rig) = rocinstr_tests::hip_example();
    let mut command = std::process::Command::new(example);
    sdk::attach(rig.attach(&mut command), Release::V1).env("ROCINSTR_COUNTERS", "roofline");
    let run = Recording::of(&mut command);
    assert_eq!(run.output.stdout, b"after 40 steps the largest gap is 0\n");
    let report = run.sandbox.report();
    for (kernel, function) in [("vector_add", "add"), ("scale", "scale")] {
        let function = format!("hip_example::Kernels::{function}");
        let value = |name: &str| {
            let mut rows = report["hardware_counters"].as_array().unwrap().iter();
            let row = rows.find(|row| row["function"] == *function && row["name"] == name);
            let row = row.unwrap_or_else(|| panic!("{function} lacks {name}: {report:#}"));
            assert_eq!(row["kernel"], kernel);
            row["value"].as_f64().unwrap()
        };
        assert!(value("dram_read_bytes") > 0.0 && value("dram_write_bytes") > 0.0);
        // One for each element. The stand-in takes any kernel with arguments for a multiply-add.
        let flops = f64::from(if sdk::is_real() { 1 << 18 } else { 2 << 18 });
        assert_eq!(["fp32_flops", "fp64_flops", "matrix16_flops"].map(value), [flops, 0.0, 0.0]);
    }
}

/// The rig gives each event a value of its own, so a wrong counter or weight shows.
#[test]
fn portable_names_equal_amds_formulas_where_those_are_right() {
    if !has(Need::RocprofilerSdk, sdk::is_real()) {
        return;
    }
    let pairs = [
        ("dram_read_bytes", "FETCH_SIZE", 1024.0, "gfx906 gfx90a gfx942 gfx1100"),
        ("dram_write_bytes", "WRITE_SIZE", 1024.0, "gfx906 gfx90a gfx942 gfx1100"),
        ("alu_busy", "VALUBusy", 1.0, "gfx906 gfx90a gfx942"),
        ("active_lanes", "VALUUtilization", 1.0, "gfx906 gfx90a gfx942"),
        ("matrix_busy", "MfmaUtil", 1.0, "gfx90a gfx942"),
        ("achieved_occupancy", "OccupancyPercent", 1.0, "gfx90a gfx942 gfx1100"),
    ];
    for chip in ["gfx906", "gfx90a", "gfx942", "gfx1100"] {
        let pairs = pairs.iter().filter(|pair| pair.3.contains(chip));
        let list: Vec<_> = pairs.clone().flat_map(|pair| [pair.0, pair.1]).collect();
        let mut command = on(chip).command("alternate");
        command.env("ROCINSTR_COUNTERS", list.join(" ")).env("ROCINSTR_COUNTER_SAMPLES", "1");
        let run = Recording::of(&mut command);
        for (ours, theirs, unit, _) in pairs {
            let [value, expected] = [ours, theirs].map(|it| totals(&run, "plain_add", it)[0].max);
            let is_equal = (value / (expected * unit) - 1.0).abs() < 1e-9;
            assert!(is_equal, "{chip}: {ours} is {value}, and {theirs} {expected}");
        }
    }
}

#[test]
fn counting_on_a_radeon_at_the_default_performance_level_gives_the_command() {
    if !has(Need::AnotherRig, !rocinstr_rig::Rig::from_env().is_rocm_5()) {
        return;
    }
    for (level, messages) in [("auto", 1), ("profile_standard", 0)] {
        let rig = rocinstr_rig::Rig::from_env().with_chip("gfx1100");
        let mut command = program_on(rig, Some(Release::V1)).command("sample");
        let run = Recording::of(command.env("RIG_PERFORMANCE_LEVEL", level));
        assert_eq!(run.messages("echo profile_standard").len(), messages, "{:?}", run.output);
    }
}
