//! The names of runs.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// The end of a new run's name: the time, and enough more to tell it from others that start in
/// the same second, on any host.
pub fn run_stamp() -> String {
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let random = RandomState::new().hash_one(std::process::id()) as u32;
    format!("{}-{random:08x}", time.replace([':', '-'], ""))
}
