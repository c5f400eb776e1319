//! Leaving the disk to the program, however many processes record on it. Nothing here uses the
//! program's allocator after start-up, since it runs inside spans.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;
use std::{io, mem};

use crate::format::EXTENSION;

/// A journal that changed this recently may be about to be exported.
const RECENT_SECONDS: i64 = 60;

/// The bytes that can still be written beside an open file or folder. `None` where the file
/// system has no size, or does not say.
pub fn free_space(file: &File) -> Option<u64> {
    // SAFETY: `statvfs` is plain integers, and the call only writes to it.
    let disk = unsafe {
        let mut disk: libc::statvfs = mem::zeroed();
        (libc::fstatvfs(file.as_raw_fd(), &mut disk) == 0 && disk.f_blocks > 0).then_some(disk)
    };
    disk.map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Asks btrfs to write an empty file's pages back where they were. Otherwise each store to a mapped
/// page that has been written out needs new space, and raises `SIGBUS` if there is none.
pub fn overwrite_in_place(file: &File) {
    const BTRFS: u32 = 0x9123_683e;
    const COMPRESS: libc::c_int = 0x4;
    const NO_COPY_ON_WRITE: libc::c_int = 0x80_0000;
    let (number, mut flags) = (file.as_raw_fd(), 0);
    // SAFETY: `statfs` is plain integers, and both requests take a pointer to one `int`.
    unsafe {
        let mut system: libc::statfs = mem::zeroed();
        if libc::fstatfs(number, &mut system) == 0
            && system.f_type as u32 == BTRFS
            && libc::ioctl(number, libc::FS_IOC_GETFLAGS, &raw mut flags) == 0
        {
            flags = flags & !COMPRESS | NO_COPY_ON_WRITE;
            libc::ioctl(number, libc::FS_IOC_SETFLAGS, &raw const flags);
        }
    }
}

/// `RLIMIT_FSIZE`, which the program may change at any moment.
pub fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: u64::MAX, rlim_max: u64::MAX };
    // SAFETY: `limit` is valid for writes.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}

/// One journal's part in the rule that a folder of runs takes at most a quarter of the space that
/// would be free without it. Each process looks at the disk for itself, so they need not talk.
pub struct Share {
    runs: CString,
    /// The journal's length at which to look again. On a network, each look waits for the server.
    next_look: AtomicU64,
}

impl Share {
    pub fn new(runs: &Path) -> io::Result<Self> {
        Ok(Self { runs: CString::new(runs.as_os_str().as_bytes())?, next_look: 0.into() })
    }

    /// Whether the journal may grow to `length`. A 64th of the free space is always allowed, so
    /// that old runs do not leave a new one with nothing.
    pub fn admits(&self, length: u64, free: impl FnOnce() -> Option<u64>) -> bool {
        if length < self.next_look.load(Relaxed) {
            return true;
        }
        let free = free().unwrap_or(u64::MAX);
        let is_small = length <= (free / 64).max(64 << 10);
        let is_admitted = is_small || Held::in_runs(&self.runs).bytes <= free / 3;
        if is_admitted {
            let step = if is_small { free / 4096 } else { length / 16 };
            self.next_look.store(length.saturating_add(step), Relaxed);
        }
        is_admitted
    }

    /// Whether there is room for an export, if each process that is recording writes one too.
    pub fn admits_export(&self, bytes: u64, free: u64) -> bool {
        let all = || bytes.saturating_mul(Held::in_runs(&self.runs).recent_journals.max(1));
        bytes <= free / 4096 || all() <= free / 4
    }
}

#[derive(Default)]
struct Held {
    bytes: u64,
    recent_journals: u64,
}

impl Held {
    /// The files of each folder in `runs` that has a journal. The rest are not ours.
    fn in_runs(runs: &CStr) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        let mut held = Self::default();
        list(libc::AT_FDCWD, runs, |runs, run| {
            let (mut bytes, mut has_journal) = (0, false);
            list(runs, run, |run, name| {
                let Ok(status) = Status::of(run, name) else { return };
                bytes += status.disk_bytes;
                if name.to_bytes().ends_with(EXTENSION.as_bytes()) {
                    has_journal = true;
                    held.recent_journals += u64::from(now - status.modified < RECENT_SECONDS);
                }
            });
            held.bytes += if has_journal { bytes } else { 0 };
        });
        held
    }
}

