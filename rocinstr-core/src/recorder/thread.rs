//! Finding the calling thread's lane.

use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use super::guard::{guard, record_panics};
use super::session::{self, Session};
use crate::errno::Errno;
use crate::format::Lost;
use crate::writer::{Lane, StartUp, Thread, leak};
use crate::{Site, clock};

/// The thread has no lane yet.
const UNATTACHED: *mut Lane = ptr::null_mut();
/// The lane is borrowed further up this thread's stack.
const BUSY: *mut Lane = ptr::without_provenance_mut(1);
/// The recorder is doing its own chores: any event is of its making.
const CHORES: *mut Lane = ptr::without_provenance_mut(2);

thread_local! {
    // Constant and without `Drop`: the fast kind, and usable in other thread-local destructors.
    static LANE: Cell<*mut Lane> = const { Cell::new(UNATTACHED) };
}

/// Runs `work` on the thread's lane if it has one and is not already using it.
#[inline(always)]
pub fn with_lane_if_any<T>(work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
    borrow(|| {}, work)
}

/// Runs `work` on the thread's lane, starting the recorder and taking a lane if need be.
#[inline(always)]
pub fn with_lane<T>(work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
    borrow(|| attach(None), work)
}

/// As [`with_lane`]; with recording off, the site is turned off so it never comes here again.
#[inline(always)]
pub fn with_lane_for<T>(site: &'static Site, work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
    borrow(|| attach(Some(site)), work)
}

#[cfg(not(feature = "relay"))]
use borrow_lane as borrow;

/// As [`borrow_lane`], and then tells the relay if the open spans have changed.
#[cfg(feature = "relay")]
#[inline(always)]
fn borrow<T>(if_none: impl FnOnce(), work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
    #[inline(never)]
    fn tell(place: usize) {
        if let Some(relay) = super::relay::RELAY.get()
            && let Some(origin) = borrow_lane(|| {}, |lane| lane.origin())
            && let Some(has_sent) = unobserved(|| guard(|| (relay.moved)(origin)))
        {
            super::relay::skips::note(place, origin, has_sent);
        }
    }
    let watched = |lane: &mut Lane| (lane.place(), work(lane), lane.place());
    let (before, result, after) = borrow_lane(if_none, watched)?;
    if before != after && !super::relay::skips::take(after) {
        tell(after);
    }
    Some(result)
}

#[inline(always)]
fn borrow_lane<T>(if_none: impl FnOnce(), work: impl FnOnce(&mut Lane) -> T) -> Option<T> {
    // One look-up, since in a debug build each costs as much as the rest of a span.
    // SAFETY: a thread-local with no destructor lasts as long as its thread, and so this call.
    let slot = unsafe { &*LANE.with(ptr::from_ref) };
    let mut lane = slot.get();
    if lane.addr() <= CHORES.addr() {
        if_none();
        lane = Some(slot.get()).filter(|lane| lane.addr() > CHORES.addr())?;
    }
    let if_unwinding = Restore(slot, lane);
    slot.set(BUSY);
    compiler_fence(Ordering::SeqCst);
    // SAFETY: the lane is this thread's until it exits, and `BUSY` keeps out a second borrow,
    // even from a signal handler.
    let result = work(unsafe { &mut *lane });
    compiler_fence(Ordering::SeqCst);
    slot.set(lane);
    // A debug build would make two calls to drop it.
    let _ = ManuallyDrop::new(if_unwinding);
    Some(result)
}

/// Puts a thread's state back, so that it goes on recording after a panic.
struct Restore<'a>(&'a Cell<*mut Lane>, *mut Lane);

impl Drop for Restore<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Whether a site that is not known to be off records.
pub fn decide(site: &'static Site) -> bool {
    let kept = session_for(Some(site)).is_some_and(|session| session.journal.site(site).is_some());
    site.kept.store(kept, Ordering::Relaxed);
    kept
}

