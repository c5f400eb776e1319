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
    Text(&'a str),
}

impl Value<'_> {
    /// How much of a text the journal keeps.
    #[doc(hidden)]
    pub const KEPT_BYTES: usize = 1024;
}

/// The part of a text that the journal keeps.
#[cfg(feature = "format")]
#[inline]
pub(crate) fn kept_start(text: &str) -> &str {
    &text[..text.floor_char_boundary(Value::KEPT_BYTES)]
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
