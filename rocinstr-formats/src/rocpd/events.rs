//! What happened, and when. Times are in nanoseconds.

use super::{AgentId, Json, KernelSymbolId, QueueId, StreamId, StringId, ThreadId, TrackId};

/// What every kind of event has.
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    /// The group it is shown in.
    pub category: Option<StringId>,
    /// A number of the caller's choice for this call. Device work takes that of the call that launched it.
    pub stack_id: u64,
    /// The `stack_id` of the enclosing region, or zero.
    pub parent_stack_id: u64,
    /// A number of the caller's choice that ties events together, or zero.
    pub correlation_id: u64,
    /// Its arguments, in order.
    pub arguments: &'a [Argument<'a>],
    /// The native call stack.
    pub call_stack: Option<&'a Json>,
    /// Its place in the source.
    pub line_info: Option<&'a Json>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// A named value of an event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Argument<'a> {
    /// The parameter's name.
    pub name: &'a str,
    /// The parameter's type.
    pub type_name: &'a str,
    /// The value, as text.
    pub value: &'a str,
}

/// A stretch of time on one host thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Region<'a> {
    /// Where it ran.
    pub thread: ThreadId,
    /// Its name.
    pub name: StringId,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// Its category, links and arguments.
    pub event: Event<'a>,
}

/// An instant on a track.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample<'a> {
    /// The series it is part of.
    pub track: TrackId,
    /// When it was taken.
    pub time: u64,
    /// Its category, links and arguments.
    pub event: Event<'a>,
}

/// One run of a kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelDispatch<'a> {
    /// The thread that launched it.
    pub thread: ThreadId,
    /// Where it ran.
    pub agent: AgentId,
    /// What ran.
    pub kernel: KernelSymbolId,
    /// The hardware queue it went through.
    pub queue: QueueId,
    /// The stream it was launched on.
    pub stream: StreamId,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// The work-items of one workgroup.
    pub workgroup: [u32; 3],
    /// The work-items (not workgroups) of the whole launch.
    pub grid: [u64; 3],
    /// The scratch memory of a work-item, in bytes.
    pub private_segment_size: Option<u32>,
    /// The shared memory of a workgroup, in bytes.
    pub group_segment_size: Option<u32>,
    /// The name of the region that launched it.
    pub region: Option<StringId>,
    /// Its category, links and arguments.
    pub event: Event<'a>,
}

/// A copy between two agents' memories, or within one.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryCopy<'a> {
    /// The thread that asked for it.
    pub thread: ThreadId,
    /// Its direction, such as `MEMORY_COPY_HOST_TO_DEVICE`.
    pub name: StringId,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// Whose memory was read.
    pub source: AgentId,
    /// Where it was read.
    pub source_address: Option<u64>,
    /// Whose memory was written.
    pub destination: AgentId,
    /// Where it was written.
    pub destination_address: Option<u64>,
    /// The bytes copied.
    pub size: u64,
    /// The hardware queue it went through.
    pub queue: Option<QueueId>,
    /// The stream it was asked for on.
    pub stream: Option<StreamId>,
    /// The name of the region that asked for it.
    pub region: Option<StringId>,
    /// Its category, links and arguments.
    pub event: Event<'a>,
}

/// What was done to a block of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryAction {
    /// It was allocated.
    #[default]
    Allocate,
    /// It was freed.
    Free,
    /// Its size was changed.
    Reallocate,
    /// The runtime took it back.
    Reclaim,
}

/// The kinds of memory that are allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryLevel {
    /// Physical memory.
    #[default]
    Real,
    /// Address space.
    Virtual,
    /// A queue's spill space.
    Scratch,
}

/// An allocation, or the end of one.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryAllocation<'a> {
    /// The thread that asked for it.
    pub thread: ThreadId,
    /// Whose memory it is.
    pub agent: Option<AgentId>,
    /// What was done.
    pub action: MemoryAction,
    /// The kind of memory.
    pub level: MemoryLevel,
    /// When it began.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// Where the block is.
    pub address: Option<u64>,
    /// Its bytes.
    pub size: u64,
    /// The hardware queue it is for.
    pub queue: Option<QueueId>,
    /// The stream it is ordered on.
    pub stream: Option<StreamId>,
    /// Its category, links and arguments.
    pub event: Event<'a>,
}
