//! What the annotations record. `annotations_compile.rs` has what the compiler makes of them.

use rocinstr_core::SiteKind;
use rocinstr_core::reader::{CallPath, Cut, Ending, Process, Sink, Task};
use rocinstr_tests::{Recorded, call_tree, measured};

fn run(program: &str, settings: &[(&str, &str)]) -> Recorded {
    let annotated = env!("CARGO_BIN_EXE_annotated");
    Recorded::new(annotated, |command| command.arg(program).envs(settings.iter().copied()))
        .succeeded()
}

fn paths<'a>(process: &'a Process, name: &'a str) -> impl Iterator<Item = &'a CallPath> {
    process.paths.iter().filter(move |path| process.site(path.site).name.ends_with(name))
}

#[test]
fn every_form_records_its_name_and_values() {
    let recorded = run("forms", &[]);
    let process = recorded.process();
    assert_eq!(
        call_tree(&process),
        [
            "fresh: 1",
            "layer 0 > gemm: 1",
            "layer 0: 1",
            "layer 1 > gemm: 2",
            "layer 1: 2",
            "model::Layer<_>::forward > model::Layer<_>::project: 1",
            "model::Layer<_>::forward: 1",
            "with_fields: 1",
        ]
    );
    assert_eq!(measured(&process, "project", "bytes"), Some(96.0));
    assert_eq!(measured(&process, "gemm", "flops"), Some(30.0));
    assert_eq!(measured(&process, "layer 1", "tokens"), Some(32.0));

    let site = |name| process.sites.iter().find(|site| site.name.ends_with(name)).unwrap();
    assert_eq!((site("project").kind, &*site("project").category), (SiteKind::Kernel, "model"));
    assert_eq!(site("fresh").category, "set-up");
    let source = include_str!("../src/bin/annotated.rs");
    let never_called = site("::model::never_called");
    assert!(never_called.file.ends_with("src/bin/annotated.rs"));
    assert!(
        source.lines().nth(never_called.line as usize - 1).unwrap().contains("fn never_called")
    );

    let mut trace = recorded.trace(&[]);
    let arguments = "select key, display_value from slice join args using (arg_set_id)
        where name in ('annotated::with_fields', 'checkpoint') and key like 'debug.%' order by key";
    assert_eq!(
        trace.rows(arguments),
        [
            "debug.at|0x10",
            "debug.ok|true",
            "debug.ratio|0.5",
            "debug.rows|-3",
            "debug.shape|[2, 3]",
            "debug.step|7",
            "debug.text|a \"b\"",
        ]
    );
    assert_eq!(trace.number("select cast(sum(value) as int) from counter"), 2);
}

#[test]
fn a_filter_that_matches_nothing_is_told_from_one_that_was_never_hit() {
    let recorded = run("forms", &[("ROCINSTR_FILTER", "layer 0,*never_called,*never_caled")]);
    assert_eq!(call_tree(&recorded.process()), ["layer 0: 1"]);
    assert!(recorded.stderr.contains("never_caled\" matches no"), "{}", recorded.stderr);
    assert!(!recorded.stderr.contains("never_called"), "{}", recorded.stderr);
}

#[test]
fn values_are_evaluated_only_when_recorded() {
    let all = "field\nbytes\nasync field\nspan field\nfuture field\ncounter\nmark\n";
    assert_eq!(run("side-effects", &[]).stdout, all);
    assert_eq!(run("side-effects", &[("ROCINSTR_MODE", "off")]).stdout, "");
    assert_eq!(run("side-effects", &[("ROCINSTR_FILTER", "-site")]).stdout, "");
}

/// How many futures finished, how many were cancelled, and how many there were.
fn endings(process: &Process) -> (usize, usize, usize) {
    struct Endings(Vec<Ending>);
    impl Sink for Endings {
        fn task(&mut self, task: &Task) {
            self.0.push(task.ending);
        }
    }

    let mut endings = Endings(Vec::new());
    process.replay(&Cut::default(), &mut endings).unwrap();
    let count = |wanted| endings.0.iter().filter(|ending| **ending == wanted).count();
    (count(Ending::Finished), count(Ending::Cancelled), endings.0.len())
}

