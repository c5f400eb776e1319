//! Laying out slices that may overlap without nesting, which one track cannot hold.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rocinstr_core::reader::Nanos;

/// Tracks of one name, each with the time at which it is free again.
#[derive(Default)]
pub struct Rows {
    first: Option<(Nanos, u64)>,
    others: BinaryHeap<Reverse<(Nanos, u64)>>,
}

impl Rows {
    /// A track that is free from `start` on: the first if it is, else another or a new one.
    pub fn place(&mut self, start: Nanos, end: Nanos, new_track: impl FnOnce() -> u64) -> u64 {
        let Some((free, first)) = &mut self.first else {
            return self.first.insert((end, new_track())).1;
        };
        if *free <= start {
            *free = end;
            return *first;
        }
        let is_free = self.others.peek().is_some_and(|Reverse((free, _))| *free <= start);
        let reused = is_free.then(|| self.others.pop()).flatten();
        let track = reused.map_or_else(new_track, |Reverse((_, track))| track);
        self.others.push(Reverse((end, track)));
        track
    }
}
