//! Known work on each GPU. One process records it, and another judges the journal.
//!
//! Times are checked against the host's clock, which owes nothing to the device's timestamps.

use std::collections::HashMap;
use std::time::Duration;

use rocinstr_core::format::OperationKind;
use rocinstr_core::reader::{Cut, Owner, Process, Sink, Slice, Thread, Work};
use rocinstr_core::{Site, SiteInfo, SiteKind, recorder};

use super::Verdict::{self, Fine, Note, Problem};
use super::{Finding, Vendor};
use crate::counters::{self, Device, Session};
use crate::gpu::backend::{Backend, Wanted};
use crate::gpu::survey::{Doctor, Gpu};
use crate::process::Error;
use crate::vendors;

const BURST: usize = 1000;
const SHAPE: (u32, u32) = (3, 64);
const TRIES: usize = 5;
const LONG: Duration = Duration::from_millis(40);
const TOLERANCE: f64 = 0.05;
const COPIED: usize = 16 << 20;
/// Workgroups that divide evenly over no card's dies or shader engines.
const COUNTED_SHAPE: (u32, u32) = (1009, 128);
const COUNTER_PATIENCE: Duration = Duration::from_secs(10);

/// Whether the test can be repeated with counters, which change how this vendor's kernels are timed.
pub fn has_counter_test(vendor: Vendor) -> bool {
    vendors::of(vendor).and_then(|backend| backend.doctor()?.wave_counter()).is_some()
}

/// Does the work and records it. Call it in a process that has not started a GPU runtime.
pub fn record(vendor: Vendor, with_counters: bool) -> Result<(), Error> {
    let Some((backend, doctor)) = vendors::of(vendor).and_then(|it| Some((it, it.doctor()?)))
    else {
        return Err(Error::Missing(format!("there is no self-test for {vendor:?}")));
    };
    backend.attach(Wanted { counters: with_counters, ..Wanted::default() });
    let outcome = exercise(backend, doctor, with_counters).map(|()| backend.finish(false));
    recorder::finish(|_| ());
    outcome
}

fn span_name(gpu: usize, step: &str) -> String {
    format!("GPU {gpu} {step}")
}

fn exercise(backend: &dyn Backend, doctor: &dyn Doctor, with_counters: bool) -> Result<(), Error> {
    static STEP: Site = Site::new(SiteInfo::new(SiteKind::Span, "step"));
    for index in 0..doctor.count()? {
        let gpu = doctor.select(index)?;
        let step = |name: &str, work: &dyn Fn() -> Result<(), Error>| {
            let frame = recorder::enter(STEP.named(&span_name(index, name)));
            let outcome = work().and_then(|()| gpu.sync());
            frame.into_iter().for_each(recorder::leave);
            outcome
        };
        if let Some(counter) = with_counters.then(|| doctor.wave_counter()).flatten() {
            let count = || count_waves(Device::of(backend, index as u32)?, counter, &*gpu);
            step("waves", &|| count().map_err(|cause| Error::Refused(cause.to_string())))?;
        }
        step("burst", &|| (0..BURST).try_for_each(|_| gpu.spin(SHAPE, Duration::ZERO)))?;
        (0..TRIES).try_for_each(|_| step("long", &|| gpu.spin((1, 1), LONG)))?;
        let sent = vec![7; COPIED];
        step("copy", &|| match gpu.round_trip(&sent)? == sent {
            true => Ok(()),
            false => Err(Error::Refused("a copy changed the data".into())),
        })?;
    }
    Ok(())
}

fn count_waves(device: Device, counter: &str, gpu: &dyn Gpu) -> Result<(), counters::Error> {
    let mut session = Session::new(device, counter)?;
    session.measure(COUNTER_PATIENCE, || Ok(gpu.spin(COUNTED_SHAPE, Duration::ZERO)?)).map(drop)
}

/// The spans of one name, and the work that was launched in them.
#[derive(Default)]
struct Step {
    spans: Vec<(u64, u64)>,
    kernels: Vec<Work>,
    copies: Vec<Work>,
}

struct Steps<'a> {
    process: &'a Process,
    by_name: HashMap<&'a str, Step>,
}

impl Sink for Steps<'_> {
    fn end(&mut self, _: &Thread, slice: &Slice) {
        let step = self.by_name.entry(&self.process.site(slice.site).name).or_default();
        step.spans.push((slice.start.0, slice.end.0));
    }

    fn work(&mut self, work: &Work) {
        let Some(Owner::Path(path)) = work.launch.map(|launch| launch.owner) else { return };
        let Some(outermost) = self.process.callers(path).last() else { return };
        let step = self.by_name.entry(&self.process.site(outermost.site).name).or_default();
        match self.process.operation(work.operation).map(|operation| operation.kind) {
            Some(OperationKind::Kernel) => step.kernels.push(*work),
            _ => step.copies.push(*work),
        }
    }
}

