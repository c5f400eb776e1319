//! The C library, from C, C++, Rust and Python.

use std::path::PathBuf;
use std::sync::LazyLock;

use rocinstr_core::reader::Run;
use rocinstr_tests::native::{cargo_build, compile, in_repository};
use rocinstr_tests::{Recorded, Trace, call_tree};

/// One build for everything, so that none replaces a file that another test is using.
static BUILT: LazyLock<String> =
    LazyLock::new(|| cargo_build("-p rocinstr-capi -p rocinstr-mixed").display().to_string());

fn with_shared_library(compiler: &str, source: &str, output: &str, more: &[&str]) -> PathBuf {
    let (search, find) = (format!("-L{}", *BUILT), format!("-Wl,-rpath,{}", *BUILT));
    compile(compiler, source, output, &[&[&search, &find, "-lrocinstr_capi"], more].concat())
}

static CALLS: LazyLock<PathBuf> =
    LazyLock::new(|| with_shared_library("cc", "tests/c/calls.c", "c-calls", &["-std=c11"]));

/// Runs a case of `calls.c` under valgrind, which fails it for a bad access or a leak.
fn case(name: &str) -> Recorded {
    Recorded::new("valgrind", |command| {
        command.args(["--quiet", "--error-exitcode=9", "--leak-check=full"]);
        command.args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]);
        command.arg(&*CALLS).arg(name)
    })
    .succeeded()
}

/// The trace that the program itself wrote.
fn exported(recorded: &Recorded) -> Trace {
    Trace::load(&recorded.process().file().with_extension("pftrace"))
}

fn losses(recorded: &Recorded) -> Vec<String> {
    recorded.process().losses.iter().map(|loss| format!("{} {}", loss.count, loss.reason)).collect()
}

/// Each journal's call tree.
fn call_trees(recorded: &Recorded) -> Vec<Vec<String>> {
    let mut trees: Vec<_> = recorded.run().processes().map(|it| call_tree(&it.unwrap())).collect();
    trees.sort();
    trees
}

#[test]
fn the_example_works_shared_static_and_as_cpp() {
    let (source, archive) = ("examples/c/heat.c", format!("{}/librocinstr_capi.a", *BUILT));
    for program in [
        with_shared_library("cc", source, "heat-shared", &["-std=c99"]),
        with_shared_library("c++", source, "heat-cpp", &["-std=c++11"]),
        compile("cc", source, "heat-static", &[&archive, "-ldl", "-lm"]),
    ] {
        let recorded = Recorded::new(&program, |command| command).succeeded();
        assert_eq!(recorded.stdout, "48.1 degrees, five cells in\n");
        assert_eq!(
            exported(&recorded).nesting(),
            ["rod 0 > step: 100", "rod 0: 1", "rod 1 > step: 100", "rod 1: 1", "wait: 1"],
            "{program:?}"
        );
    }
}

#[test]
fn finalize_exports_once_and_later_calls_do_nothing() {
    let recorded = case("states");
    assert_eq!(recorded.stderr.lines().count(), 1, "{}", recorded.stderr);
    let mut trace = exported(&recorded);
    assert_eq!(trace.nesting(), ["kept: 1", "left open: 1"]);
    assert_eq!(trace.number("select count(*) from args where key = 'debug.unfinished'"), 1);
    assert_eq!(losses(&recorded), ["1 C spans begun after the recording was finalized"]);
}

#[test]
fn finalize_before_any_span_leaves_no_file() {
    assert!(!case("finalize_first").path().join("rocinstr-out").exists());
}

#[test]
fn with_no_journal_the_state_is_off() {
    for (setting, value, lines) in [("ROCINSTR_MODE", "off", 0), ("ROCINSTR_OUT", "/dev/null/x", 1)]
    {
        let recorded = Recorded::new(&*CALLS, |c| c.arg("off").env(setting, value)).succeeded();
        assert_eq!(recorded.stderr.lines().count(), lines, "{}", recorded.stderr);
    }
}

