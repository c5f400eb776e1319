//! The head that precedes a full chunk in the file.

use super::{Id, Ticks};

pub const HEAD_BYTES: usize = 40;
/// No chunk is longer.
pub const MAX_BYTES: usize = 1 << 20;
const SIGNATURE: [u8; 4] = *b"\x89Blk";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub lane: Id,
    /// Counts the lane's chunks from 0, so a missing one shows.
    pub sequence: u64,
    /// The time that the first event counts from.
    pub start: Ticks,
    pub bytes: u32,
    /// CRC-32 of the events.
    pub checksum: u32,
}

impl Head {
    pub fn encode(&self, salt: u32) -> [u8; HEAD_BYTES] {
        let mut head = [0; HEAD_BYTES];
        head[0..4].copy_from_slice(&SIGNATURE);
        head[4..8].copy_from_slice(&self.lane.0.to_le_bytes());
        head[8..16].copy_from_slice(&self.sequence.to_le_bytes());
        head[16..24].copy_from_slice(&self.start.0.to_le_bytes());
        head[24..28].copy_from_slice(&self.bytes.to_le_bytes());
        head[28..32].copy_from_slice(&self.checksum.to_le_bytes());
        let seal = crc32fast::hash(&head[..32]) ^ salt;
        head[32..36].copy_from_slice(&seal.to_le_bytes());
        head
    }

    /// The head that `bytes` starts with, if it does start with one.
    pub fn decode(bytes: &[u8], salt: u32) -> Option<Self> {
        let bytes = bytes.first_chunk::<HEAD_BYTES>().filter(|b| b.starts_with(&SIGNATURE))?;
        let u32_at = |at: usize| u32::from_le_bytes([0, 1, 2, 3].map(|byte| bytes[at + byte]));
        let u64_at = |at: usize| super::cell::pair(u32_at(at), u32_at(at + 4));
        let head = Self {
            lane: Id(u32_at(4)),
            sequence: u64_at(8),
            start: Ticks(u64_at(16)),
            bytes: u32_at(24),
            checksum: u32_at(28),
        };
        (head.encode(salt) == *bytes && head.bytes as usize <= MAX_BYTES).then_some(head)
    }

    /// The room a block takes in the file.
    pub fn extent(&self) -> u64 {
        (HEAD_BYTES as u64 + u64::from(self.bytes)).next_multiple_of(super::ALIGN)
    }
}