/// Checks the journal that [`record`] wrote.
pub fn judge(process: &Process) -> Vec<Finding> {
    let mut steps = Steps { process, by_name: HashMap::new() };
    if let Err(error) = process.replay(&Cut::default(), &mut steps) {
        return vec![Problem.of("journal", error.to_string())];
    }
    let mut findings = Vec::new();
    for gpu in 0.. {
        let mut take = |name| steps.by_name.remove(&*span_name(gpu, name));
        let (Some(burst), Some(long), Some(copy)) = (take("burst"), take("long"), take("copy"))
        else {
            break;
        };
        let counted = take("waves").map(|step| ("waves", waves(process, &step)));
        let checks = [
            ("count", count(process, &burst)),
            ("time", time(&long)),
            ("clock", clock(&long)),
            ("copies", copies(&copy)),
        ];
        let checks = checks.into_iter().chain(counted);
        findings
            .extend(checks.map(|(name, (verdict, text))| verdict.of(span_name(gpu, name), text)));
    }
    if findings.is_empty() {
        findings.push(Problem.of("journal", "it holds no GPU's test"));
    }
    let losses = process.losses.iter();
    findings.extend(
        losses.map(|loss| Problem.of("dropped", format!("{} {}", loss.count, loss.reason))),
    );
    findings
}

fn verdict(passed: bool) -> Verdict {
    if passed { Fine } else { Problem }
}

fn count(process: &Process, burst: &Step) -> (Verdict, String) {
    let is_right = |it: &&Work| {
        (it.grid, it.block) == ([SHAPE.0, 1, 1], [SHAPE.1, 1, 1])
            && process.operation_name(it.operation) == "spin"
    };
    let right = burst.kernels.iter().filter(is_right).count();
    (
        verdict(right == BURST),
        format!("{right} of {BURST} kernels have their caller, name and shape"),
    )
}

fn waves(process: &Process, step: &Step) -> (Verdict, String) {
    let counted = || {
        let work = step.kernels.first()?;
        let counted = process.counted().find(|counted| counted.work.launch == work.launch)?;
        let properties = &process.device(process.queue(work.queue)?.device)?.properties;
        let (_, lanes) = properties.iter().find(|(key, _)| key == "wavefront_size")?;
        Some((counted.readings.first()?.value(), lanes.parse().ok()?))
    };
    let Some((read, lanes @ 1..)) = counted() else {
        return (Problem, "SQ_WAVES has no value".into());
    };
    let launched = COUNTED_SHAPE.0 * COUNTED_SHAPE.1.div_ceil(lanes);
    (verdict(read == f64::from(launched)), format!("SQ_WAVES reads {read} for {launched} waves"))
}

/// A try's kernel and the span around its launch and wait.
fn tries(long: &Step) -> impl Iterator<Item = (&Work, (u64, u64))> {
    long.kernels.iter().zip(long.spans.iter().copied())
}

/// The try that the host was least late for is the fairest.
fn time(long: &Step) -> (Verdict, String) {
    let times = tries(long).map(|(kernel, (start, end))| {
        (kernel.end.since(kernel.start) as f64, (end - start) as f64)
    });
    let Some((device, host)) = times.min_by(|a, b| a.1.total_cmp(&b.1)) else {
        return (Problem, "the long kernel was not recorded".into());
    };
    let text =
        format!("{:.3} ms by the device, {:.3} ms from launch to sync", device / 1e6, host / 1e6);
    (verdict((1.0 - TOLERANCE..=1.0).contains(&(device / host))), text)
}

/// The recorder moves a kernel that seems early to exactly its launch, so that is a failure.
fn clock(long: &Step) -> (Verdict, String) {
    let is_inside = |(kernel, (_, end)): &(&Work, (u64, u64))| {
        kernel.launch.is_some_and(|launch| launch.at < kernel.start) && kernel.end.0 <= *end
    };
    let inside = tries(long).filter(is_inside).count();
    (
        verdict(inside == TRIES),
        format!("{inside} of {TRIES} kernels lie between their launch and their sync"),
    )
}

fn copies(copy: &Step) -> (Verdict, String) {
    let (seen, sent) = (copy.copies.iter().map(|work| work.bytes).sum::<u64>(), 2 * COPIED as u64);
    let text = format!("{seen} of {sent} bytes were seen on copy engines");
    match seen.cmp(&sent) {
        std::cmp::Ordering::Less => (Note, text + "; a runtime may copy with kernels or the CPU"),
        order => (verdict(order.is_eq()), text),
    }
}
