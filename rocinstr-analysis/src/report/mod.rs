//! The report: where the time went, and the few things that matter most about it.

pub(crate) mod binned;
mod busy;
pub(crate) mod calls;
mod dispatch;
mod distribution;
pub(crate) mod estimated;
mod findings;
mod native;
mod outcome;
pub(crate) mod section;
mod sections;
mod slowest;
mod split;
mod stacks;
mod timeline;

pub(crate) use sections::launchers::inferred_ns;
pub use split::By;

use crate::document::{Document, Frame, Picture};
use crate::{Error, Progress, Results};
use calls::{Calls, add};
use dispatch::{Dispatcher, Seen};
use rocinstr_core::reader::{Cut, Process, Run};
use section::{Reading, Totals};
use split::Split;
use stacks::Stacks;
use std::path::Path;
use timeline::{Sketch, Timeline};

/// The findings that a report opens with, apart from those about missing or suspect data.
const MOST_FINDINGS: usize = 4;

/// What to report on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The part of the run.
    pub cut: Cut,
    /// Splits the document's rows. The typed results stay whole.
    pub by: Option<By>,
    /// Whether to draw a typical step for HTML. In a long run that takes another pass.
    pub draws_step: bool,
    /// Bytes and FLOPs a second, in place of the device's own peaks.
    pub peaks: Option<(f64, f64)>,
}

/// What a run shows. It dereferences to its [`Results`].
#[non_exhaustive]
pub struct Report {
    /// Its main figures, as types.
    pub results: Results,
    /// Its findings and all its tables.
    pub document: Document,
}

impl std::ops::Deref for Report {
    type Target = Results;

    fn deref(&self) -> &Results {
        &self.results
    }
}

impl Report {
    /// Reads a journal, a run's folder, or the latest run in a folder of runs.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::new(&Run::open(path)?, &Options::default(), &())
    }

    /// Reads a run, one process at a time.
    pub fn new(run: &Run, options: &Options, progress: &dyn Progress) -> Result<Self, Error> {
        let cut = &options.cut;
        let mut sections = sections::all(run, options.peaks);
        let is_one_of_many = run.process_count() > 1;
        let mut totals = Totals {
            unannotated_ns: Some(0),
            is_of_several_processes: is_one_of_many,
            ..Totals::default()
        };
        let (mut outer_and_inner, mut picture) = (Vec::new(), None);
        let mut in_flight = std::collections::BTreeSet::new();
        let mut split = options.by.clone().map(Split::new);
        for process in run.processes() {
            let process = process?;
            sections.iter_mut().for_each(|section| section.before_cut(&process, cut));
            let process = cut_to(cut, process, progress)?;
            totals.calls.add_process(&process, cut);
            in_flight
                .extend(process.in_flight.iter().map(|it| process.operation_name(it.operation)));
            let reading =
                Reading { process: &process, calls: &totals.calls, cut, progress, is_one_of_many };
            sections.iter_mut().for_each(|section| section.begin(&reading));
            let mut sketch = Sketch::new(&process, run.journals.len());
            timeline::passes::add_others_work(&reading, &mut sketch)?;
            let mut dispatcher = Dispatcher::new(
                &reading,
                &mut sections,
                &mut outer_and_inner,
                &mut totals.slowest,
                sketch,
            );
            let coverage = process.replay(cut, &mut dispatcher)?;
            let Seen { sketch, steps, usage, annotated_ns } = dispatcher.finish();
            let timeline = Timeline::new(&reading, sketch, coverage.complete);
            let idle = timeline.explain(usage);
            for section in &mut sections {
                section.idle(&reading, &idle);
                section.end(&reading, &coverage);
            }
            split.iter_mut().try_for_each(|split| split.add_process(&reading))?;

            let phases = timeline.phases(steps);
            totals.steady_times.add_process(&timeline, &phases);
            let is_lead = totals.lead.as_ref().is_none_or(|lead| phases.weight() > lead.weight());
            if let Some(step) = sections::steps::step(&totals, &phases) {
                totals.steps.insert(if is_lead { 0 } else { totals.steps.len() }, step);
            }
            if is_lead {
                let steady = phases.steady.as_ref().filter(|_| options.draws_step);
                picture = steady.map(|it| timeline.picture(&it.repeats)).transpose()?;
                totals.lead = Some(phases);
            }

            if reading.is_repeat() {
                continue;
            }
            let within_ns = Some(timeline.time_in_calls())
                .filter(|_| !cut.within.is_empty() && coverage.complete);
            totals.within_ns = totals.within_ns.max(within_ns);
            let lifetime = process.end.since(process.start).saturating_add(reading.unrecorded_ns());
            let length = within_ns.or(reading.traced_ns()).unwrap_or(lifetime);
            let annotated_ns = annotated_ns.filter(|_| coverage.complete && cut.within.is_empty());
            add(&mut totals.process_ns, length);
            totals.unannotated_ns = (totals.unannotated_ns.zip(annotated_ns))
                .map(|(sum, annotated)| sum.saturating_add(length.saturating_sub(annotated)));
        }
        totals.calls.sum();
        for [mut durations, inner] in outer_and_inner {
            totals.outer_durations.push((!inner.is_empty()).then(|| durations.clone()));
            durations.merge(&inner);
            totals.spreads.push(durations.spread());
        }
        totals.per_step = sections::steps::per_step(&totals);

        let mut results = Results::default();
        sections.iter().for_each(|section| section.results(&totals, &mut results));
        totals.wall_ns = results.wall_ns;
        let mut document = Document::new(title(run));
        results.kernels.iter().for_each(|it| _ = in_flight.remove(&it.name));
        let kernels = results.kernels.iter().map(|it| &it.name).chain(&in_flight);
        document.label_kernels(kernels.map(String::as_str));
        document.pictures.extend(picture.map(Picture::Step));
        sections.into_iter().for_each(|section| section.write(&totals, &mut document));
        split.into_iter().try_for_each(|split| split.write(&totals.calls, &mut document))?;
        let about_data = document.findings.partition_point(|finding| finding.weight >= 1.0);
        document.findings.truncate(about_data + MOST_FINDINGS);
        Ok(Self { results, document })
    }
}

