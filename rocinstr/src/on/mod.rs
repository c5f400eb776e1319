//! With a back end: the annotations' calls into the recorder. `off` has a twin of each public item.

mod c_lending;
mod c_recording;
pub mod catalogue;
mod chosen;
pub mod components;
mod future;
mod in_place;
mod inference;
mod lifecycle;
mod resources;
mod returned;
mod span;
pub mod support;
pub mod whole_process;

pub use c_lending::c_calls;
pub use future::in_context;
pub use lifecycle::save_recent;
pub use rocinstr_backends::outside as device;
pub use rocinstr_core::recorder::{Frame, Origin, leave};
pub use rocinstr_macros::{profile_kernel, trace};
pub use span::OpenSpan;

pub fn set(name: &str, value: &std::ffi::OsStr) -> Result<(), String> {
    use rocinstr_core::recorder::{self, unobserved};
    recorder::set(name, value).map_err(|error| unobserved(move || error.to_string()))
}

/// Adds to a formatted field, as far as the journal keeps it. With no memory, it counts the field as
/// lost and returns false.
#[inline]
pub fn append(text: &mut String, more: &str) -> bool {
    use rocinstr_core::format::Lost;
    use rocinstr_core::recorder::{lose_to_memory, unobserved};
    /// Enough for most fields in one allocation.
    const LEAST_ROOM: usize = 64;
    let more = &more
        [..more.ceil_char_boundary(rocinstr_core::Value::KEPT_BYTES.saturating_sub(text.len()))];
    let is_full = text.capacity() - text.len() < more.len();
    if is_full && unobserved(|| text.try_reserve(more.len().max(LEAST_ROOM))).is_err() {
        lose_to_memory(Lost::FieldWithoutMemory);
        return false;
    }
    text.push_str(more);
    true
}
