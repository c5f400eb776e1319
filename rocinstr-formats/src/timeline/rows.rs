//! Laying out slices that may overlap without nesting, which one track cannot hold.

use std::collections::BTreeSet;

use rocinstr_core::reader::Nanos;

/// Tracks of one name, each with the time at which it is free again.
#[derive(Default)]
pub struct Rows<Track> {
    first: Option<(Nanos, Track)>,
    others: BTreeSet<(Nanos, Track)>,
}

impl<Track: Copy + Default + Ord> Rows<Track> {
    /// A track that is free from `start` on: the first if it is, else another or a new one.
    #[inline]
    pub fn place(&mut self, start: Nanos, end: Nanos, new_track: impl FnOnce() -> Track) -> Track {
        match &mut self.first {
            Some((free, first)) if *free <= start => {
                *free = end;
                *first
            }
            _ => self.place_elsewhere(start, end, new_track),
        }
    }

    #[inline(never)]
    fn place_elsewhere(&mut self, start: Nanos, end: Nanos, new: impl FnOnce() -> Track) -> Track {
        if self.first.is_none() {
            return self.first.insert((end, new())).1;
        }
        // Take the track that became free last. Slices come in the order that they end, so a long
        // one may still come, and it will need a track that has long been free.
        let too_late = (Nanos(start.0.saturating_add(1)), Track::default());
        let latest = self.others.range(..too_late).next_back().copied();
        let track = latest.and_then(|row| self.others.take(&row)).map_or_else(new, |row| row.1);
        self.others.insert((end, track));
        track
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_slices_among_short_ones_need_no_more_tracks_than_overlap() {
        let (mut rows, mut tracks) = (Rows::default(), 0u32);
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
