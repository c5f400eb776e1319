//! The kernels with which HIP copies and fills memory, read as the copies and fills that they are.
//!
//! Their arguments changed in ROCm 6.1, 6.2 and 10, and nothing says which release a kernel is
//! from. But the layouts repeat themselves, as with a size and an end, so each shows which it is.

use rocinstr_core::format::{Id, OperationKind};

use super::{places, transfers};
use crate::amd::sys::Packet;

/// Enough for the longest list of arguments.
const WORDS: usize = 17;

/// A kernel's arguments, and then zeros.
type Words = [u64; WORDS];

#[derive(Clone, Copy)]
pub(super) struct Blit {
    decode: fn(&Words, &Packet) -> Option<Transfer>,
    /// How many words to read. They may be in device memory, which the host reads slowly.
    words: usize,
}

#[derive(Debug, PartialEq)]
enum Transfer {
    Copy { from: End, to: End, bytes: u64 },
    Fill { bytes: u64 },
}

#[derive(Debug, PartialEq)]
enum End {
    Address(u64),
    /// An image, which is on the device that runs the kernel.
    Image,
}

impl Blit {
    pub fn named(kernel: &str) -> Option<Self> {
        let (decode, words): (fn(&_, &_) -> _, _) = match kernel.strip_prefix("__amd_rocclr_")? {
            "copyBuffer" => (copy_buffer, 7),
            "copyBufferAligned" => (copy_aligned, 6),
            "copyBufferRect" | "copyBufferRectAligned" => (copy_rectangle, 16),
            "copyBufferBatch" => (copy_batch, 1),
            "copyBufferToImage" => (copy_to_image, 13),
            "copyImageToBuffer" => (copy_from_image, 15),
            "fillBufferAligned" => (fill, 9),
            "fillBufferAligned2D" => (fill_rectangle, 9),
            "fillBufferUnAligned" => (fill_unaligned, WORDS),
            _ => return None,
        };
        Some(Self { decode, words })
    }

    /// The kind, operation and bytes of a launch on `gpu`; `None` for a layout that is not known.
    ///
    /// # Safety
    /// The packet is about to run, and launches this kernel, whose arguments have that size.
    pub unsafe fn read(
        self,
        packet: &Packet,
        size: u32,
        gpu: crate::amd::sys::Agent,
    ) -> Option<(OperationKind, Id, u64)> {
        let (mut words, given) = ([0; WORDS], packet.kernarg_address as *const u8);
        if given.is_null() {
            return None;
        }
        let size = (size as usize).min(8 * self.words);
        // SAFETY: the host wrote the arguments there, and they stay until the kernel has run.
        unsafe { given.copy_to_nonoverlapping(words.as_mut_ptr().cast(), size) };
        let place = |end| match end {
            End::Address(address) => places::gpu_of(address),
            End::Image => Some(gpu),
        };
        let (kind, name, bytes) = match (self.decode)(&words, packet)? {
            Transfer::Fill { bytes } => (OperationKind::Fill, "fill", bytes),
            Transfer::Copy { from, to, bytes } => {
                (OperationKind::Copy, transfers::direction(place(from), place(to)), bytes)
            }
        };
        Some((kind, transfers::operation(kind, name), bytes))
    }
}

/// The two 32-bit arguments in a word.
fn halves(word: u64) -> [u64; 2] {
    [word & 0xffff_ffff, word >> 32]
}

fn product(factors: &[u64]) -> Option<u64> {
    factors.iter().try_fold(1, |all: u64, &it| all.checked_mul(it)).filter(|&bytes| bytes > 0)
}

/// A copy between the first two arguments.
fn between(words: &Words, bytes: u64) -> Option<Transfer> {
    Some(Transfer::Copy { from: End::Address(words[0]), to: End::Address(words[1]), bytes })
}

fn copy_buffer(words: &Words, _: &Packet) -> Option<Transfer> {
    // The size, the bytes past the last whole element, and where the whole ones end.
    let ends_right = |start: u64, [size, rest, end]: [u64; 3]| {
        start.wrapping_add(size).wrapping_sub(halves(rest)[0]) == end
    };
    let [_, to, a, b, c, d, e, ..] = *words;
    let bytes = match halves(d)[0] {
        _ if ends_right(to, [a, b, c]) => a,
        // Up to 6.1, an offset for each end comes first.
        _ if ends_right(to.wrapping_add(b), [c, d, e]) => c,
        // Up to 6.0, 8 asks for a copy by bytes. Otherwise the size is one more than the words.
        8 => c,
        rest @ 0..4 => c.checked_sub(1)?.checked_mul(4)? + rest,
        _ => return None,
    };
    between(words, bytes)
}

