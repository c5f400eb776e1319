//! Turns a database into journals, so that the one reader, and so every output, works on it.

mod definitions;
mod lifetime;
mod order;
mod packing;
mod recording;
mod sorter;
pub(super) mod source;

use super::Error;
use super::v3::reader;
use lifetime::{Lifetime, Survey};
use order::Ordered;
use recording::Recording;
use source::{Process, follow};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

/// Events between reports of progress.
const STRIDE: u64 = 1 << 14;

/// A journal for each process in the database at `path`. They are temporary files with no name, so
/// a kill leaves nothing behind. `progress` is told how many more events there are to read, and how
/// many more are done.
pub fn import(path: &Path, progress: &mut dyn FnMut(u64, u64)) -> Result<Vec<File>, Error> {
    let (db, mut journals) = (reader::open(path)?, Vec::new());
    for tables in reader::table_sets(&db)? {
        // Each event is counted as it is read, and again as it is recorded.
        progress(2 * tables.size()?, 0);
        let mut done = 0;
        let mut count = || {
            done += 1;
            if done % STRIDE == 0 {
                progress(0, STRIDE);
            }
        };
        let (entities, unknown) = (tables.entities()?, Process::default());
        let process = |link| follow(&entities.processes, link).unwrap_or(&unknown);
        let mut survey = Survey::default();
        let events = Ordered::read(&tables, |event| {
            survey.add(event);
            count();
        })?;
        let lifetimes = lifetime::of_processes(survey, &tables, &entities)?;
        let mut idle: BTreeSet<_> = entities.processes.keys().copied().collect();
        let mut current = None::<(_, Recording)>;
        let mut start = |link| {
            let lifetime = lifetimes.get(&link).cloned().unwrap_or(Lifetime::UNKNOWN);
            Recording::start(&mut journals, &entities, process(link), lifetime)
        };
        events.for_each(|event| {
            let (_, recording) = match &mut current {
                Some(current) if current.0 == event.process => current,
                other => {
                    other.take().into_iter().for_each(|(_, recording)| recording.finish());
                    idle.remove(&event.process.unwrap_or(i64::MIN));
                    other.insert((event.process, start(event.process)?))
                }
            };
            recording.add(event);
            count();
            Ok(())
        })?;
        current.into_iter().for_each(|(_, recording)| recording.finish());
        for process in idle {
            start(Some(process))?.finish();
        }
    }
    Ok(journals)
}
