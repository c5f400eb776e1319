//! Times as people type them, in settings and options.

use std::time::Duration;

/// Reads a time such as `1.5s` or `200 ms`. A bare number is seconds. Its nanoseconds fit 64 bits.
pub fn parse_time(text: &str) -> Option<Duration> {
    let text = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&text).ok(),
    };
    time.filter(|time| u64::try_from(time.as_nanos()).is_ok())
}
