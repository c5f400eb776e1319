//! Recognises pointers in raw bytes: any aligned word whose value lies in a known range.

use super::address_range::AddressRange;

/// Ranges that do not overlap, to look addresses up in.
pub(crate) struct Targets {
    /// With each range's index in the caller's list, in order of address.
    sorted: Vec<(AddressRange, usize)>,
    hull: AddressRange,
}

impl Targets {
    pub fn new(spans: impl IntoIterator<Item = AddressRange>) -> Self {
        let mut sorted: Vec<_> = spans.into_iter().zip(0..).collect();
        sorted.sort_unstable();
        let address = sorted.first().map_or(0, |(span, _)| span.address);
        let end = sorted.last().map_or(0, |(span, _)| span.end());
        Self { sorted, hull: AddressRange { address, size: end - address } }
    }

    /// The index of the range that holds `address`.
    pub fn find(&self, address: u64) -> Option<usize> {
        let after = self.sorted.partition_point(|(span, _)| span.address <= address);
        let (span, index) = self.sorted[..after].last()?;
        span.contains(address).then_some(*index)
    }

    /// The range that each pointer in `bytes` leads to.
    pub fn pointed_at(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.filter(|word| self.hull.contains(*word)).filter_map(|word| self.find(word))
    }
}
