//! What differed between two sides apart from the program, as findings.

use super::judge::CLOCK_TOLERANCE;
use super::side::{Run, Side};
use crate::document::Unit;
use std::collections::BTreeSet;

/// Each finding's kind and text.
pub fn findings(old: &Side, new: &Side) -> Vec<(&'static str, String)> {
    let all = [
        ("dropped", dropped(old, new)),
        ("inferred", inferred(old, new)),
        ("estimated", estimated(old, new)),
        ("whole_graphs", whole_graphs(old, new)),
        ("other_device", models(old, new)),
        ("clocks_differ", clocks(old, new)),
        ("shared_device", shared_device(old, new)),
        ("busy_machine", busy_machine(new)),
    ];
    all.into_iter().filter_map(|(kind, text)| Some((kind, text?))).collect()
}

fn dropped(old: &Side, new: &Side) -> Option<String> {
    let text = format!("Events were dropped: {} before, {} after.", old.dropped, new.dropped);
    (old.dropped > 0 || new.dropped > 0).then_some(text)
}

fn inferred(old: &Side, new: &Side) -> Option<String> {
    let functions = old.runs.iter().chain(&new.runs).flat_map(|run| &run.results.functions);
    // A caller has as much as its callee, and is open for longer.
    let most = functions.max_by_key(|it| (it.inferred_ns, std::cmp::Reverse(it.total_ns)))?;
    (most.inferred_ns > 0).then(|| {
        format!(
            "Some device time of `{}` and its callers is inferred: another thread launched it.",
            most.name
        )
    })
}

fn estimated(old: &Side, new: &Side) -> Option<String> {
    let is_estimated = |side: &Side| side.runs.iter().any(|run| run.results.device_error_ns > 0);
    let which = match [old, new].map(is_estimated) {
        [true, true] => "both runs",
        [true, false] => "the old run",
        [false, true] => "the new run",
        [false, false] => return None,
    };
    Some(format!(
        "Device times of {which} are estimated from a sample. Their bounds count as noise."
    ))
}

fn whole_graphs(old: &Side, new: &Side) -> Option<String> {
    let text = "Mode `light` timed graphs whole, as `(graph)`, and other modes time their kernels. \
                So kernels may seem added or removed, and device totals that may hold a graph's \
                work count as the same.";
    let is_unlike = |run: &Run| old.runs.iter().any(|old| run.times_graphs_unlike(old));
    new.runs.iter().any(is_unlike).then(|| text.into())
}

fn models(old: &Side, new: &Side) -> Option<String> {
    let [old, new] = [old, new].map(|side| {
        let cards = side.runs.iter().flat_map(|run| &run.results.cards);
        let models = BTreeSet::from_iter(cards.map(|it| &*it.model).filter(|it| !it.is_empty()));
        Vec::from_iter(models).join(" and ")
    });
    (!old.is_empty() && !new.is_empty() && old != new)
        .then(|| format!("The new run was on {new}, and the old one on {old}."))
}

fn clocks(old: &Side, new: &Side) -> Option<String> {
    let mean = |side: &Side, which: usize| {
        let known = Vec::from_iter(side.runs.iter().filter_map(|run| run.clocks()[which]));
        (!known.is_empty()).then(|| known.iter().sum::<f64>() / known.len() as f64)
    };
    let change = |(which, name)| {
        let (before, after) = mean(old, which).zip(mean(new, which))?;
        let (from, to) = (Unit::Megahertz.of(before), Unit::Megahertz.of(after));
        let change = Unit::Change.of(after / before - 1.0);
        (before.max(after) / before.min(after) > 1.0 + CLOCK_TOLERANCE)
            .then(|| format!("{name} went from {from} to {to} ({change})"))
    };
    let changes =
        Vec::from_iter([(0, "clock"), (1, "memory clock")].into_iter().filter_map(change));
    (!changes.is_empty()).then(|| {
        let changes = changes.join(", and its ");
        format!(
            "The GPU's {changes}. A change on the device that this explains counts as the same."
        )
    })
}

fn shared_device(old: &Side, new: &Side) -> Option<String> {
    let text = "Another program seems to have used the GPU during the new run, so only its \
                kernels' quicker launches are compared.";
    let is_shared = |run: &Run| old.runs.iter().any(|old| run.shared_device_unlike(old));
    new.runs.iter().any(is_shared).then(|| text.into())
}

fn busy_machine(new: &Side) -> Option<String> {
    let busy = new.runs.iter().filter(|run| run.is_on_busy_machine());
    let share =
        Unit::percent(busy.filter_map(|run| Some(run.preemption()?.share())).reduce(f64::max)?);
    Some(format!(
        "The new run may have lost {share} of its time to other programs, which can hide a slowdown."
    ))
}
