//! Where a process's threads and tasks were when its recording ended.

use rocinstr_core::reader::{Nanos, PathId, Process};
use std::collections::HashMap;

/// A longer stack is shown by its two ends.
const MOST_FRAMES: usize = 12;

/// A thread's open stack, or the futures that were pending at one call path.
pub struct Place {
    /// `None` for futures.
    pub thread: Option<String>,
    pub count: u64,
    /// Outermost first, each with how many times it comes in a row.
    pub frames: Vec<(String, usize)>,
    /// How long the innermost had been open; for several futures, on average.
    pub open_ns: Option<u64>,
}

impl Place {
    pub fn stack(&self, quote: &str) -> String {
        stack(&self.frames, quote)
    }
}

/// Frames as `a > b ×3 > c`, with `quote` around each name.
pub fn stack(frames: &[(String, usize)], quote: &str) -> String {
    let frame = |(name, repeats): &(String, usize)| match repeats {
        _ if name == "…" => name.clone(),
        1 => format!("{quote}{name}{quote}"),
        _ => format!("{quote}{name}{quote} ×{repeats}"),
    };
    frames.iter().map(frame).collect::<Vec<_>>().join(" > ")
}

/// A path and its callers, innermost first.
pub fn callers(process: &Process, path: PathId) -> impl Iterator<Item = PathId> {
    std::iter::successors(Some(path), |&path| process.path(path).parent)
}

/// The main thread comes first.
pub fn of(process: &Process) -> Vec<Place> {
    let open_ns = |since: Option<Nanos>| Some(process.end.since(since?));
    let callers = |path| callers(process, path);
    let mut stacks: Vec<_> = process.open_stacks.iter().collect();
    stacks.sort_by_key(|stack| (stack.tid != process.info.pid, stack.tid));
    let threads = stacks.into_iter().filter_map(|stack| {
        let (outermost, innermost) = (stack.spans.first()?, stack.spans.last()?);
        // The callers of the outermost are those of a context that the thread entered.
        let own = stack.spans[1..].iter().rev().map(|span| span.path);
        let name = match (&*stack.name, stack.tid) {
            ("", 0) => "?".to_owned(),
            ("", tid) => tid.to_string(),
            (name, _) => name.to_owned(),
        };
        Some(Place {
            thread: Some(name),
            count: 1,
            frames: frames(process, own.chain(callers(outermost.path))),
            open_ns: open_ns(innermost.since.or(Some(stack.quiet_since))),
        })
    });

    // A future that awaits another, or is being polled, is named as a caller already.
    let mut named = HashMap::<PathId, u64>::new();
    let awaiting =
        process.pending.iter().filter_map(|it| Some((process.path(it.path).parent?, it.count)));
    let polled = process.open_stacks.iter().flat_map(|stack| &stack.spans).map(|it| (it.path, 1));
    for (path, count) in awaiting.chain(polled) {
        crate::report::calls::add(named.entry(path).or_default(), count);
    }
    let tasks = process.pending.iter().filter_map(|pending| {
        let count = pending.count.saturating_sub(named.get(&pending.path).copied().unwrap_or(0));
        (count > 0).then(|| Place {
            thread: None,
            count,
            frames: frames(process, callers(pending.path)),
            open_ns: open_ns(pending.since),
        })
    });
    threads.chain(tasks).collect()
}

pub fn frames(
    process: &Process,
    innermost_first: impl Iterator<Item = PathId>,
) -> Vec<(String, usize)> {
    let names: Vec<&str> =
        innermost_first.map(|path| &*process.site(process.path(path).site).name).collect();
    let mut frames: Vec<_> =
        names.chunk_by(|a, b| a == b).rev().map(|run| (run[0], run.len())).collect();
    if frames.len() > MOST_FRAMES {
        frames.splice(MOST_FRAMES / 3..frames.len() - 2 * MOST_FRAMES / 3, [("…", 1)]);
    }
    frames.into_iter().map(|(name, repeats)| (name.to_owned(), repeats)).collect()
}
