//! Events, as 16-bit words. A span in a hot loop is three of them.
//!
//! | low bits | the other bits | followed by | event |
//! |---|---|---|---|
//! | `00` | ticks since the last event | | the innermost span ends |
//! | `10` | the same | | it pauses, to be resumed |
//! | `01` | the same | the node's number, plus [`RESUMED`] | a span starts |
//! | `0011` | a count of ticks, high bits | its low bits | time passes |
//! | `1011` | a length in words | that many words | [fields](super::fields) of the innermost span |
//! | `111` | a length in bytes | that many bytes | a [`Record`](super::Record) |

pub const END: u16 = 0b00;
pub const PAUSE: u16 = 0b10;
pub const START: u16 = 0b01;
pub const ADVANCE: u16 = 0b0011;
pub const FIELDS: u16 = 0b1011;
pub const RECORD: u16 = 0b111;

/// Set beside a node's number when the span was paused before.
pub const RESUMED: u16 = 1 << 15;

/// The ticks that fit in a start, end or pause.
pub const SHORT_TICKS: u64 = 1 << 14;
/// The ticks that fit in an advance.
pub const ADVANCE_TICKS: u64 = 1 << 28;
/// The longest record, in bytes.
pub const MAX_RECORD: usize = (1 << 13) - 1;

/// The bytes that follow the first word of a record or of fields, without their padding.
#[inline]
pub fn payload_bytes(head: u16) -> usize {
    usize::from(if head & 0b1111 == FIELDS { 2 * (head >> 4) } else { head >> 3 })
}
