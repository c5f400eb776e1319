//! The name of a chunk in the store, which is also its checksum.

use super::address_range::CHUNK;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::fmt;
use std::sync::LazyLock;

/// XXH3-128 of some bytes, in its canonical (big-endian) form.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Digest(pub [u8; Digest::SIZE]);

impl Digest {
    pub const SIZE: usize = 16;

    pub fn of(bytes: &[u8]) -> Self {
        Self(twox_hash::XxHash3_128::oneshot(bytes).to_be_bytes())
    }

    /// The digest of a chunk of `size` zeros.
    pub fn of_zeros(size: usize) -> Self {
        static WHOLE: LazyLock<Digest> = LazyLock::new(|| Digest::of(&vec![0; CHUNK]));
        if size == CHUNK { *WHOLE } else { Self::of(&vec![0; size]) }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        hex::FromHex::from_hex(text).map(Self).map_err(de::Error::custom)
    }
}
