//! Laying out slices that may overlap without nesting, which one track cannot hold.

use std::collections::BTreeSet;

use rocinstr_core::reader::Nanos;

/// Tracks of one name, each with the time at which it is free again.
#[derive(Default)]
pub struct Rows {
    first: Option<(Nanos, u64)>,
    others: BTreeSet<(Nanos, u64)>,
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
        // Slices come as they end, so the tracks that have long been free are kept for long ones.
        let tightest = self.others.range(..=(start, u64::MAX)).next_back().copied();
        let reused = tightest.and_then(|row| self.others.take(&row));
        let track = reused.map_or_else(new_track, |(_, track)| track);
        self.others.insert((end, track));
        track
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_slices_among_short_ones_need_no_more_tracks_than_overlap() {
        let (mut rows, mut tracks) = (Rows::default(), 0);
        for end in 1000..100_000 {
            let length = if end % 1000 == 0 { 1000 } else { 2 };
            rows.place(Nanos(end - length), Nanos(end), || {
                tracks += 1;
                tracks
            });
        }
        assert!(tracks <= 4, "{tracks}");
    }
}
