//! Appending protobuf fields to a buffer. Building each packet as a tree of messages first, as
//! the general libraries do, costs several times the rest of a conversion.

use rocinstr_core::Value;

use super::schema::{annotation, event, track};
use crate::timeline::arguments::Arguments;

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const BYTES: u32 = 2;

/// Encoded fields. Their numbers must be below 2,048, as all of [`schema`](super::schema)'s are.
pub struct Proto<Bytes = Vec<u8>>(pub Bytes);

impl Default for Proto {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// A nested message that has not been closed: where its body starts.
#[must_use]
pub struct Open(usize);

/// Where fields are written.
pub trait Buffer {
    /// Appends the first `count` of `bytes`.
    fn put<const MOST: usize>(&mut self, bytes: [u8; MOST], count: usize);
    /// The place of the next byte.
    fn position(&self) -> usize;
}

impl Buffer for Vec<u8> {
    #[inline(always)]
    fn put<const MOST: usize>(&mut self, bytes: [u8; MOST], count: usize) {
        let end = self.len() + count;
        self.extend_from_slice(&bytes);
        if count < MOST {
            self.truncate(end);
        }
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.len()
    }
}

/// The bytes that [`Proto::short`] has room for.
const SHORT: usize = 64;

/// Room for a few fields at the end of a buffer. Unlike a `Vec`'s length, its own stays in a register.
pub struct Room<'a> {
    bytes: &'a mut [u8; SHORT + 8],
    start: usize,
    used: usize,
}

impl Buffer for Room<'_> {
    #[inline(always)]
    fn put<const MOST: usize>(&mut self, bytes: [u8; MOST], count: usize) {
        debug_assert!(self.used + count <= SHORT);
        self.bytes[self.used % SHORT..][..MOST].copy_from_slice(&bytes);
        self.used += count;
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.start + self.used
    }
}

impl<Bytes: Buffer> Proto<Bytes> {
    /// A field's key and its first byte, in one step.
    #[inline(always)]
    fn key_and(&mut self, field: u32, wire_type: u32, byte: u8) {
        match field << 3 | wire_type {
            key @ ..0x80 => self.0.put([key as u8, byte], 2),
            key => self.0.put([key as u8 | 0x80, (key >> 7) as u8, byte], 3),
        }
    }

    /// A field whose key is followed by a varint.
    #[inline(always)]
    fn varint(&mut self, field: u32, wire_type: u32, value: u64) {
        if value < 0x80 {
            return self.key_and(field, wire_type, value as u8);
        }
        self.key_and(field, wire_type, value as u8 | 0x80);
        self.rest_of_varint(value >> 7);
    }

    /// A varint that is not 0. Its first 56 bits take no loop, since most timestamps are long.
    #[inline(always)]
    fn rest_of_varint(&mut self, value: u64) {
        // Seven bits go to each byte: first 28 to each half, then 14 to each quarter.
        let halves = value & 0x0fff_ffff | (value << 4) & 0x0fff_ffff_0000_0000;
        let quarters = halves + 3 * (halves & 0x0fff_c000_0fff_c000);
        let bytes = quarters + (quarters & 0x3f80_3f80_3f80_3f80);
        const MORE: u64 = 0x8080_8080_8080_8080;
        if value >> 56 != 0 {
            self.0.put((bytes | MORE).to_le_bytes(), 8);
            return self.0.put([(value >> 56) as u8], 1);
        }
        let top_bit = (bytes | 1).ilog2();
        self.0.put((bytes | MORE & ((1 << top_bit) - 1)).to_le_bytes(), top_bit as usize / 8 + 1);
    }

    /// An integer.
    #[inline(always)]
    pub fn uint(&mut self, field: u32, value: u64) {
        self.varint(field, VARINT, value);
    }

    /// Eight bytes.
    #[inline(always)]
    pub fn fixed64(&mut self, field: u32, value: u64) {
        self.key_and(field, FIXED64, value as u8);
        self.0.put((value >> 8).to_le_bytes(), 7);
    }

    /// Starts a nested message. Nearly all are short, so one byte is kept for the length.
    #[inline(always)]
    pub fn open(&mut self, field: u32) -> Open {
        self.key_and(field, BYTES, 0);
        Open(self.0.position())
    }
}