#[cold]
#[inline(never)]
fn attach(site: Option<&'static Site>) {
    let Some(session) = session_for(site) else { return };
    match LANE.get() {
        UNATTACHED => {}
        state if state == BUSY => {
            return session.journal.lose(Lost::Reentered, 1);
        }
        _ => return,
    }
    let lane = unobserved(|| session.journal.lane(identify(), clock::now()));
    match lane {
        Some(lane) => {
            unobserved(release_at_thread_exit);
            unobserved(|| lane.join_peers());
            lane.watch_pauses();
            LANE.set(lane);
        }
        None => session.journal.lose(Lost::ThreadWithoutRoom, 1),
    }
}

/// The session, started if need be.
pub fn session() -> Option<&'static Session> {
    session_for(None)
}

pub fn session_for(site: Option<&'static Site>) -> Option<&'static Session> {
    if let Some(session) = session::started() {
        return Some(session);
    }
    if LANE.get() == CHORES {
        return None;
    }
    let session = unobserved(|| guard(session::start)).flatten();
    record_panics();
    if let (None, Some(site)) = (session, site) {
        site.turn_off();
    }
    session
}

/// Runs `chores` with this thread's events ignored: they may allocate, and the program's
/// allocator may be traced.
pub fn unobserved<T>(chores: impl FnOnce() -> T) -> T {
    let _errno = Errno::save();
    LANE.with(|slot| {
        let _restore = Restore(slot, slot.replace(CHORES));
        chores()
    })
}

/// Whether this thread is inside [`unobserved`].
pub fn is_unobserved() -> bool {
    LANE.get() == CHORES
}

/// In a forked child, the lane is the parent's.
pub fn forget_lane() {
    LANE.set(UNATTACHED);
}

fn identify() -> Thread {
    let mut name = [0u8; 17];
    // SAFETY: `PR_GET_NAME` writes at most 16 bytes; the other call takes no arguments.
    let tid = unsafe {
        libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
        libc::syscall(libc::SYS_gettid) as u32
    };
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_bytes();
    // The kernel cuts names at 15 bytes, even inside a character.
    let name = name.utf8_chunks().next().map_or("", |whole| whole.valid());
    Thread::new(tid, if tid == std::process::id() { "main" } else { name })
}

/// A key's destructor runs after Rust's thread-local ones, and again if a later one records.
fn release_at_thread_exit() {
    static KEY: StartUp<libc::pthread_key_t> = StartUp::new();
    extern "C" fn release(_: *mut c_void) {
        let lane = LANE.replace(CHORES);
        if let Some(session) = session::started().filter(|_| lane.addr() > CHORES.addr()) {
            // SAFETY: the lane is leaked memory that this thread held, and no longer does.
            guard(|| session.journal.release(unsafe { &mut *lane }, clock::now()));
        }
        LANE.set(UNATTACHED);
    }
    let create = || {
        let key = leak(0)?;
        // SAFETY: `key` is valid for writes, and start-up keeps this library loaded.
        (unsafe { libc::pthread_key_create(key, Some(release)) } == 0).then_some(&*key)
    };
    // Threads attach only after start-up has been through here, so a fork cannot strand it.
    if let Some(key) = KEY.get_or_start(create) {
        // SAFETY: the key exists; the value only has to be non-null for the destructor to run.
        unsafe { libc::pthread_setspecific(*key, BUSY.cast()) };
    }
}

/// Creates what every thread's exit needs.
pub fn prepare() {
    release_at_thread_exit();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_leaves_the_thread_as_it_was() {
        assert_eq!(guard(|| unobserved(|| panic!())), None::<()>);
        assert_eq!(LANE.get(), UNATTACHED);

        let process = crate::format::ProcessInfo::default();
        let file = tempfile::tempfile().unwrap();
        let journal = crate::writer::Journal::create(file, process, Default::default()).unwrap();
        LANE.set(journal.lane(identify(), clock::now()).unwrap());
        assert_eq!(guard(|| with_lane_if_any(|_| panic!())), None::<Option<()>>);
        assert_eq!(with_lane_if_any(|_| "borrowed"), Some("borrowed"));
    }
}
