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

    let twice = info_span!("twice", between = Empty);
    twice.in_scope(|| ());
    twice.record("between", true).in_scope(|| ());

    let sent = info_span!("sent", early = Empty);
    sent.record("early", -1);
    std::thread::spawn(move || sent.in_scope(|| tracing::warn!(name: "named", n = 2)))
        .join()
        .unwrap();

    // More at once than the layer has quick slots for, every other one never entered.
    let many: Vec<_> = (0..2000).map(|_| info_span!("many")).collect();
    many.iter().step_by(2).for_each(|span| (0..2).for_each(|_| span.in_scope(|| ())));
    drop(many);
    let (outer, inner) = (info_span!("outer").entered(), info_span!("inner").entered());
    drop(outer);
    let inner = inner.exit();
    let later = info_span!("later").entered();
    let again = inner.enter();
    drop(later);
    drop(again);
    info_span!(target: "noisy", "dropped").in_scope(|| tracing::info!(target: "noisy", "dropped"));
}
