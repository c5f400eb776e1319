//! The allocations that a program has made and not yet freed.

use super::address_range::AddressRange;
use super::device::ALIASED;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Orders allocations and module loads against the calls in flight. Their lists have locks.
static SERIAL: AtomicU64 = AtomicU64::new(0);

/// The number that the next event will get.
pub(crate) fn serial() -> u64 {
    SERIAL.load(Relaxed)
}

pub(crate) fn next_serial() -> u64 {
    SERIAL.fetch_add(1, Relaxed)
}

/// What is known of an allocation from the call that made it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backing {
    /// The physical memory, where the program mapped it itself.
    pub handle: Option<u64>,
    /// What it is, if it cannot be captured.
    pub foreign: Option<&'static str>,
}

/// Spans that do not overlap, each with something known about it.
pub(crate) struct Ranges<T>(BTreeMap<u64, (AddressRange, u64, T)>);

impl<T> Ranges<T> {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn overlapping(&self, span: AddressRange) -> Option<AddressRange> {
        let (_, (last, ..)) = self.0.range(..span.end()).next_back()?;
        (last.end() > span.address).then_some(*last)
    }

    pub fn insert(&mut self, span: AddressRange, value: T) {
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
    pub fn remove(&mut self, span: AddressRange, serial: u64) {
        let starts = span.address..span.address.saturating_add(span.size);
        self.0.extract_if(starts, |_, (_, made, _)| *made < serial).for_each(drop);
    }

    fn iter(&self) -> impl Iterator<Item = (AddressRange, &T)> {
        self.0.values().map(|(span, _, value)| (*span, value))
    }
}

impl Ranges<Backing> {
    /// Each allocation, with what it is if it cannot be captured. A replay would give two mappings
    /// of one memory a copy each.
    pub fn judged(&self) -> impl Iterator<Item = (AddressRange, Option<&'static str>)> {
        let mut mappings = BTreeMap::<u64, usize>::new();
        for handle in self.iter().filter_map(|(_, backing)| backing.handle) {
            *mappings.entry(handle).or_default() += 1;
        }
        self.iter().map(move |(span, backing)| {
            let aliased = backing.handle.filter(|handle| mappings[handle] > 1).map(|_| ALIASED);
            (span, backing.foreign.or(aliased))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_refused_while_it_is_mapped_twice() {
        let (span, mut ranges) = (|address| AddressRange { address, size: 10 }, Ranges::new());
        for (address, handle) in
            [(10, Some(1)), (20, Some(2)), (30, Some(1)), (40, None), (50, None)]
        {
            ranges.insert(span(address), Backing { handle, foreign: None });
        }
        let refusals = |ranges: &Ranges<_>| ranges.judged().map(|it| it.1).collect::<Vec<_>>();
        assert_eq!(refusals(&ranges), [Some(ALIASED), None, Some(ALIASED), None, None]);
        ranges.remove(span(30), serial());
        assert_eq!(refusals(&ranges), [None; 4]);
    }

    #[test]
    fn a_late_free_spares_the_allocation_that_took_its_address() {
        let span = |address, size| AddressRange { address, size };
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
