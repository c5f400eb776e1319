//! Keeping a file open in a program that may close any descriptor, as daemons do, and then open
//! files of its own under the same numbers.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::string::FromUtf8Error;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::disk::{Identity, Status};
use crate::sync::lock;

/// How often one use is tried, if the program keeps closing the descriptor under it.
const ATTEMPTS: usize = 8;

/// A file that is checked before each use, and opened again if its descriptor is no longer ours.
pub struct KeptFile {
    number: AtomicI32,
    identity: Identity,
    path: Option<CString>,
    reopening: Mutex<()>,
}

impl KeptFile {
    /// Keeps a file that is open for reading and writing. `path` is absolute.
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        Self::keep(move_up(file)?, Some(path))
    }

    /// Keeps a file that cannot be opened again.
    pub(crate) fn unnamed(file: File) -> io::Result<Self> {
        Self::keep(file, None)
    }

    /// Takes a descriptor that was opened on that file, and may since have been closed.
    fn adopt(number: RawFd, identity: Identity) -> Self {
        Self { number: number.into(), identity, path: None, reopening: Mutex::new(()) }
    }

    fn keep(file: File, path: Option<CString>) -> io::Result<Self> {
        let identity = Status::of(file.as_raw_fd(), c"")?.identity;
        Ok(Self { number: file.into_raw_fd().into(), identity, path, reopening: Mutex::new(()) })
    }

    /// Runs `work` on the file, perhaps more than once. It must give its own offsets, since a file
    /// that was opened again is at its start. This does not allocate.
    pub fn with<T>(&self, mut work: impl FnMut(&File) -> io::Result<T>) -> io::Result<T> {
        for _ in 0..ATTEMPTS {
            let done = self.own_number().map_or_else(|| self.reopen(), Ok).and_then(|number| {
                // SAFETY: the descriptor is open and ours, and this does not close it.
                work(&ManuallyDrop::new(unsafe { File::from_raw_fd(number) }))
            });
            if !done.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EBADF)) {
                return done;
            }
        }
        Err(io::Error::from_raw_os_error(libc::EBADF))
    }

    fn own_number(&self) -> Option<RawFd> {
        Some(self.number.load(Relaxed)).filter(|number| self.is_under(*number))
    }

    fn is_under(&self, number: RawFd) -> bool {
        Status::of(number, c"").is_ok_and(|status| status.identity == self.identity)
    }

    #[cold]
    fn reopen(&self) -> io::Result<RawFd> {
        let _turn = lock(&self.reopening);
        if let Some(number) = self.own_number() {
            return Ok(number);
        }
        let path = self.path.as_ref().ok_or(io::Error::from_raw_os_error(libc::EBADF))?;
        if Status::of(libc::AT_FDCWD, path)?.identity != self.identity {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        // SAFETY: the path is a C string.
        let low = checked(unsafe { libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) })?;
        let high = duplicate_high(low);
        // The program may still be closing descriptors, and opening others.
        self.close(low);
        let high = high?;
        if !self.is_under(high) {
            // SAFETY: it is a copy that we have just made, of a file of the program's.
            unsafe { libc::close(high) };
            return Err(io::Error::from_raw_os_error(libc::EBADF));
        }
        self.number.store(high, Relaxed);
        Ok(high)
    }

    fn close(&self, number: RawFd) {
        if self.is_under(number) {
            // SAFETY: the descriptor is ours, and the caller does not use it again.
            unsafe { libc::close(number) };
        }
    }
}

impl Drop for KeptFile {
    fn drop(&mut self) {
        self.close(self.number.load(Relaxed));
    }
}

/// Runs `read` on the file at `path`, and again if the program closed it meanwhile. A plain `File`
/// would then close whatever has taken its number. This does not allocate.
pub fn reading<T>(path: &CStr, mut read: impl FnMut(&File) -> Option<T>) -> Option<T> {
    for _ in 0..ATTEMPTS {
        let identity = Status::of(libc::AT_FDCWD, path).ok()?.identity;
        // SAFETY: the path is a C string.
        let opened =
            checked(unsafe { libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) });
        let file = KeptFile::adopt(opened.ok()?, identity);
        let found = file.with(|file| Ok(read(file)));
        if file.own_number().is_some() {
            return found.ok()?;
        }
    }
    None
}

/// The first `most` bytes of a file, read as by [`reading`]. `None` also if there is no memory.
pub fn read_start(path: &CStr, most: u64) -> Option<Vec<u8>> {
    reading(path, |file| {
        let mut bytes = Vec::new();
        file.take(most).read_to_end(&mut bytes).ok().map(|_| bytes)
    })
}

/// All of a file's text, likewise.
pub fn read_text(path: &str) -> Option<String> {
    let bytes = read_start(&CString::new(path).ok()?, u64::MAX)?;
    let repair = |error: FromUtf8Error| String::from_utf8_lossy(error.as_bytes()).into_owned();
    Some(String::from_utf8(bytes).unwrap_or_else(repair))
}

fn move_up(file: File) -> io::Result<File> {
    match duplicate_high(file.as_raw_fd()) {
        // SAFETY: the descriptor is new.
        Ok(high) => Ok(unsafe { File::from_raw_fd(high) }),
        // Under a standard stream's number, it would take whatever the program prints.
        Err(error) if file.as_raw_fd() <= libc::STDERR_FILENO => Err(error),
        Err(_) => Ok(file),
    }
}

/// New files take the lowest free number. Far above those, ours does not become one of the
/// program's files between a check and the write that follows, and shifts none of their numbers.
fn duplicate_high(number: RawFd) -> io::Result<RawFd> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writes.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let lowest = libc::STDERR_FILENO + 1;
    let high = lowest.max(limit.rlim_cur.min(1024) as RawFd * 15 / 16);
    // SAFETY: the call takes no pointer.
    let from = |least: RawFd| checked(unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, least) });
    from(high).or_else(|_| from(lowest))
}

/// Makes the kernel grow its table of the process's descriptors. That is quick while there is one
/// thread, and takes several milliseconds once there are more.
pub(crate) fn make_room_for_kept_files() {
    reading(c"/", |root| {
        let identity = Status::of(libc::AT_FDCWD, c"/").ok()?.identity;
        Some(KeptFile::adopt(duplicate_high(root.as_raw_fd()).ok()?, identity))
    });
}

fn checked(number: RawFd) -> io::Result<RawFd> {
    if number < 0 { Err(io::Error::last_os_error()) } else { Ok(number) }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_read_starts_again_if_the_program_takes_the_number_and_leaves_that_file_open() {
        let (theirs, mut taken) = (File::open("/dev/zero").unwrap(), None);
        let first_byte = reading(c"/proc/self/status", |mut file| {
            // SAFETY: both descriptors are open, and the one that is replaced is not used again.
            taken
                .get_or_insert_with(|| unsafe { libc::dup2(theirs.as_raw_fd(), file.as_raw_fd()) });
            let mut byte = [1];
            file.read_exact(&mut byte).ok().map(|()| byte[0])
        });
        assert_eq!(first_byte, Some(b'N'));
        let identity = |number| Status::of(number, c"").unwrap().identity;
        assert_eq!(identity(taken.unwrap()), identity(theirs.as_raw_fd()));
    }
}
