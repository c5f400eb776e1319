//! `tracing` spans that are entered often, late, elsewhere or out of order.

use tracing::{Instrument, field::Empty, info_span};
use tracing_subscriber::prelude::*;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    tracing_subscriber::registry().with(rocinstr::TracingLayer::new()).init();

    let polled = async {
        for _ in 0..3 {
            drop(rocinstr::span!("native"));
            tokio::task::yield_now().await;
        }
    };
    polled.instrument(info_span!("polled")).await;

    let sent = info_span!("sent", early = Empty);
    sent.record("early", -1);
    std::thread::spawn(move || sent.in_scope(|| tracing::warn!(name: "named", n = 2)))
        .join()
        .unwrap();

    drop(info_span!("never entered"));
    let (outer, inner) = (info_span!("outer").entered(), info_span!("inner").entered());
    drop(outer);
    drop(inner);
    info_span!(target: "noisy", "dropped").in_scope(|| tracing::info!(target: "noisy", "dropped"));
}