#[test]
fn a_process_that_began_off_is_told_why_it_cannot_switch() {
    assert!(case("began_off").stderr.contains("begin in `summary` to switch later"));
}

#[test]
fn settings_come_from_code_and_a_filtered_span_still_pairs() {
    let recorded = case("settings");
    assert!(recorded.path().join("rocinstr-out/from-c").exists());
    assert_eq!(call_trees(&recorded), [["outer > inner: 1", "outer > sibling: 1", "outer: 2"]]);
    assert!(recorded.stderr.contains("\"sumary\", but must be timeline"), "{}", recorded.stderr);
}

#[test]
fn any_name_is_text_and_is_copied() {
    let recorded = case("names");
    let longest = format!("{}: 1", "€".repeat(341));
    let names =
        ["(unnamed): 2", "a: 1", "ab: 1", "abc: 1", "café: 1", "caf\u{fffd}: 1", "freed: 1"];
    assert_eq!(exported(&recorded).nesting(), [&names[..], &[&longest]].concat());
    assert_eq!(losses(&recorded), [""; 0]);
}

#[test]
fn a_counter_in_a_name_is_a_field_and_its_pop_still_matches() {
    let recorded = case("counters");
    assert_eq!(call_trees(&recorded), [["add > add: 0", "add > inner: 1", "add: 3"]]);
    let ids = "select distinct int_value from args where key = 'debug.op_id' order by 1";
    assert_eq!(exported(&recorded).rows(ids), ["1", "2", "3"]);
}

#[test]
fn a_pop_ends_its_own_span_or_nothing() {
    let recorded = case("pops");
    assert_eq!(
        call_trees(&recorded),
        [[
            "outer > first > second: 0",
            "outer > first: 1",
            "outer > second > third: 1",
            "outer > second: 1",
            "outer: 1"
        ]]
    );
    assert_eq!(losses(&recorded), ["12 C pops that match no open span"]);
    assert_eq!(recorded.stderr.matches("ignoring rocinstr_pop_trace(\"oute\")").count(), 1);
    assert_eq!(recorded.stderr.lines().count(), 2);
}

#[test]
fn deep_stacks_are_whole_and_freed() {
    let process = case("deep").process();
    assert_eq!(process.paths.iter().map(|path| path.calls).sum::<u64>(), 8 * 500);
    assert!(process.paths.iter().all(|path| path.unfinished == 0));
}

#[test]
fn threads_race_to_start_and_to_finalize() {
    // Valgrind runs one thread at a time, so the real race is without it.
    let bare = || Recorded::new(&*CALLS, |command| command.arg("racing")).succeeded();
    for recorded in [case("racing"), bare(), bare(), bare()] {
        let process = recorded.process();
        let first = process.paths.iter().filter(|path| process.site(path.site).name == "first");
        assert_eq!(first.map(|path| path.calls).sum::<u64>(), 8);
        assert_eq!(recorded.stderr.matches("run in").count(), 1);
    }
}

#[test]
fn spans_in_last_destructors_and_exit_handlers_are_kept() {
    assert_eq!(
        exported(&case("endings")).nesting(),
        ["at exit: 1", "at thread exit: 8", "main: 1", "thread: 8"]
    );
}

#[test]
fn a_forked_child_may_pop_what_its_parent_pushed() {
    // A child abandons what it inherits of the recorder, so leaks are not looked for.
    let recorded = Recorded::new("valgrind", |command| {
        command.args(["--quiet", "--error-exitcode=9"]).arg(&*CALLS).arg("forking")
    });
    assert_eq!(call_trees(&recorded.succeeded()), [["before: 1"], ["child: 1"]]);
}

const MIXED: [&str; 4] =
    ["bisect > halve: 40", "halve > parabola: 40", "solve > bisect: 1", "solve: 1"];

#[test]
fn rust_and_c_in_one_executable_nest_on_one_track() {
    let recorded = Recorded::new(format!("{}/mixed", *BUILT), |command| command).succeeded();
    assert_eq!(recorded.stdout, "1.414214\n");
    assert_eq!(exported(&recorded).nesting(), MIXED);
}

