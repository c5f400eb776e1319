//! True GPU time per Rust function, at the cost of reading the clock.
