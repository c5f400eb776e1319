//! A queue of words from one thread to another, which costs the writer no atomic instruction.

use rocinstr_core::sync::atomic::AtomicU64;
use rocinstr_core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// It has one writer and one reader at a time. A lock must pass either role on.
pub(crate) struct Ring<const N: usize> {
    written: AtomicU64,
    read: AtomicU64,
    words: [AtomicU64; N],
}

impl<const N: usize> Ring<N> {
    pub fn new() -> Self {
        let zero = || AtomicU64::new(0);
        Self { written: zero(), read: zero(), words: std::array::from_fn(|_| zero()) }
    }

    /// For the writer. It stays true until that pushes.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.written.load(Relaxed) - self.read.load(Acquire) < N as u64
    }

    /// There must be room.
    #[inline]
    pub fn push(&self, word: u64) {
        let written = self.written.load(Relaxed);
        self.words[written as usize % N].store(word, Relaxed);
        self.written.store(written + 1, Release);
    }

    /// Takes every word, oldest first.
    #[inline]
    pub fn drain(&self, take: impl FnMut(u64)) {
        let (read, written) = (self.read.load(Relaxed), self.written.load(Acquire));
        if read != written {
            (read..written).map(|at| self.words[at as usize % N].load(Relaxed)).for_each(take);
            self.read.store(written, Release);
        }
    }
}

#[cfg(all(test, loom))]
mod loom_models {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;

    #[test]
    fn loom_each_word_that_had_room_is_read_once_and_in_order() {
        loom::model(|| {
            let (ring, mut taken) = (Arc::new(Ring::<2>::new()), Vec::new());
            let writer = ring.clone();
            let writer = thread::spawn(move || {
                let words = (1..=4).filter(|_| writer.has_room());
                Vec::from_iter(words.inspect(|word| writer.push(*word)))
            });
            (0..2).for_each(|_| ring.drain(|word| taken.push(word)));
            let pushed = writer.join().unwrap();
            ring.drain(|word| taken.push(word));
            assert_eq!(taken, pushed);
        });
    }
}
