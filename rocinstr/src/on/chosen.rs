//! The bundle that `ROCINSTR_BUNDLE` adds to every span.

use super::components::{
    Allocations, ContextSwitches, CpuClock, CpuUtil, PageFaults, PeakRss, WallClock,
};
use rocinstr_core::format::Lost;
use rocinstr_core::{Component, Site, recorder, settings};
use std::alloc::{GlobalAlloc, Layout, System};
use std::any::TypeId;
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SETTING: &str = "ROCINSTR_BUNDLE";

/// A component that the setting can name.
pub struct Choice {
    /// The type's path, as written.
    path: &'static str,
    id: TypeId,
    start: fn(&'static Site, Chosen) -> Chosen,
}

inventory::collect!(Choice);

impl Choice {
    /// For `register_component!`.
    pub const fn of<C: Component>(path: &'static str) -> Self {
        Self { path, id: TypeId::of::<C>(), start: Link::<C>::start }
    }

    fn name(&self) -> &'static str {
        self.path.rsplit(':').next().unwrap_or_default().trim()
    }

    /// `cpu_clock` and `cpu-clock` name `CpuClock` too.
    fn is_named(&self, name: &str) -> bool {
        let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
        letters(self.name()) == letters(name)
    }
}

macro_rules! built_in {
    ($($component:ident),*) => { &[$(Choice::of::<$component>(stringify!($component))),*] };
}

/// Those that have a bit in [`CHOSEN`].
fn choices() -> impl Iterator<Item = &'static Choice> {
    static BUILT_IN: &[Choice] =
        built_in![WallClock, PeakRss, PageFaults, ContextSwitches, CpuUtil, CpuClock, Allocations];
    BUILT_IN.iter().chain(inventory::iter::<Choice>).take(63)
}

const UNDECIDED: u64 = u64::MAX;
/// A bit for each of [`choices`]. Threads that race to decide it get the same answer.
static CHOSEN: AtomicU64 = AtomicU64::new(UNDECIDED);

#[cold]
fn decide() -> u64 {
    let text = settings::text(SETTING).unwrap_or_default();
    let (mut chosen, mut unknown) = (0, Vec::new());
    for name in settings::words(&text).filter(|name| settings::parse_switch(name) != Some(false)) {
        match choices().position(|choice| choice.is_named(name)) {
            Some(index) => chosen |= 1 << index,
            None => unknown.push(name),
        }
    }
    if CHOSEN.swap(chosen, Relaxed) == UNDECIDED && !unknown.is_empty() {
        let known = choices().map(Choice::name).collect::<Vec<_>>().join(", ");
        recorder::say(format_args!(
            "{SETTING}: leaving out {unknown:?}; the components are {known}"
        ));
    }
    chosen
}

thread_local! {
    /// Set while chosen components run. Spans inside them get none, or they would never end.
    static BUSY: Cell<bool> = const { Cell::new(false) };
}

struct Busy(bool);

impl Busy {
    fn begin() -> Self {
        Self(BUSY.replace(true))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.set(self.0);
    }
}

/// The running components of one span, latest first: null, or a link. The pointer is the type that
/// ties a guard to its thread, so sending one is a single error.
pub struct Chosen(*const ());

/// Stops and frees the link that it heads, and gives the rest of the list.
#[repr(transparent)]
struct Stop(unsafe fn(NonNull<Stop>) -> Chosen);

impl Chosen {
    /// False once the setting is known to choose none.
    #[inline(always)]
    pub fn may_be_any() -> bool {
        CHOSEN.load(Relaxed) != 0
    }

    /// Starts those that the annotation's own bundle `B` does not have.
    #[inline]
    pub fn start<B: Component>(site: &'static Site) -> Self {
        if Self::may_be_any() { Self::start_some(site, B::includes) } else { Self(ptr::null()) }
    }

    fn start_some(site: &'static Site, is_running: fn(TypeId) -> bool) -> Self {
        let nested = Busy::begin();
        let chosen = match CHOSEN.load(Relaxed) {
            _ if nested.0 => 0,
            UNDECIDED => decide(),
            chosen => chosen,
        };
        let wanted = choices().enumerate().take_while(|(index, _)| chosen >> index != 0);
        let wanted =
            wanted.filter(|(index, choice)| chosen >> index & 1 == 1 && !is_running(choice.id));
        wanted.fold(Self(ptr::null()), |earlier, (_, choice)| (choice.start)(site, earlier))
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.is_null()
    }

    pub fn stop(mut self) {
        if self.is_empty() {
            return;
        }
        let _busy = Busy::begin();
        while let Some(link) = NonNull::new(self.0.cast::<Stop>().cast_mut()) {
            // SAFETY: the list owns the link, which was made with this function at its head.
            self = unsafe { (link.as_ref().0)(link) };
        }
    }
}

/// It lives in the system's heap: the program's allocator may be traced, or be what is measured.
#[repr(C)]
struct Link<C> {
    stop: Stop,
    earlier: Chosen,
    component: C,
}

impl<C: Component> Link<C> {
    fn start(site: &'static Site, earlier: Chosen) -> Chosen {
        // SAFETY: a link holds two pointers, so its size is not zero.
        let Some(link) = NonNull::new(unsafe { System.alloc(Layout::new::<Self>()) }) else {
            recorder::lose_to_memory(Lost::ComponentWithoutMemory);
            return earlier;
        };
        // SAFETY: the block is new, and has this type's layout.
        unsafe {
            link.cast().write(Self { stop: Stop(Self::stop), earlier, component: C::start(site) })
        };
        Chosen(link.as_ptr().cast())
    }

    /// # Safety
    /// `link` comes from this type's `start`, and is not used again.
    unsafe fn stop(link: NonNull<Stop>) -> Chosen {
        // SAFETY: `stop` is the first field, and the caller gives up the block.
        let Self { earlier, component, .. } = unsafe {
            let owned = link.cast::<Self>().read();
            System.dealloc(link.as_ptr().cast(), Layout::new::<Self>());
            owned
        };
        component.stop();
        earlier
    }
}
