//! How rocinstr's own notions are kept in rocpd's free-form columns, so that they can be read back.
//!
//! The `correlation_id` of an event is the number of its call path, from 1, in its process's
//! [`Provenance`]; 0 is outside any span.

use rocinstr_core::Value;
use rocinstr_core::format::{Definition, ProcessInfo, SiteDefinition};
use serde::{Deserialize, Serialize};

/// The key of a [`Provenance`] in a process's `extdata`.
pub const PROVENANCE: &str = "rocinstr";

/// The properties of a kernel that have columns: the bytes of its arguments, and its vector, scalar
/// and accumulation registers.
pub const KERNEL_PROPERTIES: [&str; 4] =
    ["argument_bytes", "registers", "scalar_registers", "accumulation_registers"];

/// What a journal knows of a process beyond rocpd's columns.
#[derive(Serialize, Deserialize)]
pub struct Provenance {
    pub process: ProcessInfo,
    /// Without it, the process is placed by its wall clock alone.
    pub clock: Option<Clock>,
    pub exited: bool,
    /// If it did not exit: whether its end in the database is its death, and the signal.
    #[serde(default)]
    pub died: bool,
    pub signal: Option<u8>,
    pub status: Option<u8>,
    pub sites: Vec<SiteDefinition<'static>>,
    pub call_paths: Vec<CallPath>,
    /// Its notes, its use of resources and the measurements of its clock.
    pub facts: Vec<Definition<'static>>,
    pub dropped: Vec<(String, u64)>,
}

/// How the database's times were made from the process's own clock.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Clock {
    /// The process's start, among the database's times.
    pub start_ns: u64,
    /// The drift that was taken out of them.
    pub drift: f64,
}

impl Clock {
    /// The process as if it had started at another of the database's times.
    pub fn move_start(self, process: &ProcessInfo, start_ns: u64) -> ProcessInfo {
        let later = start_ns.wrapping_sub(self.start_ns) as i64;
        let later = later.saturating_add((later as f64 * self.drift) as i64);
        ProcessInfo {
            start_raw_ns: process.start_raw_ns.saturating_add_signed(later),
            start_unix_ns: process.start_unix_ns.saturating_add_signed(later),
            ..process.clone()
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CallPath {
    /// The caller's number, or 0.
    pub parent: u64,
    /// An index into the sites.
    pub site: usize,
    /// What it calls are children of its parent, as for recursion in a journal of version 1.
    pub recursive: bool,
    /// It was past the budget of paths, so its callers are whatever is open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub folded: bool,
    /// It is a span that a graph's nodes were captured in, under the graph's launcher. It has no regions.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_graph: bool,
}

/// The `extdata` of an event.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Flags {
    /// The text of a ROCTx range or mark, in AMD's files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The region goes on with a call that an earlier one began, as a future's later polls do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resumed: bool,
    /// The region is the first poll of a future that is a `#[profile_kernel]`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub polled: bool,
    /// The region was still open when its thread or the recording ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
    /// A counter pass or a capture slowed the dispatch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub counted: bool,
    /// The work's region is that of the one thread that was waiting when another launched it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
}

/// What a track's samples are, in its `extdata`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "role", content = "site")]
pub enum Role {
    /// Marks or counter values of the site with this index.
    Site(usize),
    /// The ends of that site's futures.
    Future(usize),
    /// Launches. Each shares its `stack_id` with the work that it launched.
    Launch,
    /// The moments from which the thread's events are missing.
    Gap,
    /// Looks at the thread from outside, each with its native stack.
    Stack,
}

pub fn type_name(value: Value) -> &'static str {
    match value {
        Value::Bool(_) => "bool",
        Value::Int(_) => "i64",
        Value::Uint(_) => "u64",
        Value::Float(_) => "f64",
        Value::Address(_) => "address",
        Value::Text(_) => "str",
    }
}

/// The reverse of [`type_name`] and `Display`. Any other type's value stays text.
#[allow(dead_code, reason = "only a build that can record imports")]
pub fn parse_value<'a>(type_name: &str, text: &'a str) -> Value<'a> {
    let parsed = match type_name {
        "bool" => text.parse().ok().map(Value::Bool),
        "i64" => text.parse().ok().map(Value::Int),
        "u64" => text.parse().ok().map(Value::Uint),
        "f64" => text.parse().ok().map(Value::Float),
        "address" => {
            u64::from_str_radix(text.trim_start_matches("0x"), 16).ok().map(Value::Address)
        }
        _ => None,
    };
    parsed.unwrap_or(Value::Text(text))
}

/// `MEMORY_COPY_HOST_TO_DEVICE`, as AMD's tools have it, for `copy host to device`.
pub fn copy_name(words: &str) -> String {
    format!("MEMORY_{}", words.to_ascii_uppercase().replace(' ', "_"))
}

/// The reverse of [`copy_name`].
#[allow(dead_code, reason = "only a build that can record imports")]
pub fn copy_words(name: &str) -> String {
    name.strip_prefix("MEMORY_")
        .map_or_else(|| name.into(), |it| it.to_ascii_lowercase().replace('_', " "))
}
