//! Measuring each rank's clock against the job's, which is that of the first rank that records.
//!
//! The ranks form a wide tree. Each asks its parent the time, many times over; the answer was
//! read between question and reply, so the quickest exchange bounds the offset most closely.
//! Then it answers its own children. Whichever side gives up says so, and the other stops too.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use rocinstr_core::format::{ClockLine, ClockMatch, Definition};
use rocinstr_core::{clock, recorder};

use super::channel::{Channel, Message, poll};

/// Errors add up with each level; 32 children a rank make two levels of 1,057 ranks.
const CHILDREN: c_int = 32;
const LEAST_EXCHANGES: u32 = 32;
/// The exchanges go on for this many times the error so far, up to `MOST_TIME`. On a crowded
/// host it takes many before both ranks happen to be running at once.
const TIME_PER_ERROR: u64 = 500;
const MOST_TIME: Duration = Duration::from_secs(1);
/// How long a rank that has begun to talk may be silent.
const SILENCE: Duration = Duration::from_secs(5);
/// Ranks reach `MPI_Finalize` far apart, and wait there anyway unless one has died. They wait
/// for each other for a tenth of the run, within these limits.
const LAST_WAIT: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));
const FIRST_WAIT: Duration = Duration::from_secs(30);

const QUESTION: Message = [1, 0, 0, 0];
const GOODBYE: Message = [0; 4];

/// A rank's part in the measurement, after the first half.
pub struct Clocks {
    channel: Channel,
    started: Instant,
    first: ClockMatch,
}

impl Clocks {
    /// Measures the offset.
    pub fn start(channel: Channel) -> Option<Self> {
        let started = Instant::now();
        let first = measure(&channel, None, started + FIRST_WAIT)?;
        Some(Self { channel, started, first })
    }

    /// Measures it again, which gives the drift.
    pub fn finish(self) {
        let wait = (self.started.elapsed() / 10).clamp(LAST_WAIT.0, LAST_WAIT.1);
        measure(&self.channel, Some(self.first), Instant::now() + wait);
    }
}

fn measure(channel: &Channel, first: Option<ClockMatch>, deadline: Instant) -> Option<ClockMatch> {
    let found = match channel.own {
        0 => {
            let (anchor, raw_ns) =
                (first.unwrap_or_else(|| recorder::wall_clock().anchor), clock::raw_ns());
            let job_ns = ClockLine::through(anchor, anchor).at(raw_ns);
            Some(ClockMatch { raw_ns, job_ns, error_ns: 0 })
        }
        own => ask(channel, (own - 1) / CHILDREN, deadline),
    };
    let line = found.map(|found| ClockLine::through(first.unwrap_or(found), found));
    let eldest = channel.own.saturating_mul(CHILDREN).saturating_add(1);
    let mut children: Vec<_> =
        (eldest..eldest.saturating_add(CHILDREN).min(channel.size)).collect();
    if let Some(line) = line {
        answer_all(channel, &mut children, &line, deadline);
    }
    for child in children {
        channel.send(child, GOODBYE, Instant::now());
    }
    found.inspect(|found| _ = recorder::define(&Definition::ClockMatch(*found)))
}

fn ask(channel: &Channel, parent: c_int, mut deadline: Instant) -> Option<ClockMatch> {
    if channel.take(parent).is_some() {
        return None;
    }
    let (own_kernel, mut best, mut first_answer) = (kernel(), None::<ClockMatch>, None);
    for exchange in 1.. {
        let asked = clock::raw_ns();
        channel.send(parent, QUESTION, deadline);
        let [job_ns, error_ns, raw_ns, its_kernel] = match poll(deadline, || channel.take(parent)) {
            Some(GOODBYE) => return best,
            Some(answer) => answer,
            None => break,
        };
        let answered = clock::raw_ns();
        if own_kernel == Some(its_kernel) && (asked..=answered).contains(&raw_ns) && exchange > 1 {
            best = Some(ClockMatch { raw_ns, job_ns, error_ns });
            break;
        }
        let half = answered.saturating_sub(asked).div_ceil(2);
        let found = ClockMatch { raw_ns: asked + half, job_ns, error_ns: error_ns + half };
        let kept =
            *best.insert(best.filter(|best| best.error_ns <= found.error_ns).unwrap_or(found));
        let (now, own_error) = (Instant::now(), kept.error_ns.saturating_sub(error_ns));
        let worth = Duration::from_nanos(own_error.saturating_mul(TIME_PER_ERROR)).min(MOST_TIME);
        if now - *first_answer.get_or_insert(now) >= worth && exchange >= LEAST_EXCHANGES {
            break;
        }
        deadline = now + SILENCE;
    }
    channel.send(parent, GOODBYE, Instant::now() + SILENCE);
    best
}

/// The start of the kernel's random boot id. Two ranks with the same one, whose raw clocks agree,
/// share a clock and have nothing to measure. The first exchange is too slow to show that.
fn kernel() -> Option<u64> {
    let id = rocinstr_core::os::read_text("/proc/sys/kernel/random/boot_id")?;
    u64::from_str_radix(id.replace('-', "").get(..16)?, 16).ok()
}

/// One child at a time, so that none waits in a queue. Leaves those that never said goodbye.
fn answer_all(channel: &Channel, children: &mut Vec<c_int>, line: &ClockLine, deadline: Instant) {
    let own_kernel = kernel().unwrap_or(0);
    let ready = |children: &[c_int]| {
        children.iter().enumerate().find_map(|(at, child)| Some((at, channel.take(*child)?)))
    };
    while let Some((at, first)) = children.first().and_then(|_| poll(deadline, || ready(children)))
    {
        let child = children.swap_remove(at);
        // A child that has already given up has left a goodbye behind its question.
        let mut message = Some(channel.take(child).unwrap_or(first));
        while message == Some(QUESTION) {
            let silence = Instant::now() + SILENCE;
            let raw_ns = clock::raw_ns();
            channel.send(
                child,
                [line.at(raw_ns), line.anchor.error_ns, raw_ns, own_kernel],
                silence,
            );
            message = poll(silence, || channel.take(child));
        }
    }
}
