//! A span that goes to a live Perfetto session, beside the SDK's own. Each session is in process,
//! into a ring of 64 MiB.

use perfetto_sdk::tracing_session::TracingSession;
use perfetto_sdk::track_event::TrackEvent;
use rocinstr_bench::{interleaved, measure, median, rank, this_program, thread_cpu_ns};

const SPANS: u32 = 1_000_000;
const ROUNDS: usize = 5;

perfetto_sdk::track_event_categories! {
    pub mod perfetto_te_ns { ("bench", "Spans", []), }
}

#[rocinstr::trace(name = "span", category = "bench")]
#[inline(never)]
fn ours() {}

#[inline(never)]
fn theirs() {
    perfetto_sdk::scoped_track_event!("bench", "span");
}

/// A name, the data source of its session, and the span.
type Case = (&'static str, Option<&'static str>, fn());

const CASES: [Case; 3] = [
    ("peer: Perfetto SDK", Some("track_event"), theirs),
    ("rocinstr, in a session", Some("rocinstr"), ours),
    ("rocinstr, no session", None, ours),
];

fn main() {
    if let Some((_, source, span)) =
        std::env::args().nth(1).and_then(|name| CASES.into_iter().find(|case| case.0 == name))
    {
        return print!("{}", time(source, span));
    }
    let results = interleaved(&CASES, ROUNDS, |(name, ..)| {
        let out = tempfile::tempdir().unwrap();
        let mut command = this_program(out.path());
        let child =
            measure(command.arg(name).env("PERFETTO_PRODUCER_SOCK_NAME", out.path().join("none")));
        (child.stdout.parse::<f64>().unwrap(), child.cpu.as_nanos() as f64 / f64::from(SPANS))
    });
    let thread_ns = |case: usize| median(results[case].iter().map(|round| round.0));
    rank("a span in a live Perfetto session", thread_ns(1) / thread_ns(0), "Perfetto SDK", None);
    println!("{:26}{:>16}{:>20}", "", "thread CPU, ns", "process CPU, ns");
    for ((name, ..), rounds) in CASES.iter().zip(results) {
        let (thread, process): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
        println!("{name:26}{:16.1}{:20.1}", median(thread), median(process));
    }
}

fn time(source: Option<&str>, span: fn()) -> f64 {
    TrackEvent::init();
    perfetto_te_ns::register().unwrap();
    let session = source.map(|name| {
        // `buffers { size_kb: 65536 }
        //  data_sources { config { name: NAME track_event_config { enabled_categories: "*" } } }`
        let length = name.len() as u8;
        let heads = [0x12, length + 10, 0x0a, length + 8, 0x0a, length];
        let config =
            [b"\x0a\x04\x08\x80\x80\x04", &heads, name.as_bytes(), b"\x8a\x07\x03\x12\x01*"];
        let mut session = TracingSession::in_process().unwrap();
        session.setup(&config.concat());
        session.start_blocking();
        assert_eq!(perfetto_sdk::track_event_category_enabled!("bench"), name == "track_event");
        session
    });
    let start = thread_cpu_ns();
    (0..SPANS).for_each(|_| span());
    let ns = (thread_cpu_ns() - start) / f64::from(SPANS);
    session.into_iter().for_each(|mut session| session.stop_blocking());
    // Dropping is cheaper than writing.
    let journal = rocinstr_core::recorder::journal_path().map(rocinstr_core::reader::Run::open);
    assert!(
        journal.is_none_or(|run| run.unwrap().processes().all(|it| it.unwrap().losses.is_empty()))
    );
    ns
}
