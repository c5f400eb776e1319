//! Forked and spawned children: one run, and every command takes it whole.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rocinstr_core::reader::Exit;
use rocinstr_tests::{Recorded, Sandbox, Trace, row};

const PROGRAM: &str = env!("CARGO_BIN_EXE_processes");

/// Each arrow, as the thread and the outermost span of the process at each end.
fn arrows(trace: &mut Trace) -> Vec<String> {
    trace.rows(
        "include perfetto module slices.with_context;
         with ends as (
            select s.id, s.name || ' in ' || (
                select o.name from thread_slice o where o.upid = s.upid
                and o.name not glob 'fork*' order by ts limit 1
            ) || ' on ' || s.thread_name as place from thread_slice s)
         select a.place || ' -> ' || b.place as arrow from flow
         join ends a on a.id = slice_out join ends b on b.id = slice_in order by arrow",
    )
}

#[test]
fn an_arrow_leads_from_the_forking_thread_to_the_child() {
    let run = Recorded::new(PROGRAM, |c| c.arg("fork_from_thread")).succeeded();
    let mut trace = run.trace(&[]);
    assert_eq!(arrows(&mut trace), ["fork in parent on forker -> forked in child on main"]);
    assert!(trace.nesting().contains(&"forking > fork: 1".into()));
}

#[test]
fn forks_before_the_first_span_share_one_run() {
    let run = Recorded::new(PROGRAM, |c| c.arg("fork_first")).succeeded();
    assert_eq!(run.path().join("rocinstr-out").read_dir().unwrap().count(), 1);
    assert_eq!(run.run().journals.len(), 3);
    let expected = [
        "fork in child on main -> forked in grandchild on main",
        "fork in parent on main -> forked in child on main",
    ];
    assert_eq!(arrows(&mut run.trace(&[])), expected);
}

#[test]
fn a_live_child_does_not_make_its_dead_parent_look_alive() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command(PROGRAM);
    let command = command.arg("orphan").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut parent = command.spawn().unwrap();
    let (input, mut output) = (parent.stdin.take(), BufReader::new(parent.stdout.take().unwrap()));
    output.read_line(&mut String::new()).unwrap();
    parent.wait().unwrap();
    let exits: Vec<_> = sandbox.run().processes().map(|process| process.unwrap().exit).collect();
    assert_eq!(exits, [Exit::Abrupt, Exit::Running]);
    drop(input);
    assert_eq!(output.lines().count(), 0);
}

#[test]
fn under_run_every_command_takes_forked_and_spawned_children() {
    let sandbox = Sandbox::default();
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/Cargo.toml");
    let printed = sandbox.cli_text(&["run", "-q", "--manifest-path", manifest, "--bin", "workers"]);
    assert!(printed.contains("workers, 4 processes"), "{printed}");

    let report = sandbox.report();
    assert_eq!(row(&report["functions"], "workers::checksum")["calls"], 30);
    for format in ["text", "csv", "html", "markdown"] {
        assert!(sandbox.cli_text(&["report", "--format", format]).contains("workers::checksum"));
    }
    let mut trace = sandbox.trace(&[]);
    assert_eq!(trace.number("select count(*) from process where name = 'workers'"), 4);
    assert_eq!(trace.number("select count(*) from flow"), 2);
    assert!(trace.nesting().contains(&"workers::work > workers::checksum: 30".into()));

    sandbox.cli_text(&["convert", "-o", "all.json"]);
    let mut chrome = Trace::load(&sandbox.path().join("all.json"));
    assert_eq!(chrome.number("select count(*) from slice where name glob '*checksum'"), 30);
    assert_eq!(chrome.number("select count(*) from flow"), 2);
    sandbox.cli_text(&["convert", "-o", "all.db"]);
    let forks = "select ts from slice where name glob 'fork*' order by ts";
    assert_eq!(sandbox.trace(&["all.db"]).rows(forks), trace.rows(forks));
    sandbox.cli_text(&["convert", "-o", "all.folded"]);
    let folded = std::fs::read_to_string(sandbox.path().join("all.folded")).unwrap();
    assert!(folded.contains("workers::coordinate") && folded.contains("workers::checksum"));
    let diff = sandbox.cli_text(&["diff", "rocinstr-out", "rocinstr-out", "--format", "json"]);
    assert!(diff.contains("workers::coordinate") && diff.contains("workers::checksum"));
}
