//! Memory straight from the system allocator. The program's own allocator may be traced or may
//! count its calls, so the writer never uses it; and running out is an answer, not an abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::errno::Errno;

/// A fixed-length slice that owns its elements.
pub struct Slab<T> {
    first: NonNull<T>,
    length: usize,
}

// SAFETY: a slab owns its elements, as a boxed slice does.
unsafe impl<T: Send> Send for Slab<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Slab<T> {}

impl<T> Slab<T> {
    pub fn new(length: usize, mut element: impl FnMut(usize) -> T) -> Option<Self> {
        let _errno = Errno::save();
        // SAFETY: the layout's size is not zero.
        let first = NonNull::new(unsafe { System.alloc(Self::layout(length)?) })?.cast::<T>();
        for index in 0..length {
            // SAFETY: the allocation has room for `length` elements.
            unsafe { first.add(index).write(element(index)) };
        }
        Some(Self { first, length })
    }

    fn layout(length: usize) -> Option<Layout> {
        Layout::array::<T>(length.max(1)).ok().filter(|layout| layout.size() > 0)
    }

    pub fn leak(self) -> &'static mut [T] {
        let slab = std::mem::ManuallyDrop::new(self);
        // SAFETY: the elements are initialised, and nothing will free or reach them again.
        unsafe { std::slice::from_raw_parts_mut(slab.first.as_ptr(), slab.length) }
    }
}

impl<T> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the elements are initialised and live as long as the slab.
        unsafe { &*std::ptr::slice_from_raw_parts(self.first.as_ptr(), self.length) }
    }
}

impl<T> DerefMut for Slab<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the slab is borrowed exclusively.
        unsafe { &mut *std::ptr::slice_from_raw_parts_mut(self.first.as_ptr(), self.length) }
    }
}

impl<T> Drop for Slab<T> {
    fn drop(&mut self) {
        let Some(layout) = Self::layout(self.length) else { return };
        // SAFETY: the elements are initialised and ours; `new` allocated with this layout.
        unsafe {
            std::ptr::drop_in_place::<[T]>(&mut **self);
            System.dealloc(self.first.as_ptr().cast(), layout);
        }
    }
}

/// An array that grows to hold whatever index is set. Only those may be read.
pub struct Growing<T>(Option<Slab<T>>);

impl<T: Copy> Growing<T> {
    pub const EMPTY: Self = Self(None);

    /// `None` if there is no memory.
    pub fn set(&mut self, index: usize, value: T) -> Option<()> {
        if index >= self.len() {
            let element = |at| self.get(at).copied().unwrap_or(value);
            self.0 = Some(Slab::new(2 * index + 8, element)?);
        }
        self[index] = value;
        Some(())
    }
}

impl<T> Deref for Growing<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().unwrap_or_default()
    }
}

impl<T> DerefMut for Growing<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.as_deref_mut().unwrap_or_default()
    }
}

/// Memory for one value, taken before steps that could not be undone if there were none.
pub struct Room<T>(Slab<MaybeUninit<T>>);

impl<T> Room<T> {
    pub fn new() -> Option<Self> {
        Slab::new(1, |_| MaybeUninit::uninit()).map(Self)
    }

    pub fn leak(self, value: T) -> &'static mut T {
        self.0.leak()[0].write(value)
    }
}

pub fn leak<T>(value: T) -> Option<&'static mut T> {
    Some(Room::new()?.leak(value))
}

/// # Safety
/// `value` came from [`leak`], and is not used again.
#[cfg_attr(all(loom, test), allow(dead_code))]
pub unsafe fn free<T>(value: *mut T) {
    drop(NonNull::new(value).map(|first| Slab { first, length: 1 }));
}

#[cfg_attr(all(loom, test), allow(dead_code))]
pub fn leak_str(text: &str) -> Option<&'static str> {
    std::str::from_utf8(Slab::new(text.len(), |index| text.as_bytes()[index])?.leak()).ok()
}
