//! Planning and sampling, on a chip that is only a list of names.

use std::sync::Arc;

use super::plan::Plan;
use super::round::Round;
use super::sampler::{Choice, Extent, Sampler};
use super::*;

/// Reads one counter a pass.
struct Names(Vec<String>, &'static str);

impl Names {
    fn of(architecture: &'static str, names: &str) -> Self {
        Self(names.split_whitespace().map(Into::into).collect(), architecture)
    }
}

impl Chip for Names {
    fn architecture(&self) -> &str {
        self.1
    }

    fn compute_units(&self) -> u32 {
        100
    }

    fn names(&self) -> &[String] {
        &self.0
    }

    fn describe(&self, name: &str) -> Result<Counter, Error> {
        Ok(Counter { name: name.into(), ..Counter::default() })
    }

    fn schedule(&self, counters: &[Arc<Counter>]) -> Result<Schedule, Error> {
        Ok(Schedule { id: counters[0].name.len(), passes: counters.len() })
    }

    fn takes_turns(&self) -> bool {
        false
    }

    fn listen(&self) -> Result<(), Error> {
        Ok(())
    }
}

fn try_plan(text: &str) -> (Option<Plan>, Vec<String>) {
    let names = "SQ_WAVES TCC_HIT_sum TCC_MISS_sum TCC_EA_RDREQ TCC_EA_RDREQ_32B FETCH_SIZE \
                 LDSBankConflict LdsBankConflict";
    let (plan, errors) = Plan::new(&Names::of("gfx90a", names), "gfx90a", text);
    (plan, errors.iter().map(Error::to_string).collect())
}

fn plan(text: &str) -> Arc<Plan> {
    Arc::new(try_plan(text).0.unwrap())
}

fn outputs(plan: &Plan) -> Vec<&str> {
    plan.outputs.iter().map(|output| &*output.counter.name).collect()
}

#[test]
fn case_and_repeats_do_not_matter() {
    let plan = plan("sq_waves Memory SQ_WAVES dram_read_bytes tcc_hit_SUM");
    assert_eq!(outputs(&plan), ["SQ_WAVES", "dram_read_bytes", "l2_hit_rate", "TCC_HIT_sum"]);
    assert_eq!(plan.inputs.len(), 5);
}

#[test]
fn a_bad_name_gets_advice_and_the_rest_is_counted() {
    let (plan, errors) =
        try_plan("SQ_WAVS sm__warps_launched.sum SQ_WAVES zzz ldsbankconflict matrix_busy");
    assert_eq!(outputs(&plan.unwrap()), ["SQ_WAVES"]);
    let lists = "`cargo rocinstr counters` lists those it has";
    assert_eq!(
        errors,
        [
            "gfx90a has no counter \"SQ_WAVS\"; did you mean SQ_WAVES?".into(),
            "gfx90a has no counter \"sm__warps_launched.sum\"; did you mean waves?".into(),
            format!("gfx90a has no counter \"zzz\"; {lists}"),
            "\"ldsbankconflict\" could be LDSBankConflict or LdsBankConflict; match its case"
                .into(),
            format!("gfx90a has no counter \"matrix_busy\"; {lists}"),
        ]
    );
    assert!(try_plan("LdsBankConflict").1.is_empty());
}

fn sample(index: usize, value: f64) -> Vec<Sample> {
    vec![Sample { index, reshaped: None, values: vec![value], cumulative: false }]
}

#[test]
fn a_value_comes_with_its_last_input_and_names_every_launch() {
    let round = Round::new(plan("memory"));
    let summary = |launch, samples| -> Vec<_> {
        let (readings, _) = round.gather(launch, samples);
        readings
            .iter()
            .map(|one| (one.counter.name.clone(), one.value(), one.launches.clone()))
            .collect()
    };
    assert_eq!(summary(3, sample(0, 33.0)), []);
    assert_eq!(summary(4, sample(1, 2.0)), [("dram_read_bytes".into(), 2048.0, vec![3, 4])]);
    assert_eq!(summary(5, sample(2, 30.0)), []);
    assert_eq!(summary(7, sample(3, 10.0)), [("l2_hit_rate".into(), 75.0, vec![5, 7])]);
}

#[test]
fn a_missing_value_or_a_ratio_of_nothing_is_never_a_zero() {
    let round = Round::new(plan("memory"));
    assert_eq!(round.gather(0, sample(0, f64::NAN)), (vec![], vec![]));
    round.gather(1, sample(1, 0.0));
    round.gather(2, sample(2, 0.0));
    assert_eq!(round.gather(3, sample(3, 0.0)), (vec![], vec!["TCC_EA_RDREQ"]));
}

/// A quantity on a chip whose counters have these values.
fn value_on(architecture: &'static str, quantity: &str, counters: &[(&str, f64)]) -> Option<f64> {
    let names = counters.iter().map(|it| it.0).collect::<Vec<_>>().join(" ");
    let plan = Arc::new(Plan::new(&Names::of(architecture, &names), architecture, quantity).0?);
    let value = |name: &str| counters.iter().find(|it| it.0 == name).unwrap().1;
    let inputs = plan.inputs.iter().enumerate();
    let samples = inputs.flat_map(|(index, input)| sample(index, value(&input.name))).collect();
    Round::new(plan).gather(0, samples).0.first().map(Reading::value)
}

/// Each case has the derived counter too, with the value that a release is known to give.
#[test]
fn a_quantity_is_right_or_absent_where_amds_own_is_wrong() {
    let read = |chip, counters: &[_]| value_on(chip, "dram_read_bytes", counters);
    // 8 requests of 128 bytes.
    let half = [("FETCH_SIZE", 0.5), ("TCC_EA0_RDREQ", 8.0), ("TCC_EA0_RDREQ_32B", 0.0)];
    assert_eq!(read("gfx942", &half), None);
    assert_eq!(read("gfx942", &[&half[..], &[("TCC_BUBBLE", 8.0)]].concat()), Some(1024.0));
    let sizes = [("TCC_BUBBLE", 0.0), ("TCC_EA0_RDREQ_64B", 0.0), ("TCC_EA0_RDREQ_128B", 8.0)];
    assert_eq!(read("gfx950", &[half, sizes].concat()), Some(1024.0));
    // 4 requests of 256 bytes, and one of each other size.
    let small =
        ["GL2C_EA_RDREQ_32B", "GL2C_EA_RDREQ_64B", "GL2C_EA_RDREQ_128B"].map(|it| (it, 1.0));
    let all = [("FETCH_SIZE", 0.2), ("GL2C_EA_RDREQ", 7.0), ("GL2C_EA_RDREQ_96B", 0.0)];
    assert_eq!(read("gfx1201", &[small, all].concat()), Some(1024.0 + 224.0));
    assert_eq!(read("gfx1100", &[small, all].concat()), Some(224.0));
    assert_eq!(read("gfx1151", &[small, all].concat()), None, "it shows too few channels");

    // Half of the 400 SIMDs work for all 1,000 cycles.
    let cycles = ("GRBM_GUI_ACTIVE", 1000.0);
    let vector = [cycles, ("SQ_ACTIVE_INST_VALU", 50_000.0), ("VALUBusy", 6.25)];
    assert_eq!(value_on("gfx942", "alu_busy", &vector), Some(50.0));
    let matrix = [cycles, ("SQ_VALU_MFMA_BUSY_CYCLES", 200_000.0), ("MfmaUtil", 200.0)];
    assert_eq!(value_on("gfx90a", "matrix_busy", &matrix), Some(50.0));
}

fn kernel(name: &str, blocks: u32) -> Kernel<'_> {
    Kernel { name, handle: 0, grid: [blocks, 1, 1], block: [64, 1, 1], shared_bytes: 0 }
}

