//! rocpd databases as input. Each becomes temporary journals, so every command works on it.

use crate::progress::Progress;
use anyhow::{Context, Result};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// `rocprofv3` writes `FOLDER/HOST/PID_results.db`.
const DEEPEST: usize = 2;

/// Journals that were made from databases. They have no names, so however the command ends, it
/// leaves nothing behind.
#[derive(Default)]
pub struct Imported {
    /// Each leads to a journal for as long as its file is open.
    pub paths: Vec<PathBuf>,
    files: Vec<File>,
}

/// Imports the database at `path`, or all those in it. `None` if there is none.
pub fn import(path: &Path) -> Result<Option<Imported>> {
    let databases = find(path, DEEPEST);
    if databases.is_empty() {
        return Ok(None);
    }
    let (mut imported, progress) = (Imported::default(), Progress::new("importing", 0));
    for database in databases {
        let mut advance = |more, done| {
            progress.expect(more);
            _ = progress.advance(done);
        };
        imported
            .add(&database, &mut advance)
            .with_context(|| format!("cannot read {database:?}"))?;
    }
    Ok(Some(imported))
}

fn find(path: &Path, depth: usize) -> Vec<PathBuf> {
    if path.is_file() {
        let mut start = [0; 16];
        let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
        let is_meant =
            depth == DEEPEST || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("db"));
        let is_database = read.is_ok() && &start == b"SQLite format 3\0";
        return Vec::from_iter((is_meant && is_database).then(|| path.to_owned()));
    }
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten().filter(|_| depth > 0);
    let mut found: Vec<_> = entries.flat_map(|entry| find(&entry.path(), depth - 1)).collect();
    found.sort();
    found
}

impl Imported {
    #[cfg(target_os = "linux")]
    fn add(&mut self, database: &Path, advance: &mut dyn FnMut(u64, u64)) -> Result<()> {
        use std::os::fd::AsRawFd;

        // A job may have more ranks than the usual soft limit. If this fails, the import says so.
        _ = rlimit::increase_nofile_limit(u64::MAX);
        for file in rocinstr_formats::rocpd::import(database, advance)? {
            self.paths.push(format!("/proc/self/fd/{}", file.as_raw_fd()).into());
            self.files.push(file);
        }
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn add(&mut self, _: &Path, _: &mut dyn FnMut(u64, u64)) -> Result<()> {
        anyhow::bail!("rocpd databases can be read only on Linux")
    }
}
