//! The `replay` command: runs captured kernels alone, times them and checks their output.

mod results;
mod worker;

use crate::output::Output;
use crate::{destination, input};
use anyhow::{Context, Result, bail, ensure};
use rocinstr_backends::replay::{Capture, Element, Options, Summary, Tolerance};
use rocinstr_core::{Filter, symbol};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

/// The arguments of `replay`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A capture, a run (all its captures), or a folder of runs (its latest)
    path: Option<PathBuf>,
    /// Only the captures of these kernels; - drops, * matches anything
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    kernel: Option<String>,
    /// List the captures and run nothing
    #[arg(long, conflicts_with = "export")]
    list: bool,
    /// Timed launches, after one to warm up
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Another grid, in blocks, as 128 or 16x8
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_extent)]
    grid: Option<[u32; 3]>,
    /// Another block, in threads
    #[arg(long, value_name = "X,Y,Z", value_parser = parse_extent)]
    block: Option<[u32; 3]>,
    /// Another amount of dynamic shared memory (LDS)
    #[arg(long, value_name = "SIZE", value_parser = parse_shared_memory)]
    shared_memory: Option<u32>,
    /// A rebuilt module in place of the recorded one: a cubin, fatbin, PTX or AMD code object
    #[arg(long, value_name = "FILE")]
    module: Option<PathBuf>,
    /// Compare memory as f16, bf16, f32 or f64, within a tolerance, instead of bit for bit
    #[arg(long = "type", value_name = "TYPE", requires = "bounds")]
    element: Option<Element>,
    #[command(flatten)]
    bounds: Bounds,
    /// Also read these hardware counters, in as many passes as they take
    #[arg(long, value_name = "LIST")]
    counters: Option<String>,
    /// The device's index [default: the first that is the recorded chip]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// How long one launch may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_timeout)]
    timeout: Duration,
    /// Write the capture as one file, trimmed to the memory that its kernel needs
    #[arg(long, value_name = "FILE", conflicts_with_all = ["grid", "block", "shared_memory", "module", "counters"])]
    export: Option<PathBuf>,
    /// Export all of memory, which needs no GPU
    #[arg(long, requires = "export")]
    no_trim: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Debug, clap::Args)]
#[group(id = "bounds", requires = "element")]
struct Bounds {
    /// The share of its recorded value that an element may be off by
    #[arg(long, visible_alias = "tolerance", value_name = "SHARE", value_parser = parse_bound)]
    rtol: Option<f64>,
    /// The amount that an element may be off by on top of that
    #[arg(long, value_name = "AMOUNT", value_parser = parse_bound)]
    atol: Option<f64>,
}

