//! What a journal says about its process.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::clock::Reading;
use crate::format::{Mode, ProcessInfo};

/// The most of the command line that is kept, in bytes.
const COMMAND_BYTES: usize = 2048;

pub fn describe(mode: Mode) -> ProcessInfo {
    let start = Reading::now();
    let unix = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let line = |path| fs::read_to_string(path).unwrap_or_default().trim().to_owned();
    let executable = std::env::current_exe().unwrap_or_default();
    let arguments = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    let mut room = COMMAND_BYTES;
    let fits = |argument: &String| room.checked_sub(argument.len() + 1).map(|r| room = r).is_some();
    ProcessInfo {
        program: executable.file_name().map_or("program".into(), |n| n.to_string_lossy().into()),
        command: arguments.take_while(fits).collect(),
        host: line("/proc/sys/kernel/hostname"),
        boot_id: line("/proc/sys/kernel/random/boot_id"),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        rank: None,
        mode,
        start: start.ticks,
        start_raw_ns: start.raw_ns,
        start_unix_ns: unix.as_nanos() as u64,
    }
}
