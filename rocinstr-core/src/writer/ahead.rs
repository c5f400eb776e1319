//! Getting the file's next pages ready on another core.
//!
//! A virtual machine's host takes back memory that has been free for a while, and each page then
//! costs a fault there. When blocks are slow to write and a core is idle, a short-lived thread
//! reserves the next few MiB of the file and reads them, which brings zeroed pages into the cache.
//! It writes nothing and nobody waits for it, so a kill, a fork or a full disk loses nothing more.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, mem};

use crate::os::{Chore, KeptFile, reading};
use crate::sync::lock;

/// The size of a huge page, which is the cheapest to write to.
const STEP: u64 = 2 << 20;
/// How far past the latest block the pages should be ready.
const LEAD: u64 = 2 * STEP;
/// Nanoseconds a byte. Pages that the host has cost a third of this, and others three times it.
const SLOW: f64 = 0.6;
/// Shorter blocks take mostly the time of the system call.
const TIMED_BYTES: u64 = 64 << 10;
/// Preparing starts after this many blocks in a row were slow. One may just have been interrupted.
const STREAK: u32 = 4;
/// Preparing stops after this many steps in a row were quick.
const PATIENCE: u32 = 8;
/// While no core is idle, that is checked again after this many bytes.
const RETRY_BYTES: u64 = 512 << 10;

pub struct Ahead {
    file: &'static KeptFile,
    /// Held for a few instructions, and a thread that records only ever tries it.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The pages from here to `wanted` are still to be prepared.
    ready: u64,
    wanted: u64,
    /// Nothing is prepared past this.
    limit: u64,
    /// Nor is anything done until the blocks have reached this.
    next_look: u64,
    slow_blocks: u32,
    steps_left: u32,
    is_running: bool,
}

fn is_slow(bytes: u64, took: Duration) -> bool {
    bytes >= TIMED_BYTES && took.as_nanos() as f64 > SLOW * bytes as f64
}

impl Ahead {
    pub fn new(file: &'static KeptFile, limit: u64) -> Self {
        Self {
            file,
            progress: Mutex::new(Progress { limit, next_look: STEP, ..Default::default() }),
        }
    }

    /// Notes a block that ends at `end`. `admits` says whether the file may grow to a length.
    pub fn wrote(
        &'static self,
        end: u64,
        bytes: u64,
        took: Duration,
        admits: impl Fn(u64) -> bool,
    ) {
        let Ok(mut it) = self.progress.try_lock() else { return };
        it.slow_blocks = if is_slow(bytes, took) { it.slow_blocks.saturating_add(1) } else { 0 };
        if it.slow_blocks >= STREAK {
            it.steps_left = PATIENCE;
        }
        let wanted = (end + LEAD).next_multiple_of(STEP);
        if it.steps_left == 0 || end < it.next_look || wanted <= it.wanted || wanted > it.limit {
            return;
        }
        it.next_look = end + RETRY_BYTES;
        if (it.is_running || has_idle_core()) && admits(wanted) {
            // The step that is being written is left alone, since its writer would have to wait.
            (it.ready, it.wanted) = (it.ready.max(wanted - LEAD), wanted);
            if !mem::replace(&mut it.is_running, true) {
                drop(it);
                // With no thread to be had, `is_running` stays set and nothing more is prepared.
                self.start_thread();
            }
        }
    }

    fn next_step(&self) -> Option<u64> {
        let mut it = lock(&self.progress);
        let offset = it.ready;
        it.is_running = offset < it.wanted;
        it.ready += if it.is_running { STEP } else { 0 };
        it.is_running.then_some(offset)
    }
}

impl Chore for Ahead {
    fn run(&self) {
        while let Some(offset) = self.next_step() {
            let start = Instant::now();
            let prepared = self.file.with(|file| prepare(file, offset));
            let (took, mut it) = (start.elapsed(), lock(&self.progress));
            match prepared {
                Ok(()) if is_slow(STEP, took) => it.steps_left = PATIENCE,
                Ok(()) => it.steps_left = it.steps_left.saturating_sub(1),
                Err(_) => (it.limit, it.wanted) = (0, 0),
            }
        }
    }
}

/// Whatever has been written in the step meanwhile stays as it is.
fn prepare(file: &File, offset: u64) -> io::Result<()> {
    // On other file systems, reserving or reading may wait for a server or a device.
    const LOCAL: [u32; 4] = [EXT4, XFS, TMPFS, OVERLAY];
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const TMPFS: u32 = 0x0102_1994;
    const OVERLAY: u32 = 0x794c_7630;
    let number = file.as_raw_fd();
    // SAFETY: `statfs` is plain integers, and the other call takes no pointer.
    unsafe {
        let mut system: libc::statfs = mem::zeroed();
        if libc::fstatfs(number, &mut system) != 0 || !LOCAL.contains(&(system.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        if libc::fallocate(number, 0, offset as i64, STEP as i64) != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    let pages =
        memmap2::MmapOptions::new().offset(offset).len(STEP as usize).map_raw_read_only(file)?;
    let _ = pages.advise(memmap2::Advice::HugePage);
    // Unlike a load, this cannot raise `SIGBUS`. Linux has had it since 5.14.
    pages.advise(memmap2::Advice::PopulateRead).or_else(|_| pages.advise(memmap2::Advice::WillNeed))
}

/// Whether a new thread would run beside this one, and take no other's turn.
fn has_idle_core() -> bool {
    let mut text = [0u8; 128];
    reading(c"/proc/loadavg", |file| file.read_at(&mut text, 0).ok());
    // SAFETY: the set is plain integers, and comes with its size.
    let (allowed, online) = unsafe {
        let mut cores: libc::cpu_set_t = mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&cores), &mut cores);
        (libc::CPU_COUNT(&cores), libc::sysconf(libc::_SC_NPROCESSORS_ONLN))
    };
    // As in `0.42 0.30 0.25 2/180 4711`, where two threads can run.
    let running =
        str::from_utf8(&text).ok().and_then(|text| text.split([' ', '/']).nth(3)?.parse().ok());
    allowed > 1 && running.is_some_and(|running: libc::c_long| running < online)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn preparing_keeps_what_was_written_and_stays_within_its_range() {
        let file = tempfile::tempfile_in("/dev/shm").unwrap();
        let kept = Box::leak(Box::new(KeptFile::unnamed(file.try_clone().unwrap()).unwrap()));
        let ahead = &*Box::leak(Box::new(Ahead::new(kept, 5 * STEP)));
        let (slow, quick) = (Duration::from_secs(1), Duration::ZERO);
        file.write_all_at(b"early", 3 * STEP).unwrap();
        // As if a thread had been started, so that no core need be idle.
        lock(&ahead.progress).is_running = true;
        let wanted_after = |end, took, is_admitted| {
            ahead.wrote(end, TIMED_BYTES, took, |_| is_admitted);
            lock(&ahead.progress).wanted
        };
        assert_eq!(wanted_after(STEP, quick, true), 0);
        (1..STREAK).for_each(|_| assert_eq!(wanted_after(STEP, slow, true), 0));
        assert_eq!(wanted_after(STEP, slow, false), 0);
        assert_eq!(wanted_after(2 * STEP, slow, true), 4 * STEP);
        assert_eq!(wanted_after(4 * STEP, slow, true), 4 * STEP);

        ahead.start_thread();
        while lock(&ahead.progress).is_running {
            std::thread::sleep(Duration::from_millis(1));
        }
        let mut text = [0; 5];
        file.read_exact_at(&mut text, 3 * STEP).unwrap();
        assert_eq!((&text, file.metadata().unwrap().len()), (b"early", 4 * STEP));
    }
}
