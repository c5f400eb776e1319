//! Reads a buffer that CUPTI has not given back.
//!
//! CUPTI keeps a buffer until all the work in it has ended, and a forced flush would cost the
//! unfinished work its times. But it writes each record as the launch is made, with a bit set in
//! its kind. A plain flush gives the finished ones their times and clears that bit, up to the first
//! that has not ended. The bit is not documented, so a buffer that reads otherwise is left alone.

use std::ptr;

use crate::nvidia::sys::{self, Cupti};
use crate::process::system_heap::{self, List};

const INCOMPLETE: u64 = 1 << 31;
/// Above the number of every kind of record.
const KINDS: u64 = 128;
/// Room for any one record: a kernel's takes 216 bytes in CUDA 13.0, and 240 in 13.5.
pub(super) const RECORD_BYTES: usize = 256;
const RECORD_WORDS: usize = RECORD_BYTES / 8;

/// A copy of a buffer.
pub(super) struct Snapshot {
    words: List<u64>,
    /// Where each record starts, and whether it is complete.
    records: List<(usize, bool)>,
}

impl Snapshot {
    /// `None` if the buffer cannot be read, or has anything but records.
    pub fn of(cupti: &Cupti, address: usize, bytes: usize) -> Option<Self> {
        let mut words = system_heap::list();
        // The spare words keep a record that is cut short inside the copy.
        words.resize(bytes / 8 + RECORD_WORDS, 0u64);
        let local = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: bytes };
        let remote =
            libc::iovec { iov_base: ptr::with_exposed_provenance_mut(address), iov_len: bytes };
        // SAFETY: the kernel writes at most `bytes` to our list. It is safe where a plain read is
        // not: CUPTI is writing the buffer, and a profiler that took it over may have freed it.
        let read = unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, &remote, 1, 0) };
        (usize::try_from(read) == Ok(bytes)).then_some(())?;

        // Only CUPTI knows each record's length, and it steps over complete ones alone. Other
        // fields may look like a kind, so it steps through a second copy.
        let mut cleared = words.clone();
        let is_kind = |word: &&mut u64| **word & (INCOMPLETE - 1) < KINDS;
        cleared.iter_mut().filter(is_kind).for_each(|word| *word &= !INCOMPLETE);
        let (start, mut record, mut records) =
            (cleared.as_mut_ptr(), ptr::null_mut(), system_heap::list());
        // SAFETY: the copy has `bytes` bytes, and `record` is null or CUPTI's last answer.
        while unsafe { cupti.cuptiActivityGetNextRecord(start.cast(), bytes, &mut record) }
            == sys::SUCCESS
        {
            let at = record.addr().checked_sub(start.addr()).filter(|at| *at < bytes)? / 8;
            let is_complete = words[at] & INCOMPLETE == 0;
            words[at] &= !INCOMPLETE;
            records.push((at, is_complete));
        }
        let end = records.last().map_or(0, |(at, _)| at + RECORD_WORDS);
        words[end..].iter().all(|word| *word == 0).then_some(Self { words, records })
    }

    /// Each record, for [`sys::Record::at`], and whether it is complete.
    pub fn records(&self) -> impl ExactSizeIterator<Item = (*const u32, bool)> {
        self.records
            .iter()
            .map(|&(at, is_complete)| (self.words[at..].as_ptr().cast(), is_complete))
    }
}
