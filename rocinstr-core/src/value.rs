//! The values of fields.

use std::fmt;

/// The value of one field. Stored in journals: append only.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "format", derive(serde::Serialize, serde::Deserialize))]
pub enum Value<'a> {
    /// True or false.
    Bool(bool),
    /// A signed integer.
    Int(i64),
    /// An unsigned integer.
    Uint(u64),
    /// A floating-point number.
    Float(f64),
    /// A pointer or a handle, shown in hexadecimal.
    Address(u64),
    /// Text. The journal keeps its first 1,024 bytes.
    Text(#[cfg_attr(feature = "format", serde(serialize_with = "serialize_start"))] &'a str),
}

#[cfg(feature = "format")]
fn serialize_start<S: serde::Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kept_start(text))
}

/// The part of a text that the journal keeps.
#[cfg(feature = "format")]
#[inline]
pub(crate) fn kept_start(text: &str) -> &str {
    &text[..text.floor_char_boundary(1024)]
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::Uint(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Address(value) => write!(f, "{value:#x}"),
            Self::Text(value) => value.fmt(f),
        }
    }
}
