//! What the C library's calls do.

use super::OpenSpan;
use crate::c_calls::{Calls, State, Status};
use crate::lifecycle;
use rocinstr_core::recorder::{self, Phase, Pushed, Ranges, c_name};
use rocinstr_core::settings::{self, SettingError};
use rocinstr_core::{Site, SiteInfo, SiteKind};
use std::cell::Cell;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub static CALLS: Calls = Calls { init, finalize, state, push, pop, set };

/// Every C span's site is this one under another name. It is off when nothing is recorded.
static TEMPLATE: Site = Site::new(SiteInfo { category: "c", ..SiteInfo::new(SiteKind::Span, "") });

/// A site beside its name, which saves the hot path a dependent load.
#[derive(Clone, Copy)]
struct Known {
    name: &'static str,
    site: &'static Site,
}

struct Range {
    known: Known,
    /// `None` where the filter drops it. Its pop must still find it.
    span: Option<OpenSpan<()>>,
}

struct Thread {
    open: Pushed<Range>,
    /// What was last pushed with a name at about this address. Most names are literals.
    recent: [Cell<Option<Known>>; 64],
}

/// As `LocalKey::with`, which is not inlined around so much work.
#[inline(always)]
fn with_thread<T>(work: impl FnOnce(&Thread) -> T) -> T {
    thread_local! {
        static THREAD: Thread =
            const { Thread { open: Pushed::new(), recent: [const { Cell::new(None) }; 64] } };
    }
    // SAFETY: it has no destructor, so it lasts as long as the thread.
    work(unsafe { &*THREAD.with(std::ptr::from_ref) })
}

extern "C" fn init() -> Status {
    let is_active = !lifecycle::has_finished() && recorder::settings().is_some();
    if is_active { Status::Ok } else { Status::NotRecording }
}

extern "C" fn finalize() -> Status {
    if lifecycle::finish_early() { Status::Ok } else { Status::NotRecording }
}

extern "C" fn state() -> State {
    match recorder::phase() {
        _ if lifecycle::has_finished() => State::Finished,
        Phase::NotStarted => State::NotStarted,
        Phase::Starting => State::Starting,
        Phase::Started => State::Active,
        Phase::Declined => State::Off,
    }
}

unsafe extern "C" fn push(name: *const c_char) -> Status {
    if TEMPLATE.is_off() {
        return Status::NotRecording;
    }
    if lifecycle::has_finished() {
        lose("C spans begun after the recording was finalized");
        return Status::NotRecording;
    }
    let pushed = with_thread(|thread| {
        let recent = &thread.recent[name.addr().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58];
        // SAFETY: the caller gives null or a C string.
        let known = unsafe {
            recent
                .get()
                .filter(|known| known.is(name))
                .or_else(|| look_up(name).inspect(|known| recent.set(Some(*known))))
        };
        let Some(known) = known else { return Some(Status::NotRecording) };
        let kept = thread.open.push(|| Range { known, span: OpenSpan::open(known.site) })?;
        Some(if kept { Status::Ok } else { Status::NotRecording })
    });
    pushed.unwrap_or_else(|| {
        lose("C spans begun inside another C call, as by a signal handler");
        Status::Busy
    })
}

unsafe extern "C" fn pop(name: *const c_char) -> Status {
    if TEMPLATE.is_off() || lifecycle::has_finished() || with_thread(|it| it.open.pop_unkept()) {
        return Status::NotRecording;
    }
    let close = |open: &mut Ranges<Range>| {
        // SAFETY: the caller gives null or a C string.
        let range = unsafe {
            match open.last() {
                Some(last) if name.is_null() || last.known.is(name) => open.pop(),
                _ => take_out_of_order(open, name),
            }
        };
        range.map(|range| range.span.map(OpenSpan::close)).is_some()
    };
    match with_thread(|thread| thread.open.with(close)) {
        Some(true) => Status::Ok,
        // SAFETY: as above.
        Some(false) => unsafe { refuse_pop(name) },
        None => Status::Busy,
    }
}

impl Known {
    /// The text is compared on every call, since the caller may reuse a buffer.
    ///
    /// # Safety
    /// `name` is null or a C string.
    #[inline(always)]
    unsafe fn is(self, name: *const c_char) -> bool {
        let (text, length) = (self.name.as_ptr().cast(), self.name.len());
        // SAFETY: our text came from C and holds no zero, so if it all matches, `name` has a byte more.
        !name.is_null()
            && unsafe { libc::strncmp(name, text, length) == 0 && *name.add(length) == 0 }
    }
}

/// `None` if nothing is recorded.
///
/// # Safety
/// `name` is null or a C string.
#[inline(never)]
unsafe fn look_up(name: *const c_char) -> Option<Known> {
    // SAFETY: the caller's promise.
    let site = unsafe { TEMPLATE.named_in_c(name) };
    (!TEMPLATE.is_off()).then(|| Known { name: site.name(), site })
}

/// Also finds a span whose name was repaired or shortened.
///
/// # Safety
/// `name` is null or a C string.
#[cold]
unsafe fn take_out_of_order(open: &mut Ranges<Range>, name: *const c_char) -> Option<Range> {
    // With nothing open, the recorder may not have started, and a pop must not start it.
    open.last()?;
    // SAFETY: the caller's promise.
    let site = unsafe { look_up(name) }?.site;
    Pushed::take(open, |range| std::ptr::eq(range.known.site, site))
}

/// # Safety
/// `name` is null or a C string.
#[cold]
unsafe fn refuse_pop(name: *const c_char) -> Status {
    static SAID: AtomicBool = AtomicBool::new(false);
    if state() == State::Off {
        return Status::NotRecording;
    }
    if !SAID.swap(true, Relaxed) {
        // SAFETY: the caller's promise.
        let name = unsafe { c_name(name) };
        recorder::say(format_args!(
            "ignoring rocinstr_pop_trace({name:?}): this thread has no such span open"
        ));
    }
    lose("C pops that match no open span");
    Status::NotOpen
}

/// Counts one, without starting the recorder.
#[cold]
fn lose(reason: &'static str) {
    if recorder::phase() == Phase::Started {
        recorder::lose(reason, 1);
    }
}

unsafe extern "C" fn set(name: *const c_char, value: *const c_char) -> Status {
    if name.is_null() {
        recorder::say(format_args!("rocinstr_set_env was given no name"));
        return Status::Invalid;
    }
    if lifecycle::has_finished() {
        return Status::NotRecording;
    }
    // SAFETY: the caller gives C strings, or null for the value.
    let (name, value) =
        unsafe { (c_name(name), if value.is_null() { c"" } else { CStr::from_ptr(value) }) };
    let Err(error) = settings::set(&name, OsStr::from_bytes(value.to_bytes())) else {
        return Status::Ok;
    };
    recorder::say(format_args!("{error}"));
    if matches!(error, SettingError::TooLate(_)) { Status::TooLate } else { Status::Invalid }
}