#[test]
fn the_shared_library_records_through_a_rust_executable() {
    let plugin =
        with_shared_library("cc", "tests/c/plugin.c", "c-plugin.so", &["-shared", "-fPIC"]);
    let recorded = Recorded::new(env!("CARGO_BIN_EXE_plugin_host"), |c| c.args([&plugin, &plugin]));
    let recorded = recorded.succeeded();
    assert_eq!(recorded.stdout, "1.500\n1.500\n");
    assert_eq!(exported(&recorded).nesting(), ["after: 1", "host > in C: 2", "host: 2"]);
}

#[test]
fn a_plugin_with_its_own_copy_has_its_own_journal_in_the_same_run() {
    let plugin = format!("{}/librocinstr_mixed.so", *BUILT);
    let recorded = Recorded::new(env!("CARGO_BIN_EXE_plugin_host"), |c| c.arg(plugin)).succeeded();
    assert_eq!(recorded.stdout, "1.414\n");
    assert_eq!(
        call_trees(&recorded),
        [
            vec!["host > bisect > halve: 40", "host > bisect: 1", "host: 1"],
            vec!["solve > parabola: 40", "solve: 1"]
        ]
    );
    assert_eq!(recorded.trace(&[]).number("select count(*) from slice"), 84);
}

#[test]
fn a_plugin_is_part_of_its_process_whatever_that_did_before() {
    let plugin = format!("{}/librocinstr_mixed.so", *BUILT);
    let first = format!("untraced:{plugin}");
    for (steps, out, processes) in [
        (&[&*first][..], "rocinstr-out", 1),
        (&["move", &first], "rocinstr-out", 1),
        (&["mark", "move", "close", &plugin], "rocinstr-out", 1),
        (&["set-out", &first], "chosen", 1),
        (&["mark", "fork", "move", &first], "rocinstr-out", 2),
    ] {
        let recorded =
            Recorded::new(env!("CARGO_BIN_EXE_plugin_host"), |c| c.args(steps).arg("spin"));
        let recorded = recorded.succeeded();
        let out = recorded.path().join(out);
        assert_eq!(out.read_dir().unwrap().count(), 1, "{steps:?}");
        let journals: Vec<_> = Run::open(&out).unwrap().processes().map(Result::unwrap).collect();
        let further = journals.iter().filter(|journal| journal.is_further_copy()).count();
        assert_eq!((journals.len(), further), (processes + 1, 1), "{steps:?}");
        let report = recorded.cli_text(&["report", "--format=json", out.to_str().unwrap()]);
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        assert_eq!(report["processes"].as_array().unwrap().len(), processes, "{steps:?}");
        let usage = journals.iter().flat_map(|journal| journal.usage());
        let cpu: Vec<_> = usage.filter(|it| it.name == "cpu_time").map(|it| it.value).collect();
        assert!(cpu.len() == processes && cpu.iter().any(|ns| *ns > 50e6), "{steps:?} {cpu:?}");
    }
}

#[test]
fn two_copies_in_python_keep_apart() {
    let script = "
import ctypes, sys
c, rust = (ctypes.CDLL(path) for path in sys.argv[1:])
assert c.rocinstr_push_trace(b'python') == 0
rust.solve()
assert c.rocinstr_pop_trace(b'python') == 0
assert c.rocinstr_finalize() == 0
rust.solve()";
    let libraries = ["capi", "mixed"].map(|name| format!("{}/librocinstr_{name}.so", *BUILT));
    let python = in_repository("target/python/bin/python");
    let recorded = Recorded::new(python, |c| c.args(["-c", script]).args(&libraries)).succeeded();
    let twice = [
        "solve > bisect > halve > parabola: 80",
        "solve > bisect > halve: 80",
        "solve > bisect: 2",
        "solve: 2",
    ];
    assert_eq!(call_trees(&recorded), [&["python: 1"], &twice[..]]);
    assert_eq!(recorded.stderr.matches(".pftrace").count(), 2, "{}", recorded.stderr);
}
