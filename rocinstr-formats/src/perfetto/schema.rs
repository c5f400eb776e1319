//! The field numbers and enum values used, from Perfetto's `protos/perfetto/trace`.

#![allow(missing_docs, reason = "Perfetto documents them")]

pub const PACKET: u32 = 1;

pub mod packet {
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const EVENT: u32 = 11;
    pub const INTERNED: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;

    pub const STATE_CLEARED: u64 = 1;
}

pub mod defaults {
    pub const EVENT: u32 = 11;
    pub const CLOCK_ID: u32 = 58;
}

pub mod clock {
    /// In a snapshot.
    pub const CLOCKS: u32 = 1;
    pub const ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const IS_INCREMENTAL: u32 = 3;

    pub const BOOT_TIME: u64 = 6;
    /// The first id that is private to a sequence.
    pub const PRIVATE: u64 = 64;
}

pub mod event {
    pub const CATEGORY_IID: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const CATEGORY: u32 = 22;
    pub const NAME: u32 = 23;
    pub const LOCATION_IID: u32 = 34;
    pub const DOUBLE_VALUE: u32 = 44;
    pub const FLOW_ID: u32 = 47;

    pub const BEGIN: u64 = 1;
    pub const END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

pub mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UINT: u32 = 3;
    pub const INT: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const NAME: u32 = 10;
}

pub mod interned {
    pub const CATEGORY: u32 = 1;
    pub const EVENT_NAME: u32 = 2;
    pub const ARGUMENT_NAME: u32 = 3;
    pub const LOCATION: u32 = 4;

    /// In each entry.
    pub const IID: u32 = 1;
    /// A name, or a location's file.
    pub const TEXT: u32 = 2;
    pub const FUNCTION: u32 = 3;
    pub const LINE: u32 = 4;
}

pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;

    /// In a process or a thread.
    pub const PID: u32 = 1;
    pub const COMMAND_LINE: u32 = 2;
    pub const PROCESS_NAME: u32 = 6;
    pub const PROCESS_LABELS: u32 = 8;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    /// In a counter.
    pub const UNIT_NAME: u32 = 6;
}

/// `PerfSample`, and the interned data that it refers to.
pub mod stack {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
    pub const CPU_MODE: u32 = 5;
    pub const USER_MODE: u64 = 2;

    /// In interned data.
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPINGS: u32 = 19;

    /// In a frame.
    pub const FUNCTION_NAME_IID: u32 = 2;
    pub const MAPPING_IID: u32 = 3;
    /// In a call stack, outermost first.
    pub const FRAME_IIDS: u32 = 2;
}
