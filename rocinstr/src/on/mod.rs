//! With a back end: the annotations' calls into the recorder. `off` has a twin of each public item.

pub mod catalogue;
mod future;
mod span;
pub mod support;

pub use future::in_context;
pub use rocinstr_core::recorder::{Frame, Origin, leave};
pub use rocinstr_macros::{profile_kernel, trace};
pub use span::OpenSpan;
