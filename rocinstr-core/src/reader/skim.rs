//! Looking into a chunk without following its spans or its clock.

use crate::format::{Record, word};

/// Whether an event is a record of device work.
#[inline]
fn is_work(event: &[u8]) -> bool {
    matches!(event, [head, _, Record::WORK_TAG, ..] if u16::from(*head) & 0b111 == word::RECORD)
}

/// Whether the chunk starts by naming every span that is open, so that it can be read alone.
pub fn restates_whole_stack(events: &[u8]) -> bool {
    let [head, _, body @ ..] = events else { return false };
    u16::from(*head) & 0b111 == word::RECORD
        && matches!(postcard::from_bytes(body), Ok(Record::Thread { depth, innermost, .. }) if depth as usize == innermost.len())
}

/// The chunk's records of device work, up to where it breaks off. Each is the chunk from the
/// record's first byte on, and its length.
pub fn work(events: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let (words, mut at) = (events.as_chunks::<2>().0, 0);
    std::iter::from_fn(move || {
        loop {
            let head = u16::from_le_bytes(*words.get(at)?);
            if head & 0b11 == word::START {
                at += 2;
            } else if head & 0b1 == 0 {
                at += 1;
            } else if head & 0b1111 == word::ADVANCE {
                at += 2;
            } else {
                let length = 1 + word::payload_bytes(head).div_ceil(2);
                let event = words.get(at..at + length)?.as_flattened();
                let body = &events[2 * at + 2..];
                at += length;
                if is_work(event) {
                    return Some((body, word::payload_bytes(head)));
                }
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use crate::format::{Record, Work};

    #[test]
    fn work_has_that_first_byte() {
        let mut room = [0; 64];
        let bytes = postcard::to_slice(&Record::Work(Work::default()), &mut room).unwrap();
        assert_eq!(bytes[0], Record::WORK_TAG);
    }
}
