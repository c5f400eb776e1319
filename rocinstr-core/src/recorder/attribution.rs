//! Whom a launch belongs to when its thread has no span open.

use std::cell::Cell;
use std::io::{Cursor, Write};

use super::thread::with_lane_if_any;
use super::{inference, relay};
use crate::writer::{Launch, Origin};
use crate::{Site, SiteInfo, SiteKind};

static INFERRED: Site = Site::new(SiteInfo::new(SiteKind::Inferred, "(inferred)"));
static THREAD: Site = Site::new(SiteInfo::new(SiteKind::Thread, "(thread)"));

/// Gives a launch that this thread is making to the spans that a framework has relayed, or else to
/// those that wait for it, or else to the thread's name.
#[inline]
pub fn find_owner(launch: &mut Launch) {
    if !launch.origin_mut().is_annotated() {
        find_other_owner(launch);
    }
}

/// As [`find_owner`], but only where the owner is known for sure. True if a relay spoke for the thread.
pub fn take_relayed(launch: &mut Launch) -> bool {
    let own = launch.origin_mut();
    let relayed = if own.is_annotated() { None } else { relay::sender() };
    relayed.filter(|origin| !origin.is_empty()).inspect(|origin| *own = *origin);
    relayed.is_some()
}

#[inline(never)]
fn find_other_owner(launch: &mut Launch) {
    let is_known = take_relayed(launch);
    // The main thread works for no other, however many are idle in spans.
    let Some(thread) = thread_site(launch.tid).filter(|_| !launch.origin_mut().is_annotated())
    else {
        return;
    };
    let peers = with_lane_if_any(|lane| lane.peers()).flatten().filter(|_| !is_known);
    let (caller, site) = match peers.and_then(|peers| inference::sole_waiter(peers, launch.tid)) {
        Some(waiter) => (waiter, &INFERRED),
        None => (Origin::default(), thread),
    };
    with_lane_if_any(|lane| lane.reassign(launch, caller, site));
}

/// The site that stands for this thread; `None` for the main thread.
pub fn thread_site(tid: u32) -> Option<&'static Site> {
    // With the thread's id, which is another in a forked child.
    thread_local!(static KNOWN: Cell<(u32, Option<&'static Site>)> = const { Cell::new((0, None)) });
    if KNOWN.get().0 != tid {
        let name = || {
            let mut text = Cursor::new([0; 48]);
            with_lane_if_any(|lane| write!(text, "(thread {})", lane.thread_name()))?.ok()?;
            Some(THREAD.named(str::from_utf8(&text.get_ref()[..text.position() as usize]).ok()?))
        };
        KNOWN.set((tid, (tid != std::process::id()).then(name).flatten()));
    }
    KNOWN.get().1
}