/// The process with the totals of the cut.
fn cut_to(cut: &Cut, process: Process, progress: &dyn Progress) -> Result<Process, Error> {
    if !cut.is_whole() {
        progress.expect_pass(&process);
    }
    Ok(process.cut(cut, |bytes| progress.advance(bytes))?)
}

fn title(run: &Run) -> String {
    // A launcher's helpers record too, and should not name the run.
    let of_rank = run.journals.iter().find(|journal| journal.info.rank.is_some());
    let program = of_rank.or(run.journals.first()).map_or("", |journal| &journal.info.program);
    match run.process_count() {
        1 => format!("{program}: {}", run.path.display()),
        count => format!("{program}, {count} processes: {}", run.path.display()),
    }
}

/// Time by call stack: in spans, on the device, and if sampled, running and blocked. With it,
/// whether any of that on the device is estimated.
pub fn stacks(
    run: &Run,
    cut: &Cut,
    progress: &dyn Progress,
) -> Result<([Vec<Frame>; 4], bool), Error> {
    let (mut calls, mut stacks) = (Calls::default(), Stacks::default());
    let (mut tree, mut are_all_sampled) = (native::Tree::default(), true);
    for process in run.totals(cut) {
        let process = cut_to(cut, process?, progress)?;
        calls.add_process(&process, cut);
        stacks.add_process(&process, &calls);
        match process.samples()? {
            Some(samples) => native::each_stack(&process, &samples, cut, |it| tree.add(it))?,
            None => are_all_sampled &= process.work_totals.is_empty(),
        }
    }
    calls.sum();
    let device =
        if are_all_sampled { tree.frames(|it| it.device_ns) } else { stacks.device(&calls) };
    let [running, blocked] = [tree.frames(|it| it.running_ns), tree.frames(|it| it.blocked_ns)];
    Ok(([Stacks::host(&calls), device, running, blocked], calls.estimated.is_any()))
}
