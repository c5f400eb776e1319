//! Serialising without the program's allocator.

use postcard::ser_flavors::Size;
use serde::Serialize;

use super::heap::Slab;
use crate::sync::own::{AtomicU64, Ordering};

/// Why a value has no bytes.
pub enum Unencoded {
    TooLong,
    NoMemory,
}

/// Shows `write` the bytes of `value`, unless they pass `limit`.
#[inline]
pub fn with_encoding<T>(
    value: &impl Serialize,
    limit: usize,
    write: impl FnOnce(&[u8]) -> T,
) -> Result<T, Unencoded> {
    let (mut short, mut long) = ([0; 96], None);
    let bytes = match postcard::to_slice(value, &mut short) {
        Ok(bytes) => bytes,
        Err(_) => {
            let length = postcard::serialize_with_flavor(value, Size::default()).ok();
            let length = length.filter(|length| *length <= limit).ok_or(Unencoded::TooLong)?;
            let buffer = Slab::new(length, |_| 0).ok_or(Unencoded::NoMemory)?;
            postcard::to_slice(value, long.insert(buffer)).map_err(|_| Unencoded::TooLong)?
        }
    };
    Ok(write(bytes))
}

/// Stores as many of the bytes as the words hold.
pub fn store(words: &[AtomicU64], bytes: &[u8]) {
    for (word, bytes) in words.iter().zip(bytes.chunks(8)) {
        let group = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        word.store(u64::from_le_bytes(group), Ordering::Relaxed);
    }
}
