//! Real Perfetto sessions, read back by the trace processor.

use std::io::Read;
use std::os::unix::net::UnixListener;
use std::process::Command;

use rocinstr_tests::{Recorded, Trace, call_tree};

const PROGRAMS: &str = env!("CARGO_BIN_EXE_live_programs");
const SOCKET: &str = "PERFETTO_PRODUCER_SOCK_NAME";

/// Keeps the program away from any Perfetto service that this machine has.
fn run(program: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Recorded {
    Recorded::new(program, |command| prepare(command.env(SOCKET, "./no-service"))).succeeded()
}

fn session(recorded: &Recorded, name: &str) -> Trace {
    Trace::load(&recorded.path().join(format!("{name}.pftrace")))
}

#[test]
fn the_example_records_while_its_session_runs_in_any_mode() {
    for mode in ["timeline", "summary"] {
        let recorded = run(env!("CARGO_BIN_EXE_live_example"), |c| c.env("ROCINSTR_MODE", mode));
        let mut trace = session(&recorded, "live");
        assert_eq!(
            trace.nesting(),
            ["live_example::serve > live_example::infer: 1", "live_example::serve: 1"]
        );
        assert_eq!(trace.number("select int_value from args where key = 'debug.batch'"), 2);
        assert_eq!(trace.number("select cast(value as int) from counter"), 999_000);
        assert_eq!(
            call_tree(&recorded.process()),
            ["serve > infer: 3", "serve > load: 3", "serve: 3"]
        );
    }
}

#[test]
fn each_session_chooses_its_categories() {
    let recorded = run(PROGRAMS, |c| c.arg("categories").env("ROCINSTR_FILTER", "-filtered"));
    let names = "select name from slice union select name from counter_track order by name";
    for (name, expected) in [
        ("0", "checkpoint depth disk net plain"),
        ("1", "disk net"),
        ("2", "checkpoint depth net plain"),
        ("3", "disk"),
        ("later", "disk net"),
    ] {
        assert_eq!(session(&recorded, name).rows(names).join(" "), expected, "session {name}");
    }
    let fields = "select name, category, key, display_value from slice join args using (arg_set_id) order by name";
    assert_eq!(
        session(&recorded, "0").rows(fields),
        [
            "checkpoint|default|debug.step|7",
            "disk|io.disk|debug.path|a\"b",
            "net|io.net|debug.port|80"
        ]
    );
}

#[test]
fn slices_nest_across_the_sessions_edges_and_a_child_stays_out() {
    let recorded = run(PROGRAMS, |command| command.arg("edges"));
    let mut trace = session(&recorded, "edges");
    let nesting =
        ["first > second: 1", "first: 1", "open at the stop: 1", "second > plain: 1", "second: 1"];
    assert_eq!(trace.nesting(), nesting);
    assert_eq!(trace.rows("select name from slice where dur < 0"), ["open at the stop"]);
    assert_eq!(recorded.run().journals.len(), 2);
}

#[test]
fn threads_that_end_or_sleep_lose_nothing() {
    let recorded =
        run("valgrind", |c| c.args(["--quiet", "--error-exitcode=9", PROGRAMS, "threads"]));
    let by_thread = "select thread.name as thread, slice.name, count(*) from slice
        join thread_track on track_id = thread_track.id join thread using (utid)
        where dur >= 0 and slice.name = 'plain' group by utid";
    let mut trace = session(&recorded, "threads");
    assert_eq!(trace.rows(by_thread), ["worker|plain|500"; 4]);
    assert_eq!(trace.number("select count(*) from slice where name = 'net' and dur >= 0"), 1);
    assert!(call_tree(&recorded.process()).contains(&"last: 4".into()));
}

#[test]
fn kernels_are_on_their_queues_with_arrows_from_their_spans() {
    let rig = rocinstr_tests::on_rig("live_programs");
    let recorded = run(PROGRAMS, |command| {
        command.arg("hip").envs(rig.get_envs().filter_map(|(name, value)| Some((name, value?))))
    });
    let mut trace = session(&recorded, "hip");
    let kernels = "select span.name as span, kernel.name, extract_arg(kernel.arg_set_id, 'debug.launched_by'),
            cast(round(kernel.dur / 1e5) as int), kernel.ts >= launch.ts
        from flow join slice launch on slice_out = launch.id join slice kernel on slice_in = kernel.id
        left join slice span on launch.parent_id = span.id order by launch.ts";
    assert_eq!(
        trace.rows(kernels),
        ["left|spin|left|50|1", "right|spin|right|50|1", "left|spin|left|50|1"]
    );
    let tracks =
        "select count(*) from slice where category = 'kernel' group by track_id order by 1";
    assert_eq!(trace.rows(tracks), ["1", "2"]);
    assert_eq!(session(&recorded, "host").nesting(), ["left: 2", "right: 1"]);
}

#[test]
fn the_program_calls_on_the_systems_service_and_does_not_wait_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("producer");
    let service = UnixListener::bind(&socket).unwrap();
    run(env!("CARGO_BIN_EXE_live_example"), |command| command.env(SOCKET, &socket));
    service.set_nonblocking(true).unwrap();
    let mut request = Vec::new();
    service.accept().unwrap().0.read_to_end(&mut request).unwrap();
    assert!(String::from_utf8_lossy(&request).contains("ProducerPort"), "{request:?}");
}
