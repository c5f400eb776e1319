//! Events, as 16-bit words. A span in a hot loop is three of them.
//!
//! | low bits | the other bits | followed by | event |
//! |---|---|---|---|
//! | `00` | ticks since the last event | | the innermost span ends |
//! | `10` | the same | | it pauses, to be resumed |
//! | `01` | the same | the node's number, plus [`RESUMED`] | a span starts |
//! | `011` | a count of ticks, high bits | its low bits | time passes |
//! | `111` | a length in bytes | that many bytes | a [`Record`](super::Record) |

pub const END: u16 = 0b00;
pub const PAUSE: u16 = 0b10;
pub const START: u16 = 0b01;
pub const ADVANCE: u16 = 0b011;
pub const RECORD: u16 = 0b111;

/// Set beside a node's number when the span was paused before.
pub const RESUMED: u16 = 1 << 15;

/// The ticks that fit in a start, end or pause.
pub const SHORT_TICKS: u64 = 1 << 14;
/// The ticks that fit in an advance.
pub const ADVANCE_TICKS: u64 = 1 << 29;
/// The longest record, in bytes.
pub const MAX_RECORD: usize = (1 << 13) - 1;
