//! The fields of a span, as words. They are on the span's path, where varints cost more than the
//! span itself.
//!
//! After the event's first word comes the index of the first field. Then each value has a word
//! with its kind in the low 3 bits and a size above: the count of words of a number, least
//! significant first, or the count of bytes of a text.

use crate::Value;
use crate::sync::own::{AtomicU16, Ordering::Relaxed};
use crate::value::kept_start;

const BOOL: u16 = 0;
const INT: u16 = 1;
const UINT: u16 = 2;
const FLOAT: u16 = 3;
const ADDRESS: u16 = 4;
const TEXT: u16 = 5;

/// No fewer words than [`encode`] touches.
#[inline(always)]
pub fn most_words(values: &[Value]) -> usize {
    let words = |value: &Value| match value {
        Value::Text(text) => 1 + kept_start(text).len().div_ceil(2),
        _ => 5,
    };
    1 + values.iter().map(words).sum::<usize>()
}

/// Puts the sign in the lowest bit.
#[inline(always)]
pub fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

/// Fills the start of `words`, of which there are at least [`most_words`], and returns the count.
#[inline(always)]
pub fn encode(first: u16, values: &[Value], words: &[AtomicU16]) -> usize {
    words[0].store(first, Relaxed);
    let mut at = 1;
    for value in values {
        let (kind, bits) = match *value {
            Value::Bool(value) => (BOOL, value.into()),
            Value::Int(value) => (INT, zigzag(value)),
            Value::Uint(value) => (UINT, value),
            Value::Float(value) => (FLOAT, value.to_bits()),
            Value::Address(value) => (ADDRESS, value),
            Value::Text(text) => {
                at += encode_text(kept_start(text).as_bytes(), &words[at..]);
                continue;
            }
        };
        // All four are stored, and the next value overwrites the zeros: no branch on the size.
        let (size, room) = (4 - bits.leading_zeros() as usize / 16, &words[at..at + 5]);
        room[0].store((size as u16) << 3 | kind, Relaxed);
        store_four(&room[1..], bits);
        at += 1 + size;
    }
    at
}

#[inline(always)]
fn store_four(words: &[AtomicU16], bits: u64) {
    (0..4).for_each(|at| words[at].store((bits >> (16 * at)) as u16, Relaxed));
}

#[inline(always)]
fn encode_text(text: &[u8], words: &[AtomicU16]) -> usize {
    let words = &words[..1 + text.len().div_ceil(2)];
    words[0].store((text.len() as u16) << 3 | TEXT, Relaxed);
    let ((eights, rest), (fours, last)) =
        (text.as_chunks(), words[1..].split_at(text.len() / 8 * 4));
    for (eight, four) in eights.iter().zip(fours.as_chunks::<4>().0) {
        store_four(four, u64::from_le_bytes(*eight));
    }
    for (pair, word) in rest.chunks(2).zip(last) {
        word.store(u16::from_le_bytes([pair[0], pair[pair.len() - 1]]), Relaxed);
    }
    words.len()
}

/// Each whole value in what [`encode`] wrote, with its index among the site's fields.
pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = (usize, Value<'_>)> {
    let first = word(&mut bytes).unwrap_or(0);
    (first.into()..).zip(std::iter::from_fn(move || {
        let head = word(&mut bytes)?;
        let size = usize::from(head >> 3);
        if head & 0b111 == TEXT {
            let text = &bytes.split_off(..size.next_multiple_of(2))?[..size];
            return std::str::from_utf8(text).ok().map(Value::Text);
        }
        let bits =
            bytes.split_off(..2 * size)?.iter().rfold(0, |bits, b| bits << 8 | u64::from(*b));
        match head & 0b111 {
            BOOL => Some(Value::Bool(bits != 0)),
            INT => Some(Value::Int((bits >> 1) as i64 ^ -((bits & 1) as i64))),
            UINT => Some(Value::Uint(bits)),
            FLOAT => Some(Value::Float(f64::from_bits(bits))),
            ADDRESS => Some(Value::Address(bits)),
            _ => None,
        }
    }))
}

/// Takes a word off the front.
pub fn word(bytes: &mut &[u8]) -> Option<u16> {
    bytes.split_off(..2)?.try_into().ok().map(u16::from_le_bytes)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn every_kind_and_width_comes_back() {
        let mut values = vec![Value::Bool(false), Value::Bool(true), Value::Float(-0.1)];
        values.extend(["", "odd", "é!!", "eight...", "two eights and seven..."].map(Value::Text));
        values.extend([i64::MIN, -1, 0, i64::MAX].map(Value::Int));
        values.extend((0..64).flat_map(|bit| [Value::Uint(1 << bit), Value::Address(!0 >> bit)]));
        let words = Vec::from_iter((0..most_words(&values)).map(|_| AtomicU16::new(0)));
        let count = encode(3, &values, &words);
        let bytes: Vec<u8> =
            words[..count].iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
        assert!(decode(&bytes).eq((3..).zip(values)));
    }
}
