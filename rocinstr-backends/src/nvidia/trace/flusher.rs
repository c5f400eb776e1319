//! A thread that asks what work has ended, so that a kill loses little and a hang is seen.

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

const LONGEST_LAST_FLUSH: Duration = Duration::from_secs(5);

pub(crate) struct Flusher {
    /// Dropping the sender asks the thread for its last round, and it drops its own when done.
    thread: Mutex<Option<(Sender<()>, Receiver<()>)>>,
    /// What a last round counts as if it does not end.
    loss: Lost,
    asked: &'static str,
}

impl Flusher {
    pub const fn new(loss: Lost, asked: &'static str) -> Self {
        Self { thread: Mutex::new(None), loss, asked }
    }

    /// Calls `round` at each period, and `last` at [`Flusher::stop`].
    pub fn start(
        &self,
        period: Duration,
        mut round: impl FnMut() + Send + 'static,
        last: fn(),
    ) -> Result<(), Error> {
        let ((stop, stopped), (done, is_done)) = (mpsc::channel(), mpsc::channel());
        let run = move || {
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                recorder::guard(&mut round);
            }
            recorder::guard(last);
            drop(done);
        };
        let flusher = thread::Builder::new().name("rocinstr-cuda".into());
        signal_mask::blocked(|| flusher.spawn(|| quiet(run)))
            .map_err(|error| Error::Refused(format!("cannot start a thread: {error}")))?;
        *lock(&self.thread) = Some((stop, is_done));
        Ok(())
    }

    /// The thread does the last round, so that exit cannot hang.
    pub fn stop(&self) {
        let Some((stop, is_done)) = lock(&self.thread).take() else { return };
        drop(stop);
        if is_done.recv_timeout(LONGEST_LAST_FLUSH) == Err(RecvTimeoutError::Timeout) {
            recorder::say(format_args!("{} did not return its last records in time", self.asked));
            recorder::lose(self.loss, 1);
        }
    }
}
