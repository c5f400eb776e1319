//! The native stack of each launch, with no frame pointers and no symbols.
//!
//! A stack is unwound in full only the first time. That shows where each return address lies, so
//! a later launch compares those few words with a known stack's. Where one differs, a table gives
//! the known stack that has that word there, and the comparing goes on with its callers.

use std::borrow::Cow;
use std::cell::Cell;
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::ops::ControlFlow;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustc_hash::FxBuildHasher;

use super::heap::Slab;
use super::native::{self, ThreadStack};
use super::{Journal, Launch, Registry};
use crate::errno::Errno;
use crate::format::{Definition, Id, Lost};
use crate::os::find_loaded;

/// Callers beyond this many are left out.
const MOST_FRAMES: usize = 256;
const MOST_STACKS: usize = 1 << 15;
/// Past this many known return addresses, a new stack is unwound in full every time.
const MOST_SLOTS: usize = 1 << 21;
const WORD: usize = size_of::<usize>();

/// A native stack together with the spans that were open. It stands for the innermost of those in
/// a launch's record.
pub struct LaunchStack {
    pub(super) journal: &'static Journal,
    pub(super) id: Id,
    native: &'static Native,
    node: Id,
}

impl std::fmt::Debug for LaunchStack {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.fmt(f)
    }
}

