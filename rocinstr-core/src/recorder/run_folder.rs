//! Naming and creating a run's folder and a process's journal. Nothing is ever overwritten.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::format::{EXTENSION, ProcessInfo};
use crate::settings::Settings;

/// The run's folder, as an absolute path since the program may change directory.
pub fn create(settings: &Settings, process: &ProcessInfo) -> io::Result<PathBuf> {
    let out = std::path::absolute(&settings.out)?;
    if let Some(name) = &settings.run {
        let run = out.join(name);
        return fs::create_dir_all(&run).map(|()| run);
    }
    fs::create_dir_all(&out)?;
    if let Some(run) = super::sibling::run(&out, &journal_stem(process)) {
        return Ok(run);
    }
    let start = UNIX_EPOCH + Duration::from_nanos(process.start_unix_ns);
    let time = humantime::format_rfc3339_seconds(start).to_string().replace([':', '-'], "");
    let stem = format!("{}-{time}", file_name_part(&process.program));
    first_free(|suffix| out.join(format!("{stem}{suffix}")), |path| fs::create_dir(path))
        .map(|f| f.0)
}

pub fn create_journal(run: &Path, process: &ProcessInfo) -> io::Result<(PathBuf, File)> {
    let stem = journal_stem(process);
    first_free(
        |suffix| run.join(format!("{stem}{suffix}.{EXTENSION}")),
        |path| File::create_new(path),
    )
}

fn journal_stem(process: &ProcessInfo) -> String {
    format!("{}-{}", file_name_part(&process.host), process.pid)
}

fn file_name_part(text: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    text.chars().take(48).map(plain).collect()
}

/// Creates the first of `name`, `name-2`, `name-3`… that does not exist.
fn first_free<T>(
    path: impl Fn(&str) -> PathBuf,
    create: impl Fn(&Path) -> io::Result<T>,
) -> io::Result<(PathBuf, T)> {
    let mut candidate = path("");
    let mut number = 1u64;
    loop {
        match create(&candidate) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|created| (candidate, created)),
        }
        candidate = path(&format!("-{number}"));
    }
}
