//! rocpd databases as input. Each becomes temporary journals, so every command works on it.

use crate::progress::Progress;
use anyhow::{Context, Result};
use std::io::Read;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// `rocprofv3` writes `FOLDER/HOST/PID_results.db`.
const DEEPEST: usize = 2;

/// A folder of journals for the database at `path`, or for all those in it. `None` if there is none.
pub fn import(path: &Path) -> Result<Option<TempDir>> {
    let databases = find(path, DEEPEST);
    if databases.is_empty() {
        return Ok(None);
    }
    let folder = TempDir::with_prefix("rocinstr-").context("cannot create a temporary folder")?;
    let progress = Progress::new("importing", 0);
    for database in databases {
        let mut advance = |more, done| {
            progress.expect(more);
            _ = progress.advance(done);
        };
        import_one(&database, folder.path(), &mut advance)
            .with_context(|| format!("cannot read {database:?}"))?;
    }
    Ok(Some(folder))
}

fn find(path: &Path, depth: usize) -> Vec<PathBuf> {
    if path.is_file() {
        let mut start = [0; 16];
        let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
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

cfg_select! {
    all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")) => {
        use rocinstr_backends::rocpd::import as import_one;
    }
    _ => {
        fn import_one(_: &Path, _: &Path, _: &mut dyn FnMut(u64, u64)) -> Result<()> {
            anyhow::bail!("rocpd databases can be read only on Linux, on x86-64 or aarch64")
        }
    }
}
