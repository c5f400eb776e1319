//! What calls bring about. Each event is a mark in the journal, and a callback.

use rocinstr_core::{Site, SiteInfo, SiteKind};

use super::api;
use super::callback::Operation;

pub(super) struct Event {
    pub site: Site,
    pub recorded_by_default: bool,
}

macro_rules! events {
    ($count:literal: $($constant:ident = $name:literal, $default:literal, [$($field:ident),*];)*) => {
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($constant),* }

        $(pub(super) const $constant: Operation =
            Operation(api::COUNT as u16 + Index::$constant as u16);)*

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
