//! Work that is done once, in a callback, and needs the program's allocator.
//!
//! The call that we hear of may come from inside that allocator, which may hold its lock. So
//! another thread tries the allocator first, and if that one is kept waiting, the work waits for
//! a kernel launch: no allocator makes those.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};
use std::{ptr, thread};

use rocinstr_core::format::Lost;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder::{self, Phase};
use rocinstr_core::sync::lock;

use super::calls::runs_kernels;
use super::subscriber;

const PATIENCE: Duration = Duration::from_secs(2);

/// Whether the allocator was once found locked. Trying it at each call would stall each call.
static WAS_LOCKED: AtomicBool = AtomicBool::new(false);
/// The calls that came before the chores for the first could be done.
static UNTRACED: AtomicU64 = AtomicU64::new(0);

unsafe extern "C" {
    fn pthread_timedjoin_np(
        thread: libc::pthread_t,
        result: *mut *mut c_void,
        deadline: *const libc::timespec,
    ) -> c_int;
}

pub(crate) struct Chores {
    is_done: AtomicBool,
    turn: Mutex<()>,
}

impl Chores {
    pub const fn new() -> Self {
        Self { is_done: AtomicBool::new(false), turn: Mutex::new(()) }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.is_done.load(Ordering::Acquire)
    }

    /// Runs `work` unless a thread has, or this call cannot. True if it is done.
    #[inline]
    pub fn finish(&self, is_launch: impl FnOnce() -> bool, work: impl FnOnce()) -> bool {
        self.is_done() || self.try_now(is_launch(), work)
    }

    /// As [`Chores::finish`], in a call of this name. Until it is done, the calls are counted.
    #[inline]
    pub fn finish_before(&self, name: &str, work: impl FnOnce()) -> bool {
        let is_done = self.finish(
            || runs_kernels(name),
            || {
                work();
                count_untraced();
            },
        );
        if !is_done && !recorder::is_unobserved() {
            UNTRACED.fetch_add(1, Ordering::Relaxed);
        }
        is_done
    }

    #[cold]
    fn try_now(&self, is_launch: bool, work: impl FnOnce()) -> bool {
        // The recorder is starting on this thread, and is what called the allocator.
        if recorder::is_unobserved() && recorder::phase() != Phase::Started {
            return false;
        }
        let turn = if is_launch { Some(lock(&self.turn)) } else { self.turn_outside_allocator() };
        if turn.is_some() && !self.is_done() {
            recorder::guard(work);
            self.is_done.store(true, Ordering::Release);
        }
        turn.is_some()
    }

    fn turn_outside_allocator(&self) -> Option<MutexGuard<'_, ()>> {
        try_allocator(1)?;
        // An allocator with several locks may yet be holding up the thread whose turn it is.
        let start = Instant::now();
        while start.elapsed() < 5 * PATIENCE {
            match self.turn.try_lock() {
                Ok(turn) => return Some(turn),
                Err(_) => thread::sleep(Duration::from_micros(200)),
            }
        }
        None
    }
}

/// Moves the count of the calls that were not traced to the journal.
pub(crate) fn count_untraced() {
    recorder::lose(Lost::CudaInAllocator, UNTRACED.swap(0, Ordering::Relaxed));
}

/// Whether the program's allocator calls CUDA, as far as one large allocation shows.
#[cfg(feature = "replay")]
pub(crate) fn allocator_calls_cuda() -> bool {
    // Above what glibc ever takes from its heap, so that freeing it changes nothing there.
    try_allocator(64 << 20).is_none_or(|called_cuda| called_cuda)
}

/// Allocates on a new thread, and tells whether that called CUDA. `None` if it did not return.
fn try_allocator(bytes: usize) -> Option<bool> {
    extern "C" fn allocate(bytes: *mut c_void) -> *mut c_void {
        let allocate = || recorder::unobserved(|| _ = recorder::has_memory(bytes.addr()));
        let called_cuda = recorder::guard(|| subscriber::calls_cuda(allocate));
        ptr::without_provenance_mut(usize::from(called_cuda == Some(true)))
    }
    if WAS_LOCKED.load(Ordering::Relaxed) {
        return None;
    }
    let deadline = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + PATIENCE;
    let deadline =
        libc::timespec { tv_sec: deadline.as_secs() as _, tv_nsec: deadline.subsec_nanos().into() };
    let (bytes, mut called_cuda) = (ptr::without_provenance_mut(bytes), ptr::null_mut());
    // SAFETY: the pointers are valid, and the thread is joined or detached once. One of Rust's
    // would be started with the program's allocator.
    unsafe {
        let mut helper = std::mem::zeroed();
        if signal_mask::blocked(|| libc::pthread_create(&mut helper, ptr::null(), allocate, bytes))
            != 0
        {
            return Some(false);
        }
        if pthread_timedjoin_np(helper, &mut called_cuda, &deadline) != 0 {
            libc::pthread_detach(helper);
            WAS_LOCKED.store(true, Ordering::Relaxed);
            return None;
        }
    }
    Some(!called_cuda.is_null())
}
