//! The process's peak memory. Nothing here allocates.

use std::io::Read;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rocinstr_core::os::Usage;

/// The most memory that this program has had resident, in bytes.
///
/// `getrusage` is quick, but starts from the peak of whatever ran before `exec`, such as cargo. So
/// `/proc` is asked until this program has passed that.
#[inline]
pub fn peak_rss() -> u64 {
    static PASSED: AtomicBool = AtomicBool::new(false);
    // The peak is the process's either way, and asking for one thread does not visit the others.
    let with_inherited = Usage::of(libc::RUSAGE_THREAD).peak_kib();
    if PASSED.load(Relaxed) {
        return with_inherited * 1024;
    }
    let own = own_peak_kib().unwrap_or(with_inherited);
    if own >= with_inherited {
        PASSED.store(true, Relaxed);
    }
    own * 1024
}

/// Resident memory grows only by page faults, so the slow answer holds until there is another.
#[inline(never)]
fn own_peak_kib() -> Option<u64> {
    /// The count of faults above, and the peak at that count below.
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let faults = Usage::of(libc::RUSAGE_SELF).faults().iter().sum::<u64>() << 32;
    let peak = KNOWN.load(Relaxed) ^ faults;
    if (1..1 << 32).contains(&peak) {
        return Some(peak);
    }
    high_water_mark_kib().inspect(|peak| KNOWN.store(faults ^ peak, Relaxed))
}

fn high_water_mark_kib() -> Option<u64> {
    let mut status = [0; 4096];
    let length =
        rocinstr_core::os::reading(c"/proc/self/status", |mut file| file.read(&mut status).ok())?;
    let line = status[..length]
        .split(|byte| *byte == b'\n')
        .find_map(|line| line.strip_prefix(b"VmHWM:"))?;
    str::from_utf8(line).ok()?.strip_suffix("kB")?.trim().parse().ok()
}
