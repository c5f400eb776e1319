//! Other tracers, each set up as its documentation suggests for speed.

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use perfetto_sdk::producer::{Backends, Producer, ProducerInitArgsBuilder};
use perfetto_sdk::tracing_session::TracingSession;
use perfetto_sdk::track_event::TrackEvent;
use tracing_subscriber::layer::SubscriberExt;

use crate::ours::repeat;
use crate::{Case, SPANS};

fn tracy_span(_: u64) {
    let _span = tracy_client::span!("span", 0);
}

/// With no viewer attached, Tracy keeps the spans in memory. It listens on loopback only.
fn with_tracy(timed: &mut dyn FnMut()) {
    let _client = tracy_client::Client::start();
    timed();
}

#[fastrace::trace]
fn fastrace_span(_: u64) {}

/// Local spans, the fastest kind; a root holds at most 10,240 of them.
fn fastrace_spans(count: u64) {
    for _ in 0..count / 10_000 {
        let root = fastrace::Span::root("root", SpanContext::random());
        let _parent = root.set_local_parent();
        repeat(10_000, fastrace_span);
    }
}

fn with_fastrace(timed: &mut dyn FnMut()) {
    struct Discard;
    impl Reporter for Discard {
        fn report(&mut self, _: Vec<SpanRecord>) {}
    }
    fastrace::set_reporter(Discard, Config::default());
    timed();
    fastrace::flush();
}

#[tracing::instrument(skip_all)]
fn tracing_span(_: u64) {}

fn with_tracing_chrome(timed: &mut dyn FnMut()) {
    let file = std::path::Path::new(&std::env::var_os("ROCINSTR_OUT").unwrap()).join("trace.json");
    let (layer, _flushes) = tracing_chrome::ChromeLayerBuilder::new().file(file).build();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer)).unwrap();
    timed();
}

perfetto_sdk::track_event_categories! {
    pub mod perfetto_te_ns { ("bench", "Spans", []), }
}

fn perfetto_span(_: u64) {
    perfetto_sdk::scoped_track_event!("bench", "span");
}

/// An in-process session, into a ring of 64 MiB in memory.
fn with_perfetto(timed: &mut dyn FnMut()) {
    // `buffers { size_kb: 65536 } data_sources { config { name: "track_event"
    // track_event_config { enabled_categories: "*" } } }`
    const CONFIG: &[u8] =
        b"\x0a\x04\x08\x80\x80\x04\x12\x15\x0a\x13\x0a\x0btrack_event\x8a\x07\x03\x12\x01*";
    Producer::init(ProducerInitArgsBuilder::new().backends(Backends::IN_PROCESS).build());
    TrackEvent::init();
    perfetto_te_ns::register().unwrap();
    let mut session = TracingSession::in_process().unwrap();
    session.setup(CONFIG);
    session.start_blocking();
    assert!(perfetto_sdk::track_event_category_enabled!("bench"));
    timed();
    session.stop_blocking();
}

pub fn cases() -> Vec<Case> {
    let peer = |name, work, around, spans| Case { around, spans, ..Case::new(name, work) };
    let tracy = peer("peer: tracy-client", |count| repeat(count, tracy_span), with_tracy, SPANS);
    // The slow ones make fewer spans, which their cost per span does not depend on.
    vec![
        tracy,
        Case { name: "peer: tracy-client, 2 threads", threads: 2, ..tracy },
        peer("peer: fastrace, output discarded", fastrace_spans, with_fastrace, SPANS / 4),
        peer("peer: Perfetto SDK", |count| repeat(count, perfetto_span), with_perfetto, SPANS / 10),
        peer("peer: tracing-chrome", |n| repeat(n, tracing_span), with_tracing_chrome, SPANS / 40),
    ]
}
