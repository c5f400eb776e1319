//! The `tracing` layer.

use rocinstr_tests::{Recorded, call_tree, example, finding, row};

const FIELDS: &str = "select name, key, display_value from slice join args using (arg_set_id)
    where key like 'debug.%' and name != 'decode' order by ts, key";

#[test]
fn the_example_records_spans_fields_and_events() {
    let recorded =
        Recorded::new(example("tracing_layer", "tracing"), |command| command).succeeded();
    let tree = call_tree(&recorded.process());
    assert_eq!(
        tree,
        ["serve > decode > tracing_layer::attention: 6", "serve > decode: 6", "serve: 2"]
    );
    assert_eq!(
        recorded.trace(&[]).rows(FIELDS)[..5],
        [
            "serve|debug.request|1",
            "serve|debug.tokens|6",
            "serve|debug.user|first",
            "INFO tracing_layer|debug.message|served first",
            "INFO tracing_layer|debug.tokens|6",
        ]
    );
}

#[test]
fn a_span_is_one_call_however_it_is_entered() {
    let recorded = Recorded::new(env!("CARGO_BIN_EXE_with_tracing"), |command| {
        command.env("ROCINSTR_FILTER", "-noisy")
    });
    let recorded = recorded.succeeded();
    assert_eq!(
        call_tree(&recorded.process()),
        [
            "inner: 1",
            "later > inner: 0",
            "later: 1",
            "many: 1000",
            "outer > inner: 0",
            "outer: 1",
            "polled > native: 3",
            "polled: 1",
            "sent: 1",
            "twice: 1"
        ]
    );
    assert_eq!(
        recorded.trace(&[]).rows(FIELDS),
        ["twice|debug.between|true", "sent|debug.early|-1", "named|debug.n|2"]
    );
}

fn run(program: &str) -> Recorded {
    let with_tracing = env!("CARGO_BIN_EXE_with_tracing");
    Recorded::new(with_tracing, |command| command.arg(program).env("ROCINSTR_FILTER", "-noisy"))
        .succeeded()
}

#[test]
fn spans_are_named_by_module_and_log_records_by_level_and_target() {
    let recorded = run("names");
    assert_eq!(
        call_tree(&recorded.process()),
        ["get > cache::get: 1", "get > database::get: 1", "get: 1"]
    );
    let mut trace = recorded.trace(&[]);
    assert_eq!(
        trace.rows(FIELDS),
        ["WARN disk|debug.message|is full", "INFO disk|debug.message|is full"]
    );
    assert_eq!(trace.number("select count(*) from slice where category = 'disk'"), 2);
}

#[test]
fn a_span_lasts_from_its_first_entry_to_its_last_exit() {
    let recorded = run("polls");
    let cut = recorded.cli_text(&["report", "--format", "json", "--from", "0ms"]);
    for report in [recorded.report(), serde_json::from_str(&cut).unwrap()] {
        for (name, calls) in [("serve", 3), ("moved", 1)] {
            let number = |column: &str| row(&report["functions"], name)[column].as_u64().unwrap();
            assert_eq!((number("samples"), number("unfinished")), (calls, 0), "{name}");
            assert!(number("min_ns") > 9_000_000 && number("waiting_ns") > 9_000_000, "{name}");
            let sum = number("total_ns") + number("waiting_ns");
            let [least, most] = ["min_ns", "max_ns"].map(|column| calls * number(column));
            assert!(least <= sum + 1000 && sum <= most + 1000, "{name}: {least} {sum} {most}");
        }
    }
}

#[test]
fn an_exit_on_another_thread_ends_the_span_then_and_is_named() {
    let recorded = run("strays");
    assert_eq!(
        call_tree(&recorded.process()),
        ["after: 1", "held: 1", "idle is over: 1", "idle: 1"]
    );
    let since_exit = "select (select ts from slice where name = 'idle is over') - ts - dur
        from slice where name = 'idle'";
    assert!(recorded.trace(&[]).number(since_exit) > 9_000_000);
    assert!(finding(&recorded.report(), "held_across_await").is_some());
    assert!(recorded.cli_text(&["report"]).contains("`held`"));
}

#[test]
fn two_dispatchers_keep_their_spans_apart() {
    assert_eq!(
        call_tree(&run("dispatchers").process()),
        ["first > second: 0", "first: 1", "second > inside: 1", "second: 1"]
    );
}
