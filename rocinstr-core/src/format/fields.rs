//! The fields of a span, as words. They are on the span's path, where varints cost more than the
//! span itself.
//!
//! After the event's first word comes the index of the first field. Then each value has a word
//! with its kind in the low 3 bits and a size above: the count of words of a number, least
//! significant first, or the count of bytes of a text.

use crate::Value;
use crate::value::kept_start;

const BOOL: u16 = 0;
/// Zigzag: the sign is the lowest bit.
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

/// Hands `store` each word with its index, and returns the count of words.
#[inline(always)]
pub fn encode(first: u16, values: &[Value], store: impl Fn(usize, u16)) -> usize {
    store(0, first);
    let mut at = 1;
    for value in values {
        let (kind, bits) = match *value {
            Value::Bool(value) => (BOOL, value.into()),
            Value::Int(value) => (INT, (value << 1 ^ value >> 63) as u64),
            Value::Uint(value) => (UINT, value),
            Value::Float(value) => (FLOAT, value.to_bits()),
            Value::Address(value) => (ADDRESS, value),
            Value::Text(text) => {
                let text = kept_start(text).as_bytes();
                store(at, (text.len() as u16) << 3 | TEXT);
                for (pair, at) in text.chunks(2).zip(at + 1..) {
                    store(at, u16::from_le_bytes([pair[0], pair[pair.len() - 1]]));
                }
                at += 1 + text.len().div_ceil(2);
                continue;
            }
        };
        // All four are stored, and the next value overwrites the zeros: no branch on the size.
        let words = 4 - bits.leading_zeros() as usize / 16;
        store(at, (words as u16) << 3 | kind);
        (0..4).for_each(|word| store(at + 1 + word, (bits >> (16 * word)) as u16));
        at += 1 + words;
    }
    at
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn every_kind_and_width_comes_back() {
        let mut values = vec![Value::Bool(false), Value::Bool(true), Value::Float(-0.1)];
        values.extend(["", "odd", "é!!"].map(Value::Text));
        values.extend([i64::MIN, -1, 0, i64::MAX].map(Value::Int));
        values.extend((0..64).flat_map(|bit| [Value::Uint(1 << bit), Value::Address(!0 >> bit)]));
        let words = vec![Cell::new(0); most_words(&values)];
        let count = encode(3, &values, |at, word| words[at].set(word));
        let bytes: Vec<u8> =
            words[..count].iter().flat_map(|word| word.get().to_le_bytes()).collect();
        assert!(decode(&bytes).eq((3..).zip(values)));
    }
}
