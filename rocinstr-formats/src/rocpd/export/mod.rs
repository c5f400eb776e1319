//! A run as a rocpd database: a sink of the reader.

mod catalog;
mod sink;

use super::{Error, Writer};
use rocinstr_core::reader::{Cut, Run};
use sink::RocpdSink;
use std::fs::File;
use std::path::Path;

/// Writes the part of `run` inside `cut` to a database at `path`, whole or not at all. `progress`
/// is told each further count of journal bytes that is done.
pub fn export(
    run: &Run,
    cut: &Cut,
    path: &Path,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    fill(Writer::create(path)?, run, cut, progress)?.finish()
}

/// As [`export`], but into a temporary file with no name, which is returned.
pub fn export_unnamed(run: &Run, cut: &Cut, progress: &mut dyn FnMut(u64)) -> Result<File, Error> {
    let db = Writer::create(std::env::temp_dir().join("rocinstr.db"))?;
    fill(db, run, cut, progress)?.into_unnamed()
}

fn fill(
    mut db: Writer,
    run: &Run,
    cut: &Cut,
    progress: &mut dyn FnMut(u64),
) -> Result<Writer, Error> {
    let mut last_stack_id = 0;
    for process in run.processes() {
        let process = process?;
        let mut sink = RocpdSink::new(&mut db, &process, cut, &mut last_stack_id, progress)?;
        let coverage = process.replay(cut, &mut sink)?;
        sink.finish(run, &coverage)?;
    }
    Ok(db)
}

/// The export at exit.
#[cfg(all(feature = "record", target_os = "linux"))]
pub const FORMAT: crate::exports::Format = crate::exports::Format {
    feature: "rocpd",
    extension: "db",
    growth: 32,
    export: |journal, database| {
        Ok(export(&Run::open(journal)?, &Cut::default(), database, &mut |_| {})?)
    },
};
