//! What ties a journal to the others of its run.

use serde::{Deserialize, Serialize};

/// The category of the spans of MPI calls.
pub const MPI_CATEGORY: &str = "mpi";

/// One launch of a parallel job.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// The same for all its processes, on every host.
    pub name: String,
    /// How many ranks were launched, if the launcher says.
    pub ranks: Option<u32>,
}

/// The call of `fork` that made a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fork {
    /// The process that called it.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// When, on `CLOCK_MONOTONIC_RAW`.
    pub raw_ns: u64,
}

/// One moment on two clocks: the process's own, and the one that its whole job goes by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockMatch {
    /// On the process's `CLOCK_MONOTONIC_RAW`.
    pub raw_ns: u64,
    /// On the job's clock, which counts from 1970.
    pub job_ns: u64,
    /// The most that `job_ns` can be off, either way.
    pub error_ns: u64,
}

/// Turns a raw clock's time into the job's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClockLine {
    /// A point on it.
    pub anchor: ClockMatch,
    /// The nanoseconds that the job's clock gains in each of the raw clock's.
    pub drift: f64,
}

impl ClockLine {
    /// The line through a process's first and last match, which may be the same. A drift that
    /// their errors could explain is taken as none: over a short run it would be mostly noise,
    /// and would stretch every span.
    pub fn through(first: ClockMatch, last: ClockMatch) -> Self {
        let level = Self { anchor: first, drift: 0.0 };
        let gained = level.miss(last);
        let length = last.raw_ns.saturating_sub(first.raw_ns);
        let [first_error, last_error] = [first, last].map(|it| i128::from(it.error_ns));
        if i128::from(gained).abs() > first_error + last_error {
            let anchor = ClockMatch { error_ns: first.error_ns.max(last.error_ns), ..first };
            let drift = gained as f64 / length as f64;
            // No working clock is that far off: one of the two was stopped, as by a suspend.
            return if drift.abs() < 0.01 { Self { anchor, drift } } else { level };
        }
        let least = (-first_error).max(i128::from(gained) - last_error);
        let most = first_error.min(i128::from(gained) + last_error);
        let job_ns = first.job_ns.wrapping_add_signed(least.midpoint(most) as i64);
        let error_ns = first.error_ns.min(last.error_ns);
        Self { anchor: ClockMatch { job_ns, error_ns, ..first }, drift: 0.0 }
    }

    /// The job's time at a raw time.
    pub fn at(&self, raw_ns: u64) -> u64 {
        let elapsed = raw_ns.wrapping_sub(self.anchor.raw_ns) as i64;
        let gained = (elapsed as f64 * self.drift) as i64;
        self.anchor.job_ns.wrapping_add_signed(elapsed.wrapping_add(gained))
    }

    /// How far a match lies above the line, in nanoseconds.
    pub(crate) fn miss(&self, other: ClockMatch) -> i64 {
        other.job_ns.wrapping_sub(self.at(other.raw_ns)) as i64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: u64 = 1_800_000_000_000_000_000;
    const FIRST: ClockMatch = ClockMatch { raw_ns: 5_000, job_ns: JOB, error_ns: 900 };

    fn later(raw: u64, job: u64, error_ns: u64) -> ClockMatch {
        ClockMatch { raw_ns: FIRST.raw_ns + raw, job_ns: JOB + job, error_ns }
    }

    #[test]
    fn a_clear_drift_is_followed() {
        let line = ClockLine::through(FIRST, later(1_000_000_000, 1_000_050_000, 700));
        assert_eq!(line.drift, 50e-6);
        assert_eq!(line.at(500_005_000), JOB + 500_025_000);
        assert_eq!(line.at(0), JOB - 5_000);
    }

    #[test]
    fn noise_narrows_the_offset_and_stretches_nothing() {
        let line = ClockLine::through(FIRST, later(10_000, 10_600, 100));
        assert_eq!((line.drift, line.at(5_000), line.anchor.error_ns), (0.0, JOB + 600, 100));
        assert_eq!(ClockLine::through(FIRST, FIRST).anchor, FIRST);
    }

    #[test]
    fn a_stopped_clock_is_not_a_drift() {
        assert_eq!(ClockLine::through(FIRST, later(0, 9_000_000, 100)).drift, 0.0);
        assert_eq!(ClockLine::through(FIRST, later(1_000_000, 9_000_000, 100)).drift, 0.0);
    }
}
