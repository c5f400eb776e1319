//! What a journal says about its process.

use crate::clock::{self, Reading};
use crate::format::{ClockLine, ClockMatch, ProcessInfo};
use crate::os::{raw_clock_id, read_start, read_text};
use crate::settings::Settings;

/// The most of the command line that is kept, in bytes.
const COMMAND_BYTES: u64 = 2048;

/// This process, as of now.
pub fn describe(settings: &Settings) -> ProcessInfo {
    let (start, wall) = (Reading::now(), wall_clock());
    let line = |path| read_text(path).unwrap_or_default().trim().to_owned();
    let executable = std::env::current_exe().unwrap_or_default();
    let program = executable.file_name().map_or("program".into(), |name| name.to_string_lossy());
    ProcessInfo {
        // Arguments may hold a password, and traces are passed around.
        command: if settings.command_line { command_line() } else { vec![program.to_string()] },
        program: program.into(),
        host: line("/proc/sys/kernel/hostname"),
        boot_id: raw_clock_id(),
        pid: std::process::id(),
        parent_pid: std::os::unix::process::parent_id(),
        rank: None,
        job: None,
        fork: super::family::fork(),
        mode: settings.mode,
        start: start.ticks,
        start_raw_ns: start.raw_ns,
        start_unix_ns: wall.at(start.raw_ns),
    }
}

/// The arguments that fit whole. `std::env::args` would copy them all, however many.
fn command_line() -> Vec<String> {
    let line = read_start(c"/proc/self/cmdline", COMMAND_BYTES).unwrap_or_default();
    let whole = line.split_inclusive(|byte| *byte == 0).filter_map(|it| it.strip_suffix(&[0]));
    whole.map(|argument| String::from_utf8_lossy(argument).into_owned()).collect()
}

/// The wall clock, in terms of the raw one.
pub fn wall_clock() -> ClockLine {
    let (raw_ns, job_ns) =
        clock::together(clock::raw_ns, || clock::kernel_ns(libc::CLOCK_REALTIME));
    ClockLine { anchor: ClockMatch { raw_ns, job_ns, error_ns: 0 }, drift: 0.0 }
}
