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
const EXCHANGES: u32 = 32;
/// With a larger error than this, as on a crowded host, the exchanges go on for up to `RETRYING`.
const GOOD_ERROR_NS: u64 = 20_000;
const RETRYING: Duration = Duration::from_millis(100);
/// How long a rank that has begun to talk may be silent.
const SILENCE: Duration = Duration::from_secs(5);
/// Ranks reach `MPI_Finalize` far apart, and wait there anyway unless one has died. They wait
/// for each other for a tenth of the run, within these limits.
const LAST_WAIT: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(600));
const FIRST_WAIT: Duration = Duration::from_secs(30);

const QUESTION: Message = [1, 0];
const GOODBYE: Message = [0, 0];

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
    let (mut best, mut give_up) = (None::<ClockMatch>, None);
    for exchange in 1.. {
        let asked = clock::raw_ns();
        channel.send(parent, QUESTION, deadline);
        let [job_ns, parent_error] = match poll(deadline, || channel.take(parent)) {
            Some(GOODBYE) => return best,
            Some(answer) => answer,
            None => break,
        };
        let half = clock::raw_ns().saturating_sub(asked).div_ceil(2);
        let found = ClockMatch { raw_ns: asked + half, job_ns, error_ns: half + parent_error };
        let kept = best.filter(|best| best.error_ns <= found.error_ns).unwrap_or(found);
        best = Some(kept);
        let now = Instant::now();
        let is_good = kept.error_ns <= parent_error + GOOD_ERROR_NS;
        if (now > *give_up.get_or_insert(now + RETRYING) || is_good) && exchange >= EXCHANGES {
            break;
        }
        deadline = now + SILENCE;
    }
    channel.send(parent, GOODBYE, Instant::now() + SILENCE);
    best
}

/// One child at a time, so that none waits in a queue. Leaves those that never said goodbye.
fn answer_all(channel: &Channel, children: &mut Vec<c_int>, line: &ClockLine, deadline: Instant) {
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
            channel.send(child, [line.at(clock::raw_ns()), line.anchor.error_ns], silence);
            message = poll(silence, || channel.take(child));
        }
    }
}
