//! Sites whose names are known only at run time.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use crate::format::Lost;
use crate::writer::{Registry, leak_str};
use crate::{Name, Site, SiteInfo};

/// Each distinct name stays in memory and in the journal, so their count is bounded.
const MOST_NAMES: usize = 1 << 16;
pub(super) const LONGEST_NAME: usize = 1024;
/// What spans are called once the names have run out.
const OVERFLOW: &str = "(too many names)";

static COUNT: AtomicUsize = AtomicUsize::new(0);

#[repr(C)]
pub(super) struct Named {
    // What a look-up reads is side by side.
    pub template: &'static Site,
    pub name: &'static str,
    pub site: Site,
}

impl Site {
    /// The site that is like this one but has the name given, of which 1,024 bytes are kept.
    /// After 65,536 distinct names, new ones are counted and share one name.
    #[inline]
    #[doc(hidden)]
    pub fn named(&'static self, name: &str) -> &'static Site {
        if self.is_off() { self } else { self.find_named(name).map_or(self, |named| &named.site) }
    }

    pub(super) fn find_named(&'static self, name: &str) -> Option<&'static Named> {
        let session = super::thread::session_for(Some(self))?;
        let name = &name[..name.floor_char_boundary(LONGEST_NAME)];
        intern(self, name, MOST_NAMES).or_else(|| {
            match COUNT.load(Ordering::Relaxed) {
                MOST_NAMES.. => session.journal.lose(Lost::TooManyNames, 1),
                _ => session.journal.lose_to_memory(Lost::NameWithoutMemory),
            }
            intern(self, OVERFLOW, usize::MAX)
        })
    }
}

/// The site of this name, if it has been made.
pub(super) fn known(template: &'static Site, name: &str) -> Option<&'static Named> {
    let (hash, is) = key(template, name);
    registry()?.get(hash, is)
}

pub(super) fn are_half_taken() -> bool {
    COUNT.load(Ordering::Relaxed) >= MOST_NAMES / 2
}

#[inline(always)]
fn key(template: &'static Site, name: &str) -> (u64, impl Fn(&Named) -> bool) {
    let hash = rustc_hash::FxBuildHasher.hash_one((std::ptr::from_ref(template).addr(), name));
    (hash, move |named: &Named| std::ptr::eq(named.template, template) && named.name == name)
}

fn intern(template: &'static Site, name: &str, limit: usize) -> Option<&'static Named> {
    let (hash, is) = key(template, name);
    let make = || {
        if COUNT.load(Ordering::Relaxed) >= limit {
            return None;
        }
        let name = leak_str(name)?;
        let info = SiteInfo { name: Name::Text(name), ..*template.info() };
        COUNT.fetch_add(1, Ordering::Relaxed);
        Some(Named { template, name, site: Site::new(info) })
    };
    registry()?.get_or_insert(hash, is, make)
}

fn registry() -> Option<&'static Registry<Named>> {
    static NAMES: AtomicPtr<Registry<Named>> = AtomicPtr::new(std::ptr::null_mut());
    Registry::shared(&NAMES, MOST_NAMES / 4)
}
