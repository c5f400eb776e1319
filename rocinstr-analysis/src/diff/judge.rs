//! The verdict on one row, from one run of each side.

use super::noise::{Clock, Comparison, Conditions, Measurement};
use super::paired::{Pair, SHORTEST_DELAY_NS};
use super::side::{Row, Run, Subject};
use super::{Excuse, Verdict};
use crate::results::{SteadyTime, Step};

/// A change that moves the run by less than this share of its time is not worth a verdict.
const NEGLIGIBLE: f64 = 0.001;
/// Clocks that differ by less than this count as equal.
pub const CLOCK_TOLERANCE: f64 = 0.02;
/// The functions that show how the machine's speed moved are among this many of the heaviest.
const MOST_WITNESSES: usize = 8;

#[derive(Clone, Copy)]
pub struct Judgement {
    pub comparison: Comparison,
    pub verdict: Verdict,
    /// Why the verdict is `Same`.
    pub excuse: Option<Excuse>,
}

pub struct Judge<'a> {
    /// Old and new.
    runs: [&'a Run<'a>; 2],
    witnesses: Vec<Pair<'a>>,
    /// How much their speed varied from part to part.
    restlessness: f64,
    /// Whether one of the runs shared its device with another program.
    is_device_shared: bool,
    times_graphs_unlike: bool,
}

impl<'a> Judge<'a> {
    pub fn new(old: &'a Run, new: &'a Run) -> Self {
        let on_host = old.rows.iter().filter(|(key, _)| key.0 == Subject::Function);
        let pairs =
            on_host.filter_map(|(key, row)| Some(Pair(row.steady?, new.rows.get(key)?.steady?)));
        let mut witnesses = Vec::from_iter(pairs.filter(|it| it.deviation().is_some()));
        witnesses.sort_by_key(|it| std::cmp::Reverse(it.0.total_ns));
        witnesses.truncate(MOST_WITNESSES);
        let restlessness = witnesses.iter().filter_map(Pair::deviation).fold(0.0, f64::max);
        let is_device_shared = old.shared_device_unlike(new) || new.shared_device_unlike(old);
        let times_graphs_unlike = old.times_graphs_unlike(new);
        Self { runs: [old, new], witnesses, restlessness, is_device_shared, times_graphs_unlike }
    }

    pub fn row(&self, key: &(Subject, &str)) -> Option<Judgement> {
        let (subject, [old, new]) = (key.0, self.runs);
        let rows = [old.rows.get(key)?, new.rows.get(key)?];
        let (slower, excuse) = self.one_way(key, rows, false);
        let (faster, reverse_excuse) = self.one_way(key, rows, true);
        let (comparison, excuse, verdict) = match excuse {
            None => (slower, None, Verdict::Slower),
            Some(_) if reverse_excuse.is_none() => (faster.reversed(), None, Verdict::Faster),
            Some(_) if slower.change() < 0.0 && faster.change() > 0.0 => {
                (faster.reversed(), reverse_excuse, Verdict::Same)
            }
            Some(_) => (slower, excuse, Verdict::Same),
        };
        let whole = if subject.clock() == Clock::Host {
            old.results.wall_ns
        } else {
            old.results.device_ns
        };
        let whole =
            old.results.steady().map_or(whole, |it| whole.min(it.to_ns.saturating_sub(it.from_ns)));
        let matters = (comparison.new - comparison.old).abs() * rows[1].whole.calls
            >= NEGLIGIBLE * whole as f64;
        Some(match matters {
            true => Judgement { comparison, verdict, excuse },
            false => {
                Judgement { comparison, verdict: Verdict::Same, excuse: Some(Excuse::Negligible) }
            }
        })
    }

    /// Whether the row is slower in the new run, or in the old if `reversed`; and if not, why.
    fn one_way(
        &self,
        &(subject, name): &(Subject, &str),
        mut rows: [&Row; 2],
        reversed: bool,
    ) -> (Comparison, Option<Excuse>) {
        let mut runs = self.runs;
        if reversed {
            runs.reverse();
            rows.reverse();
        }
        let witnesses = self.witnesses.iter().map(|it| if reversed { it.reversed() } else { *it });
        let (it, excuse) = self.compare(subject, runs, rows, &Vec::from_iter(witnesses));
        let is_up_to_device = match subject {
            Subject::Function => false,
            Subject::Step => runs[1].is_device_busy(),
            _ => true,
        };
        // A kernel's quicker launches have been compared already.
        let uses_device = subject == Subject::Step
            || subject != Subject::Kernel
                && runs[1].rows.contains_key(&(Subject::FunctionOnDevice, name));
        let excuse = excuse.or_else(|| {
            if !it.is_slower() {
                let is_busy =
                    !is_up_to_device && (self.restlessness > 0.1 || runs[1].is_on_busy_machine());
                Some(if is_busy { Excuse::BusyMachine } else { Excuse::Noise })
            } else if !is_up_to_device && only_waited_for_a_core(runs, rows[1], it) {
                Some(Excuse::BusyMachine)
            } else if uses_device && self.is_device_shared && runs[1].shared_device_unlike(runs[0])
            {
                Some(Excuse::SharedDevice)
            } else if subject == Subject::Function {
                follows_the_device(runs, rows[1], it).then_some(Excuse::Waiting)
            } else if !is_up_to_device {
                None
            } else {
                (!it.allowing(clock_ratio(runs)).is_slower()).then_some(Excuse::Clocks)
            }
        });
        (it, excuse)
    }

