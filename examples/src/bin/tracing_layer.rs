//! A program that is already instrumented with `tracing`, and adds one layer.
//!
//! ```sh
//! cargo xtask run -p rocinstr-examples --bin tracing_layer --features tracing
//! ```

use tracing::{Span, field::Empty, info, instrument};
use tracing_subscriber::prelude::*;

#[instrument(fields(tokens = Empty))]
fn serve(request: u32, user: &str) {
    let tokens: u32 = (0..3).map(decode).sum();
    Span::current().record("tokens", tokens);
    info!(tokens, "served {user}");
}

#[instrument]
fn decode(step: u32) -> u32 {
    attention();
    step + 1
}

/// The two kinds of span nest, and kernels launched here belong to both.
#[rocinstr::profile_kernel]
fn attention() {}

fn main() {
    tracing_subscriber::registry().with(rocinstr::TracingLayer::new()).init();
    serve(1, "first");
    serve(2, "second");
}
