//! What the benchmarks share.

#[cfg(feature = "cuda")]
pub mod launches;
#[cfg(any(feature = "amd", feature = "cuda"))]
pub mod soak;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// Hands `cargo xtask bench` a row of its ranking: `what` costs `ratio` times as much as `against`,
/// and may cost `target` times as much.
pub fn rank(what: &str, ratio: f64, against: &str, target: Option<f64>) {
    if let Some(path) = std::env::var_os("BENCH_RANKING") {
        let target = target.map(|target| target.to_string()).unwrap_or_default();
        let mut file = File::options().append(true).open(path).unwrap();
        writeln!(file, "{what}\t{ratio}\t{against}\t{target}").unwrap();
    }
}

/// As [`rank`], for a cost whose target is an amount.
pub fn rank_by_limit(what: &str, cost: f64, limit: f64, unit: &str) {
    rank(what, cost / limit, &format!("{limit} {unit}"), Some(1.0));
}

/// Whether there is an NVIDIA driver. If not, says that the benchmark is skipped.
pub fn has_nvidia_driver() -> bool {
    // SAFETY: the name is a C string, and loading the driver does not start it.
    let is_there = !unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY) }.is_null();
    if !is_there {
        println!("skipped: this benchmark needs an NVIDIA GPU");
    }
    is_there
}

/// The CPU time of the calling thread, in nanoseconds.
pub fn thread_cpu_ns() -> f64 {
    rocinstr_core::clock::kernel_ns(libc::CLOCK_THREAD_CPUTIME_ID) as f64
}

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

/// A program with nothing written at exit, and its runs in `out`.
pub fn recording(program: &Path, out: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("ROCINSTR_OUT", out).env("ROCINSTR_EXPORT", "none").stderr(Stdio::null());
    command
}

/// This program again, as [`recording`] gives it.
pub fn this_program(out: &Path) -> Command {
    recording(&std::env::current_exe().unwrap(), out)
}

/// The bytes in the files of a folder and its subfolders.
pub fn folder_bytes(folder: &Path) -> u64 {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: std::fs::DirEntry| match entry.metadata().unwrap() {
        metadata if metadata.is_dir() => folder_bytes(&entry.path()),
        metadata => metadata.len(),
    };
    entries.map(size).sum()
}
