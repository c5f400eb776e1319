//! What the C library's calls do.

use super::{OpenSpan, lifecycle};
use crate::c_calls::{Calls, State, Status};
use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Fields, NamedInC, Phase, Pushed, Ranges, c_name, guard};
use rocinstr_core::settings::SettingError;
use rocinstr_core::{Site, SiteInfo, SiteKind};
use std::ffi::{CStr, OsStr, c_char};
use std::hash::{DefaultHasher, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A function for C to call, which gives `NotRecording` where the one named would panic.
macro_rules! guarded {
    ($name:ident()) => {{
        extern "C" fn entry() -> Status {
            guard($name).unwrap_or(Status::NotRecording)
        }
        entry
    }};
    ($name:ident($($text:ident),+)) => {{
        unsafe extern "C" fn entry($($text: *const c_char),+) -> Status {
            // SAFETY: the caller gives null or C strings.
            guard(|| unsafe { $name($($text),+) }).unwrap_or(Status::NotRecording)
        }
        entry
    }};
}

pub static CALLS: Calls = Calls {
    init: guarded!(init()),
    finalize: guarded!(finalize()),
    state,
    push: guarded!(push(name)),
    pop: guarded!(pop(name)),
    set: guarded!(set(name, value)),
};

/// Every C span's site is this one under another name. It is off when nothing is recorded.
static TEMPLATE: Site = Site::new(SiteInfo { category: "c", ..SiteInfo::new(SiteKind::Span, "") });

struct Range {
    /// `None` if there was no memory for its name.
    named: Option<NamedInC>,
    /// `None` where the filter drops it. Its pop must still find it.
    span: Option<OpenSpan<()>>,
    /// From [`variant`].
    variant: u32,
}

/// Tells apart the labels that share a site, because their counters became fields.
fn variant(label: &str, fields: &Fields) -> u32 {
    if fields.values().is_empty() {
        return 0;
    }
    let mut hasher = DefaultHasher::new();
    hasher.write(label.as_bytes());
    hasher.finish() as u32
}

#[inline(always)]
fn site_of(named: Option<NamedInC>) -> &'static Site {
    named.map_or(&TEMPLATE, NamedInC::site)
}

/// As `LocalKey::with`, which is not inlined around so much work.
#[inline(always)]
fn with_open<T>(work: impl FnOnce(&Pushed<Range>) -> T) -> T {
    thread_local!(static OPEN: Pushed<Range> = const { Pushed::new() });
    // SAFETY: it has no destructor, so it lasts as long as the thread.
    work(unsafe { &*OPEN.with(std::ptr::from_ref) })
}

fn init() -> Status {
    let is_active = !lifecycle::has_finished() && recorder::settings().is_some();
    if is_active { Status::Ok } else { Status::NotRecording }
}

fn finalize() -> Status {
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

#[inline(always)]
unsafe fn push(name: *const c_char) -> Status {
    if TEMPLATE.is_off() {
        return Status::NotRecording;
    }
    if lifecycle::has_finished() {
        lose(Lost::CSpanAfterEnd);
        return Status::NotRecording;
    }
    // SAFETY: the caller gives null or a C string.
    unsafe {
        match NamedInC::recent(&TEMPLATE, name) {
            named @ Some(_) => open_range(named, 0, || ()),
            None => push_by_text(name),
        }
    }
}

/// # Safety
/// `name` is null or a C string.
#[inline(always)]
unsafe fn push_by_text(name: *const c_char) -> Status {
    // SAFETY: the caller's promise.
    let (label, mut fields) = (unsafe { c_name(name) }, Fields::default());
    let named = NamedInC::find(&TEMPLATE, name, &label, &mut fields);
    if named.is_none() && TEMPLATE.is_off() {
        return Status::NotRecording;
    }
    open_range(named, variant(&label, &fields), || fields.attach())
}

#[inline(always)]
fn open_range(named: Option<NamedInC>, variant: u32, attach_fields: impl FnOnce()) -> Status {
    let span = || OpenSpan::open(site_of(named)).inspect(|_| attach_fields());
    match with_open(|open| open.push(|| Range { named, span: span(), variant })) {
        Some(true) => Status::Ok,
        Some(false) => Status::NotRecording,
        None => {
            lose(Lost::CSpanReentered);
            Status::Busy
        }
    }
}

#[inline(always)]
unsafe fn pop(name: *const c_char) -> Status {
    if TEMPLATE.is_off() || lifecycle::has_finished() {
        return Status::NotRecording;
    }
    let close = |open: &mut Ranges<Range>| {
        // SAFETY: the caller gives null or a C string.
        let range = unsafe {
            match open.last() {
                Some(last) if name.is_null() || last.named.is_some_and(|it| it.is(name)) => {
                    open.pop()
                }
                _ => take_out_of_order(open, name),
            }
        };
        range.map(|range| range.span.map(|mut span| span.close())).is_some()
    };
    match with_open(|open| if open.pop_unkept() { None } else { Some(open.with(close)) }) {
        Some(Some(true)) => Status::Ok,
        // SAFETY: as above.
        Some(Some(false)) => unsafe { refuse_pop(name) },
        Some(None) => Status::Busy,
        None => Status::NotRecording,
    }
}

/// Also finds a span whose name was repaired or shortened, or had fields.
///
/// # Safety
/// `name` is null or a C string.
#[cold]
unsafe fn take_out_of_order(open: &mut Ranges<Range>, name: *const c_char) -> Option<Range> {
    // With nothing open, the recorder may not have started, and a pop must not start it.
    open.last()?;
    // SAFETY: the caller's promise.
    let (label, mut fields) = (unsafe { c_name(name) }, Fields::default());
    let site = site_of(NamedInC::find(&TEMPLATE, name, &label, &mut fields));
    let variant = variant(&label, &fields);
    Pushed::take(open, |it| std::ptr::eq(site_of(it.named), site) && it.variant == variant)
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
    lose(Lost::CPopUnmatched);
    Status::NotOpen
}

/// Counts one, without starting the recorder.
#[cold]
fn lose(kind: Lost) {
    if recorder::phase() == Phase::Started {
        recorder::lose(kind, 1);
    }
}

unsafe fn set(name: *const c_char, value: *const c_char) -> Status {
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
    let Err(error) = recorder::set(&name, OsStr::from_bytes(value.to_bytes())) else {
        return Status::Ok;
    };
    recorder::say(format_args!("{error}"));
    match error {
        SettingError::TooLate(_) | SettingError::NoJournal => Status::TooLate,
        _ => Status::Invalid,
    }
}
