//! Our spans around a library that marks its own work with NVTX.
//!
//! `cargo xtask run -p rocinstr-examples --bin markers --features markers` reports both. Under
//! `nsys profile` or `ncu --nvtx`, the tool shows both.

use rocinstr::trace;

/// Knows nothing of rocinstr.
mod library {
    pub fn sort(keys: &mut [u32]) {
        nvtx::range_push!("library::sort");
        keys.sort_unstable();
        nvtx::range_pop!();
    }
}

#[trace]
fn median(count: u32) -> u32 {
    let mut keys: Vec<_> = (0..count).map(|key| key.wrapping_mul(2_654_435_761) % 1001).collect();
    library::sort(&mut keys);
    keys[keys.len() / 2]
}

fn main() {
    for count in [10_000, 100_000] {
        println!("{}", median(count));
    }
}