impl Args {
    fn options(&self) -> Result<Options> {
        let read = |path: &PathBuf| {
            ensure!(!path.exists() || path.is_file(), "{} is not a file", path.display());
            std::fs::read(path).with_context(|| path.display().to_string())
        };
        let (relative, absolute) =
            (self.bounds.rtol.unwrap_or(0.0), self.bounds.atol.unwrap_or(0.0));
        Ok(Options {
            repeat: self.repeat,
            grid: self.grid,
            block: self.block,
            shared_memory: self.shared_memory,
            module: self.module.as_ref().map(read).transpose()?,
            tolerance: self.element.map(|element| Tolerance { element, relative, absolute }),
            timeout: self.timeout,
        })
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    if let Some(status) = worker::serve(&args) {
        return status;
    }
    args.options()?;
    let mut captures = find(args.path.as_deref())?;
    for file in args.export.iter().chain(&args.output.output) {
        destination::check(file, captures.iter().chain(&args.module))?;
    }
    if let Some(list) = &args.kernel {
        let filter = Filter::new(list);
        let kept = |it: Summary| {
            let names = [&*it.symbol, &it.kernel, symbol::short_name(&it.kernel)];
            filter.keeps_any(&names.map(|name| (name, "")))
        };
        // One that cannot be read stays, to be reported.
        captures.retain(|path| Summary::read(path).map_or(true, kept));
        ensure!(!captures.is_empty(), "no capture is of a kernel that matches {list:?}");
    }
    if let Some(file) = &args.export {
        let count = captures.len();
        ensure!(count == 1, "--export takes one capture, and there are {count}: see --list");
        if args.no_trim {
            let size = Capture::open(&captures[0]).and_then(|capture| capture.export(file));
            let size = size.map_err(|error| refusal(&captures[0], &error.to_string()))?;
            eprintln!("{}", results::exported(file, size, None));
            return Ok(ExitCode::SUCCESS);
        }
    }
    if args.list {
        let listing = results::listing(&captures);
        let status = if listing.findings.is_empty() { 0 } else { 2 };
        args.output.write(listing)?;
        return Ok(ExitCode::from(status));
    }
    let reports = captures
        .iter()
        .map(|path| worker::run(path, args.counters.is_some()))
        .collect::<Result<Vec<_>>>()?;
    match &reports[..] {
        [worker::Report::Refused(reason)] => return Err(refusal(&captures[0], reason)),
        [worker::Report::Exported(message)] => {
            eprintln!("{}", rocinstr_analysis::document::printable(message))
        }
        _ => args.output.write(results::document(&captures, &reports))?,
    }
    Ok(ExitCode::from(reports.iter().map(worker::Report::status).max().unwrap_or(0)))
}

/// An error that names the capture, once.
fn refusal(capture: &Path, reason: &str) -> anyhow::Error {
    let name = capture.display().to_string();
    let is_named = reason.strip_prefix(&name).is_some_and(|rest| rest.starts_with([':', ' ']));
    let text = if is_named { reason.to_owned() } else { format!("{name}: {reason}") };
    anyhow::anyhow!("{}", rocinstr_analysis::document::printable(&text))
}

/// The captures that a path stands for.
fn find(path: Option<&Path>) -> Result<Vec<PathBuf>> {
    let path = path.map_or_else(input::default_folder, Path::to_owned);
    let is_journal = path.extension().is_some_and(|it| it == rocinstr_core::format::EXTENSION);
    if !std::fs::metadata(&path).with_context(|| path.display().to_string())?.is_dir()
        && !is_journal
    {
        return Ok(vec![path]);
    }
    let mut folder = if is_journal { path.with_file_name(".") } else { path };
    let mut captures = Capture::list(&folder)?;
    if let (true, Ok(run)) = (captures.is_empty(), rocinstr_core::reader::Run::open(&folder)) {
        folder = run.path;
        captures = Capture::list(&folder)?;
    }
    ensure!(
        !captures.is_empty(),
        "{} has no captures: build with the feature `replay`, and mark a launch \
         #[profile_kernel(record)] or set ROCINSTR_RECORD",
        folder.display()
    );
    Ok(captures)
}

fn parse_extent(text: &str) -> Result<[u32; 3]> {
    let text = text.trim().trim_matches(['(', ')', '[', ']']);
    if let Some(joined) = crate::typed::as_thousands(text) {
        bail!("write {joined} or {}, whichever is meant", text.replace(',', "x"));
    }
    let sides = text.split([',', 'x', 'X', '×', ' ']).filter(|side| !side.is_empty());
    // `1 024` has a thousands separator or a slip, and `0x80` is no grid: neither is guessed at.
    let side = |side: &str| side.replace('_', "").parse().ok().filter(|_| !side.starts_with('0'));
    match sides.map(side).collect::<Option<Vec<u32>>>().as_deref() {
        Some(&[x]) => Ok([x, 1, 1]),
        Some(&[x, y]) => Ok([x, y, 1]),
        Some(&[x, y, z]) => Ok([x, y, z]),
        _ => bail!("give one to three numbers from 1 up, such as 1024 or 16x8"),
    }
}

fn parse_shared_memory(text: &str) -> Result<u32> {
    let size = rocinstr_core::settings::parse_size(text.trim());
    let size = size.and_then(|size| size.try_into().ok()).context("give a size such as 48KiB")?;
    // The vendors' manuals write KB for 1,024 bytes, and a kernel given fewer would overrun them.
    let is_decimal = text.contains(['k', 'K', 'm', 'M']) && !text.contains(['i', 'I']);
    ensure!(!is_decimal || size == 0, "write it in KiB, or as {size} bytes, whichever is meant");
    Ok(size)
}

fn parse_bound(text: &str) -> Result<f64> {
    let (number, scale) = text.trim().strip_suffix('%').map_or((text, 1.0), |share| (share, 0.01));
    let bound = number.trim().parse().ok().filter(|bound: &f64| bound.is_finite() && *bound >= 0.0);
    Ok(bound.context("give a number that is not negative, such as 1e-5")? * scale)
}

fn parse_timeout(text: &str) -> Result<Duration> {
    rocinstr_core::parse_time(text)
        .filter(|time| !time.is_zero())
        .context("give a time such as 60s")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extents_as_people_type_them() {
        for text in ["16,8", "16x8", " 16 X 8 ", "(16, 8, 1)", "16×8×1", "1_6 8"] {
            assert_eq!(parse_extent(text).unwrap(), [16, 8, 1], "{text}");
        }
        for text in [
            "",
            "0",
            "16,0",
            "1,024",
            "16,384",
            "1 024",
            "0x80",
            "1,2,3,4",
            "-1",
            "4294967296",
            "many",
        ] {
            assert!(parse_extent(text).is_err(), "{text}");
        }
        assert_eq!(parse_extent("2,128,1").unwrap(), [2, 128, 1]);
    }

    #[test]
    fn shared_memory_is_never_guessed_to_be_decimal() {
        for text in ["48KiB", " 48 kib", "49_152", "49152 B"] {
            assert_eq!(parse_shared_memory(text).unwrap(), 48 << 10, "{text}");
        }
        for text in ["48K", "48 kb"] {
            assert!(parse_shared_memory(text).unwrap_err().to_string().contains("48000 bytes"));
        }
    }
}
