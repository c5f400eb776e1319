//! Findings about the host: where it runs, and where it is blocked.

use super::{Claim, NOTABLE, Subject, time};
use crate::document::Unit;
use crate::report::calls::OUTSIDE;
use crate::results::{Limit, Spread};
use rocinstr_core::SiteKind;

/// `device` has the findings about devices. With `has_requests`, there is one about a latency.
pub fn claims(it: &Subject, device: &[Claim], has_requests: bool) -> Vec<Claim> {
    // A step that uses a device has been judged from there, where it shows what the host holds up.
    match device.iter().find_map(|claim| claim.limit) {
        Some((Limit::Gpu | Limit::Copies, _)) => Vec::new(),
        Some(_) => Vec::from_iter(uneven_calls(it)),
        None if it.steady.is_some() && !it.profile.devices.is_empty() => Vec::new(),
        None => {
            let all =
                [hot_function(it, has_requests), blocked(it), unannotated(it), uneven_calls(it)];
            all.into_iter().flatten().collect()
        }
    }
}

/// The sentence for a step's limit if there are steps, and else the plain one.
fn claim(
    it: &Subject,
    kind: &'static str,
    limit: Limit,
    share: f64,
    [plain, in_step]: [String; 2],
) -> Claim {
    let gain_ns = (share * it.profile.length_ns as f64) as u64;
    let text = match it.steady {
        Some(_) => {
            format!(
                "{}: {in_step}. At most {} could be won there.",
                it.step_limited_by(limit),
                it.per_step(gain_ns)
            )
        }
        None => plain + ".",
    };
    Claim::new(kind, share, text).limiting(limit, gain_ns)
}

fn hot_function(it: &Subject, has_requests: bool) -> Option<Claim> {
    let profile = it.profile;
    let mut functions: Vec<_> = profile.functions.iter().collect();
    // A server's `main` sits in its runtime while the requests come and go.
    functions.retain(|(_, time)| {
        !has_requests || time.calls > 1.0 || time.running_ns < profile.length_ns / 10 * 9
    });
    functions.sort_by_key(|(_, time)| std::cmp::Reverse(time.running_ns));
    let [(hottest, time), (_, second), ..] = functions[..] else { return None };
    let share = time.running_ns as f64 / profile.host_ns();
    let stands_out = share >= 0.4 || time.running_ns / 3 >= second.running_ns / 2;
    if share < NOTABLE || !stands_out {
        return None;
    }
    let mut text =
        format!("`{}` itself takes {} of the host time", it.name(*hottest), Unit::percent(share));
    let waiter = profile.functions.iter().max_by_key(|(_, time)| time.joining_ns);
    let mut claim = match profile.off_cpu_share(*hottest) {
        Some(off_cpu) => {
            text = format!(
                "`{}` is off the CPU, asleep or waiting for I/O or a lock, for at least {} of the host time",
                it.name(*hottest),
                Unit::percent(share * off_cpu),
            );
            claim(it, "off_cpu", Limit::Waiting, share, [text.clone(), text])
        }
        None => {
            if let Some((waiter, _)) =
                waiter.filter(|(_, its)| its.joining_ns > time.running_ns / 2)
            {
                text += &format!(", while `{}` seems to wait for its thread", it.name(*waiter));
            }
            claim(it, "hot_function", Limit::HostWork, share, [text.clone(), text])
        }
    };
    // Without steps, an idle device or a few slow calls say more about the same time.
    claim.weight /= if it.steady.is_some() { 1.0 } else { 2.0 };
    Some(claim)
}

fn blocked(it: &Subject) -> Option<Claim> {
    let is_wait = |call: usize| it.totals.calls.functions[call].kind == SiteKind::Wait;
    let waits = it.profile.runtime_calls.iter().filter(|((_, call), _)| is_wait(*call));
    let share = waits.clone().map(|(_, ns)| *ns as f64).sum::<f64>() / it.profile.host_ns();
    let (&(caller, call), _) = waits.max_by_key(|(_, ns)| **ns).filter(|_| share >= NOTABLE)?;
    let rest = format!(
        "host is blocked {} of the time, longest in `{}` from `{}`",
        Unit::percent(share),
        it.name(call),
        caller.map_or(OUTSIDE, |caller| it.name(caller)),
    );
    let mut claim = claim(
        it,
        "host_blocked",
        Limit::Waiting,
        share,
        [format!("The {rest}"), format!("the {rest}")],
    );
    claim.weight *= if it.steady.is_some() { 1.0 } else { 0.75 };
    Some(claim)
}

fn unannotated(it: &Subject) -> Option<Claim> {
    let share = it.share(it.profile.unannotated_ns?);
    let text = format!(
        "A step takes {}, and {} of that is in no annotation, between calls of `{}`. Annotate what runs there.",
        it.per_step(it.profile.length_ns),
        Unit::percent(share),
        it.steady?.repeats.name,
    );
    (share >= 0.5).then(|| Claim::new("unannotated_step", share, text))
}

/// Says so if a few slow calls hold most of a function's time, and that time matters.
fn uneven_calls(it: &Subject) -> Option<Claim> {
    let host_ns = it.profile.host_ns();
    let matters = |ns: u64| ns as f64 / host_ns >= 0.1;
    let large = it.profile.functions.iter().filter(|(_, own)| matters(own.running_ns));
    let claims = large.filter_map(|(&function, own)| {
        let Spread { samples: calls @ 20.., p50_ns, p90_ns, max_ns, .. } =
            own.durations.spread()?
        else {
            return None;
        };
        let beyond_usual = own.calls_ns.saturating_sub(p90_ns.saturating_mul(calls));
        let share = beyond_usual.min(own.running_ns) as f64 / host_ns;
        let text = format!(
            "A few slow calls hold most of the time of `{}`: the median is {}, the slowest {}.",
            it.name(function),
            time(p50_ns),
            time(max_ns),
        );
        (beyond_usual >= own.calls_ns / 2 && matters(beyond_usual))
            .then(|| Claim::new("uneven_calls", share, text))
    });
    claims.max_by(|a, b| a.weight.total_cmp(&b.weight))
}
