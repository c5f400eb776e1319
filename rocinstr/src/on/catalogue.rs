//! Every site in the program, hit or not.
//!
//! Expansions put their `static` in one section, and the linker lays those end to end. That costs
//! nothing at start-up and no code per site.

use rocinstr_core::{Site, SiteInfo, SiteKind};

/// The section's name, which `rocinstr-macros` spells the same way, after a prefix.
macro_rules! section {
    ($prefix:literal) => {
        concat!(
            $prefix,
            "rocinstr_sites_",
            env!("CARGO_PKG_VERSION_MAJOR"),
            "_",
            env!("CARGO_PKG_VERSION_MINOR")
        )
    };
}

/// Makes the section exist in a program with no annotations.
#[unsafe(link_section = section!(""))]
static PLACEHOLDER: Site = Site::new(SiteInfo::new(SiteKind::Span, ""));

unsafe extern "C" {
    #[link_name = section!("__start_")]
    static START: [u8; 0];
    #[link_name = section!("__stop_")]
    static STOP: [u8; 0];
}

/// The sites of this executable or shared library. The linker may have dropped those of code that
/// nothing refers to.
pub fn sites() -> impl Iterator<Item = &'static Site> {
    let (start, stop) = ((&raw const START).addr(), (&raw const STOP).addr());
    let first = std::ptr::with_exposed_provenance::<Site>(start);
    // SAFETY: the linker puts the two symbols at the ends of the section. It holds only statics of
    // type `Site`, whose size is a multiple of their alignment, so there are no gaps.
    let sites = unsafe { std::slice::from_raw_parts(first, (stop - start) / size_of::<Site>()) };
    let placeholder = std::hint::black_box(&PLACEHOLDER);
    sites.iter().filter(move |site| !std::ptr::eq(*site, placeholder))
}
