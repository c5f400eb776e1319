//! Writing a [`Record`] straight into a chunk, in postcard's wire format.
//!
//! Records are on the path of counters, futures and launches, where going through serde costs more
//! than the rest of the event. A test compares the result with postcard's.

use super::{LaunchRecord, Memory, Record, Work};
use crate::Value;
use crate::sync::own::{AtomicU16, Ordering::Relaxed};
use crate::value::kept_start;

impl Record<'_> {
    /// Stores as much of the record as `words` hold, and gives its whole length in bytes. Up to
    /// three words past its end are overwritten.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn pack(&self, words: &[AtomicU16]) -> usize {
        let mut out = Packer { words, length: 0, odd_byte: 0 };
        match *self {
            Self::Thread { tid, name, depth, ref innermost } => {
                out.byte(0).number(tid).text(name).number(depth).number(innermost.len() as u64);
                innermost.iter().for_each(|number| _ = out.number(*number));
            }
            Self::ThreadEnd => _ = out.byte(1),
            Self::Time(at) => _ = out.byte(2).number(at.0),
            Self::Start { number, resumed } => _ = out.byte(3).number(number).byte(resumed),
            Self::Measure { above, site, value } => {
                out.byte(4).number(above).number(site.0).float(value);
            }
            Self::Counter { site, value } => _ = out.byte(5).number(site.0).float(value),
            Self::Mark { site, ref values } => {
                out.byte(6).number(site.0).number(values.len() as u64);
                values.iter().for_each(|value| _ = out.value(value));
            }
            Self::TaskStart => _ = out.byte(7),
            Self::TaskEnd { node, start, busy, cancelled } => {
                out.byte(8).number(node.0).number(start.0).number(busy).byte(cancelled);
            }
            Self::Work(ref work) => {
                let Work { operation, queue, start, end, launch, grid, block, .. } = *work;
                out.byte(Self::WORK_TAG)
                    .number(operation.0)
                    .number(queue.0)
                    .number(start.0)
                    .number(end.0);
                out.launch(launch).number(work.correlation).number(work.bytes);
                for size in [grid, block].as_flattened() {
                    out.number(*size);
                }
                out.number(work.shared_bytes).number(work.scratch_bytes).byte(work.counted);
            }
            Self::Memory(Memory { freed, at, launch, device, address, bytes }) => {
                out.byte(10).byte(freed).number(at.0).launch(launch).byte(device.is_some());
                if let Some(device) = device {
                    out.number(device.0);
                }
                out.number(address).number(bytes);
            }
            Self::Lengthened { node, length, added, waited } => {
                out.byte(11).number(node.0).number(length).number(added).number(waited);
            }
            Self::Stated { node, at, site, value } => {
                out.byte(12).number(node.0).number(at.0).number(site.0).float(value);
            }
            Self::Pause { length, for_core } => {
                out.byte(13).number(length).byte(for_core.is_some());
                for_core.into_iter().for_each(|ticks| _ = out.number(ticks));
            }
        }
        out.length
    }
}

/// Inlined throughout, so that it lives in registers. In a debug build that would overflow a
/// small stack.
struct Packer<'a> {
    words: &'a [AtomicU16],
    length: usize,
    /// The last byte if it is alone in its word, or else zero.
    odd_byte: u64,
}

