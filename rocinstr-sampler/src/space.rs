//! One process's mapped code, and unwinding a copy of a stack through it. No frame pointers are needed.

use std::collections::BTreeMap;

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Module, Unwinder};
use framehop::{UnwindRegsNative, UnwinderNative};

use crate::image::{Bytes, ImageId, Images, Location};

/// How much of a stack is copied. The kernel's records hold a little under 64 KiB.
pub const STACK_BYTES: usize = 32 << 10;
/// Stands for the callers that lay beyond the copy, or that could not be found.
pub const CUT_OFF: Location = Location::Named("[callers unknown]");
pub const UNMAPPED: Location = Location::Named("[unknown code]");
const MOST_FRAMES: usize = 1024;
/// How far above the stack pointer a frame pointer is looked for, in words.
const SEARCHED_WORDS: u64 = 512;

pub type Cache = CacheNative<MayAllocateDuringUnwind>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    /// `/proc` does not give it.
    pub frame: Option<u64>,
    #[cfg(target_arch = "aarch64")]
    pub link: u64,
}

#[cfg(target_arch = "x86_64")]
impl Registers {
    /// `rbp`, `rsp` and `rip`, by their numbers in `asm/perf_regs.h`.
    pub const PERF_MASK: u64 = 0b111 << 6;

    pub fn from_perf(values: &[u64]) -> Option<Self> {
        let &[frame, stack, instruction] = values else { return None };
        Some(Self { instruction, stack, frame: Some(frame) })
    }

    fn with_frame(&self, frame: u64) -> UnwindRegsNative {
        UnwindRegsNative::new(self.instruction, self.stack, frame)
    }
}

#[cfg(target_arch = "aarch64")]
impl Registers {
    /// `x29`, `lr`, `sp` and `pc`, by their numbers in `asm/perf_regs.h`.
    pub const PERF_MASK: u64 = 0b1111 << 29;

    pub fn from_perf(values: &[u64]) -> Option<Self> {
        let &[frame, link, stack, instruction] = values else { return None };
        Some(Self { instruction, stack, frame: Some(frame), link })
    }

    fn with_frame(&self, frame: u64) -> UnwindRegsNative {
        let mask = framehop::aarch64::PtrAuthMask::from_max_known_address((1 << 48) - 1);
        UnwindRegsNative::new_with_ptr_auth_mask(mask, self.link, self.stack, frame)
    }
}

/// A thread's registers, and its stack from the stack pointer up.
pub struct Stack {
    pub registers: Registers,
    pub bytes: Vec<u8>,
}

impl Stack {
    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.registers.stack)?).ok()?;
        Some(u64::from_ne_bytes(*self.bytes.get(offset..)?.first_chunk()?))
    }
}

#[derive(Clone, Copy)]
struct Mapping {
    end: u64,
    image: ImageId,
    bias: u64,
}

#[derive(Clone, Default)]
pub struct Space {
    mappings: BTreeMap<u64, Mapping>,
    unwinder: UnwinderNative<Bytes, MayAllocateDuringUnwind>,
}

impl Space {
    pub fn map(&mut self, images: &Images, image: ImageId, start: u64, length: u64, offset: u64) {
        let (end, file) = (start.saturating_add(length), images.get(image));
        // The kernel does not report unmapping, so what was here goes now.
        while let Some((&old, _)) =
            self.mappings.range(..end).next_back().filter(|(_, old)| old.end > start)
        {
            self.mappings.remove(&old);
            self.unwinder.remove_module(old);
        }
        let bias = file.bias(start, length, offset);
        self.mappings.insert(start, Mapping { end, image, bias });
        let tables = file.unwind_tables.clone();
        self.unwinder.add_module(Module::new(String::new(), start..end, bias, tables));
    }

    fn locate(&self, address: u64) -> Option<Location> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end)
            .then(|| Location::Code(mapping.image, address.wrapping_sub(mapping.bias)))
    }

    /// Fills `frames` with the stack's, innermost first.
    pub fn unwind(&self, stack: &Stack, cache: &mut Cache, frames: &mut Vec<Location>) {
        /// No stack is there, and unlike 0 it does not mean the outermost frame.
        const NO_FRAME: u64 = 8;
        let frame = stack.registers.frame;
        if self.walk(stack, frame.unwrap_or(NO_FRAME), cache, frames) {
            return;
        }
        if frame.is_none() {
            // Some function needed its frame pointer, as those of `std` do. That points just below a
            // return address, so take the first such place from which the walk gets further.
            let (mut best, mut attempt) = (frames.len(), Vec::new());
            for frame in
                (0..SEARCHED_WORDS).map(|word| stack.registers.stack.wrapping_add(8 * word))
            {
                if stack.word(frame.wrapping_add(8)).and_then(|it| self.locate(it)).is_none() {
                    continue;
                }
                let is_whole = self.walk(stack, frame, cache, &mut attempt);
                if is_whole || attempt.len() > best {
                    best = attempt.len();
                    std::mem::swap(frames, &mut attempt);
                }
                if is_whole {
                    return;
                }
            }
        }
        frames.push(CUT_OFF);
    }

    /// Whether it reached the thread's first function.
    fn walk(
        &self,
        stack: &Stack,
        frame: u64,
        cache: &mut Cache,
        frames: &mut Vec<Location>,
    ) -> bool {
        let mut registers = stack.registers.with_frame(frame);
        let mut address = FrameAddress::InstructionPointer(stack.registers.instruction);
        let mut read = |address| stack.word(address).ok_or(());
        frames.clear();
        while frames.len() < MOST_FRAMES {
            match self.locate(address.address_for_lookup()) {
                Some(location) => frames.push(location),
                // Code that was made at run time may still keep frame pointers.
                None if frames.is_empty() => frames.push(UNMAPPED),
                None => return false,
            }
            match self.unwinder.unwind_frame(address, &mut registers, cache, &mut read) {
                Ok(caller) => match caller.and_then(FrameAddress::from_return_address) {
                    Some(caller) => address = caller,
                    None => return true,
                },
                Err(_) => return false,
            }
        }
        false
    }
}
