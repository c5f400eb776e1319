//! A lane's stack of open spans. Which they are, and since when, is in the journal too.

use super::heap::Slab;
use super::lane::Lane;
use super::node::Node;
use crate::format::cell::{self, Cell, Slot, stack};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

/// The slots of spans deeper than this are not in the journal.
const MOST_MAPPED: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct Open {
    pub node: &'static Node,
    pub token: u64,
    /// The native stack pointer where it was opened; 0 if there is none, as in an importer.
    pub pointer: usize,
    /// Belongs to the depth, whichever span is there.
    pub slot: &'static Slot,
}

impl Open {
    #[inline(always)]
    pub fn start(&self) -> u64 {
        self.slot[stack::START].load(Relaxed)
    }
}

pub(super) fn slots(cells: &'static [Cell]) -> &'static [Slot] {
    cells.as_flattened().as_chunks().0
}

impl Lane {
    /// The innermost open span, or the root.
    #[inline(always)]
    pub(super) fn innermost(&mut self) -> &mut Open {
        // SAFETY: `depth` rises only where `has_room`, so it is always within the stack.
        unsafe { &mut *self.stack.as_mut_ptr().wrapping_add(self.depth) }
    }

    /// Whether one more span fits.
    #[inline(always)]
    pub(super) fn has_room(&self) -> bool {
        self.depth + 1 < self.stack.len()
    }

    #[inline]
    pub(super) fn make_room(&mut self) -> Option<()> {
        if self.has_room() { Some(()) } else { self.grow_stack() }
    }

    #[cold]
    #[inline(never)]
    fn grow_stack(&mut self) -> Option<()> {
        let (journal, more) = (self.journal, self.stack.len() - 1);
        let mapped = || {
            let cells = 1 + (more * size_of::<Slot>()).div_ceil(size_of::<Cell>());
            let fields = [(stack::BELOW, more as u64)];
            Some(slots(&journal.add_cells((cell::STACK, self.id.0), cells, &fields)?.1[1..]))
        };
        let unmapped = || Some(&*Slab::new(more, |_| [0, 0].map(AtomicU64::new))?.leak());
        let larger =
            Slab::new(1 + 2 * more, |at| self.stack[at.min(more)]).and_then(|mut larger| {
                let slots = (more < MOST_MAPPED).then(mapped).flatten().or_else(unmapped)?;
                larger[1 + more..].iter_mut().zip(slots).for_each(|(open, slot)| open.slot = slot);
                self.show_slots(more, slots);
                Some(larger)
            });
        self.stack = larger.or_else(|| journal.lose_one())?;
        Some(())
    }
}
