//! The events that do not fit in a word or two.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Id, Ticks};
use crate::Value;

/// An event at its lane's current time. Stored in journals: append only.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(test, derive(Serialize))]
pub(crate) enum Record<'a> {
    /// Opens each chunk and each thread's turn on a lane, so a chunk can be read alone.
    Thread {
        /// The kernel's id of the thread.
        tid: u32,
        /// Its name.
        name: &'a str,
        /// How many spans are open.
        depth: u32,
        /// The numbers of the innermost ones, outermost first.
        innermost: Cow<'a, [u32]>,
    },
    /// The thread has exited.
    ThreadEnd,
    /// The time jumps to this.
    Time(Ticks),
    /// A span starts whose node's number needs more than 15 bits.
    Start {
        /// The node's number in its lane.
        number: u32,
        /// It was paused before.
        resumed: bool,
    },
    /// A metric of an open span.
    Measure {
        /// How many spans are open above it.
        above: u32,
        /// The metric's site.
        site: Id,
        /// Its value.
        value: f64,
    },
    /// A counter's new value.
    Counter {
        /// The counter's site.
        site: Id,
        /// Its value.
        value: f64,
    },
    /// A moment.
    Mark {
        /// The mark's site.
        site: Id,
        /// Its fields.
        #[serde(borrow)]
        values: Cow<'a, [Value<'a>]>,
    },
    /// The innermost span is a future's first poll. The node and the time identify the future.
    TaskStart,
    /// A future has completed or was dropped.
    TaskEnd {
        /// The node of its first poll.
        node: Id,
        /// The time of its first poll.
        start: Ticks,
        /// The ticks spent in its polls.
        busy: u64,
        /// It was dropped before it completed.
        cancelled: bool,
    },
    /// A device finished something.
    Work(Work<Ticks, LaunchRecord>),
    /// Memory was allocated or freed.
    Memory(Memory<Ticks, LaunchRecord>),
    /// A call that had ended has had another slice, and now ends here.
    Lengthened {
        /// The node of its first slice.
        node: Id,
        /// The ticks since it began.
        length: u64,
        /// How many of them came after its earlier end.
        added: u64,
        /// How many of those it spent in no slice.
        waited: u64,
    },
    /// A metric that a span stated when it was captured, for one launch of its graph.
    Stated {
        /// The span's node under the launch.
        node: Id,
        /// The time of the launch.
        at: Ticks,
        /// The metric's site.
        site: Id,
        /// Its value.
        value: f64,
    },
    /// The thread was off its core for some of the long time since its previous event.
    Pause {
        /// That time, in ticks.
        length: u64,
        /// How many of them it waited for a core; unknown if it also blocked.
        for_core: Option<u64>,
    },
}

impl Record<'_> {
    // A record's first byte is its place in the enum.
    pub(crate) const TASK_START_TAG: u8 = 7;
    pub(crate) const TASK_END_TAG: u8 = 8;
    pub(crate) const WORK_TAG: u8 = 9;
}

/// The host's side of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaunchRecord {
    /// The innermost open node; the default outside any span.
    pub node: Id,
    /// The launching thread.
    pub tid: u32,
    /// When it launched.
    pub at: Ticks,
}

/// One kernel, copy or fill. The writer and the reader each have their own time and launch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work<Time, Launch> {
    /// What ran: an [`Operation`](super::Operation).
    pub operation: Id,
    /// Where: a [`Queue`](super::Queue).
    pub queue: Id,
    /// When the device began it.
    pub start: Time,
    /// When the device finished it.
    pub end: Time,
    /// The call that launched it; `None` where that is not known.
    pub launch: Option<Launch>,
    /// The vendor's number for the launch.
    pub correlation: u64,
    /// The bytes copied or filled.
    pub bytes: u64,
    /// A kernel's blocks (workgroups) in each dimension.
    pub grid: [u32; 3],
    /// The threads of each block.
    pub block: [u32; 3],
    /// Shared memory (LDS) per block.
    pub shared_bytes: u32,
    /// Local memory (scratch) per thread.
    pub scratch_bytes: u32,
    /// A counter pass or a capture slowed it, so its time is not typical.
    pub counted: bool,
}

impl<Time: Default, Launch> Default for Work<Time, Launch> {
    fn default() -> Self {
        Self {
            operation: Id::default(),
            queue: Id::default(),
            start: Time::default(),
            end: Time::default(),
            launch: None,
            correlation: 0,
            bytes: 0,
            grid: [0; 3],
            block: [0; 3],
            shared_bytes: 0,
            scratch_bytes: 0,
            counted: false,
        }
    }
}

impl<Time, Launch> Work<Time, Launch> {
    /// The same work in other terms.
    pub fn with<T, L>(&self, start: T, end: T, launch: Option<L>) -> Work<T, L> {
        Work {
            operation: self.operation,
            queue: self.queue,
            start,
            end,
            launch,
            correlation: self.correlation,
            bytes: self.bytes,
            grid: self.grid,
            block: self.block,
            shared_bytes: self.shared_bytes,
            scratch_bytes: self.scratch_bytes,
            counted: self.counted,
        }
    }
}

/// An allocation or a free.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory<Time, Launch> {
    /// Whether this is the free.
    pub freed: bool,
    /// When.
    pub at: Time,
    /// The call that did it; `None` where that is not known.
    pub launch: Option<Launch>,
    /// The [`Device`](super::Device) that holds it; `None` for host memory.
    pub device: Option<Id>,
    /// Its first byte.
    pub address: u64,
    /// Its size, for a free too.
    pub bytes: u64,
}

impl<Time, Launch> Memory<Time, Launch> {
    /// The same event in other terms.
    pub fn with<T, L>(&self, at: T, launch: Option<L>) -> Memory<T, L> {
        let Self { freed, device, address, bytes, .. } = *self;
        Memory { freed, at, launch, device, address, bytes }
    }
}
