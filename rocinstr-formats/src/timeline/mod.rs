//! What the timeline formats share, so that they show the same things under the same names.
//!
//! ```text
//! reader ─► Painter ─► Canvas: Perfetto, Chrome
//! ```
//!
//! The painter decides what a record looks like: its track, its name, its arrows and its
//! arguments. A [`Canvas`] only spells out slices, instants and values. So a new record needs no
//! change to a format, and a new format needs to know no record.
//!
//! A rocpd database has rows, not pictures, and a live session has no reader. Those two use the
//! painter's parts: [`Arrows`], [`Rows`], [`Latch`], [`arguments`] and [`names`].

pub mod arguments;
mod arrows;
mod canvas;
mod counted;
mod depth;
mod identity;
mod latch;
pub mod names;
mod painter;
mod rows;
mod tracks;

use std::io::Write;

use rocinstr_core::reader::{Cut, Run};

pub use arrows::Arrows;
pub use canvas::{Arrow, Canvas, Heading, Label, Track, TrackId};
pub use counted::CountedLaunches;
pub use depth::DEEPEST;
pub use latch::Latch;
pub use rows::Rows;

use identity::IdOffsets;
use painter::Painter;

/// What a format is asked to write.
pub struct Source<'a> {
    /// The recording.
    pub run: &'a Run,
    /// The part of it.
    pub cut: &'a Cut,
    /// Is told each further count of journal bytes that is done.
    pub progress: &'a mut dyn FnMut(u64),
}

/// Why a run was not written whole.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The recording could not be read.
    #[error(transparent)]
    Read(#[from] rocinstr_core::reader::Error),
    /// The output could not be written.
    #[error(transparent)]
    Write(#[from] std::io::Error),
    /// The format's own library refused.
    #[error(transparent)]
    Format(Box<dyn std::error::Error + Send + Sync>),
}

/// Draws each process of `source` on a canvas, and writes the canvas's bytes as they come.
pub fn draw<C: Canvas>(source: Source, out: &mut dyn Write) -> Result<(), Error> {
    let Source { run, cut, progress } = source;
    let (mut canvas, mut offsets) = (C::default(), IdOffsets::default());
    // The first arrows are the forks': one to each process.
    let mut last_arrow = run.journals.len() as u64;
    out.write_all(C::OPENING)?;
    for process in run.processes() {
        let process = process?;
        let (offset, latch) = (offsets.of(&process), Latch::new(progress));
        let mut painter = Painter::new(&process, offset, canvas, last_arrow, out, latch);
        let coverage = process.replay(cut, &mut painter)?;
        painter.forks(&run.journals[process.index], cut);
        process.samples()?.inspect(|samples| painter.samples(samples, cut));
        painter.remarks(&coverage, cut);
        (canvas, last_arrow) = painter.finish()?;
    }
    out.write_all(C::CLOSING)?;
    Ok(out.flush()?)
}
