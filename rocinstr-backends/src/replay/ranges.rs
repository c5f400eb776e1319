//! The allocations that a program has made and not yet freed.

use super::span::Span;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Orders allocations and module loads against the calls in flight. Their lists have locks.
static SERIAL: AtomicU64 = AtomicU64::new(0);

/// The number that the next event will get.
pub(super) fn serial() -> u64 {
    SERIAL.load(Relaxed)
}

pub(super) fn next_serial() -> u64 {
    SERIAL.fetch_add(1, Relaxed)
}

/// Spans that do not overlap, each with something known about it.
pub(super) struct Ranges<T>(BTreeMap<u64, (Span, u64, T)>);

impl<T> Ranges<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn overlapping(&self, span: Span) -> Option<Span> {
        let (_, (last, ..)) = self.0.range(..span.end()).next_back()?;
        (last.end() > span.address).then_some(*last)
    }

    pub fn insert(&mut self, span: Span, value: T) {
        if span.size > 0 {
            // Whatever is in the way was freed unseen, with its context or pool.
            while let Some(stale) = self.overlapping(span) {
                self.0.remove(&stale.address);
            }
            self.0.insert(span.address, (span, next_serial(), value));
        }
    }

    /// Removes what starts in `span` and is older than the freeing call, which began at `serial`:
    /// the driver may already have given the address to another thread.
    pub fn remove(&mut self, span: Span, serial: u64) {
        let starts = span.address..span.address.saturating_add(span.size);
        self.0.extract_if(starts, |_, (_, made, _)| *made < serial).for_each(drop);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Span, &T)> {
        self.0.values().map(|(span, _, value)| (*span, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_free_spares_the_allocation_that_took_its_address() {
        let span = |address, size| Span { address, size };
        let mut ranges = Ranges::new();
        ranges.insert(span(100, 10), "old");
        ranges.insert(span(110, 10), "stale");
        ranges.insert(span(120, 10), "freed");
        let began = serial();
        ranges.insert(span(100, 11), "new");
        ranges.remove(span(100, 30), began);
        assert_eq!(ranges.iter().collect::<Vec<_>>(), [(span(100, 11), &"new")]);
    }
}