/// The pass that each launch makes, or `.`. Each letter is a kernel; capitals have another plan.
fn passes(takes_turns: bool, counters: &str, rounds: u64, launches: &str) -> String {
    let (mut sampler, plans) = (Sampler::new(takes_turns), [plan(counters), plan("FETCH_SIZE")]);
    let launch = |name: char| {
        let plan = &plans[usize::from(name.is_uppercase())];
        match sampler.choose(0, plan, Extent::Rounds(rounds), &kernel(&name.to_string(), 1)) {
            Choice::Count(pass) => pass.number.to_string(),
            _ => ".".into(),
        }
    };
    launches.chars().map(launch).collect()
}

const TWO_PASSES: &str = "TCC_HIT_sum SQ_WAVES";

#[test]
fn each_kernel_gets_a_bounded_sample() {
    assert_eq!(passes(false, TWO_PASSES, 2, "abababababab"), "00110011....");
}

#[test]
fn kernels_take_turns_where_rounds_cannot_overlap() {
    assert_eq!(passes(true, TWO_PASSES, 1, "abababab"), "00.10.1.");
    // A kernel that never returns does not keep the hardware.
    assert_eq!(passes(true, TWO_PASSES, 1, "abaaaa"), "00.01.");
    // Another set is not loaded at every launch.
    assert_eq!(passes(true, "SQ_WAVES", 3, "aAaAaAaAaAa"), "00.0.0..0.0");
}

#[test]
fn kernels_that_keep_interrupting_each_other_all_finish() {
    let launches = "aabbcc".repeat(20);
    let passes = passes(true, "memory SQ_WAVES", 2, &launches);
    for name in ['a', 'b', 'c'] {
        let last_passes = launches.chars().zip(passes.chars()).filter(|pair| *pair == (name, '4'));
        assert_eq!(last_passes.count(), 2, "{name}: {passes}");
    }
}

#[test]
fn a_failed_round_starts_over_but_not_for_ever() {
    let (mut sampler, plan) = (Sampler::new(false), plan(TWO_PASSES));
    let failed =
        (0..100).filter(|_| match sampler.choose(0, &plan, Extent::Rounds(2), &kernel("a", 1)) {
            Choice::Count(pass) => {
                assert_eq!(pass.number, 0);
                pass.round.fail();
                true
            }
            _ => false,
        });
    assert_eq!(failed.count(), 6);
}

#[test]
fn ever_new_configurations_are_bounded_unless_all_are_asked_for() {
    for (extent, expected) in [(Extent::Rounds(1), (16, 1)), (Extent::All, (100, 0))] {
        let (mut sampler, plan, mut tally) = (Sampler::new(false), plan("SQ_WAVES"), (0, 0));
        for blocks in 0..100 {
            match sampler.choose(0, &plan, extent, &kernel("a", blocks)) {
                Choice::Count(_) => tally.0 += 1,
                Choice::Crowded => tally.1 += 1,
                Choice::Skip | Choice::Wait => {}
            }
        }
        assert_eq!(tally, expected);
    }
}
