//! Questions about the calling thread's native stack.

use std::ffi::{c_int, c_void};
use std::mem;
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::symbols;
use crate::errno::Errno;

/// The function in which a thread of rayon's runs other jobs while it waits, in either mangling.
const STEALING_LOOP: &[u8] = b"12WorkerThread15wait_until_cold";
/// No span is this many frames away from the span that it is in.
const MOST_FRAMES: usize = 1024;

/// The stack pointer of the function that this is inlined into.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only copies a register. Without `nostack`, it follows the function's prologue.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, preserves_flags));
    }
    pointer
}

/// As [`stack_pointer`], marked as that of a function whose guard ends the span before it returns.
#[inline(always)]
pub fn guard_pointer() -> usize {
    let pointer;
    // SAFETY: as above.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("lea {}, [rsp + 1]", out(reg) pointer, options(nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("add {}, sp, #1", out(reg) pointer, options(nomem, preserves_flags));
    }
    pointer
}

/// That function's stack pointer, if `pointer` has the mark.
pub fn frame_of_guard(pointer: usize) -> Option<usize> {
    (pointer % 2 == 1).then(|| pointer - 1)
}

/// The stack that a thread was started on.
pub struct ThreadStack(Range<usize>);

impl ThreadStack {
    /// Every address, if the C library cannot say.
    pub fn current() -> Self {
        let _errno = Errno::save();
        // SAFETY: the attributes are filled before they are read, and destroyed once.
        unsafe {
            let (mut attributes, mut lowest, mut size) = mem::zeroed();
            if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) != 0 {
                return Self(0..usize::MAX);
            }
            libc::pthread_attr_getstack(&attributes, &mut lowest, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
            Self(lowest.addr()..lowest.addr() + size)
        }
    }

    /// Its lowest address and its top, if they are known.
    pub fn bounds(&self) -> Option<(usize, usize)> {
        (self.0.end != usize::MAX).then_some((self.0.start, self.0.end))
    }

    pub fn holds(&self, pointer: usize) -> bool {
        self.0.contains(&pointer)
    }
}

/// The code of [`STEALING_LOOP`]; empty if the program has none, or no symbols.
fn stealing_loop() -> Range<usize> {
    const UNKNOWN: u64 = u64::MAX;
    /// Its offset in the high half, and its length. Threads that race each look, so none waits.
    static FOUND: AtomicU64 = AtomicU64::new(UNKNOWN);
    if FOUND.load(Relaxed) == UNKNOWN {
        let _errno = Errno::save();
        let (offset, length) = symbols::find_function(STEALING_LOOP).unwrap_or_default();
        FOUND.store(u64::from(offset) << 32 | u64::from(length), Relaxed);
    }
    let found = FOUND.load(Relaxed);
    let start = symbols::image_start() + (found >> 32) as usize;
    start..start + found as u32 as usize
}

/// Whether [`has_stolen_since`] can ever be true.
pub fn can_steal() -> bool {
    !stealing_loop().is_empty()
}

/// Whether the thread has taken another job since the frame at `pointer`, and is running it.
pub fn has_stolen_since(pointer: usize) -> bool {
    let code = stealing_loop();
    any_frame(&mut |frame, instruction| match code.contains(&instruction) {
        _ if frame >= pointer => ControlFlow::Break(false),
        true => ControlFlow::Break(true),
        false => ControlFlow::Continue(()),
    })
}

/// Whether the function whose stack pointer was `pointer` is no longer running.
pub fn has_returned(pointer: usize) -> bool {
    any_frame(&mut |frame, _| match frame < pointer {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(frame != pointer),
    })
}

type Visitor<'a> = &'a mut dyn FnMut(usize, usize) -> ControlFlow<bool>;

/// Shows `visit` each frame's stack pointer and instruction, innermost first, until it answers.
pub fn any_frame(visit: Visitor) -> bool {
    type Callback = extern "C" fn(*mut c_void, *mut c_void) -> c_int;
    // The unwinder that the standard library links for panics.
    unsafe extern "C" {
        fn _Unwind_Backtrace(callback: Callback, walk: *mut c_void) -> c_int;
        fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
        fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    }
    struct Walk<'a> {
        visit: Visitor<'a>,
        frames: usize,
        answer: Option<bool>,
    }
    extern "C" fn step(frame: *mut c_void, walk: *mut c_void) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        // SAFETY: `walk` is the one below, and `frame` is the unwinder's own.
        let (walk, pointer, returns_to) =
            unsafe { (&mut *walk.cast::<Walk>(), _Unwind_GetCFA(frame), _Unwind_GetIP(frame)) };
        walk.answer = (walk.visit)(pointer, returns_to.wrapping_sub(1)).break_value();
        walk.frames += 1;
        if walk.answer.is_none() && walk.frames < MOST_FRAMES { GO_ON } else { STOP }
    }
    let _errno = Errno::save();
    let mut walk = Walk { visit, frames: 0, answer: None };
    // SAFETY: `walk` outlives the call, which only reads the stack.
    unsafe { _Unwind_Backtrace(step, (&raw mut walk).cast()) };
    walk.answer == Some(true)
}
