//! The native stack of each launch, with no frame pointers and no symbols.
//!
//! A stack is unwound in full only the first time. That shows where each return address lies, so
//! a later launch reads those few words and follows them through a tree to the same stack.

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
/// Past this many steps, 56 bytes each, a new stack is unwound in full every time.
const MOST_STEPS: usize = 1 << 19;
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

/// Where reading `word` after `previous` leads. The first step has no `previous`, and its word is
/// the stack pointer's depth.
struct Step {
    previous: Option<&'static Step>,
    word: usize,
    next: Next,
}

#[derive(Clone, Copy)]
enum Next {
    /// The return address at this depth below the top of the stack.
    Read(usize),
    Done(&'static Native),
}

impl Step {
    fn is(&self, previous: Option<&Step>, word: usize) -> bool {
        self.word == word && self.previous.map(ptr::from_ref) == previous.map(ptr::from_ref)
    }
}

/// The stacks that one journal knows.
pub struct LaunchStacks {
    journal: &'static Journal,
    steps: Registry<Step>,
    natives: Registry<Native>,
    stacks: Registry<LaunchStack>,
    /// Each executable's or library's load address, and its definition.
    images: Registry<(usize, Id)>,
    step_count: AtomicUsize,
    stack_count: AtomicUsize,
}

impl LaunchStacks {
    /// `None` if there is no memory.
    pub fn new(journal: &'static Journal) -> Option<Self> {
        Some(Self {
            journal,
            steps: Registry::new(MOST_STEPS / 8)?,
            natives: Registry::new(MOST_STACKS / 8)?,
            stacks: Registry::new(MOST_STACKS / 8)?,
            images: Registry::new(64)?,
            step_count: 0.into(),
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
        let (mut previous, mut word, mut hash) = (None, top - pointer, 0);
        loop {
            hash = FxBuildHasher.hash_one((hash, word));
            let step = self.steps.get(hash, |step| step.is(previous, word))?;
            match step.next {
                Next::Done(native) => return Some(native),
                Next::Read(depth) => word = read_stack(pointer, top, depth)?,
            }
            previous = Some(step);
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

    /// Adds the steps that lead to a stack, if each return address ends its callee's frame, as on
    /// x86-64. A frame whose size varies, by `alloca`, is recalled only at its first size.
    fn remember(
        &self,
        native: &'static Native,
        ends: &[usize],
        pointer: usize,
        top: usize,
    ) -> Option<()> {
        let depth = |end: &usize| top.checked_sub(end.checked_sub(WORD)?);
        let is_there = |(call, end): (&usize, &usize)| {
            depth(end).and_then(|depth| read_stack(pointer, top, depth)) == Some(call + 1)
        };
        if self.step_count.load(Relaxed) >= MOST_STEPS || !native.0.iter().zip(ends).all(is_there) {
            return None;
        }
        let words = [top - pointer].into_iter().chain(native.0.iter().map(|call| call + 1));
        let nexts = ends.iter().filter_map(depth).map(Next::Read).chain([Next::Done(native)]);
        let (mut previous, mut hash) = (None, 0u64);
        for (word, next) in words.zip(nexts) {
            hash = FxBuildHasher.hash_one((hash, word));
            let make = || {
                self.step_count.fetch_add(1, Relaxed);
                Some(Step { previous, word, next })
            };
            let step = self.steps.get_or_insert(hash, |step| step.is(previous, word), make)?;
            if !matches!((step.next, next), (Next::Read(known), Next::Read(own)) if known == own) {
                break;
            }
            previous = Some(step);
        }
        Some(())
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
