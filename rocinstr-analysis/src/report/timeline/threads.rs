//! What each thread was doing at any moment.

use super::sketch::{Sketch, Span};
use rocinstr_core::reader::PathId;
use rustc_hash::{FxHashMap, FxHashSet};

/// The longest chain of threads that wait for each other that is followed.
const LONGEST_CHAIN: u32 = 3;

/// A time in which one span was a thread's innermost.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub start: u64,
    pub end: u64,
    pub path: PathId,
    /// The thread that it seems to have waited for.
    pub waits_for: Option<u32>,
    /// The share of it that the thread seems to have been blocked on a full launch queue.
    pub queue_full: f32,
}

#[derive(Default)]
pub struct Threads {
    /// By thread id, in order.
    pub stretches: FxHashMap<u32, Vec<Stretch>>,
    /// The spans that are the outermost of their thread.
    pub roots: Vec<Span>,
    /// The threads that each path ran on, and one of them.
    ran_on: FxHashSet<(PathId, u32)>,
    thread_of: FxHashMap<PathId, u32>,
}

/// What a thread did, or what the thread that it waited for did.
#[derive(Clone, Copy)]
pub struct Doing {
    pub from: u64,
    pub to: u64,
    /// The innermost span, if there was one.
    pub path: Option<PathId>,
    /// The span that waited for another thread, if one did.
    pub waiter: Option<PathId>,
}

impl Threads {
    pub fn new(sketch: &Sketch) -> Self {
        let mut threads = Self::default();
        let by_thread = sketch.spans.chunk_by(|a, b| a.tid == b.tid);
        // Only the search for waits, on another thread or on a device, asks where each call ended.
        let merges = sketch.operations.is_empty() && by_thread.clone().nth(1).is_none();
        for spans in by_thread {
            let stretches = threads.flatten(spans, merges);
            threads.stretches.insert(spans[0].tid, stretches);
        }
        threads
    }

    /// Walks back in time, so that each span comes before those inside it. If it `merges`,
    /// adjoining stretches of one path become one, of which deep recursion has a great many.
    fn flatten(&mut self, spans: &[Span], merges: bool) -> Vec<Stretch> {
        let (mut stretches, mut open) = (Vec::<Stretch>::new(), Vec::<&Span>::new());
        let mut now = u64::MAX;
        let mut go_back = |to: u64, inside: Option<&Span>| {
            let from = now;
            now = now.min(to);
            let Some(&Span { path, .. }) = inside.filter(|_| to < from) else { return };
            match stretches.last_mut() {
                Some(later) if merges && (later.start, later.path) == (from, path) => {
                    later.start = to
                }
                _ => stretches.push(Stretch {
                    start: to,
                    end: from,
                    path,
                    waits_for: None,
                    queue_full: 0.0,
                }),
            }
        };
        for span in spans.iter().rev().filter(|span| span.start < span.end) {
            while let Some(outer) = open.pop_if(|outer| outer.start >= span.end) {
                go_back(outer.start, Some(outer));
            }
            go_back(span.end, open.last().copied());
            self.roots.extend(open.is_empty().then_some(span));
            let is_recursive = open.last().is_some_and(|outer| outer.path == span.path);
            if !is_recursive && self.ran_on.insert((span.path, span.tid)) {
                self.thread_of.insert(span.path, span.tid);
            }
            open.push(span);
        }
        open.into_iter().rev().for_each(|outer| go_back(outer.start, Some(outer)));
        stretches.reverse();
        stretches
    }

    /// If a thread works for these callers, innermost first, the thread that handed it the work.
    pub fn home(&self, tid: u32, callers: impl Iterator<Item = PathId>) -> Option<u32> {
        let mut elsewhere = callers.filter(|path| !self.ran_on.contains(&(*path, tid)));
        elsewhere.find_map(|path| self.thread_of.get(&path).copied())
    }

    /// How many threads ran each path.
    pub fn count_by_path(&self) -> FxHashMap<PathId, usize> {
        let mut counts = FxHashMap::default();
        self.ran_on.iter().for_each(|(path, _)| *counts.entry(*path).or_default() += 1);
        counts
    }

    /// A thread's stretches that overlap a time.
    pub fn during(&self, tid: u32, from: u64, to: u64) -> &[Stretch] {
        let all = self.stretches.get(&tid).map_or(&[][..], Vec::as_slice);
        let rest = &all[all.partition_point(|it| it.end <= from)..];
        &rest[..rest.partition_point(|it| it.start < to)]
    }

    /// Tells `visit` of every part of a time. Where the thread waited for another, it is told what
    /// that one did.
    pub fn follow(&self, tid: u32, from: u64, to: u64, visit: &mut dyn FnMut(Doing)) {
        self.follow_chain(tid, Doing { from, to, path: None, waiter: None }, LONGEST_CHAIN, visit);
    }

    fn follow_chain(&self, tid: u32, whole: Doing, links: u32, visit: &mut dyn FnMut(Doing)) {
        let mut now = whole.from;
        for stretch in self.during(tid, whole.from, whole.to) {
            let (from, to) = (stretch.start.max(whole.from), stretch.end.min(whole.to));
            if now < from {
                visit(Doing { from: now, to: from, ..whole });
            }
            let (part, path) = (Doing { from, to, ..whole }, Some(stretch.path));
            match stretch.waits_for.filter(|_| links > 0) {
                Some(other) => {
                    let waiter = whole.waiter.or(path);
                    self.follow_chain(other, Doing { waiter, ..part }, links - 1, visit);
                }
                None => visit(Doing { path, ..part }),
            }
            now = to;
        }
        if now < whole.to {
            visit(Doing { from: now, ..whole });
        }
    }
}
