//! Findings about a device: what limits a step that uses one, and which operations matter.

use super::{Claim, NOTABLE, Subject, fine_percent, time};
use crate::document::Unit;
use crate::report::timeline::{Cause, DeviceTime, OperationTime};
use crate::results::Limit;
use rocinstr_core::format::WHOLE_GRAPH;
use std::collections::BTreeMap;

/// A kernel this short takes about as long to launch as to run.
const TINY_KERNEL_NS: u64 = 5_000;
const MANY_LAUNCHES: f64 = 1_000.0;
const HOT_KERNEL: f64 = 0.4;
/// A device's claim to be the limit yields only to a request that is mostly held up elsewhere.
const LIMIT_WEIGHT: f64 = 0.7;

pub fn claims(it: &Subject) -> Vec<Claim> {
    let devices = &it.profile.devices;
    let mut claims = match it.steady {
        Some(_) => Vec::from_iter(devices.first().and_then(|busiest| limit(it, busiest))),
        None => Vec::new(),
    };
    // With steps, the limit has told of the busiest device.
    let others = devices.iter().skip(usize::from(it.steady.is_some()));
    let idle = others.max_by_key(|device| device.idle_ns()).and_then(|device| idle(it, device));
    for claim in
        [idle, hot_kernel(it), copies(it), tiny_kernels(it), stretched(it)].into_iter().flatten()
    {
        if claim.kind == "gpu_idle" || claims.iter().all(|earlier| earlier.kind != claim.kind) {
            claims.push(claim);
        }
    }
    claims
}

fn subject<'a>(it: &Subject, device: &'a DeviceTime, only: &'a str) -> &'a str {
    if it.profile.devices.len() == 1 && !it.totals.is_of_several_processes {
        only
    } else {
        &device.name
    }
}

fn idle_share(device: &DeviceTime) -> f64 {
    device.idle_ns() as f64 / device.length_ns().max(1) as f64
}

fn idle(it: &Subject, device: &DeviceTime) -> Option<Claim> {
    let (share, cause) = (idle_share(device), main_cause(it, device, |_| true));
    let text = format!(
        "{} idles {} of the time{cause}.",
        subject(it, device, "The GPU"),
        Unit::percent(share)
    );
    (share >= NOTABLE).then(|| Claim::new("gpu_idle", it.share(device.idle_ns()), text))
}

/// A clause on what the host did in most of the idle time, among the causes that `counts`.
fn main_cause(it: &Subject, device: &DeviceTime, counts: impl Fn(&Cause) -> bool) -> String {
    // A function's calls into a runtime count as its own, and the longest of all gives the words.
    let mut by_function = BTreeMap::<_, (u64, u64, Cause)>::new();
    for (cause, &ns) in device.idle.iter().filter(|(cause, _)| counts(cause) && !cause.was_launched)
    {
        let (sum, most, main) = by_function.entry(cause.function).or_insert((0, 0, *cause));
        *sum = sum.saturating_add(ns);
        if ns > *most {
            (*most, *main) = (ns, *cause);
        }
    }
    let launched = device.idle.iter().filter(|(cause, _)| counts(cause) && cause.was_launched);
    let launched = launched.map(|(cause, &ns)| (ns, ns, *cause));
    let Some((ns, _, cause)) = by_function.into_values().chain(launched).max_by_key(|it| it.0)
    else {
        return String::new();
    };
    let [function, call, waiter] =
        [cause.function, cause.call, cause.waiter].map(|index| index.map(|index| it.name(index)));
    let is_waiting = cause.limit == Limit::Waiting;
    let doing = match (waiter, function, call) {
        _ if cause.was_launched && is_waiting => {
            "launched work waits for another queue or process".into()
        }
        _ if cause.was_launched => "launched work is on its way".into(),
        (Some(waiter), Some(function), _) => {
            format!("`{waiter}` seems to wait for `{function}` on another thread")
        }
        (Some(waiter), None, _) => format!("`{waiter}` seems to wait for another thread"),
        (None, Some(function), Some(call)) if is_waiting => {
            format!("`{function}` waits in `{call}`")
        }
        (None, Some(function), Some(call)) => format!("`{function}` calls `{call}`"),
        (None, Some(function), None) if is_waiting => {
            format!("`{function}` sleeps or waits for I/O or a lock")
        }
        (None, Some(function), None) => format!("`{function}` runs"),
        (None, None, Some(call)) => format!("`{call}` runs"),
        (None, None, None) => "no annotated function runs".into(),
    };
    match ns > device.idle_ns() / 2 {
        true => format!(", mostly while {doing}"),
        false => format!(
            ", {} of that while {doing}",
            Unit::percent(ns as f64 / device.idle_ns() as f64)
        ),
    }
}

