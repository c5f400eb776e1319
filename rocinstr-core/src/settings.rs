//! The `ROCINSTR_*` settings, from the environment or from code.

pub mod back_ends;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use crate::Filter;
pub use crate::format::Mode;
use crate::os::copies::{self, Text};
use crate::sync::{lock, lock_briefly};

/// The smallest size cap: room for the header, the first table and a few chunks.
pub(crate) const LEAST_MAX_SIZE: u64 = 64 << 10;

/// The modes, as a message lists them.
pub const MODES: &str = "timeline, summary, light, ring or off";

const PREFIX: &str = "ROCINSTR_";
/// Those of [`Settings`], and those whose text only its reader can judge, without their prefix.
const NAMES: &[&str] = &[
    "BUNDLE",
    "COMMAND_LINE",
    "COUNTERS",
    "CUPTI",
    "DEBUG",
    "EXPORT",
    "FILTER",
    "HSA_API",
    "MAX_SIZE",
    "MODE",
    "OUT",
    "RECORD",
    "RUN",
    "SAMPLE_RATE",
    "STACKS",
];

/// What the recorder was asked to do. The other settings are in [`back_ends`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `ROCINSTR_OUT`: the folder of runs.
    pub out: PathBuf,
    /// `ROCINSTR_RUN`: the run's name.
    pub run: Option<String>,
    /// `ROCINSTR_MODE`.
    pub mode: Mode,
    /// `ROCINSTR_MAX_SIZE`, in bytes.
    pub max_size: Option<u64>,
    /// `ROCINSTR_FILTER`.
    pub filter: Filter,
    /// `ROCINSTR_COUNTERS`, as typed, unless it is `off`.
    pub counters: Option<String>,
    /// `ROCINSTR_RECORD`.
    pub record: Option<Filter>,
    /// `ROCINSTR_EXPORT`, as typed.
    pub export: Option<String>,
    /// `ROCINSTR_COMMAND_LINE`: whether the journal keeps the program's arguments.
    pub command_line: bool,
    /// `ROCINSTR_DEBUG`.
    pub debug: bool,
    /// `ROCINSTR_STACKS`: whether each launch notes its native stack.
    pub stacks: bool,
}

/// Why a setting was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SettingError {
    /// The value is not one the setting takes.
    #[error("{name} is {value:?}, but must be {expected}")]
    Invalid {
        /// The variable.
        name: String,
        /// What it was set to.
        value: String,
        /// What it takes.
        expected: &'static str,
    },
    /// There is no setting of that name.
    #[error("there is no setting {0:?}; after ROCINSTR_, the names are {names}", names = names())]
    Unknown(String),
    /// Recording has begun, so the settings are fixed.
    #[error("{0} was set after the first span; set it earlier")]
    TooLate(String),
    /// The mode cannot be switched, since nothing was ever recorded.
    #[error(
        "the process began in mode `off` or has no journal; begin in `summary` to switch later"
    )]
    NoJournal,
}

struct FromCode {
    values: Vec<(String, OsString)>,
    fixed: bool,
}

static FROM_CODE: Mutex<FromCode> = Mutex::new(FromCode { values: Vec::new(), fixed: false });

/// Sets one setting in place of its environment variable. The `ROCINSTR_` prefix may be left out.
pub fn set(name: &str, value: impl AsRef<OsStr>) -> Result<(), SettingError> {
    let name = name.trim().to_uppercase();
    let bare = name.strip_prefix(PREFIX).unwrap_or(&name);
    if !is_known(bare) {
        return Err(SettingError::Unknown(name));
    }
    if let Some(value) = clean(value.as_ref()) {
        back_ends::check(bare, value)?;
    }
    let name = format!("{PREFIX}{bare}");
    let entry = (name.clone(), value.as_ref().to_owned());
    let (_, errors) = Settings::parse(|asked| (asked == name).then(|| entry.1.clone()));
    errors.into_iter().next().map_or(Ok(()), Err)?;
    let mut from_code = lock(&FROM_CODE);
    let for_all_copies = shared_by_copies(&name);
    if from_code.fixed || for_all_copies.is_some() && copies::shared().run.get().is_some() {
        return Err(SettingError::TooLate(name));
    }
    match for_all_copies {
        Some(shared) => shared.set(&entry.1),
        None => from_code.values.push(entry),
    }
    Ok(())
}

/// If the setting is the mode: that and any time for it, as in `timeline for 10s`.
pub fn switch(name: &str, value: &OsStr) -> Option<Result<(Mode, Option<Duration>), SettingError>> {
    if !["MODE", "ROCINSTR_MODE"].iter().any(|it| it.eq_ignore_ascii_case(name.trim())) {
        return None;
    }
    let value = clean(value).unwrap_or_default();
    let parsed = match value.to_lowercase().split_once(" for ") {
        Some((mode, time)) => {
            let time = crate::parse_time(time).filter(|time| !time.is_zero());
            parse_mode(mode.trim()).zip(time.map(Some))
        }
        None => parse_mode(&value).zip(Some(None)),
    };
    let expected = "timeline, summary, light, ring or off, and may go on with `for 10s`";
    Some(parsed.ok_or(SettingError::Invalid { name: "ROCINSTR_MODE".into(), value, expected }))
}

