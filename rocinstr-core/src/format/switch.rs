//! Asking a running process for another mode. The request is one word of its journal's header, so
//! whoever may write that file can make one, and no reader sees half of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Mode, Ticks};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

const MOST_MILLISECONDS: u64 = (1 << 40) - 1;

/// A request that the process has obeyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModeSwitch {
    /// When.
    pub at: Ticks,
    /// The mode from then on.
    pub mode: Mode,
    /// When that ends and what follows, unless another request comes first.
    pub until: Option<(Ticks, Mode)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Request {
    pub mode: Mode,
    /// For how long; 0 for good.
    pub milliseconds: u64,
    /// The mode of the latest request that was for good.
    pub lasting: Mode,
    /// Tells a request from the same one made again.
    serial: u16,
}

impl Request {
    pub fn first(mode: Mode) -> Self {
        Self { mode, milliseconds: 0, lasting: mode, serial: 1 }
    }

    /// Replaces the request in `word`. `None` if that holds none, as before version 3.
    pub fn make(word: &AtomicU64, mode: Mode, length: Option<Duration>) -> Option<Self> {
        let milliseconds =
            length.map_or(0, |it| it.as_millis().clamp(1, MOST_MILLISECONDS.into()) as u64);
        let after = |word| {
            let before = Self::unpack(word)?;
            let lasting = if length.is_some() { before.lasting } else { mode };
            Some(Self { mode, milliseconds, lasting, serial: before.serial.wrapping_add(1) })
        };
        after(word.fetch_update(Relaxed, Relaxed, |word| after(word).map(Self::pack)).ok()?)
    }

    pub fn pack(self) -> u64 {
        let modes = (self.lasting as u64 + 1) << 4 | (self.mode as u64 + 1);
        u64::from(self.serial) << 48 | self.milliseconds << 8 | modes
    }

    pub fn unpack(word: u64) -> Option<Self> {
        let mode = |bits: u64| Mode::ALL.get((bits as usize & 15).checked_sub(1)?).copied();
        let (milliseconds, serial) = (word >> 8 & MOST_MILLISECONDS, (word >> 48) as u16);
        Some(Self { mode: mode(word)?, milliseconds, lasting: mode(word >> 4)?, serial })
    }
}