impl Packer<'_> {
    /// Appends the low `count` bytes, from 1 to 7. The others are zero.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn put(&mut self, bytes: u64, count: usize) -> &mut Self {
        let (at, odd) = (self.length / 2, self.length % 2);
        let bytes = self.odd_byte | bytes << (8 * odd);
        let store = |words: &[AtomicU16]| {
            let store =
                |(at, word): (_, &AtomicU16)| word.store((bytes >> (16 * at)) as u16, Relaxed);
            words.iter().enumerate().for_each(store);
        };
        // A fixed count of stores needs no branch on the size.
        match self.words.get(at..at + if count == 1 { 1 } else { 4 }) {
            Some(words) => store(words),
            None => {
                std::hint::cold_path();
                store(self.words.get(at..).unwrap_or_default());
            }
        }
        self.odd_byte = (bytes >> (8 * (odd + count - 1))) * ((odd + count) % 2) as u64;
        self.length += count;
        self
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn byte(&mut self, byte: impl Into<u8>) -> &mut Self {
        self.put(byte.into().into(), 1)
    }

    /// Seven bits to a byte, lowest first, and the top bit set in all but the last.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        const MORE: u64 = 0x80_8080_8080_8080;
        let mut number = number.into();
        if number < 0x80 {
            return self.put(number, 1);
        }
        if number >> 49 != 0 {
            self.put(spread(number & ((1 << 49) - 1)) | MORE, 7);
            number >>= 49;
        }
        let bytes = spread(number);
        let last = (bytes | 1).ilog2() as usize / 8;
        self.put(bytes | MORE & ((1 << (8 * last)) - 1), last + 1)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn float(&mut self, value: f64) -> &mut Self {
        self.put(value.to_bits() << 8 >> 8, 7).put(value.to_bits() >> 56, 1)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn text(&mut self, text: &str) -> &mut Self {
        self.number(text.len() as u64);
        let (whole, rest) = text.as_bytes().as_chunks();
        whole.iter().for_each(|four| _ = self.put(u32::from_le_bytes(*four).into(), 4));
        rest.iter().for_each(|byte| _ = self.byte(*byte));
        self
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn value(&mut self, value: &Value) -> &mut Self {
        let (kind, number) = match *value {
            Value::Bool(value) => (0u8, value.into()),
            Value::Int(value) => (1, super::fields::zigzag(value)),
            Value::Uint(value) => (2, value),
            Value::Float(value) => return self.byte(3).float(value),
            Value::Address(value) => (4, value),
            Value::Text(text) => return self.byte(5).text(kept_start(text)),
        };
        self.byte(kind).number(number)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn launch(&mut self, launch: Option<LaunchRecord>) -> &mut Self {
        match launch {
            Some(LaunchRecord { node, tid, at }) => {
                self.byte(1).number(node.0).number(tid).number(at.0)
            }
            None => self.byte(0),
        }
    }
}

/// Gives each seven of the low 56 bits a byte.
#[cfg_attr(not(debug_assertions), inline(always))]
fn spread(bits: u64) -> u64 {
    let bits = bits & 0x0fff_ffff | (bits & 0x00ff_ffff_f000_0000) << 4;
    let bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x0fff_c000_0fff_c000) << 2;
    bits & 0x007f_007f_007f_007f | (bits & 0x3f80_3f80_3f80_3f80) << 1
}

#[cfg(all(test, not(loom)))]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::format::{Id, Ticks};

    /// One of each kind, with numbers of any width.
    fn records<'a>(rng: &mut Rng, text: &'a str) -> Vec<Record<'a>> {
        let mut wide = || rng.u64(..) >> rng.u32(..64);
        let [a, b, c, d] = [(); 4].map(|()| wide());
        let [e, f, g, h] = [(); 4].map(|()| wide() as u32);
        let (text, value) = (&text[..rng.usize(..text.len())], f64::from_bits(rng.u64(..)));
        let (site, start, flag) = (Id(e), Ticks(a), rng.bool());
        let launch = rng.bool().then_some(LaunchRecord { node: Id(f), tid: g, at: Ticks(b) });
        let values = vec![
            Value::Bool(flag),
            Value::Int(if flag { a as i64 } else { !a as i64 }),
            Value::Uint(b),
            Value::Text(text),
            Value::Float(value),
            Value::Address(c),
        ];
        let work = Work {
            operation: site,
            queue: Id(h),
            start,
            end: Ticks(c),
            launch,
            correlation: d,
            bytes: b,
            grid: [e, f, g],
            block: [h, g, f],
            shared_bytes: e,
            scratch_bytes: h,
            counted: flag,
        };
        let device = rng.bool().then_some(site);
        vec![
            Record::Thread { tid: e, name: text, depth: f, innermost: vec![g, h].into() },
            Record::ThreadEnd,
            Record::Time(start),
            Record::Start { number: e, resumed: flag },
            Record::Measure { above: f, site, value },
            Record::Counter { site, value },
            Record::Mark { site, values: values.into() },
            Record::TaskStart,
            Record::TaskEnd { node: site, start, busy: b, cancelled: flag },
            Record::Lengthened { node: site, length: b, added: c, waited: d },
            Record::Stated { node: site, at: start, site, value },
            Record::Pause { length: b, for_core: flag.then_some(c) },
            Record::Work(work),
            Record::Memory(Memory { freed: flag, at: start, launch, device, address: c, bytes: d }),
        ]
    }

    #[test]
    fn the_bytes_are_those_of_postcard_in_any_room() {
        let mut rng = Rng::with_seed(1);
        let text: String = (0..150).map(|_| rng.alphanumeric()).collect();
        for _ in 0..2000 {
            for record in records(&mut rng, &text) {
                let mut buffer = [0; 256];
                let length = postcard::to_slice(&record, &mut buffer).unwrap().len();
                let room = rng.usize(..length.div_ceil(2) + 5);
                let words: Vec<_> = (0..room).map(|_| AtomicU16::new(0xeeee)).collect();
                assert_eq!(record.pack(&words), length, "{record:?}");
                let bytes = words.iter().flat_map(|word| word.load(Relaxed).to_le_bytes());
                let padded = &buffer[..length.next_multiple_of(2)];
                assert!(bytes.zip(padded).all(|(ours, theirs)| ours == *theirs), "{record:?}");
            }
        }
    }
}