    /// By the best figures that both runs have. The excuse holds whatever those say.
    fn compare(
        &self,
        subject: Subject,
        runs: [&Run; 2],
        rows: [&Row; 2],
        witnesses: &[Pair],
    ) -> (Comparison, Option<Excuse>) {
        let by_totals = |measured: [Measurement; 2]| {
            let [old, new] = [0, 1].map(|at| (measured[at], self.conditions(runs[at], subject)));
            Comparison::of(old, new, subject.clock())
        };
        let of_whole_run = || by_totals(rows.map(|it| it.whole));
        let Some(pair @ Pair(old, new)) =
            rows[0].steady.zip(rows[1].steady).map(|it| Pair(it.0, it.1))
        else {
            // A kernel that has as many launches in both runs is in no graph.
            let is_alike = subject == Subject::Kernel && rows[0].whole.calls == rows[1].whole.calls;
            let is_unlike =
                self.times_graphs_unlike && subject.clock() == Clock::Device && !is_alike;
            return (of_whole_run(), is_unlike.then_some(Excuse::WholeGraphs));
        };
        // Its quickest calls were delayed only if most calls were.
        let are_most_delayed = runs[1].preemption().is_some_and(|it| it.switches >= new.calls / 2);
        let delayed = if rows[1].is_net_of_delays() { 1.0 } else { delay_ratio(runs) };
        let paired = match subject {
            Subject::Step if runs[1].is_device_busy() => pair.on_device(false),
            Subject::Function | Subject::Step => {
                let delays = [if are_most_delayed { delayed } else { 1.0 }, delayed];
                pair.on_host(witnesses, delays, runs[1].is_on_busy_machine())
            }
            _ => pair.on_device(self.is_device_shared),
        };
        let is_held = |it: &&SteadyTime| it.held_calls > it.calls;
        if [old, new].iter().any(is_held) {
            (of_whole_run(), Some(Excuse::Waiting))
        } else if let Some(paired) = paired {
            (paired, None)
        } else if old.calls > 0 && new.calls > 0 {
            (by_totals([old, new].map(Measurement::of)), None)
        } else {
            // A function around the loop is the only one to show that there are more steps.
            let it = of_whole_run();
            let steps = runs.map(|run| run.results.steady().map_or(0, all_steps) as f64);
            let has_more_steps =
                steps[0] > 0.0 && steps[1] / steps[0] > 1.0 + it.change().max(0.04) / 2.0;
            let is_long = |at: usize| {
                runs[at].results.steady().is_some_and(|step| {
                    rows[at].whole.total >= 0.5 * step.to_ns.saturating_sub(step.from_ns) as f64
                })
            };
            (it, (!(has_more_steps && is_long(0) && is_long(1))).then_some(Excuse::StartUp))
        }
    }

    fn conditions(&self, run: &Run, subject: Subject) -> Conditions {
        let unrest = run.unrest(subject);
        match subject.clock() {
            Clock::Host => {
                Conditions { unrest, preemption: run.preemption(), restlessness: self.restlessness }
            }
            Clock::Device => Conditions { unrest, preemption: None, restlessness: 0.0 },
        }
    }
}

fn all_steps(step: &Step) -> u64 {
    step.steps.saturating_add(step.warm_up_steps)
}

/// The factor by which the second run's lower clocks could slow a kernel.
fn clock_ratio([old, new]: [&Run; 2]) -> f64 {
    let ratios =
        old.clocks().into_iter().zip(new.clocks()).filter_map(|(old, new)| Some(old? / new?));
    ratios.filter(|ratio| *ratio > 1.0 + CLOCK_TOLERANCE).fold(1.0, f64::max)
}

/// The factor by which the second run may be slower for having waited longer for a core. At worst,
/// all of that waiting fell in its steady state.
fn delay_ratio([old, new]: [&Run; 2]) -> f64 {
    let Some(now) = new.preemption() else { return 1.0 };
    // Where some functions are known without their waits, they show a slowdown more surely.
    let has_better_rows =
        new.rows.values().any(|it| it.steady.is_some_and(|it| it.core_wait_ns > Some(0)));
    let before = old.preemption().filter(|_| !has_better_rows).map_or(0.0, |it| it.share());
    let usual_ns = (now.length_ns() - now.lost_ns()) * before / (1.0 - before).max(0.01);
    let steady = new.results.steady().map(|it| it.to_ns.saturating_sub(it.from_ns) as f64);
    let share = (now.lost_ns() - usual_ns) / steady.unwrap_or(now.length_ns()).max(1.0);
    1.0 / (1.0 - share.clamp(0.0, 0.99))
}

/// Whether delays could explain a slowdown, and the CPU time shows no more work.
fn only_waited_for_a_core([old, new]: [&Run; 2], row: &Row, it: Comparison) -> bool {
    let Some((before, now)) = old.preemption().zip(new.preemption()) else { return false };
    let (added_ns, calls) = (it.new - it.old, row.whole.calls);
    let are_most_delayed = added_ns > SHORTEST_DELAY_NS && now.switches as f64 >= calls / 2.0;
    new.is_on_busy_machine()
        && !row.is_net_of_delays()
        && (are_most_delayed || it.statistic == "mean" && added_ns * calls < now.lost_ns())
        && (now.cpu_ns as f64 - before.cpu_ns as f64) < 0.3 * added_ns * calls
}

/// Whether a function took about as much longer as a busy device did. It then waits for the device
/// in a way that has no span, such as polling, or through another thread.
fn follows_the_device(runs: [&Run; 2], row: &Row, it: Comparison) -> bool {
    let [old, new] = runs.map(Run::device_ns_per_step);
    let steps = runs[1].results.steady().map_or(1, all_steps) as f64;
    let (on_host, on_device) = ((it.new - it.old) * row.whole.calls / steps, new - old);
    runs[1].is_device_busy() && (0.3 * on_device..=on_device / 0.7).contains(&on_host)
}
