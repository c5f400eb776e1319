//! Reading the records of futures and device work without serde, which costs several times as
//! much. A run may hold hundreds of millions of them. A test holds the result to postcard's.
//!
//! Each function takes a chunk from a record's first byte on, and the record's length. `None` leaves
//! the record to postcard: it is damaged, has a very large number, or is near the chunk's end.

use super::{Id, LaunchRecord, Ticks, Work};

/// The fields of a [`Record::TaskEnd`](super::Record::TaskEnd), in order.
pub type TaskEnd = (Id, Ticks, u64, bool);

#[inline(always)]
pub fn task_end(bytes: &[u8], length: usize, era: &mut Era) -> Option<TaskEnd> {
    let mut from = Unpacker::<40>::after_tag(bytes)?;
    let end = (Id(from.small()?), from.time(era)?, from.number()?, from.flag()?);
    (from.at <= length).then_some(end)
}

#[inline(always)]
pub fn work(bytes: &[u8], length: usize, era: &mut Era) -> Option<Work<Ticks, LaunchRecord>> {
    let mut from = Unpacker::<128>::after_tag(bytes)?;
    let work = Work {
        operation: Id(from.small()?),
        queue: Id(from.small()?),
        start: from.time(era)?,
        end: from.time(era)?,
        launch: if from.flag()? { Some(from.launch(era)?) } else { None },
        correlation: from.number()?,
        bytes: from.number()?,
        grid: [from.small()?, from.small()?, from.small()?],
        block: [from.small()?, from.small()?, from.small()?],
        shared_bytes: from.small()?,
        scratch_bytes: from.small()?,
        counted: from.flag()?,
    };
    (from.at <= length).then_some(work)
}

/// The upper bytes of the latest time. They change a few times a second, so most times need only
/// their first four bytes decoded.
#[derive(Clone, Copy)]
pub struct Era {
    /// Which bits of eight bytes show that a time is of this era, and what they then are.
    mask: u64,
    bits: u64,
    /// The bytes that such a time takes, and its value without the lowest 28 bits.
    length: u8,
    start: u64,
}

impl Era {
    /// No time is of it.
    pub const NONE: Self = Self { mask: 0, bits: 1, length: 0, start: 0 };
}

/// `ROOM` is more than the record can take, which lets the compiler drop the checks of bounds.
struct Unpacker<'a, const ROOM: usize> {
    bytes: &'a [u8; ROOM],
    at: usize,
}

impl<'a, const ROOM: usize> Unpacker<'a, ROOM> {
    #[inline(always)]
    fn after_tag(bytes: &'a [u8]) -> Option<Self> {
        Some(Self { bytes: bytes.first_chunk()?, at: 1 })
    }

    #[inline(always)]
    fn flag(&mut self) -> Option<bool> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        (byte <= 1).then_some(byte == 1)
    }

    /// A number of up to `BYTES` bytes: seven bits to each, lowest first, and the top bit set in all
    /// but the last.
    #[inline(always)]
    fn varint<const BYTES: u32>(&mut self) -> Option<u64> {
        if let first @ ..0x80 = *self.bytes.get(self.at)? {
            self.at += 1;
            return Some(first.into());
        }
        let bytes = self.peek()?;
        let bytes_allowed = u64::MAX >> (64 - 8 * BYTES);
        // The lowest bit of this is in the number's last byte.
        let ends = !bytes & 0x8080_8080_8080_8080 & bytes_allowed;
        if ends == 0 {
            return None;
        }
        self.at += ends.trailing_zeros() as usize / 8 + 1;
        let bytes = bytes & (ends ^ (ends - 1));
        let upper = if BYTES > 4 { gather_four((bytes >> 32) as u32) } else { 0 };
        Some(gather_four(bytes as u32) | upper << 28)
    }

    #[inline(always)]
    fn peek(&self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes.get(self.at..)?.first_chunk()?))
    }

    #[inline(always)]
    fn time(&mut self, era: &mut Era) -> Option<Ticks> {
        let (bytes, from) = (self.peek()?, self.at);
        if bytes & era.mask == era.bits {
            self.at += usize::from(era.length % 16);
            return Some(Ticks(era.start | gather_four(bytes as u32)));
        }
        std::hint::cold_path();
        let ticks = self.number()?;
        if let length @ 5.. = (self.at - from) as u8 {
            let mask = u64::MAX >> (64 - 8 * length) & !0x7f7f_7f7f;
            *era = Era { mask, bits: bytes & mask, length, start: ticks >> 28 << 28 };
        }
        Some(Ticks(ticks))
    }

    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        self.varint::<8>()
    }

    #[inline(always)]
    fn small(&mut self) -> Option<u32> {
        Some(self.varint::<4>()? as u32)
    }

    #[inline(always)]
    fn launch(&mut self, era: &mut Era) -> Option<LaunchRecord> {
        Some(LaunchRecord { node: Id(self.small()?), tid: self.small()?, at: self.time(era)? })
    }
}

/// Joins the low seven bits of each byte.
#[inline(always)]
fn gather_four(bytes: u32) -> u64 {
    // Each step moves the upper of two neighbours down, to close the space between them.
    let bits = bytes & 0x7f7f_7f7f;
    let bits = bits - (bits >> 1 & 0x3f80_3f80);
    (bits & 0x3fff | bits >> 16 << 14).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::Record;

    fn unpack(bytes: &[u8], length: usize, era: &mut Era) -> Option<Record<'static>> {
        match bytes[0] {
            Record::TASK_START_TAG => (length > 0).then_some(Record::TaskStart),
            Record::TASK_END_TAG => {
                task_end(bytes, length, era).map(|(node, start, busy, cancelled)| Record::TaskEnd {
                    node,
                    start,
                    busy,
                    cancelled,
                })
            }
            Record::WORK_TAG => work(bytes, length, era).map(Record::Work),
            _ => None,
        }
    }

    #[test]
    fn a_record_is_what_postcard_reads_or_is_left_to_it() {
        let (mut random, mut era) = (fastrand::Rng::with_seed(1), Era::NONE);
        for round in 0..3000 {
            let bits = if round % 2 == 0 { 56 } else { 64 };
            let [start, end, at, correlation, bytes] =
                [(); 5].map(|()| random.u64(..) >> random.u32(64 - bits..64));
            // Times that are near each other share some of their bytes.
            let end = if round % 3 == 0 { end } else { start ^ random.u64(..1 << 30) };
            let [node, tid, x, y, z] =
                [(); 5].map(|()| random.u32(..) >> random.u32(32 - bits / 2..32));
            let (node, start, flag) = (Id(node), Ticks(start), random.bool());
            let work = Work {
                operation: Id(x),
                queue: Id(y),
                start,
                end: Ticks(end),
                launch: random.bool().then_some(LaunchRecord { node, tid, at: Ticks(at) }),
                correlation,
                bytes,
                grid: [x, y, z],
                block: [z, x, y],
                shared_bytes: tid,
                scratch_bytes: z,
                counted: flag,
            };
            let task_end = Record::TaskEnd { node, start, busy: end, cancelled: flag };
            for record in [Record::TaskStart, task_end, Record::Work(work)] {
                let mut room = [0xff; 160];
                let length = postcard::to_slice(&record, &mut room).unwrap().len();
                match unpack(&room, length, &mut era) {
                    Some(found) => assert_eq!(found, record),
                    None => assert!(bits > 56, "{record:?}"),
                }
                assert_eq!(unpack(&room, length - 1, &mut era), None);
            }
        }
    }
}