/// A process is in one run, so the settings that choose it hold for a plug-in's copy of this crate.
fn shared_by_copies(name: &str) -> Option<&'static Text> {
    match name {
        "ROCINSTR_OUT" => Some(&copies::shared().out_setting),
        "ROCINSTR_RUN" => Some(&copies::shared().run_setting),
        _ => None,
    }
}

/// A setting's text, trimmed; `None` if unset or blank. It does not start the recorder.
pub fn text(name: &str) -> Option<String> {
    clean(&raw(name)?)
}

/// A setting that names a file or a folder, as [`text`] reads it.
pub fn path(name: &str) -> Option<PathBuf> {
    clean_path(raw(name)?)
}

fn clean_path(value: OsString) -> Option<PathBuf> {
    let path = PathBuf::from(if value.to_str().is_some() { clean(&value)?.into() } else { value });
    // Only a shell expands it: not a `.env` file, a unit file or a container's settings.
    let at_home =
        path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    at_home.or(Some(path))
}

/// The variables that look like settings and are none, as `ROCINSTR_MDOE` or `rocinstr_mode`.
fn misspelt(environment: &[u8]) -> impl Iterator<Item = SettingError> {
    let variables = environment.split(|byte| *byte == 0);
    let names =
        variables.filter_map(|it| str::from_utf8(it.split(|byte| *byte == b'=').next()?).ok());
    let is_misspelt = |name: &&str| {
        let (prefix, bare) = name.split_at_checked(PREFIX.len()).unwrap_or_default();
        prefix.eq_ignore_ascii_case(PREFIX) && !(prefix == PREFIX && is_known(bare))
    };
    names.filter(is_misspelt).map(|name| SettingError::Unknown(name.into()))
}

fn is_known(bare: &str) -> bool {
    NAMES.contains(&bare) || back_ends::NAMES.contains(&bare)
}

fn names() -> String {
    let mut names = [NAMES, back_ends::NAMES].concat();
    names.sort_unstable();
    names.join(" ")
}

fn raw(name: &str) -> Option<OsString> {
    let from_code = lock_briefly(&FROM_CODE);
    let set = from_code.and_then(|code| code.values.iter().rfind(|(n, _)| n == name).cloned());
    let shared = || Some(shared_by_copies(name)?.get()?.to_owned());
    set.map(|(_, value)| value).or_else(shared).or_else(|| std::env::var_os(name))
}

fn clean(value: &OsStr) -> Option<String> {
    let value = value.to_string_lossy();
    let value = value.trim_start_matches('\u{feff}').trim();
    let quotes = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];
    let unquoted = quotes.iter().find_map(|(a, b)| value.strip_prefix(*a)?.strip_suffix(*b));
    Some(unquoted.unwrap_or(value).trim().to_owned()).filter(|value| !value.is_empty())
}

impl Settings {
    /// The settings as they stand, and what is wrong with them. A bad one keeps its default.
    pub fn current() -> (Self, Vec<SettingError>) {
        Self::parse(raw)
    }

    /// As [`Settings::current`]; from here on, [`set`] refuses.
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub(crate) fn fix() -> (Self, Vec<SettingError>) {
        if let Some(mut from_code) = lock_briefly(&FROM_CODE) {
            from_code.fixed = true;
        }
        let (settings, mut errors) = Self::current();
        // Unlike `env::vars`, this fails when a large environment finds no memory.
        let environment = crate::os::read_start(c"/proc/self/environ", u64::MAX);
        errors.extend(misspelt(&environment.unwrap_or_default()));
        (settings, errors)
    }

    fn parse(lookup: impl Fn(&str) -> Option<OsString>) -> (Self, Vec<SettingError>) {
        let mut source = Source { lookup, errors: Vec::new() };
        let out = (source.lookup)("ROCINSTR_OUT").and_then(clean_path);
        let settings = Self {
            out: out.unwrap_or_else(|| crate::format::DEFAULT_FOLDER.into()),
            run: source.parsed("ROCINSTR_RUN", "a folder name, without `/`", |name| {
                (!name.contains('/') && name != "." && name != "..").then(|| name.to_owned())
            }),
            mode: source.parsed("ROCINSTR_MODE", MODES, parse_mode).unwrap_or(Mode::Timeline),
            max_size: source.parsed("ROCINSTR_MAX_SIZE", "a size of 64KiB or more", |size| {
                parse_size(size).filter(|bytes| *bytes >= LEAST_MAX_SIZE)
            }),
            filter: Filter::new(&source.text("ROCINSTR_FILTER").unwrap_or_default()),
            counters: source.text("ROCINSTR_COUNTERS").filter(|it| parse_switch(it) != Some(false)),
            record: source.text("ROCINSTR_RECORD").as_deref().map(Filter::new),
            export: source.text("ROCINSTR_EXPORT"),
            command_line: source.is_on("ROCINSTR_COMMAND_LINE"),
            debug: source.is_on("ROCINSTR_DEBUG"),
            stacks: source.is_on("ROCINSTR_STACKS"),
        };
        (settings, source.errors)
    }
}

