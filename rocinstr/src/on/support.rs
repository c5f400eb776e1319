//! What expansions call.

use rocinstr_core::{Value, recorder};

pub use super::chosen::Choice;
pub use super::future::{Call, CleanUp, hand_over, open_task};
pub use super::in_place::in_place;
pub use super::inference::{Output, lend, run};
pub use super::returned::{NoFuture, Returns};
pub use super::span::measure;
pub use inventory::submit;
pub use rocinstr_core::recorder::{counter, is_on, mark};
pub use rocinstr_core::{Name, Site, SiteInfo, SiteKind};
pub use rocinstr_macros::{__rocinstr_inherited, expression};

/// A site named after the function in which the type `Here` is declared.
pub const fn info<Here>(kind: SiteKind, file: &'static str, line: u32) -> SiteInfo {
    SiteInfo { name: Name::Of(std::any::type_name::<Here>), file, line, ..SiteInfo::new(kind, "") }
}

/// Whether a name given at run time is worth working out. If not, `template` is turned off.
#[inline]
pub fn wants_name(template: &'static Site) -> bool {
    if !template.is_off() && recorder::settings().is_none() {
        template.turn_off();
    }
    !template.is_off()
}

/// Checks a bundle in dead code, for a linter.
pub fn is_bundle<B: crate::Component>() {}

/// Gives the span just opened its fields.
#[inline]
pub fn fields(values: &[Value]) {
    recorder::fields(0, values);
}

/// Gives it the bytes that its kernels move.
#[inline]
pub fn bytes(amount: f64) {
    recorder::measure(&recorder::BYTES, amount);
}

/// Gives it the operations that they do.
#[inline]
pub fn flops(amount: f64) {
    recorder::measure(&recorder::FLOPS, amount);
}
