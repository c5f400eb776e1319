//! Hardware counters on a real NVIDIA GPU. Without one, these tests say "skipped".

use rocinstr_tests::counting::checks::{Program, counted_and_timed, totals};
use rocinstr_tests::counting::{BLOCK, MOST_BLOCKS};
use rocinstr_tests::gpu::Recording;
use rocinstr_tests::nvidia;

fn program() -> Option<Program> {
    let turn = nvidia::turn()?;
    // The turn lasts as long as the program is in use.
    let prepare = Box::new(move |_: &mut _| _ = &turn);
    Some(Program {
        name: "cuda_counting",
        wave: 32,
        waves_counter: "sm__warps_launched.sum",
        prepare,
    })
}

rocinstr_tests::counter_tests!(program());

#[test]
fn values_equal_ncu_and_the_count_by_hand() {
    let Some((program, mut ncu)) = program().and_then(|program| Some((program, nvidia::ncu()?)))
    else {
        return;
    };
    let threads = f64::from(MOST_BLOCKS * BLOCK);
    // Each thread adds once, and loads and stores 4 bytes of a 32-byte sector.
    let counters = [
        ("sm__warps_launched.sum", Some(threads / 32.0)),
        ("smsp__sass_thread_inst_executed_op_fadd_pred_on.sum", Some(threads)),
        ("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum", Some(threads / 8.0)),
        ("l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum", Some(threads / 8.0)),
        ("smsp__inst_executed.sum", None),
        ("smsp__thread_inst_executed.sum", None),
    ];
    let list = counters.map(|(name, _)| name).join(",");
    let mut command = program.command("repeat");
    ncu.args(["--launch-count=1", "--metrics", &list])
        .arg(command.get_program())
        .args(command.get_args());
    let theirs =
        String::from_utf8(ncu.env("ROCINSTR_MODE", "off").output().unwrap().stdout).unwrap();
    let run = Recording::of(command.env("ROCINSTR_COUNTERS", list));
    for (name, by_hand) in counters {
        let row = theirs.lines().find(|row| row.contains(name)).expect(&theirs);
        let theirs: f64 = row.rsplit('"').nth(1).unwrap().replace(',', "").parse().unwrap();
        let ours = &totals(&run, "repeat", name)[0];
        println!("{name}: {} by rocinstr, {theirs} by ncu, {by_hand:?} by hand", ours.value);
        assert_eq!([ours.min, ours.max, by_hand.unwrap_or(theirs)], [theirs; 3], "{name}");
    }
}

#[test]
fn captures_and_graphs_are_left_alone() {
    let Some(program) = program() else { return };
    let run = Recording::of(program.command("graph").env("ROCINSTR_COUNTERS", "waves"));
    // The call that was captured has the graph's kernel.
    assert_eq!(counted_and_timed(&run, "counted_add"), (2, 1));
    assert_eq!(counted_and_timed(&run, "graph"), (0, 1));
    assert_eq!(run.messages("is not counted").len(), 2, "{:?}", run.output);
}

#[test]
fn counting_goes_on_in_a_new_context() {
    let Some(program) = program() else { return };
    let run = Recording::of(&mut program.command("contexts"));
    let total = &totals(&run, "counted_add", "waves")[0];
    assert_eq!((total.readings, total.min, total.max), (4, program.waves(64), program.waves(64)));
}

#[test]
fn counting_starts_again_after_the_profiler_has_ended_for_idleness() {
    let Some(program) = program() else { return };
    let run = Recording::of(&mut program.command("long_pause"));
    let total = &totals(&run, "counted_add", "waves")[0];
    assert_eq!((total.readings, total.min, total.max), (4, program.waves(64), program.waves(64)));
    assert_eq!(counted_and_timed(&run, "pause"), (0, 10_000));
}

#[test]
fn a_failed_launch_has_no_value_and_spoils_no_other() {
    let Some(program) = program() else { return };
    let run = Recording::of_any(program.command("failed_launch").env("ROCINSTR_COUNTERS", "waves"));
    assert!(run.output.status.success(), "{:?}", run.output);
    let values: Vec<_> =
        run.process.counter_totals().iter().map(|total| (total.value, total.readings)).collect();
    assert_eq!((values, run.process.losses.len()), (vec![(program.waves(64), 3)], 1));
}

#[test]
fn kernels_with_different_sets_both_get_their_sample() {
    let Some(program) = program() else { return };
    let run = Recording::of(program.command("two_sets").env("ROCINSTR_COUNTERS", "instructions"));
    for (function, counter) in [("counted_add", "waves"), ("other", "instructions")] {
        let total = &totals(&run, function, counter)[0];
        assert!(total.readings == 4 && total.min == total.max && total.min > 0.0, "{total:?}");
    }
}

#[test]
fn the_example_finds_that_padding_removes_bank_conflicts() {
    let Some(program) = program() else { return };
    let run = Recording::of(&mut program.other("cuda_tune_example", [""; 0]));
    let table = String::from_utf8_lossy(&run.output.stdout);
    println!("{table}");
    let fastest: Vec<_> = table.lines().filter(|row| row.ends_with("fastest")).collect();
    assert!(fastest.len() == 2 && fastest.iter().all(|row| row.contains("padded")), "{table}");
    assert!(!table.contains("failed"));
}
