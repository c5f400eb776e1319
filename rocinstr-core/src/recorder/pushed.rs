//! The open ranges of an interface that pushes and pops, where Rust would hold a guard.

use crate::format::Lost;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::{Ordering, compiler_fence};

use smallvec::SmallVec;

/// How far from the top a range is looked for. A program whose pops never match grows the stack
/// without end, and must not slow down as it does.
const MOST_SEARCHED: usize = 1024;

/// The open ranges, outermost first.
pub type Ranges<T> = SmallVec<[T; 16]>;

/// A stack for a `const` thread-local. It has no destructor, so it still works in a thread's last
/// destructors and in exit handlers; it holds memory only from when it is deep until it is empty.
pub struct Pushed<T> {
    ranges: RefCell<ManuallyDrop<Ranges<T>>>,
    /// How many more are open above those, since there was no memory for the first of them.
    unkept: Cell<usize>,
}

impl<T> Pushed<T> {
    /// An empty stack.
    #[allow(clippy::new_without_default, reason = "it is only made in constants")]
    pub const fn new() -> Self {
        Self {
            ranges: RefCell::new(ManuallyDrop::new(SmallVec::new_const())),
            unkept: Cell::new(0),
        }
    }

    /// Runs `work` on the stack. `None` inside another such call, as from a signal handler.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut Ranges<T>) -> R) -> Option<R> {
        let mut ranges = self.ranges.try_borrow_mut().ok()?;
        compiler_fence(Ordering::SeqCst);
        let result = work(&mut ranges);
        if ranges.spilled() && ranges.is_empty() {
            ranges.shrink_to_fit();
        }
        compiler_fence(Ordering::SeqCst);
        Some(result)
    }

    /// Pushes what `begin` gives, or with no memory counts the range as lost and returns false.
    /// `None` as for [`Pushed::with`].
    #[inline(always)]
    pub fn push(&self, begin: impl FnOnce() -> T) -> Option<bool> {
        self.with(|ranges| {
            let has_room = ranges.len() < ranges.capacity() || self.grow(ranges);
            has_room.then(|| ranges.push(begin())).is_some()
        })
    }

    #[cold]
    fn grow(&self, ranges: &mut Ranges<T>) -> bool {
        let grown = self.unkept.get() == 0 && super::unobserved(|| ranges.try_reserve(1).is_ok());
        if !grown {
            self.unkept.update(|count| count + 1);
            super::lose_to_memory(Lost::RangeWithoutMemory);
        }
        grown
    }

    /// Ends the innermost range if [`Pushed::push`] could not keep it. Ask before each pop.
    #[inline(always)]
    pub fn pop_unkept(&self) -> bool {
        self.unkept.get().checked_sub(1).map(|fewer| self.unkept.set(fewer)).is_some()
    }

    /// Removes the innermost range that `is` accepts.
    #[inline]
    pub fn take(ranges: &mut Ranges<T>, is: impl Fn(&T) -> bool) -> Option<T> {
        let above = ranges.iter().rev().take(MOST_SEARCHED).position(is)?;
        Some(ranges.remove(ranges.len() - 1 - above))
    }
}
