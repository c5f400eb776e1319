//! One program as many processes: it forks two workers and spawns a third.
//!
//! ```sh
//! cargo xtask run -p rocinstr-examples --bin workers
//! ```

use std::hint::black_box;
use std::io;
use std::process::{Command, exit};

use rocinstr::trace;

#[trace(fields(shard))]
fn work(shard: u64) {
    for batch in 0..10 {
        black_box(checksum(shard, batch));
    }
}

#[trace]
fn checksum(shard: u64, batch: u64) -> u64 {
    (0..100_000).fold(shard, |sum, item| black_box(sum.rotate_left(5) ^ item ^ batch))
}

#[trace]
fn fork_worker(shard: u64) -> io::Result<libc::pid_t> {
    // SAFETY: the program has one thread, so the child may do anything.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            work(shard);
            exit(0)
        }
        child => Ok(child),
    }
}

#[trace]
fn coordinate() -> io::Result<()> {
    let forked = [fork_worker(0)?, fork_worker(1)?];
    let spawned = Command::new(std::env::current_exe()?).arg("2").status();
    for child in forked {
        // SAFETY: the status may be null.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    }
    spawned.map(drop)
}

fn main() -> io::Result<()> {
    match std::env::args().nth(1).and_then(|shard| shard.parse().ok()) {
        Some(shard) => work(shard),
        None => coordinate()?,
    }
    Ok(())
}
