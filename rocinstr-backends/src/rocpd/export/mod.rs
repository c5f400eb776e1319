//! A run as a rocpd database: a sink of the reader.

mod catalog;
mod sink;

use super::{Error, Writer};
use rocinstr_core::reader::{Cut, Run};
use sink::RocpdSink;
use std::path::Path;

/// Writes the part of `run` inside `cut` to a database at `path`, whole or not at all. `progress`
/// is told each further count of journal bytes that is done.
pub fn export(
    run: &Run,
    cut: &Cut,
    path: &Path,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let (mut db, mut last_stack_id) = (Writer::create(path)?, 0);
    for process in run.processes() {
        let process = process?;
        let mut sink = RocpdSink::new(&mut db, &process, cut, &mut last_stack_id, progress)?;
        let coverage = process.replay(cut, &mut sink)?;
        sink.finish(run, &coverage)?;
    }
    db.finish()
}

/// The export at exit.
#[cfg(all(feature = "record", target_os = "linux"))]
pub const FORMAT: crate::exports::Format = crate::exports::Format {
    feature: "rocpd",
    extension: "db",
    export: |journal, database| {
        Ok(export(&Run::open(journal)?, &Cut::default(), database, &mut |_| {})?)
    },
};