/// The address of each frame's call, innermost first.
struct Native(&'static [usize]);

/// A return address, and its depth below the top of the stack.
#[derive(Clone, Copy)]
struct Slot {
    depth: usize,
    word: usize,
}

/// Where a stack parts from those known before it.
#[derive(Clone, Copy, PartialEq, Hash)]
struct Fork {
    /// The address of the route that it leaves; 0 at the start.
    from: usize,
    /// The index of the slot there that differs.
    at: usize,
    /// What is in that slot. At the start, the stack pointer's depth.
    word: usize,
}

impl Fork {
    fn start(pointer: usize, top: usize) -> Self {
        Self { from: 0, at: 0, word: top - pointer }
    }
}

/// The rest of a stack, from its fork outwards.
struct Route {
    fork: Fork,
    slots: &'static [Slot],
    native: &'static Native,
}

impl Route {
    /// Where the running stack leaves this route, if it does.
    #[inline(always)]
    fn parting(&self, pointer: usize, top: usize) -> Option<Fork> {
        self.slots.iter().enumerate().find_map(|(at, slot)| {
            let word = read_stack(pointer, top, slot.depth).unwrap_or(0);
            (word != slot.word).then(|| Fork { from: ptr::from_ref(self).addr(), at, word })
        })
    }
}

/// The stacks that one journal knows.
pub struct LaunchStacks {
    journal: &'static Journal,
    routes: Registry<Route>,
    natives: Registry<Native>,
    stacks: Registry<LaunchStack>,
    /// Each executable's or library's load address, and its definition.
    images: Registry<(usize, Id)>,
    slot_count: AtomicUsize,
    stack_count: AtomicUsize,
}

impl LaunchStacks {
    /// `None` if there is no memory.
    pub fn new(journal: &'static Journal) -> Option<Self> {
        Some(Self {
            journal,
            routes: Registry::new(MOST_STACKS / 2)?,
            natives: Registry::new(MOST_STACKS / 8)?,
            stacks: Registry::new(MOST_STACKS / 8)?,
            images: Registry::new(64)?,
            slot_count: 0.into(),
            stack_count: 0.into(),
        })
    }

    /// Gives a launch that the calling thread is making its stack.
    pub fn attach(&self, launch: &mut Launch) {
        self.give(launch, self.current());
    }

    /// Keeps a launch's native stack, now that its spans have changed.
    pub fn follow_spans(&self, launch: &mut Launch) {
        if let Some(stack) = launch.stack.take() {
            self.give(launch, Some(stack.native));
        }
    }

    fn give(&self, launch: &mut Launch, native: Option<&'static Native>) {
        let node = launch.record().node;
        launch.stack = native.and_then(|native| {
            let hash = FxBuildHasher.hash_one((ptr::from_ref(native), node));
            let is = |it: &LaunchStack| ptr::eq(it.native, native) && it.node == node;
            self.stacks.get_or_insert(hash, is, || self.define(native, node))
        });
        if launch.stack.is_none() {
            self.journal.lose(Lost::LaunchStack, 1);
        }
    }

    #[inline(never)]
    fn current(&self) -> Option<&'static Native> {
        let pointer = native::stack_pointer();
        let top = top_of_stack(pointer);
        top.and_then(|top| self.recall(pointer, top)).or_else(|| self.unwind(pointer, top))
    }

    fn recall(&self, pointer: usize, top: usize) -> Option<&'static Native> {
        let mut fork = Fork::start(pointer, top);
        loop {
            let route = self.routes.get(FxBuildHasher.hash_one(fork), |it| it.fork == fork)?;
            match route.parting(pointer, top) {
                Some(next) => fork = next,
                None => return Some(route.native),
            }
        }
    }

    #[cold]
    fn unwind(&self, pointer: usize, top: Option<usize>) -> Option<&'static Native> {
        let (mut calls, mut ends) =
            (Slab::new(MOST_FRAMES, |_| 0)?, Slab::new(MOST_FRAMES, |_| 0)?);
        let mut count = 0;
        native::any_frame(&mut |end_of_callee, call| {
            // The outermost frame returns to 0.
            if end_of_callee > pointer && call != usize::MAX {
                (calls[count], ends[count]) = (call, end_of_callee);
                count += 1;
            }
            if count < MOST_FRAMES { ControlFlow::Continue(()) } else { ControlFlow::Break(true) }
        });
        let (calls, ends) = (&calls[..count], &ends[..count]);
        let make = || {
            let has_room = self.stack_count.load(Relaxed) < MOST_STACKS;
            Some(Native(has_room.then(|| Slab::new(count, |index| calls[index]))??.leak()))
        };
        let hash = FxBuildHasher.hash_one(calls);
        let native = self.natives.get_or_insert(hash, |it| it.0 == calls, make)?;
        top.and_then(|top| self.remember(native, ends, pointer, top));
        Some(native)
    }

    /// Adds the route that leads to a stack, if each return address ends its callee's frame, as on
    /// x86-64. A frame whose size varies, by `alloca`, is recalled only at its first size.
    fn remember(
        &self,
        native: &'static Native,
        ends: &[usize],
        pointer: usize,
        top: usize,
    ) -> Option<()> {
        let slot = |level: usize| Slot {
            depth: top.wrapping_sub(ends[level]).wrapping_add(WORD),
            word: native.0[level] + 1,
        };
        let is_there = |Slot { depth, word }| read_stack(pointer, top, depth) == Some(word);
        if self.slot_count.load(Relaxed) >= MOST_SLOTS || !(0..ends.len()).map(slot).all(is_there) {
            return None;
        }
        let (mut fork, mut level) = (Fork::start(pointer, top), 0);
        loop {
            let make = || {
                let slots = Slab::new(ends.len() - level, |index| slot(level + index))?.leak();
                self.slot_count.fetch_add(slots.len(), Relaxed);
                Some(Route { fork, slots, native })
            };
            let hash = FxBuildHasher.hash_one(fork);
            let route = self.routes.get_or_insert(hash, |it| it.fork == fork, make)?;
            fork = route.parting(pointer, top)?;
            level += fork.at;
            // The word that differs must be a return address of this stack too.
            if level >= ends.len() || slot(level).depth != route.slots[fork.at].depth {
                return None;
            }
            level += 1;
        }
    }

    #[cold]
    fn define(&self, native: &'static Native, node: Id) -> Option<LaunchStack> {
        if self.stack_count.fetch_add(1, Relaxed) >= MOST_STACKS {
            return None;
        }
        let _errno = Errno::save();
        let frames =
            Slab::new(native.0.len(), |index| self.locate(native.0[index]).unwrap_or_default())?;
        let id = self
            .journal
            .define(&Definition::LaunchStack { node, frames: Cow::Borrowed(&frames) })?;
        Some(LaunchStack { journal: self.journal, id, native, node })
    }

    /// The image that holds some code, and the code's address in that file.
    fn locate(&self, address: usize) -> Option<(Id, u64)> {
        let (bias, name) =
            find_loaded(|it| it.holds(address).then(|| (it.bias(), it.path().as_ptr())))?;
        let define = || {
            let mut path = Slab::new(libc::PATH_MAX as usize, |_| 0u8)?;
            // SAFETY: the object stays loaded while its code is on our stack, and with it its name;
            // `path` has the room that `realpath` asks for.
            let is_found = unsafe {
                let name = if *name == 0 { c"/proc/self/exe".as_ptr() } else { name };
                !libc::realpath(name, path.as_mut_ptr().cast()).is_null()
            };
            let path = CStr::from_bytes_until_nul(&path).ok().filter(|_| is_found)?;
            Some((bias, self.journal.define(&Definition::Image(path.to_bytes().into()))?))
        };
        let hash = FxBuildHasher.hash_one(bias);
        let (_, image) = self.images.get_or_insert(hash, |(known, _)| *known == bias, define)?;
        Some((*image, address.wrapping_sub(bias) as u64))
    }
}

