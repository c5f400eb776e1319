//! Counters for a bounded number of names, none of which ever falls.
//!
//! Prometheus takes any fall for a restart. A process's totals can dip, since they are read while
//! they are written, and the sum of the unlisted names would whenever one of them got listed.

use super::figures::{Tallies, Tally};
use crate::report::calls::add;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The upper bounds of the histograms' buckets, in microseconds. The last bucket has none.
pub const BOUNDS_US: [u64; 23] = [
    5,
    10,
    25,
    50,
    100,
    250,
    500,
    1_000,
    2_500,
    5_000,
    10_000,
    25_000,
    50_000,
    100_000,
    250_000,
    500_000,
    1_000_000,
    2_500_000,
    5_000_000,
    10_000_000,
    25_000_000,
    50_000_000,
    100_000_000,
];

/// The places in [`Counters`]. The first eleven are those of a [`Tally`].
pub const COUNT: usize = 0;
pub const TOTAL_NS: usize = 1;
pub const SELF_NS: usize = 2;
pub const DEVICE_NS: usize = 3;
pub const BYTES: usize = 4;
pub const FINISHED_NS: usize = 5;
pub const INFERRED_NS: usize = 6;
pub const ESTIMATED: usize = 7;
pub const ERROR_NS: usize = 8;
pub const UNTIMED: usize = 9;
pub const DEVICE_ERROR_NS: usize = 10;
/// From here on, how many lengths are within each bound; and last, how many there are.
pub const BUCKETS: usize = 11;

pub type Counters = [u64; BUCKETS + BOUNDS_US.len() + 1];

fn counters(it: &Tally) -> Counters {
    let mut counters = [0; _];
    let first = [
        it.count,
        it.total_ns,
        it.self_ns,
        it.device_ns,
        it.bytes,
        it.finished_ns,
        it.inferred_ns,
        it.host_estimated.untimed,
        it.host_estimated.error_ns,
        it.device_estimated.untimed,
        it.device_estimated.error_ns,
    ];
    counters[..BUCKETS].copy_from_slice(&first);
    for bin in it.bins.values() {
        let middle = bin.least_ns.midpoint(bin.most_ns);
        let first = BUCKETS + BOUNDS_US.partition_point(|bound| 1000 * bound < middle);
        counters[first..].iter_mut().for_each(|count| add(count, bin.count));
    }
    counters
}

struct Entry {
    counters: Counters,
    is_listed: bool,
}

#[derive(Default)]
pub struct Listing {
    entries: BTreeMap<String, Entry>,
    /// What names have done while they were not listed.
    others: Option<Counters>,
}

impl Listing {
    /// Lists the `most` names that have taken the most time. One that is listed stays so until
    /// another has taken twice as much, so that series seldom come and go.
    pub fn update(&mut self, tallies: &Tallies, most: usize) {
        let weight = |(name, it): &(&String, &Tally)| {
            let is_listed = self.entries.get(*name).is_some_and(|it| it.is_listed);
            let time = it.total_ns.max(it.finished_ns).saturating_add(it.device_ns);
            Reverse((u128::from(time) << u8::from(is_listed), is_listed))
        };
        let mut ranked: Vec<_> = tallies.iter().collect();
        ranked.sort_by_cached_key(weight);
        for (rank, (name, tally)) in ranked.into_iter().enumerate() {
            let entry = self
                .entries
                .entry(name.clone())
                .or_insert(Entry { counters: [0; _], is_listed: false });
            entry.is_listed = rank < most;
            for (at, now) in counters(tally).into_iter().enumerate() {
                let rise = now.saturating_sub(entry.counters[at]);
                entry.counters[at] += rise;
                if !entry.is_listed {
                    add(&mut self.others.get_or_insert([0; _])[at], rise);
                }
            }
        }
        // A bucket that had run ahead rises less than those below it.
        if let Some(others) = &mut self.others {
            (BUCKETS + 1..others.len()).for_each(|at| others[at] = others[at].max(others[at - 1]));
        }
    }

    /// Each listed name, and then with no name the others, if there are any.
    pub fn rows(&self) -> impl Iterator<Item = (Option<&str>, &Counters)> {
        let listed = self.entries.iter().filter(|(_, it)| it.is_listed);
        let listed = listed.map(|(name, it)| (Some(name.as_str()), &it.counters));
        listed.chain(self.others.iter().map(|others| (None, others)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heaviest_are_listed_and_no_counter_falls() {
        let mut listing = Listing::default();
        let mut after = |a, b| {
            let tally = |count| Tally { count, total_ns: count, ..Tally::default() };
            listing.update(&[("a".into(), tally(a)), ("b".into(), tally(b))].into(), 1);
            let rows =
                listing.rows().map(|(name, it)| format!("{} {}", name.unwrap_or("+"), it[COUNT]));
            rows.collect::<Vec<_>>()
        };
        assert_eq!(after(10, 3), ["a 10", "+ 3"]);
        assert_eq!(after(9, 15), ["a 10", "+ 15"]);
        assert_eq!(after(12, 30), ["b 30", "+ 17"]);
    }
}
