//! The `report` command: where the time went, and the few things that matter most about it.

mod busy;
mod calls;
mod dispatch;
mod distribution;
mod idle;
mod outcome;
mod recount;
mod section;
mod sections;
mod stacks;

pub use outcome::Outcome;

use crate::destination;
use crate::document::{Document, Frame, Output, Picture};
use crate::input::{self, CutArgs};
use crate::progress::Progress;
use calls::{Calls, add};
use dispatch::Dispatcher;
use rocinstr_core::reader::{Cut, Run};
use section::{Reading, Totals};
use stacks::Stacks;
use std::path::PathBuf;
use std::process::ExitCode;

/// The findings that a report opens with, apart from those about missing or suspect data.
const MOST_FINDINGS: usize = 4;

/// The arguments of `report`.
#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), or a rocpd database
    pub path: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub cut: CutArgs,
    /// The device's memory bandwidth in GB/s, for the page's roofline
    #[arg(long, value_name = "GB/S", requires = "peak_tflops", value_parser = parse_peak)]
    pub peak_gbps: Option<f64>,
    /// The device's speed in TFLOP/s, for the page's roofline
    #[arg(long, value_name = "TFLOP/S", requires = "peak_gbps", value_parser = parse_peak)]
    pub peak_tflops: Option<f64>,
}

fn parse_peak(text: &str) -> Result<f64, &'static str> {
    let peak = text.trim().parse().ok().filter(|peak| (1e-6..1e9).contains(peak));
    peak.ok_or("expected a positive number, such as 3350 or 66.9")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let cut = args.cut.cut()?;
    args.output.output.iter().try_for_each(|file| destination::check(file, &args.path))?;
    let mut report = build(&*input::open_to_cut(args.path.as_deref(), &cut)?, &cut)?;
    for picture in &mut report.pictures {
        if let Picture::Roofline(roofline) = picture {
            roofline.peaks =
                args.peak_gbps.zip(args.peak_tflops).map(|(gb, tflop)| (gb * 1e9, tflop * 1e12));
        }
    }
    args.output.write(report)?;
    Ok(ExitCode::SUCCESS)
}

/// Reads a run, one process at a time.
pub fn build(run: &Run, cut: &Cut) -> anyhow::Result<Document> {
    let progress = Progress::of_reading(run);
    let mut sections = sections::all(run);
    let (calls, durations, outer_durations) = Default::default();
    let mut outer_and_inner = Vec::new();
    let mut totals =
        Totals { calls, durations, outer_durations, process_ns: 0, unannotated_ns: Some(0) };
    for process in run.processes() {
        let mut process = process?;
        sections.iter_mut().for_each(|section| section.before_cut(&process, cut));
        recount::apply(cut, &mut process, &progress)?;
        totals.calls.add_process(&process, &cut.filter);
        let is_one_of_many = run.process_count() > 1;
        let reading = Reading {
            process: &process,
            calls: &totals.calls,
            cut,
            progress: &progress,
            is_one_of_many,
        };
        sections.iter_mut().for_each(|section| section.begin(&reading));
        let mut dispatcher = Dispatcher::new(&reading, &mut sections, &mut outer_and_inner);
        let coverage = process.replay(cut, &mut dispatcher)?;
        let annotated_ns = dispatcher.annotated_ns.filter(|_| coverage.complete);
        let idle = dispatcher.idle.explanations(&totals.calls);
        for section in &mut sections {
            section.idle(&reading, &idle);
            section.end(&reading, &coverage);
        }

        if reading.is_repeat() {
            continue;
        }
        let length = reading.traced_ns().unwrap_or(process.end.since(process.start));
        add(&mut totals.process_ns, length);
        totals.unannotated_ns = (totals.unannotated_ns.zip(annotated_ns))
            .map(|(sum, annotated)| sum.saturating_add(length.saturating_sub(annotated)));
    }
    totals.calls.sum();
    for [mut durations, inner] in outer_and_inner {
        totals.outer_durations.push((!inner.is_empty()).then(|| durations.clone()));
        durations.merge(&inner);
        totals.durations.push(durations);
    }

    let mut report = Document { title: title(run), ..Default::default() };
    sections.into_iter().for_each(|section| section.write(&totals, &mut report));
    let about_data = report.findings.partition_point(|finding| finding.weight >= 1.0);
    report.findings.truncate(about_data + MOST_FINDINGS);
    Ok(report)
}

fn title(run: &Run) -> String {
    let program = run.journals.first().map_or("", |journal| &journal.info.program);
    match run.process_count() {
        1 => format!("{program}: {}", run.path.display()),
        count => format!("{program}, {count} processes: {}", run.path.display()),
    }
}

/// Host time and device time by call stack.
pub fn stacks(run: &Run, cut: &Cut, progress: &Progress) -> anyhow::Result<[Vec<Frame>; 2]> {
    let (mut calls, mut stacks) = (Calls::default(), Stacks::default());
    for process in run.processes() {
        let mut process = process?;
        recount::apply(cut, &mut process, progress)?;
        calls.add_process(&process, &cut.filter);
        stacks.add_process(&process, &calls);
    }
    calls.sum();
    Ok([Stacks::host(&calls), stacks.device(&calls)])
}
