//! `report`: where the time went.

use crate::destination;
use crate::input::{self, CutArgs};
use crate::output::Output;
use crate::progress::Progress;
use rocinstr_analysis::{By, Options, Report};
use std::path::PathBuf;
use std::process::ExitCode;

/// The arguments of `report`.
#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// A journal, a run, a folder of runs (its latest), or a rocpd database
    pub path: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub cut: CutArgs,
    /// Split functions and kernels by the value of a field, or kernels by `shape`
    #[arg(long, value_name = "FIELD|shape")]
    pub by: Option<String>,
    /// A peak bandwidth in GB/s, in place of the device's own
    #[arg(long, value_name = "GB/S", requires = "peak_tflops", value_parser = parse_peak)]
    pub peak_gbps: Option<f64>,
    /// A peak speed in TFLOP/s, in place of the device's own
    #[arg(long, value_name = "TFLOP/S", requires = "peak_gbps", value_parser = parse_peak)]
    pub peak_tflops: Option<f64>,
}

fn parse_peak(text: &str) -> Result<f64, &'static str> {
    let peak = text.trim().parse().ok().filter(|peak| (1e-6..1e9).contains(peak));
    peak.ok_or("expected a positive number, such as 3350 or 66.9")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut options = Options::default();
    options.cut = args.cut.cut()?;
    options.by = args.by.as_deref().map(str::trim).map(|by| match by {
        "shape" => By::Shape,
        field => By::Field(field.to_owned()),
    });
    options.draws_step = args.output.is_page();
    options.peaks =
        args.peak_gbps.zip(args.peak_tflops).map(|(gb, tflop)| (gb * 1e9, tflop * 1e12));
    args.output.output.iter().try_for_each(|file| destination::check(file, &args.path))?;
    let run = input::open_to_cut(args.path.as_deref(), &options.cut)?;
    let report = Report::new(&run, &options, &Progress::of_reading(&run))?;
    args.output.write(report.document)?;
    Ok(ExitCode::SUCCESS)
}
