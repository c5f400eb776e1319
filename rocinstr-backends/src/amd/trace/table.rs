//! Puts our wrappers into the runtime's tables, and takes them out again.

use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::functions::{Domain, FUNCTIONS, Function};
use super::held;
use crate::amd::sys::{ApiTable, TableVersion};
use crate::process::Error;
use crate::process::library::file_of;

/// AMD's table did not only grow at its end. These went into its middle, each group with the
/// number of slots that the table then had: in ROCm 5.5, and in 5.6.
const INSERTED: [(usize, &[&str]); 2] = [
    (51, &["hsa_amd_spm_acquire", "hsa_amd_spm_release", "hsa_amd_spm_set_dest_buffer"]),
    (55, &["hsa_amd_memory_async_copy_on_engine", "hsa_amd_memory_copy_engine_status"]),
];
/// The newest layouts known: of the root table, and of those it points to.
const NEWEST_ROOT: u32 = 3;
const NEWEST_PART: u32 = 2;
/// The slots of the core and AMD tables in ROCm 5.2.
const FEWEST_CORE: usize = 125;
const FEWEST_AMD: usize = 48;

/// The slots of a runtime's tables, each with the function that it is for.
pub(super) struct Slots {
    slots: Vec<(&'static Function, &'static AtomicPtr<c_void>)>,
    /// Whether the runtime is older than ROCm 6.
    pub before_rocm_6: bool,
    /// Whether its core or AMD table has slots past the last one that we know.
    pub has_more: bool,
    /// The address of the root table.
    pub root: usize,
}

/// The tables of the runtime that is hooked.
pub(super) static HOOKED: Mutex<Option<Slots>> = Mutex::new(None);

/// That runtime's `HsaApiTable`.
pub(super) fn root() -> Option<*mut c_void> {
    held(HOOKED.lock()).as_ref().map(|slots| slots.root as *mut c_void)
}

/// Takes back the slots that a library has written to since.
pub(super) fn rehook() {
    if let Some(slots) = &*held(HOOKED.lock()) {
        slots.hook();
    }
}

/// What a wrapper of ours passes its calls to. Any other address is its own answer.
#[cfg(feature = "rocprofiler")]
pub(super) fn without_hooks(address: *mut c_void) -> *mut c_void {
    let ours =
        FUNCTIONS.iter().find(|function| function.wrapper.load(Ordering::Acquire) == address);
    ours.map_or(address, |function| function.next.load(Ordering::Acquire))
}

/// What our wrapper of the named function passes its calls to.
pub(super) fn below(name: &str) -> Option<*mut c_void> {
    let function = FUNCTIONS.iter().find(|function| function.site.name() == name)?;
    Some(function.next.load(Ordering::Acquire))
}

/// The functions in a table of `slots` slots, in order.
pub(super) fn layout(domain: Domain, slots: usize) -> impl Iterator<Item = &'static Function> {
    let absent = move |name| INSERTED.iter().any(|it| slots < it.0 && it.1.contains(&name));
    FUNCTIONS.iter().filter(move |it| it.domain == domain && !absent(it.site.name())).take(slots)
}

