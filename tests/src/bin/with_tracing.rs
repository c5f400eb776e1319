//! `tracing` spans that are entered often, late, elsewhere or out of order.

use std::thread::{self, sleep};
use std::time::Duration;
use tracing::{Dispatch, Instrument, dispatcher, field::Empty, info_span, instrument};
use tracing_log::log;
use tracing_subscriber::prelude::*;

const PAUSE: Duration = Duration::from_millis(10);

fn dispatcher() -> Dispatch {
    tracing_subscriber::registry().with(rocinstr::TracingLayer::new()).into()
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    dispatcher().init();
    match std::env::args().nth(1).as_deref() {
        None => entries().await,
        Some("names") => names(),
        Some("polls") => polls().await,
        Some("strays") => strays(),
        Some("dispatchers") => dispatchers(),
        Some(other) => panic!("no program {other}"),
    }
}

mod cache {
    #[tracing::instrument]
    pub fn get() {}
}

mod database {
    #[tracing::instrument(target = "with_tracing::cache")]
    pub fn get() {}
}

fn names() {
    info_span!("get").in_scope(|| (cache::get(), database::get()));
    for (level, target) in
        [(log::Level::Warn, "disk"), (log::Level::Info, "disk"), (log::Level::Warn, "noisy")]
    {
        let mut record = log::Record::builder();
        record.level(level).target(target);
        tracing_log::format_trace(&record.args(format_args!("is full")).build()).unwrap();
    }
}

/// Works in its second poll. Its span outlives it.
#[instrument]
async fn serve() -> tracing::Span {
    tokio::task::yield_now().await;
    sleep(PAUSE);
    info_span!("child")
}

async fn polls() {
    let tasks = [(); 3].map(|()| tokio::spawn(serve()));
    for task in tasks {
        // Never closed, and so neither is its parent.
        std::mem::forget(task.await.unwrap());
    }
    let moved = info_span!("moved");
    thread::scope(|scope| drop(scope.spawn(|| moved.in_scope(|| ()))));
    sleep(PAUSE);
    moved.in_scope(|| ());
}

/// Guards are dropped on other threads than their own: one goes on recording, and one ends.
fn strays() {
    let held = info_span!("held");
    let guard = held.enter();
    thread::scope(|scope| drop(scope.spawn(move || drop(guard))));
    info_span!("after").in_scope(|| ());

    let idle = info_span!("idle");
    let (send, receive) = std::sync::mpsc::channel();
    let done = std::sync::Barrier::new(2);
    thread::scope(|scope| {
        let enters = scope.spawn(|| (send.send(idle.enter()).is_ok(), done.wait()));
        drop(receive.recv());
        sleep(PAUSE);
        info_span!("idle is over").in_scope(|| done.wait());
        enters.join().unwrap();
    });
}

/// Both give their first span the same id.
fn dispatchers() {
    let first = dispatcher::with_default(&dispatcher(), || info_span!("first"));
    let second = dispatcher::with_default(&dispatcher(), || info_span!("second"));
    assert_eq!(first.id(), second.id());
    let (first, _second) = (first.enter(), second.enter());
    drop(first);
    drop(rocinstr::span!("inside"));
}

async fn entries() {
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