fn copy_aligned(words: &Words, _: &Packet) -> Option<Transfer> {
    between(words, product(&[words[4], halves(words[5])[0]])?)
}

/// The last argument has the size in three dimensions, and that of an element.
fn copy_rectangle(words: &Words, _: &Packet) -> Option<Transfer> {
    between(words, product(&words[12..16])?)
}

/// Each row of workgroups has one copy of a list. HIP batches copies of one direction.
fn copy_batch(words: &Words, packet: &Packet) -> Option<Transfer> {
    let (list, count) = (words[0], u64::from(packet.geometry().0[1]));
    let (holder, end) = (places::describe(list), list.checked_add(32 * count)?);
    let holds = |address: u64| address.wrapping_sub(holder.agent_address) < holder.bytes;
    // The host can read its own memory, and that in which it wrote the arguments.
    let is_readable = holds(packet.kernarg_address) || places::gpu_of(list).is_none();
    if !(is_readable && holds(list) && holds(end - 1) && list.is_multiple_of(8)) {
        return None;
    }
    // SAFETY: the list is within that allocation, which stays until the kernel has run.
    let copies = unsafe { std::slice::from_raw_parts(list as *const [u64; 4], count as usize) };
    let add = |sum: u64, &[_, _, elements, sizes]: &[u64; 4]| {
        let [element, rest] = halves(sizes);
        sum.checked_add(elements.checked_mul(element)?)?.checked_add(rest)
    };
    let ([from, to, ..], bytes) = (*copies.first()?, copies.iter().try_fold(0, add)?);
    Some(Transfer::Copy { from: End::Address(from), to: End::Address(to), bytes })
}

/// From a size in pixels, followed by the channels of a pixel and the bytes of each.
fn image_bytes(words: &[u64]) -> Option<u64> {
    product(&[halves(words[0]), [halves(words[1])[0], 1], halves(words[2])].concat())
}

fn copy_to_image(words: &Words, _: &Packet) -> Option<Transfer> {
    let bytes = image_bytes(&words[10..])?;
    Some(Transfer::Copy { from: End::Address(words[0]), to: End::Image, bytes })
}

fn copy_from_image(words: &Words, _: &Packet) -> Option<Transfer> {
    let bytes = image_bytes(&words[12..])?;
    Some(Transfer::Copy { from: End::Image, to: End::Address(words[1]), bytes })
}

/// Older kernels take the buffer once for each size of element, from a byte up, and all but one
/// are null. This gives that one and its size.
fn only_buffer(buffers: &[u64]) -> Option<(u64, u64)> {
    let mut given = buffers.iter().zip(0..).filter(|(buffer, _)| **buffer != 0);
    given.next().filter(|_| given.next().is_none()).map(|(&buffer, log)| (buffer, 1 << log))
}

fn fill(words: &Words, _: &Packet) -> Option<Transfer> {
    let bytes = match (only_buffer(&words[..5]), only_buffer(&words[..4])) {
        // 6.1 has five buffers, an offset in elements, and the end.
        (Some((buffer, element)), _) => {
            words[8].checked_sub(buffer)?.checked_sub(words[7].checked_mul(element)?)?
        }
        // Up to 6.0 there are four, the elements of the pattern, and how often it repeats.
        (_, Some((_, element))) => product(&[element, halves(words[5])[0], words[7]])?,
        // From 6.2 there is one buffer, and its end.
        _ => words[3].checked_sub(words[0])?,
    };
    Some(Transfer::Fill { bytes })
}

/// A work-item writes one element, within the width and the height.
fn fill_rectangle(words: &Words, packet: &Packet) -> Option<Transfer> {
    let ((_, element), (grid, block)) = (only_buffer(&words[..4])?, packet.geometry());
    let width = words[7].min(u64::from(grid[0]) * u64::from(block[0]));
    Some(Transfer::Fill { bytes: product(&[element, width, words[8]])? })
}

