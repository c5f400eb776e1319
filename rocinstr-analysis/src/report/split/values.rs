//! Which value of a field held at any moment.
//!
//! A span's fields are read when it ends, after its callees. So a first pass notes every call that
//! has the field, and the second looks there.

use super::Part;
use crate::Error;
use crate::report::section::Reading;
use rocinstr_core::reader::{Detail, Ending, PathId, Sink, Slice, Task, Thread};
use rustc_hash::FxHashMap;
use std::fmt::Write;
use std::ops::ControlFlow;

/// Any more values than this share one row.
const MOST_VALUES: usize = 10_000;
const OTHERS: u32 = u32::MAX;
/// For work on another thread, or in a later poll, while calls with different values were open.
const UNKNOWN: u32 = u32::MAX - 1;
/// How many earlier calls are looked through for those that are still open.
const MOST_OPEN: usize = 256;

/// The names of the values or shapes.
#[derive(Default)]
pub struct Parts {
    names: Vec<String>,
    indices: FxHashMap<String, u32>,
}

impl Parts {
    pub fn index(&mut self, name: &str) -> u32 {
        if let Some(&index) = self.indices.get(name) {
            return index;
        }
        if self.names.len() == MOST_VALUES {
            return OTHERS;
        }
        self.indices.insert(name.to_owned(), self.names.len() as u32);
        self.names.push(name.to_owned());
        self.names.len() as u32 - 1
    }

    pub fn name(&self, index: u32) -> &str {
        match index {
            OTHERS => "(others)",
            UNKNOWN => "(unknown)",
            _ => &self.names[index as usize],
        }
    }
}

#[derive(Clone, Copy)]
struct Call {
    start: u64,
    end: u64,
    value: u32,
}

/// One process's calls that have the field.
#[derive(Default)]
pub struct Calls {
    /// For each path, the innermost among it and its callers that has the field, and the next after that.
    carriers: Vec<Option<(PathId, Option<PathId>)>>,
    /// In order. Calls in a row with one value are merged.
    on_thread: FxHashMap<(PathId, u32), Vec<Call>>,
    /// On any thread, and from first poll to end, by start. Each has the latest end so far.
    anywhere: FxHashMap<PathId, Vec<(Call, u64)>>,
    /// The thread and the value of each first poll that is inside a call with the field.
    first_polls: FxHashMap<(PathId, u64), (u32, Part)>,
}

impl Calls {
    pub fn read(reading: &Reading, field: &str, parts: &mut Parts) -> Result<Self, Error> {
        let process = reading.process;
        let place = |names: &rocinstr_core::format::FieldNames| {
            (0..).map_while(|it| names.get(it)).position(|it| it == field)
        };
        let places: Vec<_> = process.sites.iter().map(|site| place(&site.fields)).collect();
        let mut calls = Self::default();
        for (id, path) in (0..).map(PathId).zip(&process.paths) {
            let inherited = path.parent.and_then(|parent| calls.carriers[parent.0 as usize]);
            calls.carriers.push(
                places[path.site.0 as usize].map(|_| (id, inherited.map(|it| it.0))).or(inherited),
            );
        }
        let mut notes = Notes {
            reading,
            places,
            parts,
            calls,
            lives: Vec::new(),
            previous: FxHashMap::default(),
            text: String::new(),
        };
        reading.progress.expect_pass(process);
        process.replay(reading.cut, &mut notes)?;

        let Notes { mut calls, lives, .. } = notes;
        for (&(path, _), own) in &mut calls.on_thread {
            own.sort_by_key(|call| call.start);
            calls.anywhere.entry(path).or_default().extend(own.iter().map(|call| (*call, 0)));
        }
        for (path, start, end) in lives {
            if let Some(&(_, Some(value))) = calls.first_polls.get(&(path, start)) {
                calls.anywhere.entry(path).or_default().push((Call { start, end, value }, 0));
            }
        }
        for all in calls.anywhere.values_mut() {
            all.sort_by_key(|(call, _)| call.start);
            let mut latest = 0;
            for (call, reach) in all {
                latest = call.end.max(latest);
                *reach = latest;
            }
        }
        Ok(calls)
    }

    pub fn first_polled_on(&self, task: &Task) -> u32 {
        self.first_polls.get(&(task.path, task.start.0)).map_or(0, |(tid, _)| *tid)
    }

    /// The value that held for a path on a thread at a time.
    pub fn part(&self, path: PathId, tid: u32, at: u64) -> Part {
        let innermost = self.carriers[path.0 as usize].map(|it| it.0);
        let outer = |path: &PathId| self.carriers[path.0 as usize]?.1;
        // A call that left the field empty has its caller's value.
        std::iter::successors(innermost, outer).find_map(|carrier| self.value(carrier, tid, at))
    }

    fn value(&self, carrier: PathId, tid: u32, at: u64) -> Part {
        let own = self.on_thread.get(&(carrier, tid)).map_or(&[][..], Vec::as_slice);
        if let Some(call) =
            own[..own.partition_point(|it| it.start <= at)].last().filter(|it| at <= it.end)
        {
            return Some(call.value);
        }
        let all = self.anywhere.get(&carrier).map_or(&[][..], Vec::as_slice);
        let begun = all[..all.partition_point(|(call, _)| call.start <= at)].iter().rev();
        let open = begun
            .take(MOST_OPEN)
            .take_while(|(_, reach)| at <= *reach)
            .filter(|(call, _)| at <= call.end);
        let mut values = open.map(|(call, _)| call.value);
        let first = values.next()?;
        Some(if values.all(|value| value == first) { first } else { UNKNOWN })
    }
}

struct Notes<'a> {
    reading: &'a Reading<'a>,
    /// For each site, the field's place among its own.
    places: Vec<Option<usize>>,
    parts: &'a mut Parts,
    calls: Calls,
    lives: Vec<(PathId, u64, u64)>,
    /// The value of each path's latest slice on each thread.
    previous: FxHashMap<(PathId, u32), Part>,
    text: String,
}

impl Sink for Notes<'_> {
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let mut value = None;
        if let Some(place) = self.places[slice.site.0 as usize] {
            slice.details(|detail| {
                if let Detail::Field(index, found) = detail
                    && index == place
                {
                    self.text.clear();
                    _ = write!(self.text, "{found}");
                    value = Some(self.parts.index(&self.text));
                }
            });
        }
        let (start, end, is_poll) = (slice.start.0, slice.end.0, slice.ending == Ending::Paused);
        if is_poll && !slice.resumed && self.calls.carriers[slice.path.0 as usize].is_some() {
            self.calls.first_polls.insert((slice.path, start), (thread.tid, value));
        }
        if self.places[slice.site.0 as usize].is_none() {
            return;
        }
        let previous = self.previous.insert((slice.path, thread.tid), value).flatten();
        let Some(value) = value else { return };
        let own = self.calls.on_thread.entry((slice.path, thread.tid)).or_default();
        match own.last_mut().filter(|_| previous == Some(value) && !is_poll) {
            Some(last) => (last.start, last.end) = (last.start.min(start), end),
            None => own.push(Call { start, end, value }),
        }
    }

    fn task(&mut self, task: &Task) {
        if self.places[task.site.0 as usize].is_some() {
            self.lives.push((task.path, task.start.0, task.end.0));
        }
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        self.reading.progress.advance(bytes);
        ControlFlow::Continue(())
    }
}