impl Slots {
    /// Reads the tables' sizes and versions, and refuses a layout that is not known.
    ///
    /// # Safety
    /// `root` is an `HsaApiTable` that outlives the result.
    pub unsafe fn find(root: *const ApiTable) -> Result<Self, Error> {
        // SAFETY: every release's table starts with its version.
        let version = unsafe { *root.cast::<TableVersion>() };
        if !(1..=NEWEST_ROOT).contains(&version.major_id)
            || (version.minor_id as usize) < size_of::<ApiTable>()
        {
            return Err(Error::Missing(format!("its API table has version {}", version.major_id)));
        }
        // SAFETY: the table is at least this large.
        let root = unsafe { &*root };
        let (mut slots, mut has_more) = (Vec::new(), false);
        for (domain, table, fewest) in [
            (Domain::Core, root.core_, FEWEST_CORE),
            (Domain::Amd, root.amd_ext_, FEWEST_AMD),
            (Domain::Image, root.image_ext_, 0),
        ] {
            // SAFETY: the root points to tables that start with their versions, or to none.
            let known =
                unsafe { table.as_ref() }.filter(|it| (1..=NEWEST_PART).contains(&it.major_id));
            let bytes = known.map_or(0, |it| it.minor_id as usize);
            let count = bytes.saturating_sub(size_of::<TableVersion>()) / size_of::<usize>();
            if count < fewest {
                return Err(Error::Missing(format!(
                    "its {domain:?} table is of a size or version not known"
                )));
            }
            has_more |= domain != Domain::Image && layout(domain, count).count() < count;
            let first = table.wrapping_add(1).cast::<*mut c_void>();
            for (index, function) in layout(domain, count).enumerate() {
                // SAFETY: the slot is within the size that the table states.
                slots.push((function, unsafe { AtomicPtr::from_ptr(first.add(index)) }));
            }
        }
        let root = std::ptr::from_ref(root).expose_provenance();
        Ok(Self { slots, before_rocm_6: version.major_id == 1, has_more, root })
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    fn function(&self, name: &str) -> Option<&'static Function> {
        self.slots.iter().map(|slot| slot.0).find(|function| function.site.name() == name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.function(name).is_some()
    }

    /// Whether another tool took this function's slot before we did.
    pub fn is_taken(&self, name: &str) -> bool {
        let owner = |function: &Function| file_of(function.next.load(Ordering::Acquire));
        self.function(name).is_some_and(|function| owner(function) != file_of(self.root as _))
    }

    /// Remembers what is in each slot, so that `original` can call it.
    pub fn save(&self) {
        for (function, slot) in &self.slots {
            let present = slot.load(Ordering::Acquire);
            if present != function.wrapper.load(Ordering::Acquire) {
                function.next.store(present, Ordering::Release);
            }
        }
    }

    pub fn hook(&self) {
        for (function, slot) in &self.slots {
            if !function.next.load(Ordering::Acquire).is_null() {
                slot.store(function.wrapper.load(Ordering::Acquire), Ordering::Release);
            }
        }
    }

    /// Puts back what was there, except where a later tool has taken the slot and calls us.
    pub fn unhook(&self) {
        for (function, slot) in &self.slots {
            let (ours, next) =
                (function.wrapper.load(Ordering::Acquire), function.next.load(Ordering::Acquire));
            let _ = slot.compare_exchange(ours, next, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNTOUCHED: usize = 0xdead;

    /// A table that states `slots` slots, with room for more behind it.
    fn part(major: u32, slots: usize) -> Vec<usize> {
        let mut words = vec![UNTOUCHED; 300];
        words[0] = major as usize | (16 + 8 * slots) << 32;
        words
    }

    fn find(major: u32, core: &mut [usize], amd: &mut [usize]) -> Result<Slots, Error> {
        let none = std::ptr::null_mut();
        let root = ApiTable {
            version: TableVersion { major_id: major, minor_id: 48, step_id: 0, reserved: 0 },
            core_: core.as_mut_ptr().cast(),
            amd_ext_: amd.as_mut_ptr().cast(),
            finalizer_ext_: none,
            image_ext_: none,
        };
        // SAFETY: the tests keep the parts for as long as the result.
        unsafe { Slots::find(&root) }
    }

    #[test]
    fn only_stated_and_known_slots_are_touched_and_all_are_restored() {
        for (stated, known) in [(48, 48), (51, 51), (55, 55), (71, 71), (91, 91), (95, 91)] {
            let (mut core, mut amd) = (part(2, 125), part(2, stated));
            let slots = find(3, &mut core, &mut amd).unwrap();
            assert_eq!(slots.has_more, stated > known);
            crate::amd::trace::wrappers::publish();
            slots.save();
            slots.hook();
            let changed: Vec<_> = (2..300).filter(|&word| amd[word] != UNTOUCHED).collect();
            assert_eq!(changed, (2..2 + known).collect::<Vec<_>>());
            let later_tool = 0xbeef;
            slots.slots[7].1.store(later_tool as *mut c_void, Ordering::Relaxed);
            slots.unhook();
            assert_eq!(amd, part(2, stated));
            assert_eq!((core[2 + 6], core[2 + 7]), (UNTOUCHED, later_tool));
        }
    }

    #[test]
    fn unknown_layouts_are_refused() {
        assert!(find(4, &mut part(2, 125), &mut part(2, 74)).is_err());
        assert!(find(3, &mut part(2, 125), &mut part(3, 74)).is_err());
        assert!(find(1, &mut part(1, 125), &mut part(1, 40)).is_err());
    }

    #[test]
    fn slots_move_where_releases_inserted_functions() {
        let slot = |slots, name| layout(Domain::Amd, slots).position(|it| it.site.name() == name);
        let sizes = [48, 51, 55, 74];
        assert_eq!(
            sizes.map(|it| slot(it, "hsa_amd_queue_cu_get_mask").unwrap()),
            [47, 50, 52, 52]
        );
        assert_eq!(
            sizes.map(|it| slot(it, "hsa_amd_queue_intercept_create").unwrap()),
            [35, 35, 37, 37]
        );
    }
}
