//! Finding the span that a library's thread is working for: that of the one thread that waits.
//!
//! A thread counts if it has a span open and sleeps until another thread wakes it. One that waits for
//! input, a timer or a device is idle or has its own work, so it neither counts nor spoils the answer.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use super::thread::unobserved;
use crate::clock;
use crate::os::waiting::{Activity, activity};
use crate::writer::{Origin, Peer, Peers, Sighting};

/// Asking the kernel may take one part in this many of the launching thread's time. Between looks,
/// the last answer holds while its thread stays in that span.
const TIME_PER_LOOK: u64 = 100;
/// How far a thread may fall behind or run ahead of that share.
const SLACK_NS: u64 = 20_000_000;
/// A question takes about 10 µs. If it took longer than this, the thread lost its core meanwhile.
const LONGEST_QUESTION_NS: u64 = 25_000;

/// A caller that has just handed work over may not be asleep yet, above all if the thread that it woke
/// took its core. So a launch waits for it a little, until the process has used up its naps.
const NAP: Duration = Duration::from_micros(100);
const NAPS_PER_LOOK: u32 = 8;
static NAPS_LEFT: AtomicU32 = AtomicU32::new(32);

#[derive(Clone, Copy)]
struct Waiter {
    peer: &'static Peer,
    span: Sighting,
}

/// What a launching thread remembers.
#[derive(Clone, Copy)]
struct Watch {
    /// Another in a forked child.
    peers: *const Peers,
    waiter: Option<Waiter>,
    next_look_ns: u64,
}

thread_local! {
    static WATCH: Cell<Watch> =
        const { Cell::new(Watch { peers: ptr::null(), waiter: None, next_look_ns: 0 }) };
}

/// The open spans of the only thread besides `own_tid` that is waiting in one.
pub fn sole_waiter(peers: &'static Peers, own_tid: u32) -> Option<Origin> {
    let (mut watch, now) = (WATCH.get(), clock::raw_ns());
    if !ptr::eq(watch.peers, peers) {
        watch = Watch { peers, waiter: None, next_look_ns: 0 };
    }
    let is_still_there = |it: &Waiter| {
        peers.innermost(it.peer).is_some_and(|span| span.origin.key() == it.span.origin.key())
    };
    let moved = watch.waiter.filter(|it| !is_still_there(it));
    if moved.is_none() && now < watch.next_look_ns {
        return watch.waiter.map(|it| it.span.origin);
    }
    // A waiter that has moved on is always followed; if time is short, without asking the others.
    let only = moved.filter(|_| now + SLACK_NS < watch.next_look_ns).map(|it| it.peer);
    let is_asked = |peer: &&Peer| peer.tid() != own_tid && only.is_none_or(|it| ptr::eq(it, *peer));
    unobserved(|| {
        for nap in 0..=NAPS_PER_LOOK {
            let start = clock::raw_ns();
            let seen = look(peers, peers.all().filter(is_asked), watch.waiter);
            let spent = (clock::raw_ns() - start).min(seen.questions.max(1) * LONGEST_QUESTION_NS);
            let due = watch.next_look_ns.max(now.saturating_sub(SLACK_NS));
            watch.next_look_ns = due + if only.is_none() { spent * TIME_PER_LOOK } else { 0 };
            let is_worth_a_nap = seen.waiting == 0 && seen.running == 1 && nap < NAPS_PER_LOOK;
            let take_nap = || NAPS_LEFT.try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
            if !is_worth_a_nap || take_nap().is_err() {
                watch.waiter = seen.waiter.filter(|_| seen.waiting == 1);
                return;
            }
            std::thread::sleep(NAP);
        }
    });
    WATCH.set(watch);
    watch.waiter.map(|it| it.span.origin)
}

/// The threads that are in spans, as far as the second that waits.
#[derive(Default)]
struct Seen {
    waiter: Option<Waiter>,
    waiting: u32,
    running: u32,
    questions: u64,
}

fn look(peers: &Peers, asked: impl Iterator<Item = &'static Peer>, before: Option<Waiter>) -> Seen {
    let mut seen = Seen::default();
    for peer in asked {
        let is_own_code = |span: &Sighting| span.origin.annotated().key() == span.origin.key();
        let Some(span) = peers.innermost(peer).filter(is_own_code) else { continue };
        // A new call of the span that waited last time is taken to be on its way there.
        let is_back = before.is_some_and(|it| {
            ptr::eq(it.peer, peer)
                && it.span.origin.key() == span.origin.key()
                && it.span.start != span.start
        });
        seen.questions += 1;
        match activity(peer.tid()) {
            Activity::Other => {}
            Activity::Running if !is_back => seen.running += 1,
            _ => (seen.waiter, seen.waiting) = (Some(Waiter { peer, span }), seen.waiting + 1),
        }
        if seen.waiting > 1 {
            break;
        }
    }
    seen
}