fn limit(it: &Subject, device: &DeviceTime) -> Option<Claim> {
    let kernel_share = device.kernels_ns as f64 / device.length_ns().max(1) as f64;
    if kernel_share > 1.0 - NOTABLE {
        return limited_by_kernels(it, device);
    }
    let others = [Limit::Launching, Limit::Copies, Limit::HostWork, Limit::Waiting];
    let limit = others.into_iter().max_by_key(|limit| device.spent_on(*limit))?;
    let gain_ns = device.spent_on(limit).min(it.profile.length_ns);
    let (start, gain) = (it.step_limited_by(limit), it.per_step(gain_ns));
    let idles =
        format!("{} idles {}", subject(it, device, "the GPU"), Unit::percent(idle_share(device)));
    let cause = main_cause(it, device, |cause| cause.limit == limit);
    let (kind, text) = match limit {
        Limit::Launching => {
            let launches: f64 = it.profile.operations.iter().map(|it| it.launches).sum();
            let count = Unit::Count.of((launches / it.steady?.repeats.steps as f64).round());
            let advice = format!("Fewer launches, or a graph, could win at most {gain}.");
            (
                "launch_bound",
                format!("{start}: with {count} launches a step, {idles}{cause}. {advice}"),
            )
        }
        Limit::Copies => {
            let share = Unit::percent(it.share(gain_ns));
            let copy = longest(it, false)
                .map_or_else(String::new, |copy| format!(", most of it `{}`", copy.name));
            let advice = format!("Copying less, or beside the kernels, could win at most {gain}.");
            (
                "copy_bound",
                format!("{start}: they take {share} with no kernel running{copy}. {advice}"),
            )
        }
        _ => ("gpu_idle", format!("{start}: {idles}{cause}. At most {gain} could be won there.")),
    };
    Some(Claim::new(kind, LIMIT_WEIGHT, text).limiting(limit, gain_ns))
}

fn limited_by_kernels(it: &Subject, device: &DeviceTime) -> Option<Claim> {
    let functions = || it.profile.functions.values();
    let at_work: f64 = functions().map(|it| it.running_ns as f64 + it.runtime_ns as f64).sum();
    let kernel = longest(it, true)?;
    let kernel_share = device_share(it, kernel.device_ns);
    // The host is always at work and never ahead, so neither side would gain by the other's speed.
    if at_work >= 0.9 * it.profile.length_ns as f64
        && !device.has_backlog
        && kernel_share < HOT_KERNEL
    {
        return None;
    }
    let idle = idle_share(device);
    let cause = if idle >= 0.1 { main_cause(it, device, |_| true) } else { String::new() };
    let mut text = format!(
        "{}: {} idles {}{cause}, so a faster host would win at most {}. ",
        it.step_limited_by(Limit::Gpu),
        subject(it, device, "it"),
        fine_percent(idle),
        it.per_step(device.idle_ns()),
    );
    let tiny = tiny_kernels(it);
    let kind = match &tiny {
        Some(tiny) => tiny.kind,
        None if kernel_share >= HOT_KERNEL => "hot_kernel",
        None => "gpu_bound",
    };
    text += &tiny.map(|tiny| tiny.text).unwrap_or_else(|| {
        let (name, share) = (it.report.label(&kernel.name), Unit::percent(kernel_share));
        format!("The largest kernel, `{name}`, takes {share} of the device time.")
    });
    let queue_full = it.share(functions().map(|it| it.queue_full_ns).fold(0, u64::saturating_add));
    if queue_full >= 0.1 {
        let share = Unit::percent(queue_full);
        text += &format!(
            " The host seems to be blocked on a full launch queue for {share} of the step."
        );
    }
    Some(
        Claim::new(kind, 1.0, text)
            .limiting(Limit::Gpu, device.kernels_ns.min(it.profile.length_ns)),
    )
}

