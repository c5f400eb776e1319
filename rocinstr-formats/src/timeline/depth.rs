//! Folding the calls that nest deeper than Perfetto can hold.
//!
//! Past 512 levels on a track it drops a slice's start but not its end, which then ends an outer
//! slice too early.

use rocinstr_core::reader::Thread;

/// The levels of spans that are kept. Marks and launches take a level too, so this is a little under 512.
pub const DEEPEST: usize = 500;

/// What a trace says of the calls that it lacks.
pub fn remark() -> String {
    format!("folded: calls more than {DEEPEST} levels deep")
}

/// The argument of a slice that stands for deeper ones too: how many.
pub const ARGUMENT: &str = "folded_calls";

/// Follows how deep each thread of a process is.
#[derive(Default)]
pub struct Depths {
    /// By [`Thread::lane`].
    lanes: Vec<Lane>,
    /// The slices left out so far.
    pub folded: u64,
}

#[derive(Clone, Copy, Default)]
struct Lane {
    depth: usize,
    /// The slices left out of the deepest one that is kept.
    folded: u64,
}

impl Depths {
    pub fn add_thread(&mut self, thread: &Thread) {
        self.lanes.resize(self.lanes.len().max(thread.lane + 1), Lane::default());
    }

    /// A slice begins; whether it is kept.
    #[inline]
    pub fn begin(&mut self, thread: &Thread) -> bool {
        self.lanes.get_mut(thread.lane).is_none_or(|lane| {
            lane.depth += 1;
            lane.depth <= DEEPEST
        })
    }

    /// A slice ends. If it is kept, how many were folded into it.
    #[inline]
    pub fn end(&mut self, thread: &Thread) -> Option<u64> {
        let Some(lane) = self.lanes.get_mut(thread.lane) else { return Some(0) };
        lane.depth = lane.depth.saturating_sub(1);
        if lane.depth < DEEPEST {
            return Some(std::mem::take(&mut lane.folded));
        }
        lane.folded += 1;
        self.folded += 1;
        None
    }
}
