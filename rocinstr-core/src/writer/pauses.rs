//! How much of a long pause between two events a thread spent waiting for a core.
//!
//! On a busy machine, that wait is in every call that outlasts a time slice, and hides what the call
//! itself took. The kernel knows it only as totals, so these are read after each long pause.

use super::lane::Lane;
use crate::clock;
use crate::format::Record;
use crate::os::Usage;

/// Less than a time slice, and a thousand times what the two system calls take.
const LONG_NS: u64 = 500_000;

/// A thread's totals at one moment.
#[derive(Clone, Copy)]
pub struct Scheduling {
    /// The lane's time. Asking often lets the kernel take the core, and that wait is the next pause's.
    at: u64,
    running_ns: u64,
    /// How often it has given up its core, and how often that was taken from it.
    blocks: u64,
    preemptions: u64,
}

impl Scheduling {
    fn at(at: u64) -> Self {
        let _errno = crate::errno::Errno::save();
        let [blocks, preemptions] = Usage::of(libc::RUSAGE_THREAD).switches();
        // The CPU time in `Usage` can be a few milliseconds old.
        let running_ns = clock::kernel_ns(libc::CLOCK_THREAD_CPUTIME_ID);
        Self { at, running_ns, blocks, preemptions }
    }

    /// The least time that it waited for a core in the pause that has just ended, given that it had
    /// no other long one in the `elapsed` nanoseconds since `before`.
    /// `None` if it blocked, since that takes it off its core too.
    fn wait_in(&self, pause_ns: u64, before: &Self, elapsed: u64) -> Option<u64> {
        let preemptions = self.preemptions.saturating_sub(before.preemptions);
        let off = elapsed.saturating_sub(self.running_ns.saturating_sub(before.running_ns));
        let if_all_short = preemptions.saturating_mul(LONG_NS);
        let in_short_pauses =
            if off > if_all_short { if_all_short.saturating_sub(LONG_NS) } else { off };
        let earlier = in_short_pauses.min(elapsed.saturating_sub(pause_ns));
        let wait = if preemptions > 0 { (off - earlier).min(pause_ns) } else { 0 };
        (self.blocks == before.blocks).then_some(wait)
    }
}

impl Lane {
    /// For a lane that the calling thread keeps, and whose times are the clock's.
    pub(crate) fn watch_pauses(&mut self) {
        self.scheduling = Some(Scheduling::at(self.last));
    }

    /// Explains the pause that has just ended. False if it was too short to ask about.
    #[cold]
    #[inline(never)]
    pub(super) fn explain_pause(&mut self, ticks: u64) -> bool {
        let pause_ns = self.journal.ns(ticks);
        let is_wanted = pause_ns >= LONG_NS && self.events.stretch.mode().keeps_events();
        let Some(before) = self.scheduling.filter(|_| is_wanted) else { return false };
        let elapsed = self.journal.ns(self.last.saturating_sub(before.at));
        let wait =
            self.scheduling.insert(Scheduling::at(self.last)).wait_in(pause_ns, &before, elapsed);
        if wait != Some(0) && self.depth > 0 {
            let for_core = wait.map(|ns| (ns as f64 / self.journal.tick_ns()) as u64);
            self.write(&Record::Pause { length: ticks, for_core });
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wait_that_must_lie_in_the_pause_is_given_to_it() {
        let before = Scheduling { at: 0, running_ns: 5_000, blocks: 2, preemptions: 3 };
        let wait_us = |[pause, elapsed, running]: [u64; 3], blocks: u64, preemptions: u64| {
            let now = Scheduling {
                at: 0,
                running_ns: before.running_ns + 1000 * running,
                blocks: before.blocks + blocks,
                preemptions: before.preemptions + preemptions,
            };
            now.wait_in(1000 * pause, &before, 1000 * elapsed).map(|ns| ns / 1000)
        };
        assert_eq!(wait_us([20_000, 20_000, 8_000], 0, 4), Some(12_000));
        assert_eq!(wait_us([20_000, 20_000, 8_000], 1, 4), None);
        // One long preemption would have been a long pause wherever it fell, so it is this one.
        assert_eq!(wait_us([3_100, 50_000, 47_000], 0, 1), Some(3_000));
        assert_eq!(wait_us([3_100, 50_000, 47_000], 0, 2), Some(2_500));
        // Many short ones may all have come before it.
        assert_eq!(wait_us([1_000, 100_000, 98_000], 0, 20), Some(0));
        // Some sandboxes count CPU time in steps of 10 ms.
        assert_eq!(wait_us([8_000, 8_000, 0], 0, 0), Some(0));
    }
}
