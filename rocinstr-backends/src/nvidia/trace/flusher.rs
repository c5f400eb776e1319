//! The thread that asks CUPTI for its records, so that a kill loses little and a hang is seen.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use rocinstr_core::format::Lost;
use rocinstr_core::os::signal_mask;
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;

use super::subscriber::quiet;
use crate::process::Error;

const PERIOD: Duration = Duration::from_millis(125);
const LONGEST_LAST_FLUSH: Duration = Duration::from_secs(5);

/// Dropping the sender asks the thread for its last round, and it drops its own when done.
static THREAD: Mutex<Option<(Sender<()>, Receiver<()>)>> = Mutex::new(None);

/// Calls `round` at each period, and `last` at [`stop`].
pub(super) fn start(mut round: impl FnMut() + Send + 'static, last: fn()) -> Result<(), Error> {
    let ((stop, stopped), (done, is_done)) = (mpsc::channel(), mpsc::channel());
    let run = move || {
        while stopped.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
            recorder::guard(&mut round);
        }
        recorder::guard(last);
        drop(done);
    };
    let flusher = thread::Builder::new().name("rocinstr-cuda".into());
    signal_mask::blocked(|| flusher.spawn(|| quiet(run)))
        .map_err(|error| Error::Refused(format!("cannot start a thread: {error}")))?;
    *lock(&THREAD) = Some((stop, is_done));
    Ok(())
}

/// The thread does the last round, so that exit cannot hang.
pub(super) fn stop() {
    let Some((stop, is_done)) = lock(&THREAD).take() else { return };
    drop(stop);
    if is_done.recv_timeout(LONGEST_LAST_FLUSH) == Err(RecvTimeoutError::Timeout) {
        recorder::say(format_args!("CUPTI did not return its last records in time"));
        recorder::lose(Lost::CuptiLastFlush, 1);
    }
}
