//! Telling whether a journal that has no mark of an exit is still being written.

use std::ffi::OsStr;
use std::fs::{self, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use super::{Exit, Process};
use crate::format::ProcessInfo;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Running,
    Ended,
    Unknown,
}

impl Process {
    /// Whether its exit is [`Exit::Abrupt`] only because nothing here can tell if it still runs: it
    /// ran on another host, or its file system has no locks.
    pub fn may_be_running(&self) -> bool {
        self.exit == Exit::Abrupt && self.file.liveness() == Liveness::Unknown
    }

    /// Whether this is one more journal of a process that has an earlier one in the run. A plug-in
    /// with its own copy of rocinstr writes such a journal.
    pub fn is_further_copy(&self) -> bool {
        self.file.is_further_copy()
    }
}

impl Liveness {
    /// `lock` is the result of asking for the lock that the writer holds as long as it lives.
    /// Some file systems have no locks, and on others each host sees only its own.
    pub fn of(journal: &Path, writer: &ProcessInfo, lock: Result<(), TryLockError>) -> Self {
        if matches!(lock, Err(TryLockError::WouldBlock)) {
            return Self::Running;
        }
        let is_this_host = kernel("hostname").is_ok_and(|host| host.trim() == writer.host);
        let is_this_kernel = is_on_this_kernel(writer) == Some(true);
        // Under another host name, as in a container, the process may have another id here.
        let is_mapped = (is_this_kernel && is_this_host).then(|| is_mapped_by(writer.pid, journal));
        match is_mapped.flatten() {
            Some(true) => Self::Running,
            Some(false) => Self::Ended,
            // An imported journal names no kernel, and a host that has restarted runs nothing old.
            None if writer.boot_id.is_empty() || is_this_host && !is_this_kernel => Self::Ended,
            None if is_this_kernel && lock.is_ok() => Self::Ended,
            None => Self::Unknown,
        }
    }
}

fn kernel(name: &str) -> std::io::Result<String> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}"))
}

/// `None` if either kernel has no id.
pub fn is_on_this_kernel(writer: &ProcessInfo) -> Option<bool> {
    // A shift of the raw clock may follow the id.
    let boot = writer.boot_id.split('+').next().filter(|boot| !boot.is_empty())?;
    Some(kernel("random/boot_id").ok()?.trim() == boot)
}

/// `None` if the process is another user's, or has a file of that name by another path: that may
/// be this one under another mount, or what this one was copied from.
fn is_mapped_by(pid: u32, journal: &Path) -> Option<bool> {
    let journal = fs::canonicalize(journal).ok()?;
    let maps = match fs::read(format!("/proc/{pid}/maps")) {
        Ok(maps) => maps,
        Err(error) => return (error.kind() == ErrorKind::NotFound).then_some(false),
    };
    let has = |end: &OsStr| {
        maps.split(|byte| *byte == b'\n').any(|line| line.ends_with(end.as_encoded_bytes()))
    };
    let is_mapped = has(journal.as_os_str());
    (is_mapped || !has(journal.file_name()?)).then_some(is_mapped)
}