/// Shows `visit` the open folder and each name in it that is not hidden.
fn list(parent: RawFd, name: &CStr, mut visit: impl FnMut(RawFd, &CStr)) {
    let flags = libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC;
    // SAFETY: the stream owns the descriptor, and an entry is used only until the next is read.
    unsafe {
        let number = libc::openat(parent, name.as_ptr(), flags);
        if number < 0 {
            return;
        }
        let stream = libc::fdopendir(number);
        if stream.is_null() {
            libc::close(number);
            return;
        }
        while let entry = libc::readdir(stream)
            && !entry.is_null()
        {
            let name = CStr::from_ptr((&raw const (*entry).d_name).cast());
            if !name.to_bytes().starts_with(b".") {
                visit(number, name);
            }
        }
        libc::closedir(stream);
    }
}

/// A file's device and inode.
pub type Identity = (u64, u64);

/// What this host already knows of a file.
pub struct Status {
    pub identity: Identity,
    disk_bytes: u64,
    /// In seconds since 1970.
    modified: i64,
}

/// The fields of `struct statx` that we read. The `libc` crate lacks it on musl.
#[repr(C)]
struct Statx {
    _head: [u64; 4],
    inode: u64,
    _size: u64,
    blocks: u64,
    _other_times: [u64; 7],
    modified: [i64; 2],
    _special_device: [u32; 2],
    device: [u32; 2],
    _rest: [u64; 14],
}
static_assertions::assert_eq_size!(Statx, [u8; 256]);

impl Status {
    /// Of `name` in `folder`; with an empty name, of the descriptor itself. On NFS a plain `stat`
    /// would first write out all of the file's dirty pages, and wait for the server.
    pub fn of(folder: RawFd, name: &CStr) -> io::Result<Self> {
        const AT_STATX_DONT_SYNC: libc::c_int = 0x4000;
        const STATX_INO: libc::c_uint = 0x100;
        const STATX_MTIME_AND_BLOCKS: libc::c_uint = 0x440;
        let wanted = STATX_INO | if name.is_empty() { 0 } else { STATX_MTIME_AND_BLOCKS };
        let flags = libc::AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
        // SAFETY: both structures are plain integers, which the calls only write.
        unsafe {
            let mut it: Statx = mem::zeroed();
            let (name, to) = (name.as_ptr(), &raw mut it);
            if libc::syscall(libc::SYS_statx, folder, name, flags, wanted, to) == 0 {
                let identity = (libc::makedev(it.device[0], it.device[1]), it.inode);
                return Ok(Self {
                    identity,
                    disk_bytes: 512 * it.blocks,
                    modified: it.modified[0],
                });
            }
            // Old kernels and some sandboxes have no `statx`. Any other error will come again.
            let mut it: libc::stat = mem::zeroed();
            if libc::fstatat(folder, name, &mut it, libc::AT_EMPTY_PATH) != 0 {
                return Err(io::Error::last_os_error());
            }
            let disk_bytes = 512 * it.st_blocks as u64;
            Ok(Self { identity: (it.st_dev, it.st_ino), disk_bytes, modified: it.st_mtime })
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn the_status_is_that_of_stat() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, [1; 10_000]).unwrap();
        let (path, known) = (file.path().as_os_str().as_bytes(), file.path().metadata().unwrap());
        let status = Status::of(libc::AT_FDCWD, &CString::new(path).unwrap()).unwrap();
        assert_eq!(status.identity, (known.dev(), known.ino()));
        assert_eq!((status.disk_bytes, status.modified), (512 * known.blocks(), known.mtime()));
        assert_eq!(Status::of(file.as_raw_fd(), c"").unwrap().identity, status.identity);
    }

    #[test]
    fn only_runs_count_against_the_share() {
        let out = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for file in ["a/1.journal", "a/1.pftrace", "b/2.journal", "data/weights", "notes"] {
            let bytes: Vec<u8> = (0..MIB).map(|_| random.u8(..)).collect();
            fs::create_dir_all(out.path().join(file).parent().unwrap()).unwrap();
            fs::write(out.path().join(file), bytes).unwrap();
        }
        let share = || Share::new(out.path()).unwrap();
        assert!(share().admits(MIB, || Some(10 * MIB)));
        assert!(!share().admits(MIB, || Some(8 * MIB)));
        assert!(share().admits(MIB / 8, || Some(8 * MIB)));
        assert!(share().admits(MIB, || None));
        assert!(share().admits_export(MIB, 8 * MIB) && !share().admits_export(MIB, 7 * MIB));
    }
}