struct Source<Lookup> {
    lookup: Lookup,
    errors: Vec<SettingError>,
}

impl<Lookup: Fn(&str) -> Option<OsString>> Source<Lookup> {
    fn text(&self, name: &str) -> Option<String> {
        clean(&(self.lookup)(name)?)
    }

    fn is_on(&mut self, name: &str) -> bool {
        self.parsed(name, "on or off", parse_switch).unwrap_or(false)
    }

    fn parsed<T>(
        &mut self,
        name: &str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let value = self.text(name)?;
        let parsed = parse(&value);
        if parsed.is_none() {
            self.errors.push(SettingError::Invalid { name: name.to_owned(), value, expected });
        }
        parsed
    }
}

/// Reads the name of a mode.
pub fn parse_mode(text: &str) -> Option<Mode> {
    match text.to_lowercase().as_str() {
        "timeline" => Some(Mode::Timeline),
        "summary" => Some(Mode::Summary),
        "light" => Some(Mode::Light),
        "ring" => Some(Mode::Ring),
        _ => (parse_switch(text) == Some(false)).then_some(Mode::Off),
    }
}

/// Reads a size such as `64MiB`, `1.5 gb` or `65536`, in bytes.
pub fn parse_size(text: &str) -> Option<u64> {
    text.replace('_', "").parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64())
}

/// The items of a list, however they are separated, with or without brackets and quotes.
pub fn words(list: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c.is_whitespace() || ",;+()[]\"'".contains(c);
    list.split(is_separator).filter(|word| !word.is_empty())
}

/// Reads `on` or `off`, in any of their usual spellings.
pub fn parse_switch(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "1" | "on" | "true" | "yes" | "enabled" => Some(true),
        "0" | "off" | "false" | "no" | "none" | "disabled" => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> (Settings, Vec<SettingError>) {
        Settings::parse(|asked| (asked == name).then(|| value.into()))
    }

    #[test]
    fn values_as_people_type_them() {
        for mode in ["summary", " Summary\r", "\"SUMMARY\"", "\u{feff}summary", "“summary”"] {
            assert_eq!(with("ROCINSTR_MODE", mode).0.mode, Mode::Summary, "{mode:?}");
        }
        for size in ["64MiB", "64 mib", "64Mi", "67108864", "67_108_864", "0.0625GiB\r"] {
            assert_eq!(with("ROCINSTR_MAX_SIZE", size).0.max_size, Some(64 << 20), "{size:?}");
        }
        assert_eq!(with("ROCINSTR_OUT", "my runs\r").0.out, PathBuf::from("my runs"));
        assert_eq!(with("ROCINSTR_OUT", "").0.out, PathBuf::from("rocinstr-out"));
        let home = std::env::home_dir().unwrap();
        assert_eq!(with("ROCINSTR_OUT", "'~/runs'").0.out, home.join("runs"));
        assert_eq!(with("ROCINSTR_OUT", "~runs").0.out, PathBuf::from("~runs"));
        assert_eq!(with("ROCINSTR_COUNTERS", "Off").0.counters, None);
    }

    #[test]
    fn a_misspelt_variable_is_named() {
        let environment = b"ROCINSTR_MODE=ring\0ROCINSTR_MDOE=a=b\0rocinstr_OUT=x\0A=ROCINSTR_B\0";
        let expected = ["ROCINSTR_MDOE", "rocinstr_OUT"].map(|it| SettingError::Unknown(it.into()));
        assert!(misspelt(environment).eq(expected));
    }

    #[test]
    fn code_can_set_exactly_the_settings_in_the_manual() {
        assert_eq!(set("mdoe", "ring"), Err(SettingError::Unknown("MDOE".into())));
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
        let manual: String = pages.flat_map(|page| std::fs::read_to_string(page?.path())).collect();
        let mentions =
            manual.split("`ROCINSTR_").skip(1).filter_map(|rest| rest.split(['`', '=']).next());
        let mut documented: Vec<_> = mentions.filter(|name| *name != "*").collect();
        documented.sort_unstable();
        documented.dedup();
        assert_eq!(documented.join(" "), names());
    }

    #[test]
    fn a_bad_value_is_named_and_the_default_stays() {
        let (settings, errors) = with("ROCINSTR_MODE", "sumary");
        assert_eq!(settings.mode, Mode::Timeline);
        let message =
            "ROCINSTR_MODE is \"sumary\", but must be timeline, summary, light, ring or off";
        assert_eq!(errors[0].to_string(), message);
        for size in ["64", "-1", "1,5GiB", "lots"] {
            let (settings, errors) = with("ROCINSTR_MAX_SIZE", size);
            assert_eq!((settings.max_size, errors.len()), (None, 1), "{size:?}");
        }
        assert_eq!(with("ROCINSTR_RUN", "../elsewhere").1.len(), 1);
    }
}
