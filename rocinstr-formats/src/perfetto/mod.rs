//! Perfetto's trace format, as a sink of the reader.

mod counted;
pub(crate) mod depth;
mod forks;
pub(crate) mod held;
pub(crate) mod identity;
#[doc(hidden)]
pub mod proto;
#[doc(hidden)]
pub mod rows;
#[doc(hidden)]
pub mod schema;
mod sequence;
mod sink;
mod tracks;

use std::io::{self, Write};

use rocinstr_core::reader::{self, Cut, Run};

use identity::Identities;
use sink::TraceSink;

/// Why a trace was not written whole.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The recording could not be read.
    #[error(transparent)]
    Read(#[from] reader::Error),
    /// The trace could not be written.
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Writes the part of `run` inside `cut` as a `.pftrace`. `progress` is told each further count
/// of journal bytes that is done.
pub fn write(
    run: &Run,
    cut: &Cut,
    out: &mut dyn Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let mut identities = Identities::default();
    for process in run.processes() {
        let process = process?;
        let mut sink = TraceSink::new(&process, &mut identities, out, progress);
        let coverage = process.replay(cut, &mut sink)?;
        forks::draw(run, &process, cut, &mut sink.tracks);
        sink.finish(&coverage, cut)?;
    }
    Ok(out.flush()?)
}

/// The export at exit.
#[cfg(all(feature = "record", target_os = "linux"))]
pub const FORMAT: crate::exports::Format = crate::exports::Format {
    feature: "perfetto",
    extension: "pftrace",
    growth: 8,
    export: |journal, trace| {
        let mut file = std::fs::File::create(trace)?;
        Ok(write(&Run::open(journal)?, &Cut::default(), &mut file, &mut |_| {})?)
    },
};
