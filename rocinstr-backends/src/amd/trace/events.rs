//! What calls bring about, and the numbers that these events share with the functions. Each event
//! is a mark in the journal, and a callback.

use rocinstr_core::{Site, SiteInfo, SiteKind};

use super::functions::{COUNT, Domain, FUNCTIONS};

pub(super) struct Event {
    pub site: Site,
    pub recorded_by_default: bool,
}

macro_rules! events {
    ($count:literal: $($constant:ident = $name:literal, $default:literal, [$($field:ident),*];)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($constant),* }

        $(pub(super) const $constant: Operation =
            Operation(COUNT as u16 + Index::$constant as u16);)*

        pub(super) static EVENTS: [Event; $count] = [$(Event {
            site: Site::new(SiteInfo {
                category: "hsa",
                fields: &[$(stringify!($field)),*],
                ..SiteInfo::new(SiteKind::Mark, $name)
            }),
            recorded_by_default: $default,
        }),*];
    };
}

// Those that are off by default repeat what device records say, or come by the thousand.
events! { 9:
    ALLOCATE = "hsa.allocate", true, [address, size, agent, segment, flags, is_code];
    FREE = "hsa.free", true, [address, size, agent, segment, flags, is_code];
    ASSIGN = "hsa.assign", true, [address, agent, is_gpu];
    COPY = "hsa.copy", false, [dst, src, size, is_async];
    SUBMIT = "hsa.submit", false, [packet, packet_type, kernel, queue, index, agent];
    KERNEL_LOAD = "hsa.kernel_load", false, [name, kernel_object];
    KERNEL_UNLOAD = "hsa.kernel_unload", false, [name, kernel_object];
    CODE_OBJECT_LOAD = "hsa.code_object_load", true, [uri, base, size, delta, agent];
    CODE_OBJECT_UNLOAD = "hsa.code_object_unload", true, [uri, base, size, delta, agent];
}

impl Domain {
    /// Every operation of the domain.
    pub fn operations(self) -> impl Iterator<Item = Operation> {
        Operation::all().filter(move |operation| operation.domain() == self)
    }
}

/// A function of the API, or a kind of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operation(pub(super) u16);

impl Operation {
    pub(super) const COUNT: usize = COUNT + EVENTS.len();

    /// Every operation, in the order of their ids.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).map(Self)
    }

    /// The operation with this C name, or this event name.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|operation| operation.name() == name)
    }

    /// The operation with this id.
    pub fn from_id(id: u32) -> Option<Self> {
        Self::all().nth(id as usize)
    }

    /// A small number that is the same on every release of ROCm, but not of rocinstr.
    pub fn id(self) -> u32 {
        self.0.into()
    }

    /// The function's C name, or the event's name.
    pub fn name(self) -> &'static str {
        self.site().name()
    }

    /// The group it is in.
    pub fn domain(self) -> Domain {
        FUNCTIONS.get(usize::from(self.0)).map_or(Domain::Event, |function| function.domain)
    }

    #[inline]
    pub(super) fn site(self) -> &'static Site {
        let index = usize::from(self.0);
        FUNCTIONS.get(index).map_or_else(|| &EVENTS[index - COUNT].site, |function| &function.site)
    }
}
