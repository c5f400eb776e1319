//! The `tracing` layer.

use rocinstr_tests::{Recorded, call_tree, example};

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
