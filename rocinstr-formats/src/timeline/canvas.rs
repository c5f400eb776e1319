//! The few shapes that a timeline format must be able to write.

use rocinstr_core::format::SiteDefinition;
use rocinstr_core::reader::{Nanos, Sample, Samples};

use super::arguments::Arguments;

/// A timeline format. It appends to a buffer, which the caller empties from time to time.
///
/// A thread's own events are addressed by its `lane`, a small index. They come in order of time,
/// and their slices nest. Events that are addressed by track come in any order.
pub trait Canvas: Default {
    /// The file's first bytes.
    const OPENING: &[u8] = b"";
    /// Its last.
    const CLOSING: &[u8] = b"";

    /// Where an event's arguments are written.
    type Arguments: Arguments;

    /// The buffer.
    fn bytes(&mut self) -> &mut Vec<u8>;

    /// Starts a process and returns its own track. The tracks, lanes and labels of the one before
    /// are not used again.
    fn process(&mut self, heading: &Heading) -> TrackId;

    /// Adds a track to the process.
    fn track(&mut self, track: &Track) -> TrackId;

    /// Names a thread, and sends the later events of `lane` to its track.
    fn thread(&mut self, lane: usize, track: TrackId, tid: u32, name: &str);

    /// A slice begins on a thread.
    fn begin(&mut self, lane: usize, at: Nanos, label: Label);

    /// The thread's innermost slice ends.
    fn end(
        &mut self,
        lane: usize,
        times: (Nanos, Nanos),
        label: Label,
        arguments: impl FnOnce(&mut Self::Arguments),
    );

    /// A moment on a thread.
    fn mark(
        &mut self,
        lane: usize,
        at: Nanos,
        label: Label,
        arguments: impl FnOnce(&mut Self::Arguments),
    );

    /// A whole slice, which overlaps no other on its track. An arrow may lead to it.
    fn slice(
        &mut self,
        track: TrackId,
        times: (Nanos, Nanos),
        label: Label,
        arrow: Option<u64>,
        arguments: impl FnOnce(&mut Self::Arguments),
    );

    /// A moment on any track.
    fn instant(
        &mut self,
        track: TrackId,
        at: Nanos,
        label: Label,
        arrow: Option<Arrow>,
        arguments: impl FnOnce(&mut Self::Arguments),
    );

    /// A thread was running with this stack. Not every format has a place for that.
    fn sample(&mut self, _sample: &Sample, _samples: &Samples) {}

    /// A counter's track takes a value.
    fn value(&mut self, track: TrackId, at: Nanos, value: f64);
}

/// A process, as a viewer lists it.
#[non_exhaustive]
pub struct Heading<'a> {
    /// Its id, which no other process of the trace has.
    pub pid: u32,
    /// Its name.
    pub name: &'a str,
    /// Its command line.
    pub command: &'a [String],
    /// Short facts to show beside the name.
    pub labels: &'a [String],
    /// Whether any device worked for it.
    pub has_device_work: bool,
}

/// What a track holds.
pub enum Track<'a> {
    /// The events of the thread with this id.
    Thread(u32),
    /// One row of the queue with this name.
    Queue(&'a str),
    /// One row of the futures with this name.
    Futures(&'a str),
    /// A value over time.
    Counter {
        /// Its name.
        name: &'a str,
        /// Its unit; may be empty.
        unit: &'a str,
        /// Its category; may be empty.
        category: &'a str,
        /// The heading under which a viewer may fold it away with others.
        group: Option<&'a str>,
    },
}

/// A canvas's own number for a track.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct TrackId(pub u64);

/// One end of an arrow, whose id no other arrow of the trace has.
#[derive(Clone, Copy)]
pub enum Arrow {
    /// Where it starts.
    From {
        /// The arrow.
        id: u64,
        /// The time that it points to.
        to: Nanos,
    },
    /// Where the arrow with this id ends.
    To(u64),
}

/// What an event is called.
#[derive(Clone, Copy)]
pub struct Label<'a> {
    /// Small, and the same wherever the process uses this label, so it can be encoded once.
    pub number: usize,
    /// The name.
    pub name: &'a str,
    /// The category; may be empty.
    pub category: &'a str,
    /// The source file; may be empty.
    pub file: &'a str,
    /// The line in that file.
    pub line: u32,
}

impl<'a> Label<'a> {
    /// A label with no source location.
    pub const fn new(number: usize, name: &'a str, category: &'a str) -> Self {
        Self { number, name, category, file: "", line: 0 }
    }

    /// An annotation's label.
    #[inline(always)]
    pub fn of(number: usize, site: &'a SiteDefinition) -> Self {
        Self { file: &site.file, line: site.line, ..Self::new(number, &site.name, &site.category) }
    }
}
