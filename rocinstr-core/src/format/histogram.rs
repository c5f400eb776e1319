//! The lengths of one node's calls, or of one work total's launches.
//!
//! An entry's subject is that node or total. Each word after the tag is 0, or a [`Bucket`] in its
//! low 12 bits and a count above them. So only the buckets that occur take room.

/// The ticks from `mantissa << shift` up to the next mantissa. Each has 6 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket(pub u64);

const BUCKET_BITS: u32 = 12;

impl Bucket {
    /// Where each doubling is cut into `2^precision` buckets, none narrower than `2^least_shift`.
    pub fn of(ticks: u64, precision: u32, least_shift: u32) -> Self {
        let shift = (ticks | 1).ilog2().saturating_sub(precision).max(least_shift);
        Self(u64::from(shift) << 6 | ticks >> shift)
    }

    /// Its least and its greatest length.
    pub fn ends(self) -> (u64, u64) {
        let (shift, mantissa) = (self.0 >> 6, self.0 & 63);
        (mantissa << shift, mantissa << shift | ((1 << shift) - 1))
    }

    /// A word's bucket and count.
    pub fn unpack(word: u64) -> (Self, u64) {
        (Self(word & ((1 << BUCKET_BITS) - 1)), word >> BUCKET_BITS)
    }

    pub fn pack(self, count: u64) -> u64 {
        count << BUCKET_BITS | self.0
    }
}

/// The greatest power of two of ticks that is at most 4 µs. Calls that are shorter are sampled.
pub fn sampling_period(tick_ns: f64) -> u64 {
    1 << ((4000.0 / tick_ns) as u64).clamp(1, 1 << 16).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_in_a_narrow_bucket() {
        for ticks in (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit]).chain([u64::MAX]) {
            let (bucket, count) = Bucket::unpack(Bucket::of(ticks, 4, 0).pack(7));
            let (least, most) = bucket.ends();
            assert!((least..=most).contains(&ticks) && most - least <= ticks / 16 && count == 7);
        }
    }
}
