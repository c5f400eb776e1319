//! Findings about the time before the steady state, and after it.

use super::{Claim, LIMIT_WEIGHT, Subject, time};
use crate::document::Unit;
use crate::report::timeline::{FunctionTime, Loop, Profile};

/// A phase that takes less of the process is not mentioned.
const LEAST_SHARE: f64 = 0.1;

pub fn claims(it: &Subject) -> Vec<Claim> {
    let Some(steady) = it.steady else { return Vec::new() };
    let start_up = steady.before.as_ref().and_then(|before| start_up(it, before, &steady.repeats));
    let after = steady.after.as_ref().and_then(|after| after_loop(it, after, &steady.repeats));
    start_up.into_iter().chain(after).collect()
}

fn of_run(it: &Subject, ns: u64) -> f64 {
    (ns as f64 / it.phases.length_ns.max(1) as f64).min(1.0)
}

/// Each function's time in a phase, leaving out those that only surround the loop.
fn named<'a>(phase: &'a Profile, repeats: &'a Loop) -> impl Iterator<Item = (usize, u64)> {
    let own = |it: &FunctionTime| {
        [it.runtime_ns, it.blocked_ns, it.awaiting_ns]
            .into_iter()
            .fold(it.running_ns, u64::saturating_add)
    };
    // A function that outlasts the phase, as a server's `main` does, is no part of it.
    let inside = phase
        .functions
        .iter()
        .filter(|(function, it)| !repeats.callers.contains(function) && it.calls > 0.0);
    inside.map(move |(function, it)| (*function, own(it).min(phase.length_ns)))
}

fn start_up(it: &Subject, before: &Profile, repeats: &Loop) -> Option<Claim> {
    let share = of_run(it, before.length_ns);
    if share < LEAST_SHARE || before.length_ns / 3 < it.profile.length_ns / repeats.steps {
        return None;
    }
    let mut text =
        format!("Start-up takes {}, {} of the run", time(before.length_ns), Unit::percent(share));
    let warm_up = time(repeats.window.start - repeats.warm_up_from);
    match repeats.warm_up_steps {
        0 => {}
        1 => text += &format!("; {warm_up} of that is the first step"),
        steps => text += &format!("; {warm_up} of that is the first {steps} steps"),
    }
    text += ".";
    let named_ns = named(before, repeats).map(|(_, ns)| ns).fold(0, u64::saturating_add);
    match named(before, repeats).max_by_key(|(_, ns)| *ns) {
        Some((function, ns)) if named_ns >= before.length_ns / 2 => {
            text += &format!(" The largest part is `{}`, with {}.", it.name(function), time(ns));
        }
        _ => text += " Most of it is in no annotation of its own.",
    }
    if let (count @ 1.0.., ns) = before.loads {
        let modules = if count < 1.5 { "module" } else { "modules" };
        text += &format!(
            " It loads {} {modules} of device code in {}, apart from any compiling of kernels.",
            Unit::Count.of(count.round()),
            time(ns),
        );
    }
    // Profiled runs are often cut short, so the step comes first unless this clearly matters more.
    let weight = if of_run(it, named_ns) >= 0.5 { LIMIT_WEIGHT + 0.05 } else { share / 2.0 };
    Some(Claim::new("start_up", weight, text))
}

fn after_loop(it: &Subject, after: &Profile, repeats: &Loop) -> Option<Claim> {
    let (function, ns) = named(after, repeats).max_by_key(|(_, ns)| *ns)?;
    let (name, share) = (it.name(function), of_run(it, ns));
    let text = format!(
        "After the last step, `{name}` takes {}, {} of the run.",
        time(ns),
        Unit::percent(share)
    );
    (share >= 2.0 * LEAST_SHARE).then(|| Claim::new("after_steps", share, text))
}
