//! Telling the caller how far the reading has come.

/// Is told how far the reading has come, in bytes of journals. `()` ignores that.
///
/// The work starts out as one pass over each of the run's journals.
pub trait Progress {
    /// There is this much more to read, since a journal needs another pass.
    fn expect(&self, bytes: u64);
    /// This much more has been read.
    fn advance(&self, bytes: u64);
}

impl Progress for () {
    fn expect(&self, _: u64) {}
    fn advance(&self, _: u64) {}
}

impl dyn Progress + '_ {
    /// Announces one more pass over a process's journal.
    pub(crate) fn expect_pass(&self, process: &rocinstr_core::reader::Process) {
        self.expect(process.file().metadata().map_or(0, |file| file.len()));
    }
}
