//! A run as a rocpd database.

mod catalog;
mod sink;

use super::{Error, Writer};
use crate::format::Format;
use crate::timeline::{self, Source};
use sink::RocpdSink;

/// Its entry in the table of formats.
#[doc(hidden)]
pub const FORMAT: Format = Format {
    name: "rocpd",
    extension: "db",
    aliases: &["sqlite"],
    description: "A rocpd database, for AMD's tools and for SQL",
    is_text: false,
    growth: 32,
    // SQLite needs a file, so a pipe is given a copy of a temporary one.
    write: |source, out| {
        let db = Writer::create(std::env::temp_dir().join("rocinstr.db"))?;
        std::io::copy(&mut fill(db, source)?.into_unnamed()?, out)?;
        Ok(())
    },
    write_in_place: Some(|source, path| Ok(fill(Writer::create(path)?, source)?.finish()?)),
};

impl From<Error> for timeline::Error {
    fn from(error: Error) -> Self {
        Self::Format(error.into())
    }
}

fn fill(mut db: Writer, Source { run, cut, progress }: Source) -> Result<Writer, Error> {
    let mut last_stack_id = 0;
    for process in run.processes() {
        let process = process?;
        let samples = process.samples()?;
        let mut sink =
            RocpdSink::new(&mut db, &process, samples.as_ref(), cut, &mut last_stack_id, progress)?;
        let coverage = process.replay(cut, &mut sink)?;
        sink.finish(run, &coverage)?;
    }
    Ok(db)
}
