//! Telling the user that CUDA work is not recorded.

use rocinstr_core::recorder;

use crate::process::Error;

/// On standard error.
pub(crate) fn say(cause: &Error) {
    recorder::say(format_args!("CUDA work is not recorded: {cause}"));
}

/// In the report.
pub(crate) fn note(cause: &Error) {
    recorder::note("cuda", &format!("CUDA work is not recorded: {cause}"));
}
