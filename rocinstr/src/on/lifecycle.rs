//! Start-up and exit, with no call from the program.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rocinstr_formats::exports;
use rocinstr_core::recorder::{self, guard};
use rocinstr_core::settings::{Mode, Settings};

use super::{catalogue, whole_process};

/// A back end that watches the process.
struct Watcher {
    /// Before `main`: a GPU runtime must be hooked before it starts.
    attach: fn(),
    /// At exit, before the exports.
    finish: fn(),
}

const WATCHERS: &[Watcher] = &[
    // First, so that it hears of every device.
    #[cfg(feature = "perfetto-live")]
    Watcher { attach: || rocinstr_backends::live::attach(catalogue::sites()), finish: || {} },
    // Before `hsa`, which asks the SDK for its table.
    #[cfg(feature = "markers")]
    Watcher { attach: rocinstr_backends::markers::attach, finish: || {} },
    // Before the vendors, so that they find capture switched on.
    #[cfg(feature = "replay")]
    Watcher {
        attach: || rocinstr_backends::replay::attach(cfg!(feature = "cuda"), cfg!(feature = "hsa")),
        finish: rocinstr_backends::replay::finish,
    },
    #[cfg(any(feature = "cuda", feature = "rocprofiler"))]
    Watcher { attach: || {}, finish: rocinstr_backends::counters::finish },
    // Before `hsa`, which registers it with the SDK.
    #[cfg(feature = "rocprofiler")]
    Watcher {
        attach: || rocinstr_backends::amd::counters::attach(catalogue::sites()),
        finish: rocinstr_backends::amd::counters::finish,
    },
    #[cfg(feature = "hsa")]
    Watcher { attach: rocinstr_backends::amd::trace::attach, finish: rocinstr_backends::amd::trace::finish },
    #[cfg(feature = "cuda")]
    Watcher { attach: rocinstr_backends::nvidia::trace::attach, finish: rocinstr_backends::nvidia::trace::finish },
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
    if !WATCHERS.is_empty() && recorder::unobserved(is_on) {
        // Drivers keep the hooks, whether or not a library that is closed ever recorded.
        recorder::stay_loaded();
        for watcher in WATCHERS {
            // Some write a small library to memory, which a limit on file size covers too.
            recorder::unobserved(|| recorder::without_write_signals(|| guard(watcher.attach)));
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
    for watcher in WATCHERS.iter().filter(|_| recorder::unobserved(recorder::has_memory_for_chores))
    {
        guard(watcher.finish);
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
