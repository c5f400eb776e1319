//! A database's contents, in terms that do not depend on the schema's version.

use crate::rocpd::conventions::{Flags, Provenance, Role};
use rustc_hash::FxHashMap;

/// A reference to a row, which may be empty or lead nowhere.
pub type Link = Option<i64>;

pub fn follow<T>(table: &FxHashMap<i64, T>, link: Link) -> Option<&T> {
    table.get(&link?)
}

pub struct Entities {
    pub strings: FxHashMap<i64, String>,
    pub processes: FxHashMap<i64, Process>,
    /// Each one's id in the system, and its name.
    pub threads: FxHashMap<i64, (u32, String)>,
    pub agents: FxHashMap<i64, Agent>,
    pub queues: FxHashMap<i64, String>,
    pub streams: FxHashMap<i64, String>,
    pub code_objects: FxHashMap<i64, CodeObject>,
    pub kernels: FxHashMap<i64, Kernel>,
    pub counters: FxHashMap<i64, Counter>,
    /// Each one's name, and its role if rocinstr wrote it.
    pub tracks: FxHashMap<i64, (Link, Option<Role>)>,
}

impl Entities {
    pub fn string(&self, link: Link) -> &str {
        follow(&self.strings, link).map_or("", String::as_str)
    }
}

#[derive(Default)]
pub struct Process {
    pub command: String,
    pub pid: u32,
    pub parent_pid: u32,
    pub start: Option<u64>,
    pub end: Option<u64>,
    pub host: String,
    pub machine: String,
    /// There if rocinstr wrote it.
    pub provenance: Option<Provenance>,
}

pub struct Agent {
    pub architecture: String,
    pub product: String,
    pub vendor: String,
    pub index: u32,
    pub is_gpu: bool,
    /// Its `extdata`, if that is all text, as ours is.
    pub properties: std::collections::BTreeMap<String, String>,
}

pub struct CodeObject {
    pub uri: String,
    pub agent: Link,
    pub base: u64,
    pub size: u64,
    pub delta: i64,
}

pub struct Kernel {
    pub symbol: String,
    pub code_object: Link,
    /// The value of each of [`KERNEL_PROPERTIES`](crate::rocpd::conventions::KERNEL_PROPERTIES).
    pub properties: [Option<i64>; 4],
}

pub struct Counter {
    pub name: String,
    pub description: String,
    pub unit: String,
    pub code: usize,
    pub block: String,
    pub expression: String,
}

#[derive(Default)]
pub struct Event<'a> {
    pub process: Link,
    pub thread: Link,
    /// When it happened on its thread: for device work, the launch if that is known.
    pub at: u64,
    pub start: u64,
    pub end: u64,
    pub what: What,
    pub is_launch_known: bool,
    pub category: Link,
    pub correlation: u64,
    /// Device work shares it with the call that launched it. 0 is none.
    pub stack: u64,
    /// The JSON of its flags; may be empty.
    pub extdata: &'a str,
    // The rest is filled in once the events are in order.
    pub flags: Flags,
    pub arguments: Vec<Argument<'a>>,
    /// Each one's counter and value.
    pub readings: Vec<(i64, f64)>,
}

/// A name, a type and a value.
pub type Argument<'a> = (&'a str, &'a str, &'a str);

/// A row that belongs to an event.
pub enum Attachment<'a> {
    Argument(Argument<'a>),
    /// A counter and its value.
    Reading(i64, f64),
}

#[derive(Clone, Copy, Default)]
pub enum What {
    Region {
        name: Link,
    },
    Sample {
        track: Link,
    },
    Memory {
        agent: Link,
        freed: bool,
        address: u64,
        bytes: u64,
    },
    Dispatch {
        kernel: Link,
        line: Line,
        grid: [u64; 3],
        workgroup: [u32; 3],
        shared: u32,
        scratch: u32,
    },
    /// The line's agent is the destination.
    Copy {
        name: Link,
        source: Link,
        line: Line,
        bytes: u64,
    },
    /// A column holds something that makes no sense there.
    #[default]
    Malformed,
}

/// Where device work ran.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Line {
    pub agent: Link,
    pub queue: Link,
    pub stream: Link,
}