/// The top of the thread's stack, unless it is running on another, such as a coroutine's.
fn top_of_stack(pointer: usize) -> Option<usize> {
    thread_local!(static BOUNDS: Cell<Option<(usize, usize)>> = const { Cell::new(None) });
    let (bottom, top) = BOUNDS.get().unwrap_or_else(|| {
        let bounds = ThreadStack::current().bounds().unwrap_or_default();
        BOUNDS.set(Some(bounds));
        bounds
    });
    (bottom..top).contains(&pointer).then_some(top)
}

/// The word that far below `top`, if that is in a caller's frame.
#[inline(always)]
fn read_stack(pointer: usize, top: usize, depth: usize) -> Option<usize> {
    let is_inside = (WORD..=top - pointer).contains(&depth) && (top - depth).is_multiple_of(WORD);
    // SAFETY: the stack is mapped from its pointer to its top, and the word is aligned.
    is_inside.then(|| unsafe { ptr::with_exposed_provenance::<usize>(top - depth).read_volatile() })
}

#[cfg(all(test, not(loom), target_arch = "x86_64"))]
mod tests {
    use std::hint::black_box;

    use super::*;
    use crate::writer::Options;

    /// Each bit of `turns` chooses between two calls whose frames have one size.
    #[inline(never)]
    fn descend(turns: u32, visit: &mut dyn FnMut()) {
        match turns {
            1 => visit(),
            _ if turns.is_multiple_of(2) => left(turns / 2, visit),
            _ => right(turns / 2, visit),
        }
        black_box(());
    }

    #[inline(never)]
    fn left(turns: u32, visit: &mut dyn FnMut()) {
        descend(turns, visit);
        black_box(1);
    }

    #[inline(never)]
    fn right(turns: u32, visit: &mut dyn FnMut()) {
        descend(turns, visit);
        black_box(2);
    }

    #[test]
    fn every_stack_is_recalled_as_it_was_unwound() {
        let file = tempfile::tempfile().unwrap();
        let journal = Journal::create(file, Default::default(), Options::default()).unwrap();
        let stacks = LaunchStacks::new(journal).unwrap();
        let mut order = Vec::from_iter(1..128);
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        for (index, turns) in order.repeat(2).into_iter().enumerate() {
            descend(turns, &mut || {
                let pointer = native::stack_pointer();
                let top = top_of_stack(pointer).unwrap();
                let recalled = stacks.recall(pointer, top).map(ptr::from_ref);
                let unwound = stacks.unwind(pointer, Some(top)).map(ptr::from_ref);
                assert_eq!(recalled, unwound.filter(|_| index >= order.len()), "{turns:b}");
            });
        }
    }
}
