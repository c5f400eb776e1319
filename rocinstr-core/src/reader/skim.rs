//! Finding a chunk's device work without following its spans or its clock.

use crate::format::{Record, word};

/// Whether an event is a record of device work.
#[inline]
fn is_work(event: &[u8]) -> bool {
    matches!(event, [head, _, Record::WORK_TAG, ..] if u16::from(*head) & 0b111 == word::RECORD)
}

/// The chunk's records of device work, up to where it breaks off.
pub fn work(events: &[u8]) -> impl Iterator<Item = &[u8]> {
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
                at += length;
                if is_work(event) {
                    return Some(event);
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