fn operations<'a>(
    it: &Subject<'a>,
    kernels: bool,
) -> impl Iterator<Item = &'a OperationTime> + Clone {
    it.profile.operations.iter().filter(move |it| it.is_kernel == kernels)
}

fn longest<'a>(it: &Subject<'a>, kernel: bool) -> Option<&'a OperationTime> {
    operations(it, kernel).max_by_key(|it| it.device_ns)
}

fn device_share(it: &Subject, ns: u64) -> f64 {
    ns as f64 / it.profile.device_ns().max(1) as f64
}

/// A graph that was timed whole is many kernels, of which nothing is known.
fn single_kernels<'a>(it: &Subject<'a>) -> impl Iterator<Item = &'a OperationTime> + Clone {
    operations(it, true).filter(|it| it.name != WHOLE_GRAPH)
}

/// A share of the device time. Steps come from a timeline, in which all work is timed.
fn device_percent(it: &Subject, share: f64) -> String {
    if it.steady.is_some() {
        Unit::percent(share)
    } else {
        it.totals.calls.estimated.percent(share)
    }
}

fn hot_kernel(it: &Subject) -> Option<Claim> {
    let kernel = single_kernels(it).max_by_key(|it| it.device_ns);
    let kernel = kernel.filter(|_| operations(it, true).count() > 1)?;
    let (name, share) = (it.report.label(&kernel.name), device_share(it, kernel.device_ns));
    let text =
        format!("The kernel `{name}` takes {} of the device time.", device_percent(it, share));
    (share >= HOT_KERNEL).then(|| Claim::new("hot_kernel", it.share(kernel.device_ns) / 2.0, text))
}

fn copies(it: &Subject) -> Option<Claim> {
    let ns = operations(it, false).map(|it| it.device_ns).fold(0, u64::saturating_add);
    let (name, share) = (&longest(it, false)?.name, device_share(it, ns));
    // Those that run beside kernels cost a step nothing.
    let hidden =
        it.steady.and(it.profile.devices.first()).is_some_and(|device| device.copies_ns < ns / 2);
    let text = format!(
        "Copies take {} of the device time, most of it `{name}`.",
        device_percent(it, share)
    );
    (share >= NOTABLE && !hidden).then(|| Claim::new("copy_bound", it.share(ns), text))
}

fn tiny_kernels(it: &Subject) -> Option<Claim> {
    let tiny =
        single_kernels(it).filter(|it| (it.device_ns as f64) < it.launches * TINY_KERNEL_NS as f64);
    let launches: f64 = tiny.clone().map(|it| it.launches).sum();
    let ns = tiny.clone().map(|it| it.device_ns).fold(0, u64::saturating_add);
    let most = tiny.max_by(|a, b| a.launches.total_cmp(&b.launches))?;
    let text = format!(
        "{}{} launches are of kernels that run for under {}, most often `{}`. Fusing them saves a launch each.",
        if it.profile.is_exact { "" } else { "About " },
        Unit::Count.of(launches),
        time(TINY_KERNEL_NS),
        it.report.label(&most.name),
    );
    let matters = launches >= MANY_LAUNCHES && device_share(it, ns) >= NOTABLE;
    matters.then(|| Claim::new("tiny_kernels", it.share(ns), text))
}

fn stretched(it: &Subject) -> Option<Claim> {
    let all = operations(it, true)
        .flat_map(|kernel| kernel.stretched.iter().map(move |launch| (kernel, *launch)));
    let (kernel, (ns, usual)) = all.max_by_key(|(_, (ns, _))| *ns)?;
    let text = format!(
        "One launch of `{}` took {}, where that shape usually takes {}. Another process may have \
         held the GPU, so the findings count it as a usual launch.",
        it.report.label(&kernel.name),
        time(ns),
        time(usual),
    );
    (it.share(ns) >= 0.05).then(|| Claim::new("stretched_launch", it.share(ns) / 4.0, text))
}
