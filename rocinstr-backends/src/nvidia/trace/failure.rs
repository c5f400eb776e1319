//! Telling the user that CUDA work is not recorded, or not as was asked.

use std::sync::Mutex;

use rocinstr_core::recorder;
use rocinstr_core::sync::lock;

use crate::process::Error;

static NOT_LIGHT: Mutex<Option<String>> = Mutex::new(None);

/// On standard error.
pub(crate) fn say(cause: &Error) {
    recorder::say(format_args!("CUDA work is not recorded: {cause}"));
}

/// In the report.
pub(crate) fn note(cause: &Error) {
    recorder::note("cuda", &format!("CUDA work is not recorded: {cause}"));
}

/// In both.
pub(crate) fn tell(cause: &Error) {
    say(cause);
    note(cause);
}

/// Keeps why mode `light` needs CUPTI, which may be known before the journal starts.
pub(crate) fn note_instead_of_light(reason: String) {
    *lock(&NOT_LIGHT) = Some(reason);
}

/// Puts that in the report, once CUPTI runs.
pub(crate) fn note_why_not_light() {
    if let Some(reason) = lock(&NOT_LIGHT).take() {
        recorder::note(
            "cuda",
            &format!("mode light times every launch through CUPTI, since {reason}"),
        );
    }
}