/// ROCm 10 fills tiles of 16 bytes, and counts the bytes and the elements before and after them.
fn fill_unaligned(words: &Words, _: &Packet) -> Option<Transfer> {
    let is_first_tile = |word: u64| word.wrapping_sub(words[0]) < 32;
    // Some builds have one more pattern in front, and elements of any size.
    let (tiles, counts, element) = match *words {
        [.., first, counts, element] if is_first_tile(first) => {
            (words[6], counts, halves(element)[0])
        }
        _ if is_first_tile(words[12]) => (words[4], words[13], 8),
        _ => return None,
    };
    let [head, before, after, tail] = [0, 16, 32, 48].map(|shift| counts >> shift & 0xffff);
    let bytes = tiles.checked_mul(16)?.checked_add(head + (before + after) * element + tail)?;
    Some(Transfer::Fill { bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM: u64 = 0x7f00_0000_0000;
    const TO: u64 = 0x7e00_0000_0000;
    const PATTERN: u64 = 0x7d00_0000_0000;

    fn pair(low: u64, high: u64) -> u64 {
        low | high << 32
    }

    fn bytes(kernel: &str, given: &[u64]) -> Option<u64> {
        let blit = Blit::named(&format!("__amd_rocclr_{kernel}"))?;
        let mut words = [0; WORDS];
        words.iter_mut().zip(given).take(blit.words).for_each(|(word, given)| *word = *given);
        let packet = Packet {
            header: 2,
            grid_size: [112, 16, 1],
            workgroup_size: [16, 16, 1],
            ..Packet::default()
        };
        match (blit.decode)(&words, &packet)? {
            Transfer::Copy { bytes, .. } | Transfer::Fill { bytes } => Some(bytes),
        }
    }

    /// The tests on the rig run the layouts of the releases that it carries; here are all.
    #[test]
    fn each_releases_arguments_give_the_same_bytes() {
        let counts = 3 | 1 << 16 | 1 << 32 | 5 << 48;
        let cases: [(&str, &[u64]); 13] = [
            ("copyBuffer", &[FROM, TO, 1, 2, 1000, 8]),
            ("copyBuffer", &[FROM, TO, 0, 0, 251, 0]),
            ("copyBuffer", &[FROM, TO, 16, 32, 1000, pair(8, 16), TO + 32 + 992, 512]),
            ("copyBuffer", &[FROM, TO, 1000, pair(8, 16), TO + 992, pair(512, 512)]),
            ("copyBufferAligned", &[FROM, TO, 0, 0, 250, 4]),
            ("copyBufferRect", &[FROM, TO, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 25, 5, 2, 4]),
            ("copyBufferToImage", &[FROM, TO, 0, 0, 0, 0, 0, 0, 0, 0, pair(25, 5), 1, pair(4, 2)]),
            ("fillBufferAligned", &[0, 0, 0, TO, PATTERN, 1, 3, 125]),
            ("fillBufferAligned", &[0, 0, 0, TO, 0, PATTERN, 1, 3, TO + 1024, 256]),
            ("fillBufferAligned", &[TO, PATTERN, pair(1, 8), TO + 1000, 256]),
            ("fillBufferAligned2D", &[TO, 0, 0, 0, PATTERN, 1, 0, 100, 10, 128]),
            (
                "fillBufferUnAligned",
                &[TO + 5, PATTERN, 7, 7, 61, 1, 256, 1, 0, 0, 0, 0, TO + 16, counts],
            ),
            (
                "fillBufferUnAligned",
                &[TO + 5, PATTERN, 7, 7, 7, 7, 61, 1, 256, 1, 0, 0, 0, 0, TO + 16, counts, 8],
            ),
        ];
        for (kernel, words) in cases {
            assert_eq!(bytes(kernel, words), Some(1000), "{kernel} {words:x?}");
        }
    }

    #[test]
    fn arguments_that_fit_no_layout_leave_it_a_kernel() {
        assert_eq!(bytes("copyBuffer", &[FROM, TO, 5, 6, 7, 99, 11]), None);
        assert_eq!(bytes("fillBufferAligned", &[TO, PATTERN, 1, 1000]), None);
        assert_eq!(bytes("streamOpsWrite", &[TO]), None);
    }
}
