//! The open ranges of an interface that pushes and pops, where Rust would hold a guard.

use std::cell::RefCell;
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
pub struct Pushed<T>(RefCell<ManuallyDrop<Ranges<T>>>);

impl<T> Pushed<T> {
    /// An empty stack.
    #[allow(clippy::new_without_default, reason = "it is only made in constants")]
    pub const fn new() -> Self {
        Self(RefCell::new(ManuallyDrop::new(SmallVec::new_const())))
    }

    /// Runs `work` on the stack. `None` inside another such call, as from a signal handler.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut Ranges<T>) -> R) -> Option<R> {
        let mut ranges = self.0.try_borrow_mut().ok()?;
        compiler_fence(Ordering::SeqCst);
        let result = work(&mut ranges);
        if ranges.spilled() && ranges.is_empty() {
            ranges.shrink_to_fit();
        }
        compiler_fence(Ordering::SeqCst);
        Some(result)
    }

    /// Removes the innermost range that `is` accepts.
    #[inline]
    pub fn take(ranges: &mut Ranges<T>, is: impl Fn(&T) -> bool) -> Option<T> {
        let above = ranges.iter().rev().take(MOST_SEARCHED).position(is)?;
        Some(ranges.remove(ranges.len() - 1 - above))
    }
}
