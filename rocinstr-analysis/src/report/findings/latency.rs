//! Follows the latency of an async request down its awaits, to the function that holds it.

use super::{Claim, NOTABLE, Subject, time};
use crate::document::Unit;
use crate::results::Limit;
use rocinstr_core::SiteKind;
use std::collections::{BTreeMap, BTreeSet};

pub fn claim(it: &Subject) -> Option<Claim> {
    let (profile, nodes) = (it.profile, &it.totals.calls.nodes);
    let latency = |node: usize| profile.latencies[&node].1;
    let mut longest_callee = BTreeMap::new();
    for &node in profile.latencies.keys() {
        if let Some(caller) = nodes[node].parent {
            let longest = longest_callee.entry(caller).or_insert(node);
            *longest = std::cmp::max_by_key(*longest, node, |it| latency(*it));
        }
    }
    let request = request(it, |node| longest_callee.contains_key(&node))?;
    let callee = |node: &usize| {
        longest_callee.get(node).copied().filter(|it| latency(*it) >= latency(request) / 2)
    };
    let holder = std::iter::successors(Some(request), callee).last()?;

    let (function, own) = (nodes[holder].function, profile.functions.get(&nodes[holder].function)?);
    let on_thread_ns = own.running_ns.saturating_add(own.blocked_ns);
    let is_awaiting = own.awaiting_ns > on_thread_ns;
    // The request's own time, if none of its callees has half of it.
    let held_ns =
        if holder == request { own.awaiting_ns } else { latency(holder) }.min(latency(request));
    let share = held_ns as f64 / latency(request).max(1) as f64;
    if share < 0.5 {
        return None;
    }
    let each = |ns: u64| time((ns as f64 / profile.latencies[&request].0.max(1.0)) as u64);
    let [whole, held] = [latency(request), held_ns].map(each);
    let (name, asked, percent) =
        (it.name(function), it.name(nodes[request].function), Unit::percent(share));
    let mut text = match (holder == request, is_awaiting) {
        (true, _) => format!(
            "`{asked}` awaits something with no annotation for {held} of the {whole} that a call takes ({percent})."
        ),
        (false, true) => format!(
            "`{name}` holds {held} of the {whole} that a call of `{asked}` takes ({percent}), and awaits for {} of its own time.",
            Unit::percent(own.awaiting_ns as f64 / (own.awaiting_ns as f64 + on_thread_ns as f64)),
        ),
        (false, false) => format!(
            "`{name}` holds {held} of the {whole} that a call of `{asked}` takes ({percent})."
        ),
    };
    // By Little's law, the time in a function over the window's is the number of calls inside it.
    let at_once = latency(holder) as f64 / profile.length_ns.max(1) as f64;
    if let Some(spread) = own
        .durations
        .spread()
        .filter(|it| is_awaiting && at_once >= 2.0 && it.min_ns <= it.p50_ns / 2)
    {
        text += &format!(
            " About {at_once:.0} calls are in it at once and the quickest took {}, so they may be queueing for a lock or a pool.",
            time(spread.min_ns)
        );
    }

    // Where a thread or a device is flat out, requests are most likely queueing for that.
    let hottest =
        profile.functions.values().filter(|it| it.calls > 1.0).map(|it| it.running_ns).max();
    let busiest = profile.devices.first().map(|device| device.kernels_ns);
    let is_explained = it.share(hottest.max(busiest).unwrap_or(0)) >= 0.5;
    // A future with no callees may well be a timer.
    let is_bare = !longest_callee.contains_key(&request);
    let weight =
        share * it.share(latency(request)) * if is_explained || is_bare { 0.4 } else { 1.0 };
    let limit = if is_awaiting { Limit::Waiting } else { Limit::HostWork };
    let claim = Claim::new("latency", weight, text)
        .limiting(limit, (share * it.share(latency(request)) * profile.length_ns as f64) as u64);
    (weight >= NOTABLE || !is_bare && profile.latencies[&request].0 > 1.0).then_some(claim)
}

/// The outermost future that comes and goes; or else the longest of those that last, as `main` does.
fn request(it: &Subject, has_callees: impl Fn(usize) -> bool) -> Option<usize> {
    let (profile, calls) = (it.profile, &it.totals.calls);
    let (mut inside_request, mut requests, mut lasting) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (&node, &(count, ns)) in &profile.latencies {
        let function = calls.nodes[node].function;
        let is_future = calls.functions[function].kind == SiteKind::Async
            || profile.awaiting_nodes.contains(&node);
        if calls.nodes[node].parent.is_some_and(|caller| inside_request.contains(&caller)) {
            inside_request.insert(node);
        } else if is_future && count >= 2.0 && ns as f64 / count <= profile.length_ns as f64 / 2.0 {
            inside_request.insert(node);
            requests.push(node);
        } else if is_future && has_callees(node) {
            lasting.push(node);
        }
    }
    let best = |nodes: Vec<usize>| {
        nodes.into_iter().max_by_key(|node| (has_callees(*node), profile.latencies[node].1))
    };
    best(requests).or_else(|| best(lasting))
}
