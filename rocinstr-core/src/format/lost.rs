//! Every kind of thing that a recording can lack.
//!
//! A journal stores a kind's key, which never changes. Its words may. Version 1 stored the words,
//! so those are recognised too.

macro_rules! kinds {
    ($($name:ident = $key:literal: $text:literal,)*) => {
        /// What is missing from a recording, and why.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Lost {
            $(#[doc = $text] $name,)*
            /// Events that are in the totals, but not in the timeline.
            Timeline,
            /// A kind that another tool, or a later release, has named.
            Other,
        }

        impl Lost {
            /// A name for programs, such as `no_room`.
            pub const fn key(self) -> &'static str {
                match self {
                    $(Self::$name => $key,)*
                    Self::Timeline => "timeline",
                    Self::Other => "other",
                }
            }

            /// What and why, in the plural.
            pub const fn text(self) -> &'static str {
                match self {
                    $(Self::$name => $text,)*
                    Self::Timeline => "events of the timeline",
                    Self::Other => "other events",
                }
            }

            /// The kind with this key or text, if it is one that is counted as it happens.
            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($key | $text => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    // The recorder.
    NoRoom = "no_room": "events with no room in the journal or in memory",
    ThreadWithoutRoom = "thread_without_room": "events of threads with no room in the journal",
    Reentered = "reentered": "events made inside the recorder, as by a signal handler",
    LateEnd = "late_end": "exact ends of spans that had more than 32 later spans still open",
    LongDefinition = "long_definition": "definitions longer than 1 MiB",
    LongRecord = "long_record": "records longer than 8 KiB",
    FoldedCallers = "folded_callers": "folded callers of launches and contexts, past 65,536 different stacks",
    TooManyNames = "too_many_names": "run-time names past the limit of 65,536",
    NameWithoutMemory = "name_without_memory": "run-time names with no memory to be kept in",
    RepairWithoutMemory = "repair_without_memory": "run-time names with no memory to be repaired in",
    RangeWithoutMemory = "range_without_memory": "pushed ranges with no memory to be kept in",
    FieldWithoutMemory = "field_without_memory": "formatted fields with no memory to be written in",
    ComponentWithoutMemory = "component_without_memory": "components with no memory to start in",
    Lengths = "lengths": "lengths of calls and launches with no room in a histogram",
    StretchCut = "stretch_cut": "stretches of timeline that ended early, as at the size cap",
    Panic = "panic": "calls into rocinstr that panicked, and whatever they would have recorded",
    LaunchStack = "launch_stack": "native stacks of launches, past 32,768 different ones or out of memory",
    // Other interfaces.
    CSpanAfterEnd = "c_span_after_end": "C spans begun after the recording was finalized",
    CSpanReentered = "c_span_reentered": "C spans begun inside another C call, as by a signal handler",
    CPopUnmatched = "c_pop_unmatched": "C pops that match no open span",
    MarkerPopUnmatched = "marker_pop_unmatched": "NVTX and ROCTx pops that match no push",
    MarkerPayload = "marker_payload": "entries of NVTX payloads that cannot be shown, such as arrays and unions",
    LateTracingFields = "late_tracing_fields": "late fields of tracing spans exited out of order",
    TracingExitElsewhere = "tracing_exit_elsewhere": "exits of tracing spans on another thread",
    TooManyLogTargets = "too_many_log_targets": "targets of `log` records past the limit of 65,536",
    LiveSessionFull = "live_session_full": "runs of events that a live Perfetto session had no room for",
    LiveSessionTooDeep = "live_session_too_deep": "spans too deep for a live Perfetto session",
    // GPUs.
    WorkUnfinished = "work_unfinished": "kernels and copies unfinished at exit",
    WorkUntimed = "work_untimed": "kernels and copies without device timestamps",
    WorkUnfinishedOrUntimed = "work_unfinished_or_untimed": "GPU operations unfinished at exit, or that CUPTI could not time",
    WorkWithoutRoom = "work_without_room": "GPU operations with no room in the journal",
    QueueDestroyed = "queue_destroyed": "kernels unfinished when their queue was destroyed",
    NoSignal = "no_signal": "kernels for which no signal could be made",
    SignalChanged = "signal_changed": "kernels and copies whose signal was changed as they ran",
    SignalShared = "signal_shared": "copies that share their signal with other work",
    UnknownCopyBatch = "unknown_copy_batch": "copies in batches of a layout that is not known",
    UnseenQueue = "unseen_queue": "queues that could not be intercepted, with all their kernels",
    UnseenPackets = "unseen_packets": "packets (kernels or barriers) on queues that could not be intercepted",
    UnseenCopyQueue = "unseen_copy_queue": "copy queues that the program drives itself, with all their copies",
    GraphNodeUnmatched = "graph_node_unmatched": "captured callers of HIP graphs' work that matches no node; it is the launcher's",
    HsaLastLook = "hsa_last_look": "last looks at the AMD GPUs' work",
    HsaCallbackPanic = "hsa_callback_panic": "HSA callbacks that panicked",
    CuptiLastFlush = "cupti_last_flush": "flushes of CUPTI's last records",
    CudaLastLook = "cuda_last_look": "last looks at the CUDA work that mode light samples",
    CuptiBufferCut = "cupti_buffer_cut": "CUPTI buffers that were cut short",
    CuptiDropped = "cupti_dropped": "device records that CUPTI dropped",
    CuptiNoRecord = "cupti_no_record": "launches that CUPTI gave no record of, as when PyTorch's profiler takes its records",
    CuptiGaveUp = "cupti_gave_up": "fatal errors of CUPTI, with all the GPU work that came after",
    CudaInAllocator = "cuda_in_allocator": "CUDA calls before the first launch, while the program's allocator was locked",
    CounterAbsent = "counter_absent": "counter values that the hardware did not give",
    LaunchUncounted = "launch_uncounted": "launches whose counters could not be read",
    // Reading.
    JournalCut = "journal_cut": "bytes cut from the end of the journal",
    DamagedDefinitions = "damaged_definitions": "definitions and totals that are cut off, damaged or from a later release",
    DamagedBlocks = "damaged_blocks": "damaged blocks of events",
    DamagedEvents = "damaged_events": "events that are damaged, or from a later release",
    ThreadNotSaved = "thread_not_saved": "threads whose events the journal had no room for; raise ROCINSTR_MAX_SIZE",
    SenselessRow = "senseless_row": "rows of the database that make no sense",
    ImpossibleTime = "impossible_time": "rows of the database with an impossible time",
    DriverDropped = "driver_dropped": "events that the driver dropped",
}

impl AsRef<str> for Lost {
    fn as_ref(&self) -> &str {
        self.key()
    }
}