#[test]
fn a_cancelled_futures_clean_up_is_its_own() {
    let process = run("cancelled", &[("ROCINSTR_FILTER", "-tick,-read,-canceller")]).process();
    assert_eq!(
        call_tree(&process),
        [
            "adapted > clean up: 1",
            "adapted: 1",
            "boxed > clean up: 1",
            "boxed: 1",
            "origin > clean up: 1",
            "origin: 1",
            "outer > clean up: 1",
            "outer > inner > clean up: 1",
            "outer > inner: 1",
            "outer: 1",
        ]
    );
    assert!(paths(&process, "outer").next().unwrap().busy_ns > 2 * 19_000_000);
    assert_eq!(measured(&process, "outer", "ticks"), Some(2.0));
    assert_eq!(endings(&process), (0, 4, 4));

    let tree = call_tree(&run("cancelled", &[("ROCINSTR_FILTER", "-inner")]).process());
    assert!(tree.contains(&"canceller > outer > clean up: 2".into()), "{tree:?}");
}

#[test]
fn a_function_that_prepares_a_future_lasts_until_that_ends() {
    let recorded = run("prepared", &[]);
    let process = recorded.process();
    assert_eq!(
        call_tree(&process),
        [
            "prepare::checked > step: 1",
            "prepare::checked: 2",
            "prepare::early > prepare::opaque > step: 2",
            "prepare::early > prepare::opaque: 1",
            "prepare::early > step: 1",
            "prepare::early: 2",
            "prepare::named: 1",
            "prepare::opaque > step: 2",
            "prepare::opaque: 1",
            "prepare::with_fields > step: 1",
            "prepare::with_fields: 1",
        ]
    );
    assert_eq!(endings(&process), (7, 0, 7));
    assert_eq!(recorded.trace(&[]).number("select int_value from args where key = 'debug.id'"), 7);
}

#[test]
fn futures_that_interleave_move_or_are_dropped() {
    let recorded = run("futures", &[]);
    let process = recorded.process();
    assert_eq!(
        call_tree(&process),
        ["adapted > lazy_kernel: 1", "adapted: 1", "request > step: 5", "request: 3"]
    );
    assert_eq!(measured(&process, "lazy_kernel", "bytes"), Some(64.0));
    // All three were waiting while the program slept for 20 ms.
    assert!(paths(&process, "request").next().unwrap().waiting_ns > 3 * 19_000_000);

    assert_eq!(endings(&process), (4, 1, 5));
    let nesting = recorded.trace(&[]).nesting();
    assert!(nesting.contains(&"annotated::request > annotated::step: 5".into()), "{nesting:?}");
}

#[test]
fn under_async_trait_and_tokio() {
    assert_eq!(
        call_tree(&run("tokio", &[]).process()),
        [
            "over_tokio > step: 1",
            "over_tokio: 1",
            "under_tokio > <bool as Engine>::run > request > step: 2",
            "under_tokio > <bool as Engine>::run > request: 1",
            "under_tokio > <bool as Engine>::run: 1",
            "under_tokio > <u8 as Engine>::run > request > step: 2",
            "under_tokio > <u8 as Engine>::run > request: 1",
            "under_tokio > <u8 as Engine>::run: 1",
            "under_tokio: 1",
        ]
    );
}

#[test]
fn a_context_outlives_its_span_and_crosses_threads() {
    let tree = call_tree(&run("context", &[]).process());
    assert_eq!(tree, ["step: 1", "submit > step: 1", "submit: 1"]);
}

#[test]
fn panics_disorder_and_thread_exit_leave_a_sound_trace() {
    let recorded = run("disorder", &[]);
    assert_eq!(
        call_tree(&recorded.process()),
        [
            "below > drops below: 1",
            "below: 1",
            "destructor: 1",
            "drops below: 0",
            "inner: 1",
            "outer > inner: 0",
            "outer: 1",
            "panics later > panics: 1",
            "panics later: 1",
            "step: 2",
        ]
    );
    assert_eq!(recorded.trace(&[]).number("select count(*) from slice where dur < 0"), 0);
}

#[test]
fn a_span_in_the_allocator() {
    for bundle in ["", "CpuClock,Allocations,PeakRss,Ticks"] {
        let recorded = run("allocator", &[("ROCINSTR_BUNDLE", bundle)]);
        let tree = call_tree(&recorded.process());
        assert!(tree.contains(&"allocates > alloc: 1".into()), "{tree:?}");
        assert_eq!(recorded.trace(&[]).number("select count(*) from slice where dur < 0"), 0);
    }
}

#[test]
fn recursion_counts_its_time_once() {
    let recorded = run("bundles", &[]);
    let process = recorded.process();
    assert_eq!(paths(&process, "recurse").map(|path| path.calls).sum::<u64>(), 4);
    let total: u64 =
        paths(&process, "recurse").filter(|path| !path.recursive).map(|path| path.busy_ns).sum();
    let longest = "select max(dur) from slice where name = 'annotated::recurse'";
    assert!(total.abs_diff(recorded.trace(&[]).number(longest) as u64) < 1000);
}
