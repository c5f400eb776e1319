//! Quantiles of times. `share` runs from 0 for the least to 1 for the greatest.

/// Of one or more values in rising order, interpolated between the two nearest. For the few
/// launches of a benchmark, where a step to the next value would show.
pub fn interpolated(sorted: &[f64], share: f64) -> f64 {
    let place = share * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[place as usize], sorted[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

/// The least value that this share of all do not exceed, so always one that occurred. `counted`
/// has each value and how often it occurred, in rising order. `None` if it is empty.
pub fn nearest_rank(counted: impl Iterator<Item = (u64, u64)> + Clone, share: f64) -> Option<u64> {
    let total: u64 = counted.clone().map(|(_, count)| count).sum();
    let rank = rank(total, share);
    let mut seen = 0;
    for (value, count) in counted {
        seen += count;
        if seen >= rank {
            return Some(value);
        }
    }
    None
}

/// As [`nearest_rank`], of values in any order; the default if there are none.
pub fn of_unsorted<T: Copy + Default + Ord>(values: impl IntoIterator<Item = T>, share: f64) -> T {
    let mut values = Vec::from_iter(values);
    let index = rank(values.len() as u64, share).saturating_sub(1) as usize;
    if values.is_empty() { T::default() } else { *values.select_nth_unstable(index).1 }
}

/// The place of a share among `total` values, from 1.
fn rank(total: u64, share: f64) -> u64 {
    ((share * total as f64).ceil() as u64).min(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_two_differ_only_between_values() {
        let shares = [0.0, 0.5, 1.0];
        assert_eq!(shares.map(|it| interpolated(&[1.0, 2.0, 4.0, 9.0], it)), [1.0, 3.0, 9.0]);
        let counted = [(1, 1), (2, 1), (4, 1), (9, 1)];
        assert_eq!(shares.map(|it| nearest_rank(counted.into_iter(), it).unwrap()), [1, 2, 9]);
        assert_eq!(shares.map(|it| of_unsorted([9, 2, 1, 4], it)), [1, 2, 9]);
        assert_eq!(nearest_rank([].into_iter(), 0.5), None);
    }
}
