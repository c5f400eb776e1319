//! Telling which processes share `CLOCK_MONOTONIC_RAW`.

use super::read_text;

/// Equal for those that do: the kernel's boot id, and any shift of the clock.
pub(crate) fn raw_clock_id() -> String {
    let boot_id = read_text("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    boot_id.trim().to_owned() + &raw_clock_shift()
}

/// A time namespace shifts the raw clock of processes that share a kernel. Empty if it does not.
fn raw_clock_shift() -> String {
    let offsets = read_text("/proc/self/timens_offsets").unwrap_or_default();
    let monotonic = offsets.lines().next().unwrap_or_default();
    let shift: Vec<&str> = monotonic.split_whitespace().skip(1).collect();
    if shift.iter().all(|part| *part == "0") {
        String::new()
    } else {
        format!("+{}", shift.join(":"))
    }
}
