//! What the benchmarks share.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Runs every contender once a round, so that drift hits all alike. Gives each one's results.
pub fn interleaved<C, T>(
    contenders: &[C],
    rounds: usize,
    mut run: impl FnMut(&C) -> T,
) -> Vec<Vec<T>> {
    let mut results: Vec<Vec<T>> = contenders.iter().map(|_| Vec::new()).collect();
    for _ in 0..rounds {
        contenders.iter().zip(&mut results).for_each(|(contender, own)| own.push(run(contender)));
    }
    results
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// What a child process took, and what it printed.
pub struct Measured {
    pub wall: Duration,
    /// Of all its threads, in user space and in the kernel.
    pub cpu: Duration,
    pub peak_mib: f64,
    pub stdout: String,
}

/// Runs a command, which must succeed.
#[allow(clippy::zombie_processes, reason = "wait4 reaps it, and gives its resource use too")]
pub fn measure(command: &mut Command) -> Measured {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().expect("the program starts");
    let stdout = std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
    let mut status = 0;
    // SAFETY: `rusage` is plain integers, and both pointers are valid for writes.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{command:?} failed");
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Measured {
        wall: start.elapsed(),
        cpu: time(usage.ru_utime) + time(usage.ru_stime),
        peak_mib: usage.ru_maxrss as f64 / 1024.0,
        stdout,
    }
}

/// This program again, with nothing written at exit and its runs in `out`.
pub fn this_program(out: &std::path::Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("ROCINSTR_OUT", out).env("ROCINSTR_EXPORT", "none").stderr(Stdio::null());
    command
}

/// The bytes in the files of a folder and its subfolders.
pub fn folder_bytes(folder: &std::path::Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| match entry.metadata().unwrap() {
        metadata if metadata.is_dir() => folder_bytes(&entry.path()),
        metadata => metadata.len(),
    };
    entries.map(size).sum()
}
