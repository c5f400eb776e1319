//! Keeps each function's slowest calls, with their fields.

use rocinstr_core::reader::{Detail, PathId, Process, Slice};
use rustc_hash::FxHashMap;

const KEPT_CALLS: usize = 5;
/// The fields of this many pending futures are remembered; those of any more are not shown.
const MOST_PENDING: usize = 1 << 16;

pub struct Call {
    pub start: u64,
    pub length: u64,
    /// As `id=7, phase=decode`.
    pub fields: String,
    /// The place of its process among the run's journals.
    pub process: usize,
}

#[derive(Default)]
pub struct Slowest {
    /// By function, slowest first.
    pub calls: Vec<Vec<Call>>,
    /// A future's fields come with its first poll, long before its length is known.
    pending: FxHashMap<(PathId, u64), String>,
}

impl Slowest {
    /// Adds a call, and returns the length that the function's next one must exceed to be kept.
    #[cold]
    pub fn add(&mut self, function: usize, call: Call) -> u64 {
        self.calls.resize_with(self.calls.len().max(function + 1), Vec::new);
        let calls = &mut self.calls[function];
        calls.reserve_exact(KEPT_CALLS + 1 - calls.len());
        // A call that has become longer replaces itself.
        calls.retain(|it| {
            (it.process, it.start) != (call.process, call.start) || it.length >= call.length
        });
        if call.length > 0 {
            calls.insert(calls.partition_point(|it| it.length >= call.length), call);
            calls.truncate(KEPT_CALLS);
        }
        calls.get(KEPT_CALLS - 1).map_or(0, |call| call.length)
    }

    /// Remembers the fields of a future's first poll.
    #[inline(never)]
    pub fn first_poll(
        &mut self,
        process: usize,
        function: usize,
        (path, start): (PathId, u64),
        fields: String,
    ) {
        // Threads are read in turns, so the future's end may have come first.
        let mut kept = self.calls.get_mut(function).into_iter().flatten();
        if let Some(call) = kept.find(|it| (it.process, it.start) == (process, start)) {
            call.fields.clone_from(&fields);
        }
        if self.pending.len() >= MOST_PENDING {
            self.pending.clear();
        }
        self.pending.insert((path, start), fields);
    }

    /// The fields of a call that may yet go on.
    pub fn copy_fields(&self, path: PathId, start: u64) -> String {
        self.pending.get(&(path, start)).cloned().unwrap_or_default()
    }

    /// For a future that has ended.
    #[inline(always)]
    pub fn forget_fields(&mut self, path: PathId, start: u64) {
        if !self.pending.is_empty() {
            self.remove_pending(path, start);
        }
    }

    #[inline(never)]
    fn remove_pending(&mut self, path: PathId, start: u64) {
        self.pending.remove(&(path, start));
    }
}

#[inline(always)]
pub fn fields(process: &Process, slice: &Slice) -> String {
    use std::fmt::Write;
    if !slice.has_details() {
        return String::new();
    }
    let (names, mut text) = (&process.site(slice.site).fields, String::new());
    slice.details(|detail| {
        if let Detail::Field(index, value) = detail {
            let comma = if text.is_empty() { "" } else { ", " };
            _ = write!(text, "{comma}{}={value}", names.get(index).unwrap_or("?"));
        }
    });
    text
}
