//! The arguments that say which recording to read, and which part of it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rocinstr_core::Filter;
use rocinstr_core::reader::{Cut, Error, Nanos, Run};
use rocinstr_core::symbol::short_name;

use crate::databases::{self, Imported};
use rocinstr_analysis::document::Unit;

/// The folder of runs that programs started from here write to.
pub fn default_folder() -> PathBuf {
    cfg_select! {
        target_os = "linux" => rocinstr_core::settings::Settings::current().0.out,
        _ => rocinstr_core::format::DEFAULT_FOLDER.into(),
    }
}

/// An open run.
pub struct Input {
    run: Run,
    /// Holds the journals that were made from rocpd databases.
    _imported: Option<Imported>,
}

impl std::ops::Deref for Input {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.run
    }
}

/// Opens a journal, a run, the latest run in a folder, a rocpd database or a folder of those; by
/// default, the latest run in the default folder.
pub fn open(path: Option<&Path>) -> Result<Input> {
    let is_default = path.is_none();
    let path = path.map_or_else(default_folder, Path::to_owned);
    // The first recording makes the default folder.
    ensure!(!is_default || path.try_exists().unwrap_or(true), Error::NoRun(path));
    let error = match Run::open(&path) {
        Ok(run) => {
            run.unreadable.iter().for_each(|error| eprintln!("warning: left out: {error}"));
            return Ok(Input { run, _imported: None });
        }
        // The message at exit names this file, so it is the likeliest wrong one.
        Err(Error::NotAJournal(_)) if is_trace(&path) => {
            bail!("{path:?} is a trace, which only `view` opens; give the run it came from")
        }
        Err(error) => error,
    };
    let imported = databases::import(&path)?.ok_or(error)?;
    ensure!(!imported.paths.is_empty(), "{path:?} holds no process");
    let run = Run::of_journals(path, &imported.paths)?;
    Ok(Input { run, _imported: Some(imported) })
}

/// Whether the name is that of a Perfetto trace.
pub fn is_trace(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("pftrace"))
}

/// As [`open`], with an error or a warning for each part of the cut that is probably a slip.
pub fn open_to_cut(path: Option<&Path>, cut: &Cut) -> Result<Input> {
    let input = open(path)?;
    if cut.from.is_none() && cut.filter.is_empty() && cut.within.is_empty() {
        return Ok(input);
    }
    let (mut end, mut names) = (Nanos(0), BTreeSet::new());
    let mut has_calls = cut.within.is_empty();
    for process in input.processes() {
        let process = process?;
        has_calls |= cut.paths_within(&process).contains(&true);
        end = end.max(process.end);
        names.extend(process.sites.iter().map(|it| (it.name.to_string(), it.category.to_string())));
        if let Ok(Some(samples)) = process.samples() {
            let functions = samples.tables().functions.iter();
            names.extend(functions.map(|it| (it.name.clone(), String::new())));
        }
        let operations: BTreeSet<_> = process.work_totals.iter().map(|it| it.operation).collect();
        for name in operations.into_iter().map(|operation| process.operation_name(operation)) {
            names.extend([short_name(&name), &name].map(|name| (name.to_owned(), String::new())));
        }
    }
    ensure!(has_calls, "--within matches no function that was called in {:?}", input.path);
    if let Some(from) = cut.from.filter(|from| *from > end) {
        let [from, end] = [from, end].map(|time| Unit::Nanoseconds.of(time.0 as f64));
        eprintln!("warning: --from is {from}, but the run ends at {end}");
    }
    let names: Vec<_> = names.iter().map(|(name, category)| (&**name, &**category)).collect();
    for pattern in cut.filter.unmatched(&names) {
        eprintln!("warning: --filter {pattern:?} matches no function, category or kernel");
    }
    Ok(input)
}

/// The part of a run to keep.
#[derive(Debug, Default, clap::Args)]
pub struct CutArgs {
    /// Keep nothing before this time since the run began, as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    from: Option<Nanos>,
    /// Keep nothing after this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    to: Option<Nanos>,
    /// Names or categories to keep; - drops, * matches anything
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Keep only the calls of this function, with their callees and the device work they launched
    #[arg(long, value_name = "NAME")]
    within: Option<String>,
}

impl CutArgs {
    pub fn cut(&self) -> Result<Cut> {
        let is_ordered = self.from.zip(self.to).is_none_or(|(from, to)| from < to);
        ensure!(is_ordered, "--from must be earlier than --to");
        let filter = Filter::new(self.filter.as_deref().unwrap_or_default());
        Ok(Cut { from: self.from, to: self.to, filter, within: within(self.within.as_deref())? })
    }
}

/// The argument of `--within`.
pub fn within(name: Option<&str>) -> Result<Filter> {
    let within = Filter::new(name.unwrap_or_default());
    ensure!(name.is_none() || !within.is_empty(), "--within needs the name of a function");
    Ok(within)
}

/// A time with a unit; a bare number is seconds.
pub fn parse_time(text: &str) -> Result<Nanos> {
    let time =
        rocinstr_core::parse_time(text).context("give a time such as 1.5s, 200ms or 40us")?;
    Ok(Nanos(time.as_nanos() as u64))
}

/// A time that is not 0.
pub fn parse_length(text: &str) -> Result<Duration> {
    let length = Duration::from_nanos(parse_time(text)?.0);
    ensure!(length >= Duration::from_millis(1), "give a time of 1ms or more");
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_as_people_type_them() {
        for text in ["1.5s", "1.5", " 1500MS ", "1500 ms", "1s 500ms", "1500000µs"] {
            assert_eq!(parse_time(text).unwrap(), Nanos(1_500_000_000), "{text}");
        }
        for text in ["-1", "soon", "1,5s", "", "nan"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
