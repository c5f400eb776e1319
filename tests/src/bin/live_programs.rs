//! Programs that run Perfetto sessions on themselves. Each leaves `NAME.pftrace` for each session.

use std::ffi::c_void;
use std::sync::{Barrier, mpsc};
use std::{env, fs, thread};

use perfetto_sdk::tracing_session::TracingSession;
use rocinstr::{counter, kernel, mark, span, trace};
use rocinstr_backends::amd::hip::Hip;

/// A protobuf field of under 128 bytes.
fn field(key: &[u8], body: &[u8]) -> Vec<u8> {
    [key, &[u8::try_from(body.len()).unwrap()], body].concat()
}

/// `patterns` are categories to enable, or with `-` to disable.
fn start(patterns: &[&str]) -> TracingSession {
    let pattern = |text: &&str| match text.strip_prefix('-') {
        Some(name) => field(b"\x0a", name.as_bytes()),
        None => field(b"\x12", text.as_bytes()),
    };
    let categories: Vec<_> = patterns.iter().flat_map(pattern).collect();
    let source = [field(b"\x0a", b"rocinstr"), field(b"\x8a\x07", &categories)].concat();
    let buffer_of_16_mib = field(b"\x0a", b"\x08\x80\x80\x01");
    let mut session = TracingSession::in_process().unwrap();
    session.setup(&[buffer_of_16_mib, field(b"\x12", &field(b"\x0a", &source))].concat());
    session.start_blocking();
    session
}

fn stop(mut session: TracingSession, name: &str) {
    session.stop_blocking();
    let (send, pieces) = mpsc::channel();
    session.read_trace_blocking(move |piece, _| send.send(piece.to_vec()).unwrap());
    fs::write(format!("{name}.pftrace"), pieces.try_iter().flatten().collect::<Vec<_>>()).unwrap();
}

#[trace(name = "plain")]
fn plain() {}

#[trace(name = "disk", category = "io.disk", fields(path = "a\"b"))]
fn disk() {
    plain();
}

#[trace(name = "net", category = "io.net", fields(port = 80))]
fn net() {}

fn each_kind() {
    disk();
    net();
    counter!("depth", 3);
    mark!("checkpoint", fields(step = 7));
    mark!("filtered");
}

fn categories() {
    let patterns: [&[&str]; 4] =
        [&[], &["-*", "io.*"], &["-io.*", "io.net", "*"], &["-*", "io.*", "-io.net"]];
    let sessions = patterns.map(start);
    each_kind();
    sessions.into_iter().enumerate().for_each(|(index, session)| stop(session, &index.to_string()));
    let later = start(&["-default"]);
    each_kind();
    stop(later, "later");
}

fn edges() {
    let before = span!("before");
    let session = start(&[]);
    let (first, second) = (span!("first"), span!("second"));
    drop(before);
    drop(first);
    plain();
    drop(second);
    rocinstr_tests::in_child(|| drop(span!("child")));
    let _open = span!("open at the stop");
    stop(session, "edges");
}

/// Four that end and one that stays, none of which flushes.
fn threads() {
    extern "C" fn after_the_sdks_destructor(_: *mut c_void) {
        drop(span!("last"));
    }
    let mut key = 0;
    // SAFETY: `key` is valid for writes.
    unsafe { libc::pthread_key_create(&mut key, Some(after_the_sdks_destructor)) };
    let (session, parked) = (start(&[]), Barrier::new(2));
    let work = move || {
        (0..500).for_each(|_| plain());
        // SAFETY: the key exists, and its destructor ignores the value.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    };
    let workers =
        [(); 4].map(|()| thread::Builder::new().name("worker".into()).spawn(work).unwrap());
    workers.into_iter().for_each(|worker| worker.join().unwrap());
    thread::scope(|scope| {
        scope.spawn(|| (net(), parked.wait(), parked.wait()));
        parked.wait();
        stop(session, "threads");
        parked.wait();
    });
}

fn hip() {
    let hip = Hip::open().unwrap();
    let image = fs::read(env::var_os("KERNELS").unwrap()).unwrap();
    let streams = [(); 2].map(|()| hip.stream(0).unwrap());
    let [spin] = hip.load(image.leak(), ["spin"]).unwrap();
    let launch = |stream: usize| {
        // SAFETY: the kernel takes one number, and touches no memory.
        unsafe { hip.launch(spin, streams[stream], (1, 1), 5_000_000) }.unwrap();
    };
    let synchronize = hip.symbol("hipDeviceSynchronize").unwrap();
    let sync = || {
        // SAFETY: the call takes nothing.
        let status = unsafe { rocinstr_tests::c_call(synchronize, &[]) };
        assert_eq!(status as u32, 0);
    };
    kernel!("too early", launch(0));
    sync();
    let (session, host_only) = (start(&[]), start(&["-kernel"]));
    kernel!("left", launch(0));
    kernel!("right", launch(1));
    kernel!("left", launch(0));
    sync();
    stop(session, "hip");
    stop(host_only, "host");
}

fn main() {
    match env::args().nth(1).expect("a scenario").as_str() {
        "categories" => categories(),
        "edges" => edges(),
        "threads" => threads(),
        "hip" => hip(),
        other => panic!("no scenario is named {other}"),
    }
}
