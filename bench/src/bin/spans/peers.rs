//! Other tracers, each set up as its documentation suggests for speed.

use std::pin::pin;
use std::task::{Context, Waker};

use fastrace::collector::{Config, Reporter, SpanContext, SpanRecord};
use perfetto_sdk::producer::{Backends, Producer, ProducerInitArgsBuilder};
use perfetto_sdk::tracing_session::TracingSession;
use perfetto_sdk::track_event::TrackEvent;
use tracing_subscriber::layer::SubscriberExt;
use tracy_client::Client;

use crate::{Case, SPANS, floors, named, repeat};

pub const TRACY: &str = "peer: tracy-client";
pub const VALUES: &str = "peer: tracy-client, two values";
pub const TEXT: &str = "peer: tracy-client, 30 letters";
pub const DEBUG: &str = "peer: tracy-client, text by `Debug`";
pub const NAME: &str = "peer: tracy-client, run-time name";
pub const LONG_NAMES: &str = "peer: tracy-client, names of 200 bytes";
pub const PLOT: &str = "peer: tracy-client, plot";
pub const MESSAGE: &str = "peer: tracy-client, message";
pub const FUTURE: &str = "peer: fastrace, `async fn`";

fn tracy_span(_: u64) {
    let _span = tracy_client::span!("span", 0);
}

fn tracy_values(index: u64) {
    let span = tracy_client::span!("span", 0);
    span.emit_value(index);
    span.emit_value(index % 2);
}

fn tracy_text(text: &str) {
    tracy_client::span!("span", 0).emit_text(text);
}

fn tracy_named(name: &str) {
    let _span = Client::running().unwrap().span_alloc(Some(name), "", "", 0, 0);
}

/// With no viewer attached, Tracy keeps the spans in memory. It listens on loopback only.
fn with_tracy(timed: &mut dyn FnMut()) {
    let _client = Client::start();
    timed();
}

#[fastrace::trace]
fn fastrace_span(_: u64) {}

#[fastrace::trace(enter_on_poll = true)]
async fn fastrace_future() {}

fn fastrace_poll(_: u64) {
    let _ = pin!(fastrace_future()).poll(&mut Context::from_waker(Waker::noop()));
}

/// Local spans, the fastest kind; a root holds at most 10,240 of them.
fn fastrace_spans(count: u64, span: fn(u64)) {
    for _ in 0..count / 10_000 {
        let root = fastrace::Span::root("root", SpanContext::random());
        let _parent = root.set_local_parent();
        repeat(10_000, span);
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
    let tracy = |name, work| peer(name, work, with_tracy, SPANS / 4);
    let fastrace = |name, work| peer(name, work, with_fastrace, SPANS / 4);
    let instant = |case| Case { floor: (floors::ONE_READ, None), ..case };
    let plain = Case { spans: SPANS, ..tracy(TRACY, |n| repeat(n, tracy_span)) };
    let floor = (floors::TWO_THREADS, None);
    vec![
        plain,
        Case { name: "peer: tracy-client, 2 threads", threads: 2, floor, ..plain },
        tracy(VALUES, |n| repeat(n, tracy_values)),
        tracy(TEXT, |n| named(n, 1, 30, tracy_text)),
        tracy(DEBUG, |n| repeat(n, |index| tracy_text(&format!("{:?}", [index, 768])))),
        tracy(NAME, |n| named(n, 16, 12, tracy_named)),
        tracy(LONG_NAMES, |n| named(n, 10_000, 200, tracy_named)),
        instant(tracy(PLOT, |n| repeat(n, |index| tracy_client::plot!("index", index as f64)))),
        instant(tracy(MESSAGE, |n| repeat(n, |_| Client::running().unwrap().message("mark", 0)))),
        fastrace("peer: fastrace", |n| fastrace_spans(n, fastrace_span)),
        fastrace(FUTURE, |n| fastrace_spans(n, fastrace_poll)),
        peer("peer: Perfetto SDK", |n| repeat(n, perfetto_span), with_perfetto, SPANS / 10),
        peer("peer: tracing-chrome", |n| repeat(n, tracing_span), with_tracing_chrome, SPANS / 40),
    ]
}