impl Proto {
    /// Writes some numbers that take up to 64 bytes in all, quicker than one by one.
    #[inline(always)]
    pub fn short<T>(&mut self, fields: impl FnOnce(&mut Proto<Room>) -> T) -> T {
        let start = self.0.len();
        self.0.extend_from_slice(&[0; SHORT + 8]);
        let bytes = self.0.last_chunk_mut().expect("they were just added");
        let mut room = Proto(Room { bytes, start, used: 0 });
        let (result, end) = (fields(&mut room), room.0.position());
        self.0.truncate(end);
        result
    }

    /// A string.
    #[inline]
    pub fn text(&mut self, field: u32, text: &str) {
        self.varint(field, BYTES, text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    /// Ends the innermost nested message.
    #[inline(always)]
    pub fn close(&mut self, Open(start): Open) {
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen(start, length),
        }
    }

    #[cold]
    fn widen(&mut self, start: usize, length: usize) {
        self.0[start - 1] = length as u8 | 0x80;
        self.rest_of_varint(length as u64 >> 7);
        let added = self.0.len() - start - length;
        self.0[start..].rotate_right(added);
    }

    /// A nested message.
    #[inline(always)]
    pub fn message(&mut self, field: u32, body: impl FnOnce(&mut Self)) {
        let message = self.open(field);
        body(self);
        self.close(message);
    }

    /// The fields of a track under another. With a `unit`, even an empty one, it is a counter's.
    pub fn child_track(&mut self, parent: u64, name: &str, unit: Option<&str>) {
        self.uint(track::PARENT_UUID, parent);
        self.text(track::NAME, name);
        if let Some(unit) = unit {
            self.message(track::COUNTER, |out| {
                if !unit.is_empty() {
                    out.text(track::UNIT_NAME, unit);
                }
            });
        }
    }

    /// The fields of a thread's track.
    pub fn thread_track(&mut self, pid: u32, tid: u32, name: Option<&str>) {
        self.message(track::THREAD, |out| {
            out.uint(track::PID, pid.into());
            out.uint(track::TID, tid.into());
            if let Some(name) = name {
                out.text(track::THREAD_NAME, name);
            }
        });
    }

    /// An argument of a track event; `name` writes the field that names it.
    #[inline(always)]
    pub fn argument(&mut self, name: impl FnOnce(&mut Self), value: Value) {
        let argument = self.open(event::ANNOTATION);
        name(self);
        match value {
            Value::Bool(value) => self.uint(annotation::BOOL, value.into()),
            Value::Int(value) => self.uint(annotation::INT, value as u64),
            Value::Uint(value) => self.uint(annotation::UINT, value),
            Value::Float(value) => self.fixed64(annotation::DOUBLE, value.to_bits()),
            Value::Address(value) => self.uint(annotation::POINTER, value),
            Value::Text(value) => self.text(annotation::STRING, value),
        }
        self.close(argument);
    }
}

impl Arguments for Proto {
    fn add(&mut self, name: &str, value: Value) {
        self.argument(|out| out.text(annotation::NAME, name), value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plain_varint(mut value: u64, out: &mut Vec<u8>) {
        while value >= 0x80 {
            out.push(value as u8 | 0x80);
            value >>= 7;
        }
        out.push(value as u8);
    }

    #[test]
    fn integers_of_every_length_are_varints() {
        let edges =
            (0..64).flat_map(|bit| [1 << bit, (1 << bit) - 1, 0x9e37_79b9_7f4a_7c15 >> bit]);
        for (field, value) in edges.chain([u64::MAX]).flat_map(|it| [(1, it), (47, it)]) {
            let (mut ours, mut plain) = (Proto::default(), Vec::new());
            ours.uint(field, value);
            plain_varint(u64::from(field) << 3, &mut plain);
            plain_varint(value, &mut plain);
            assert_eq!(ours.0, plain, "{value:#x}");
        }
    }

    #[test]
    fn a_message_of_any_length_is_as_a_string_of_its_bytes() {
        for length in [0, 127, 128, 300, 16_383, 16_384, 3 << 20] {
            let body: String = ('a'..='w').cycle().take(length).collect();
            let (mut message, mut text) = (Proto::default(), Proto::default());
            message.message(5, |out| out.0.extend(body.bytes()));
            text.text(5, &body);
            assert!(message.0 == text.0, "{length}");
        }
    }
}
