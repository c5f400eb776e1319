//! What an output is told.

use std::ops::ControlFlow;

use super::tree::Ids;
use super::{Nanos, Owner, PathId, SiteId};
use crate::Value;
use crate::format::{self, Record, fields, word};

/// A kernel, copy or fill, as read.
pub type Work = format::Work<Nanos, Launch>;
/// An allocation or a free, as read.
pub type Memory = format::Memory<Nanos, Launch>;

/// An output. One thread's events come in order, and its slices nest; threads come interleaved
/// in pieces, only roughly in order of time.
#[allow(unused_variables)]
pub trait Sink {
    /// A thread appears, before its events.
    fn thread(&mut self, thread: &Thread) {}
    /// A slice begins. Every one that does will end.
    fn begin(&mut self, thread: &Thread, begin: &Begin) {}
    /// The thread's innermost slice ends.
    fn end(&mut self, thread: &Thread, slice: &Slice) {}
    /// A counter takes a value.
    fn counter(&mut self, thread: &Thread, at: Nanos, site: SiteId, value: f64) {}
    /// A moment is marked. `fields` are in the order of the site's.
    fn mark(&mut self, thread: &Thread, at: Nanos, site: SiteId, fields: &[Value]) {}
    /// A future's whole life. Its polls come as slices.
    fn task(&mut self, task: &Task) {}
    /// A call that had ended has had another slice, as a span of `tracing` may.
    fn lengthened(&mut self, call: &Lengthened) {}
    /// The thread was off its core between two events, inside a span.
    fn pause(&mut self, thread: &Thread, pause: &Pause) {}
    /// A device finished something.
    fn work(&mut self, work: &Work) {}
    /// A graph was launched, and a span that was captured in it had stated this metric.
    fn stated(&mut self, path: PathId, metric: SiteId, value: f64) {}
    /// Whether all the work should come before any other event. That takes a quick pass of its
    /// own, so [`progress`](Self::progress) is told of every byte twice.
    fn wants_work_first(&self) -> bool {
        false
    }
    /// All the work has come, if it was wanted first.
    fn work_ended(&mut self) {}
    /// Memory was allocated or freed. These come in order of time, over all threads.
    fn memory(&mut self, memory: &Memory) {}
    /// The bytes held on a device changed, through the allocation or free that came just before.
    /// A free releases 0 bytes if its allocation is missing, as when the ring has overwritten it.
    fn held(&mut self, held: &Held) {}
    /// The thread's events are missing from here on, or up to its next one.
    fn gap(&mut self, thread: &Thread, at: Nanos) {}
    /// That many more bytes of the journal are done. `Break` ends the replay.
    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// A recording thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// A small index that no other thread of the process has until this one's events end.
    pub lane: usize,
    /// The kernel's id of it.
    pub tid: u32,
    /// Its name.
    pub name: String,
}

/// The start of a [`Slice`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Begin {
    /// Its call path.
    pub path: PathId,
    /// Its site.
    pub site: SiteId,
    /// When.
    pub at: Nanos,
    /// The call began earlier: this is a later poll, or what follows a gap, an edge of the cut
    /// or a span that ended out of order.
    pub resumed: bool,
}

/// An unbroken stretch of a span on one thread.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Slice<'a> {
    /// Its call path.
    pub path: PathId,
    /// Its site.
    pub site: SiteId,
    /// When it began.
    pub start: Nanos,
    /// When it ended.
    pub end: Nanos,
    /// As [`Begin::resumed`].
    pub resumed: bool,
    /// Why it ended.
    pub ending: Ending,
    /// The events of its fields and metrics, back to back.
    pub(super) details: &'a [u8],
    pub(super) ids: &'a Ids,
}

/// Why a slice or a task ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The call returned or unwound.
    Finished,
    /// A poll ended, or the span goes on in another slice.
    Paused,
    /// The future was dropped before it completed.
    Cancelled,
    /// The thread or the recording ended first.
    Unfinished,
    /// The timeline or the cut ends here; the call went on.
    Clipped,
}

/// Something recorded about a slice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail<'a> {
    /// A field, by its index among the site's.
    Field(usize, Value<'a>),
    /// A metric.
    Measure(SiteId, f64),
}

impl<'a> Slice<'a> {
    /// Whether the slice is a call from start to finish.
    #[inline]
    pub fn is_whole_call(&self) -> bool {
        !self.resumed && self.ending == Ending::Finished
    }

    /// Whether it has any fields or metrics.
    #[inline]
    pub fn has_details(&self) -> bool {
        !self.details.is_empty()
    }

    /// Shows `visit` each field and metric.
    #[inline(always)]
    pub fn details(&self, visit: impl FnMut(Detail<'a>)) {
        // Passing no reference to the slice lets a sink keep that in registers.
        each_detail(self.details, self.ids, visit);
    }
}

#[inline(never)]
fn each_detail<'a>(mut rest: &'a [u8], ids: &Ids, mut visit: impl FnMut(Detail<'a>)) {
    while let Some(head) = fields::word(&mut rest) {
        let Some(body) = rest.split_off(..word::payload_bytes(head).next_multiple_of(2)) else {
            return;
        };
        if head & 0b1111 == word::FIELDS {
            fields::decode(body).for_each(|(index, value)| visit(Detail::Field(index, value)));
        } else if let Ok(Record::Measure { site, value, .. }) = postcard::from_bytes(body)
            && let Some(site) = ids.site(site)
        {
            visit(Detail::Measure(site, value));
        }
    }
}

/// A future, from its first poll to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Task {
    /// The call path of its first poll.
    pub path: PathId,
    /// Its site.
    pub site: SiteId,
    /// Its first poll.
    pub start: Nanos,
    /// Its end.
    pub end: Nanos,
    /// The time in its polls; known only if it ended.
    pub busy_ns: Option<u64>,
    /// How it ended.
    pub ending: Ending,
}

/// A call that has become longer. Its first slice came as a whole call, perhaps on a thread that is
/// read later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lengthened {
    /// The call path of its first slice.
    pub path: PathId,
    /// When its new slice ended.
    pub end: Nanos,
    /// How long it was until now; `None` if that was not all inside the cut.
    pub earlier_ns: Option<u64>,
    /// How long it is now; `None` likewise.
    pub length_ns: Option<u64>,
    /// How long it was idle before this slice, inside the cut.
    pub waited_ns: u64,
}

/// Half a millisecond or more in which a thread had no event, and did not always run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pause {
    /// The event before.
    pub start: Nanos,
    /// The event after.
    pub end: Nanos,
    /// How long it waited for a core, at the least; `None` if it also blocked.
    pub for_core_ns: Option<u64>,
}

/// A change in the bytes held on a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Held {
    /// When.
    pub at: Nanos,
    /// The device; `None` for the host memory of the GPU runtime.
    pub device: Option<format::Id>,
    /// Who allocated the block, also when another releases it.
    pub owner: Owner,
    /// The block's size.
    pub bytes: u64,
    /// Whether the block was released; else it was allocated.
    pub released: bool,
    /// All that the device holds now.
    pub total: u64,
}

/// The host's side of a launch. The nodes of one graph launch share its thread and time; each has the
/// owner and the stack that it was captured with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The call stack.
    pub owner: Owner,
    /// The native stack, if that was taken: see [`Samples::launch_stack`](super::Samples::launch_stack).
    pub stack: Option<format::Id>,
    /// The launching thread.
    pub tid: u32,
    /// When; this may be before the cut.
    pub at: Nanos,
}
