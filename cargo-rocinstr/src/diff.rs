//! `diff`: what got slower, beyond noise.

use crate::output::Output;
use crate::progress::Progress;
use crate::typed::as_thousands;
use crate::{destination, input};
use anyhow::Context;
use rocinstr_analysis::{Diff, Options, Report, Results};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// The arguments of `diff`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run before the change: a journal, a run, a rocpd database or a saved JSON report
    old: PathBuf,
    /// The run after it
    new: PathBuf,
    /// Exit with status 1 if anything is slower per call by more than this, such as 10%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percentage)]
    fail_above: Option<f64>,
    /// Another run of the old program; the difference between repeats counts as noise
    #[arg(long, value_name = "PATH")]
    also_old: Vec<PathBuf>,
    /// Another run of the new program
    #[arg(long, value_name = "PATH")]
    also_new: Vec<PathBuf>,
    /// Compare only the calls of this function, with their callees and the device work they launched
    #[arg(long, value_name = "NAME")]
    within: Option<String>,
    #[command(flatten)]
    output: Output,
}

fn parse_percentage(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let number = text.strip_suffix('%').unwrap_or(text).trim_end();
    match number.replace(',', ".").parse::<f64>() {
        Ok(value) if let Some(joined) = as_thousands(number) => {
            Err(format!("write {joined}% or {value}%, whichever is meant"))
        }
        Ok(value) if value > 0.0 && value < 1.0 && !text.ends_with('%') => {
            Err(format!("write {}% or {value}%, whichever is meant", (value * 1e6).round() / 1e4))
        }
        Ok(value) if value >= 0.0 && value.is_finite() => Ok(value / 100.0),
        _ => Err("expected a percentage, such as 10%".to_owned()),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inputs = || [&args.old, &args.new].into_iter().chain(&args.also_old).chain(&args.also_new);
    args.output.output.iter().try_for_each(|file| destination::check(file, inputs()))?;
    let mut options = Options::default();
    options.cut.within = input::within(args.within.as_deref())?;
    let side = |first, more: &Vec<PathBuf>| -> anyhow::Result<Vec<_>> {
        [first].into_iter().chain(more).map(|path: &PathBuf| load(path, &options)).collect()
    };
    let diff = Diff::new(&side(&args.old, &args.also_old)?, &side(&args.new, &args.also_new)?);
    let title = format!("{} → {}", args.old.display(), args.new.display());
    let passes = args.fail_above.map_or(Ok(true), |limit| diff.passes(limit));
    let passes = passes.with_context(|| title.clone())?;
    args.output.write(diff.document(title, args.fail_above))?;
    Ok(ExitCode::from(u8::from(!passes)))
}

/// The results of a run, or of a report that was saved as JSON.
fn load(path: &Path, options: &Options) -> anyhow::Result<Results> {
    let is_json = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
    if !(is_json && path.is_file()) {
        let run = input::open_to_cut(Some(path), &options.cut)?;
        return Ok(Report::new(&run, options, &Progress::of_reading(&run))?.results);
    }
    anyhow::ensure!(
        options.cut.is_whole(),
        "--within cannot cut the saved report {path:?}; save both reports with `report --within`, and compare those"
    );
    let mut json = Vec::new();
    let file = std::fs::File::open(path).map(encoding_rs_io::DecodeReaderBytes::new);
    file.and_then(|mut file| file.read_to_end(&mut json))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Results::from_json(&json)
        .with_context(|| format!("{} is not the output of `report --format json`", path.display()))
}

#[cfg(test)]
mod tests {
    use super::parse_percentage;

    #[test]
    fn percentages_as_people_type_them() {
        for text in ["10%", "10", " 10 % ", "10.0%", "10,0 %", "+10%"] {
            assert_eq!(parse_percentage(text), Ok(0.1), "{text}");
        }
        assert_eq!(parse_percentage("0.5%"), Ok(0.005));
        assert_eq!(parse_percentage("0.1"), Err("write 10% or 0.1%, whichever is meant".into()));
        assert!(
            ["", "-5%", "NaN", "inf", "ten"].iter().all(|text| parse_percentage(text).is_err())
        );
    }
}
