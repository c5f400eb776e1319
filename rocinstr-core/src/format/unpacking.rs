//! Reading the records of futures and device work without serde, which costs several times as
//! much. A run may hold hundreds of millions of them. A test holds the result to postcard's.

use super::{Id, LaunchRecord, Record, Ticks, Work};

impl Record<'_> {
    /// The record in the first `length` of `bytes`, if it is one of those. `None` leaves it to
    /// postcard, as also happens when it is damaged, has a number past 56 bits, or is not followed
    /// by a few more bytes.
    #[inline(always)]
    pub fn unpack_frequent(bytes: &[u8], length: usize) -> Option<Self> {
        let mut from = Unpacker(bytes);
        let record = match from.byte()? {
            7 => Self::TaskStart,
            8 => Self::TaskEnd {
                node: Id(from.small()?),
                start: Ticks(from.number()?),
                busy: from.number()?,
                cancelled: from.flag()?,
            },
            Self::WORK_TAG => Self::Work(Work {
                operation: Id(from.small()?),
                queue: Id(from.small()?),
                start: Ticks(from.number()?),
                end: Ticks(from.number()?),
                launch: if from.flag()? { Some(from.launch()?) } else { None },
                correlation: from.number()?,
                bytes: from.number()?,
                grid: [from.small()?, from.small()?, from.small()?],
                block: [from.small()?, from.small()?, from.small()?],
                shared_bytes: from.small()?,
                scratch_bytes: from.small()?,
                counted: from.flag()?,
            }),
            _ => return None,
        };
        (bytes.len() - from.0.len() <= length).then_some(record)
    }
}

/// The bytes that are left.
struct Unpacker<'a>(&'a [u8]);

impl Unpacker<'_> {
    #[inline(always)]
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    #[inline(always)]
    fn flag(&mut self) -> Option<bool> {
        self.byte().filter(|byte| *byte <= 1).map(|byte| byte == 1)
    }

    /// Seven bits to a byte, lowest first, and the top bit set in all but the last.
    #[inline(always)]
    fn number(&mut self) -> Option<u64> {
        if let [first @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Some((*first).into());
        }
        let bytes = u64::from_le_bytes(*self.0.first_chunk()?);
        // The lowest bit of this is in the number's last byte.
        let ends = !bytes & 0x8080_8080_8080_8080;
        if ends == 0 {
            return None;
        }
        self.0 = &self.0[ends.trailing_zeros() as usize / 8 + 1..];
        Some(gather(bytes & (ends ^ (ends - 1))))
    }

    #[inline(always)]
    fn small(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    #[inline(always)]
    fn launch(&mut self) -> Option<LaunchRecord> {
        Some(LaunchRecord {
            node: Id(self.small()?),
            tid: self.small()?,
            at: Ticks(self.number()?),
        })
    }
}

/// Joins the low seven bits of each byte.
#[inline(always)]
fn gather(bytes: u64) -> u64 {
    let bits = bytes & 0x007f_007f_007f_007f | (bytes & 0x7f00_7f00_7f00_7f00) >> 1;
    let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x3fff_0000_3fff_0000) >> 2;
    bits & 0x0fff_ffff | (bits & 0x0fff_ffff_0000_0000) >> 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_what_postcard_reads_or_is_left_to_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..3000 {
            let bits = if round % 2 == 0 { 56 } else { 64 };
            let [start, end, at, correlation, bytes] =
                [(); 5].map(|()| random.u64(..) >> random.u32(64 - bits..64));
            let [node, tid, x, y, z] = [(); 5].map(|()| random.u32(..) >> random.u32(..32));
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
                match Record::unpack_frequent(&room, length) {
                    Some(found) => assert_eq!(found, record),
                    None => assert!(bits > 56, "{record:?}"),
                }
                assert_eq!(Record::unpack_frequent(&room, length - 1), None);
            }
        }
    }
}
