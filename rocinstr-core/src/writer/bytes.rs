//! Serialising straight into mapped words.

use postcard::ser_flavors::Flavor;
use serde::Serialize;

/// Packs `value` into words of `WIDTH` bytes and hands each to `store` with its index. Returns
/// the count of bytes, or `None` if that would pass `limit`.
pub fn pack<const WIDTH: usize>(
    value: &impl Serialize,
    limit: usize,
    store: impl FnMut(usize, u64),
) -> Option<usize> {
    postcard::serialize_with_flavor(value, Packer::<WIDTH, _> { store, limit, length: 0, word: 0 })
        .ok()
}

struct Packer<const WIDTH: usize, Store> {
    store: Store,
    limit: usize,
    length: usize,
    word: u64,
}

impl<const WIDTH: usize, Store: FnMut(usize, u64)> Flavor for Packer<WIDTH, Store> {
    type Output = usize;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        if self.length >= self.limit {
            return Err(postcard::Error::SerializeBufferFull);
        }
        let place = self.length % WIDTH;
        self.word = if place == 0 { 0 } else { self.word } | u64::from(byte) << (8 * place);
        (self.store)(self.length / WIDTH, self.word);
        self.length += 1;
        Ok(())
    }

    fn finalize(self) -> postcard::Result<usize> {
        Ok(self.length)
    }
}
