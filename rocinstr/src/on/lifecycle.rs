//! Start-up and exit, with no call from the program.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_backends::vendors;
use rocinstr_core::recorder::{self, guard};
use rocinstr_core::settings::{Mode, Settings};
use rocinstr_formats::exports;

use super::{catalogue, whole_process};

/// What watches the process, in the order that they attach. They do so before `main`, since a GPU
/// runtime must be hooked before it starts.
const WATCHERS: &[fn()] = &[
    // First, so that it hears of every device.
    #[cfg(feature = "perfetto-live")]
    || rocinstr_backends::live::attach(catalogue::sites()),
    // Before the vendors, one of whose libraries it needs a table from.
    #[cfg(feature = "markers")]
    rocinstr_backends::markers::attach,
    #[cfg(feature = "cubecl")]
    rocinstr_backends::cubecl::attach,
    || vendors::attach(catalogue::sites()),
];

/// By this crate's features: a dependency may switch on more in `rocinstr-backends`.
const EXPORTS: &[exports::Format] = &[
    #[cfg(feature = "perfetto")]
    rocinstr_formats::perfetto::FORMAT,
    #[cfg(feature = "rocpd")]
    rocinstr_formats::rocpd::FORMAT,
];

#[used]
// SAFETY: the section holds pointers to functions that the loader calls once.
#[unsafe(link_section = ".init_array")]
pub static BEFORE_MAIN: extern "C" fn() = before_main;

unsafe extern "C" {
    safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
}

/// Only hooks. The journal starts at the first event, so settings can still come from code.
extern "C" fn before_main() {
    guard(attach);
}

fn attach() {
    recorder::watch_forks();
    whole_process::start();
    atexit(at_exit);
    let is_on = || recorder::has_memory_for_chores() && Settings::current().0.mode != Mode::Off;
    let is_watched = WATCHERS.len() > 1 || vendors::is_any_chosen();
    if is_watched && recorder::unobserved(is_on) {
        // Drivers keep the hooks, whether or not a library that is closed ever recorded.
        recorder::stay_loaded();
        for attach in WATCHERS {
            // Some write a small library to memory, which a limit on file size covers too.
            recorder::unobserved(|| recorder::without_write_signals(|| guard(attach)));
        }
    }
}

static FINISHED: AtomicBool = AtomicBool::new(false);

extern "C" fn at_exit() {
    FINISHED.store(true, Relaxed);
    guard(finish);
}

/// Does now what exit would. False if that has been done.
pub fn finish_early() -> bool {
    let is_first = !FINISHED.swap(true, Relaxed);
    if is_first {
        finish();
    }
    is_first
}

#[inline]
pub fn has_finished() -> bool {
    FINISHED.load(Relaxed)
}

/// Drains the back ends, writes the exports and says where the run is. Only the first call does.
pub fn finish() {
    if vendors::is_any_chosen() && recorder::unobserved(recorder::has_memory_for_chores) {
        vendors::finish();
    }
    recorder::finish(|finished| {
        guard(|| {
            if finished.is_last {
                whole_process::stop();
            }
            recorder::catalogue(catalogue::sites());
            name_missing_features(finished.settings);
            exports::conclude(finished, EXPORTS);
        });
    });
}

pub fn save_recent(last: std::time::Duration) -> std::io::Result<std::path::PathBuf> {
    exports::save_recent(last, EXPORTS)
}

/// A setting for a back end that was not built would otherwise do nothing, in silence.
fn name_missing_features(settings: &Settings) {
    if settings.counters.is_some() && !cfg!(any(feature = "cuda", feature = "rocprofiler")) {
        recorder::say(format_args!("ROCINSTR_COUNTERS needs the feature `rocprofiler` or `cuda`"));
    }
    if settings.record.is_some() && !cfg!(feature = "replay") {
        recorder::say(format_args!("ROCINSTR_RECORD needs the feature `replay`"));
    }
}
