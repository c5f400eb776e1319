//! The arrow from a thread that forked to the process that it made.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rocinstr_core::reader::{Cut, Nanos, Process, Run};

use super::schema::event;
use super::tracks::Tracks;

/// Draws this process's end of each such arrow.
pub fn draw(run: &Run, process: &Process, cut: &Cut, tracks: &mut Tracks) {
    let journal = &run.journals[process.index];
    let forks = journal.offspring.iter().map(|fork| ("fork", fork.tid, fork.at, fork.child));
    // Perfetto points an arrow from the earlier end to the later.
    let start = |fork: Nanos| process.start.max(Nanos(fork.0.saturating_add(1)));
    let own = journal.forked_at.map(|at| ("forked", process.info.pid, start(at), process.index));
    let is_inside = |at| cut.from.is_none_or(|from| from <= at) && cut.to.is_none_or(|to| at <= to);
    for (name, tid, at, child) in forks.chain(own).filter(|end| is_inside(end.2)) {
        let thread = tracks.thread(tid, None);
        let arrow = BuildHasherDefault::<DefaultHasher>::default().hash_one(("fork", child));
        tracks.shared.event(&mut tracks.out, at, event::INSTANT, None, |out| {
            out.uint(event::TRACK_UUID, thread);
            out.text(event::NAME, name);
            out.fixed64(event::FLOW_ID, arrow);
        });
    }
}
