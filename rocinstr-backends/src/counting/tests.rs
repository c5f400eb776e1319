//! Planning and sampling, on a chip that is only a list of names.

use std::sync::Arc;

use super::plan::Plan;
use super::round::Round;
use super::sampler::{Choice, Extent, Sampler};
use super::*;

/// Reads one counter a pass.
struct Names(Vec<String>);

impl Chip for Names {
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
    let names = "SQ_WAVES TCC_HIT_sum TCC_MISS_sum FETCH_SIZE LDSBankConflict LdsBankConflict";
    let (plan, errors) =
        Plan::new(&Names(names.split(' ').map(Into::into).collect()), "gfx90a", text);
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
    assert_eq!(plan.inputs.len(), 4);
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
    assert_eq!(summary(4, sample(0, 2.0)), [("dram_read_bytes".into(), 2048.0, vec![4])]);
    assert_eq!(summary(5, sample(1, 30.0)), []);
    assert_eq!(summary(7, sample(2, 10.0)), [("l2_hit_rate".into(), 75.0, vec![5, 7])]);
}

#[test]
fn a_missing_value_or_a_ratio_of_nothing_is_never_a_zero() {
    let round = Round::new(plan("memory"));
    assert_eq!(round.gather(0, sample(0, f64::NAN)), (vec![], vec![]));
    round.gather(1, sample(1, 0.0));
    assert_eq!(round.gather(2, sample(2, 0.0)), (vec![], vec!["FETCH_SIZE"]));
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
        let last_passes = launches.chars().zip(passes.chars()).filter(|pair| *pair == (name, '3'));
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
