//! Rust calls C, which calls back. As a shared library, it is a plug-in with its own copy of
//! rocinstr.

use rocinstr::trace;
// Gives the C code its `rocinstr_*` functions.
use rocinstr_capi as _;

unsafe extern "C" {
    safe fn bisect(f: extern "C" fn(f64) -> f64, low: f64, high: f64) -> f64;
}

#[trace(name = "parabola")]
extern "C" fn parabola(x: f64) -> f64 {
    x * x - 2.0
}

/// The square root of two.
#[trace(name = "solve")]
#[unsafe(no_mangle)]
pub extern "C" fn solve() -> f64 {
    bisect(parabola, 0.0, 2.0)
}
