//! The host's side of a driver call, however it is heard of: its span, and its change to memory.

use std::cell::Cell;
use std::ptr;
use std::sync::OnceLock;

use rocinstr_core::recorder::{self, Frame};
use rocinstr_core::{Site, SiteInfo, SiteKind};

use super::allocations;
use super::calls::{Role, Shown, role, role_of};
use super::subscriber::{CALL_IDS, Call};

const fn call_site(kind: SiteKind) -> Site {
    Site::new(SiteInfo { category: "cuda", ..SiteInfo::new(kind, "CUDA call") })
}

static WAIT: Site = call_site(SiteKind::Wait);
static API: Site = call_site(SiteKind::Api);

thread_local! {
    /// The span of the call in flight, and that call's id.
    static SPAN: Cell<Option<(Frame, u32)>> = const { Cell::new(None) };
}

pub(crate) fn is_part_of(name: &str) -> bool {
    let Role { change, shown, .. } = role(name);
    change.is_some() || shown.is_some()
}

pub(crate) fn enter(call: &Call, records_allocations: bool) {
    let Role { change, shown, .. } = role_of(call);
    if change.is_some() && records_allocations {
        allocations::enter(call);
    }
    if let Some(shown) = shown.filter(|_| SPAN.get().is_none()) {
        SPAN.set(recorder::enter(site_of(call, shown)).map(|frame| (frame, call.id)));
    }
}

/// Looked up by name once for each function.
fn site_of(call: &Call, shown: Shown) -> &'static Site {
    static SITES: [OnceLock<&Site>; CALL_IDS] = [const { OnceLock::new() }; _];
    let known = &SITES[call.id as usize];
    known.get().copied().unwrap_or_else(|| {
        let template = if shown == Shown::Wait { &WAIT } else { &API };
        // With no recorder yet it is the template, which is not to be kept.
        let site = template.named(call.name);
        if ptr::eq(site, template) { site } else { known.get_or_init(|| site) }
    })
}

pub(crate) fn exit(call: &Call, records_allocations: bool) {
    if let Some((frame, _)) = SPAN.get().filter(|&(_, id)| id == call.id) {
        SPAN.set(None);
        recorder::leave(frame);
    }
    if let Some(change) = role_of(call).change.filter(|_| records_allocations) {
        allocations::exit(call, change);
    }
}
