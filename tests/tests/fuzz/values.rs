//! The values of a well-formed file, a few of them wild.

use fastrand::Rng;
use rocinstr_core::format::Id;
use rocinstr_core::{Site, SiteInfo, SiteKind};

use crate::harness::{edge, odd_text};

/// Gives the usual value, or one time in `one_in` a wild one.
pub struct Values<'a> {
    pub random: &'a mut Rng,
    pub one_in: u32,
}

impl Values<'_> {
    pub fn or<T>(&mut self, usual: T, wild: impl FnOnce(&mut Rng) -> T) -> T {
        if self.random.u32(..self.one_in) == 0 { wild(self.random) } else { usual }
    }

    pub fn number(&mut self, usual: u64) -> u64 {
        self.or(usual, edge)
    }

    pub fn small(&mut self, usual: u32) -> u32 {
        self.number(usual.into()) as u32
    }

    pub fn id(&mut self, usual: Id) -> Id {
        Id(self.small(usual.0))
    }

    pub fn text(&mut self, usual: &str) -> String {
        self.or(usual.into(), odd_text)
    }

    pub fn site(&mut self, kind: SiteKind, name: &str, category: &'static str) -> &'static Site {
        let info = SiteInfo::new(kind, self.text(name).leak());
        Box::leak(Box::new(Site::new(SiteInfo { category, fields: &["n", "text"], ..info })))
    }
}
