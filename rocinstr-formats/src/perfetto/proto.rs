//! Appending protobuf fields to a buffer. Building each packet as a tree of messages first, as
//! the general libraries do, costs several times the rest of a conversion.

use rocinstr_core::Value;

use super::schema::{annotation, event, track};

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const BYTES: u32 = 2;

#[derive(Default)]
pub struct Proto(pub Vec<u8>);

impl Proto {
    #[inline(always)]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    #[inline(always)]
    fn key(&mut self, field: u32, wire_type: u32) {
        self.varint((field << 3 | wire_type).into());
    }

    #[inline(always)]
    pub fn uint(&mut self, field: u32, value: u64) {
        self.key(field, VARINT);
        self.varint(value);
    }

    pub fn fixed64(&mut self, field: u32, value: u64) {
        self.key(field, FIXED64);
        self.0.extend_from_slice(&value.to_le_bytes());
    }

    pub fn text(&mut self, field: u32, text: &str) {
        self.key(field, BYTES);
        self.varint(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    /// A nested message. Nearly all are short, so one byte is kept for the length.
    #[inline(always)]
    pub fn message(&mut self, field: u32, body: impl FnOnce(&mut Self)) {
        self.key(field, BYTES);
        self.0.push(0);
        let start = self.0.len();
        body(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen(start, length),
        }
    }

    #[cold]
    fn widen(&mut self, start: usize, length: usize) {
        let mut prefix = Self::default();
        prefix.varint(length as u64);
        self.0.splice(start - 1..start, prefix.0);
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

    /// An argument of a track event.
    pub fn argument(&mut self, name: &str, value: Value) {
        self.message(event::ANNOTATION, |out| {
            out.text(annotation::NAME, name);
            match value {
                Value::Bool(value) => out.uint(annotation::BOOL, value.into()),
                Value::Int(value) => out.uint(annotation::INT, value as u64),
                Value::Uint(value) => out.uint(annotation::UINT, value),
                Value::Float(value) => out.fixed64(annotation::DOUBLE, value.to_bits()),
                Value::Address(value) => out.uint(annotation::POINTER, value),
                Value::Text(value) => out.text(annotation::STRING, value),
            }
        });
    }
}
