//! Ranges of addresses, and their division into chunks.

/// The unit in which memory is hashed and stored. Part of the format.
pub(crate) const CHUNK: usize = 64 << 10;

/// A range of addresses. The hash kernel reads an array of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
#[repr(C)]
pub(crate) struct AddressRange {
    pub address: u64,
    pub size: u64,
}

impl AddressRange {
    pub fn end(self) -> u64 {
        self.address + self.size
    }

    pub fn contains(self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.size
    }

    /// Pieces of [`CHUNK`] bytes from the start; the last may be shorter.
    pub fn chunks(self) -> impl Iterator<Item = AddressRange> {
        let starts = (self.address..self.end()).step_by(CHUNK);
        starts.map(move |address| AddressRange {
            address,
            size: (self.end() - address).min(CHUNK as u64),
        })
    }

    pub fn chunk_count(self) -> usize {
        self.size.div_ceil(CHUNK as u64) as usize
    }
}

/// The fewest spans that cover `spans` (in order of address), each widened by `margin` on both
/// sides and then to a multiple of `alignment`.
pub(crate) fn cover(spans: &[AddressRange], alignment: u64, margin: u64) -> Vec<AddressRange> {
    let mut covers: Vec<AddressRange> = Vec::new();
    for span in spans {
        let start = span.address.saturating_sub(margin) / alignment * alignment;
        let end = (span.end() + margin).next_multiple_of(alignment);
        match covers.last_mut() {
            Some(last) if start <= last.end() => last.size = end.max(last.end()) - last.address,
            _ => covers.push(AddressRange { address: start, size: end - start }),
        }
    }
    covers
}

/// A chunk and the region it belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    pub span: AddressRange,
    pub region: usize,
}

/// The chunks of each region in turn.
pub(crate) fn chunks_of(regions: impl IntoIterator<Item = AddressRange>) -> Vec<Chunk> {
    let regions = regions.into_iter().enumerate();
    regions
        .flat_map(|(region, span)| span.chunks().map(move |span| Chunk { span, region }))
        .collect()
}

/// Joins neighbours into one transfer, but never across regions: drivers reject such a copy.
pub(crate) fn transfers(chunks: impl IntoIterator<Item = Chunk>) -> Vec<AddressRange> {
    let mut runs: Vec<Chunk> = Vec::new();
    for chunk in chunks {
        match runs.last_mut() {
            Some(run) if run.region == chunk.region && run.span.end() == chunk.span.address => {
                run.span.size += chunk.span.size;
            }
            _ => runs.push(chunk),
        }
    }
    runs.into_iter().map(|run| run.span).collect()
}
