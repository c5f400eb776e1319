//! `top`: the last seconds, and no others.

use std::time::Duration;

use rocinstr_analysis::live::Top;
use rocinstr_analysis::{Document, Format};
use rocinstr_tests::{Sandbox, row};
use serde_json::Value;

use crate::running::Running;

fn json(document: &Document) -> Value {
    let mut text = Vec::new();
    document.write(Format::Json, &Default::default(), &mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}

#[test]
fn only_what_happened_in_the_window_is_shown() {
    let sandbox = Sandbox::default();
    let mut top = Top::new(sandbox.path().join("rocinstr-out"), Duration::ZERO);
    let mut server = Running::server(&sandbox, "summary");
    server.order("hot 1000");
    assert!(row(&json(&top.look())["functions"], "hot")["per_s"].as_f64() > Some(0.0));

    server.order("requests 20");
    let seen = json(&top.look());
    assert!(!seen["functions"].to_string().contains("hot"), "{seen}");
    let number = |table, name, key| row(&seen[table], name)[key].as_f64().unwrap();
    let per_s = number("functions", "request", "per_s");
    assert_eq!(number("kernels", "gemm", "per_s"), per_s);
    for share in
        [number("devices", "GPU 0", "device_share"), number("functions", "serve", "device_share")]
    {
        assert!((share / per_s / 0.002 - 1.0).abs() < 0.02, "{seen}");
    }
    assert!((number("kernels", "gemm", "p50_ns") / 2e6 - 1.0).abs() < 0.07, "{seen}");

    server.finish();
    assert!(top.look().title.ends_with("no process is running"));
}

#[test]
fn the_command_prints_once_where_there_is_no_terminal() {
    let sandbox = Sandbox::default();
    let server = Running::server(&sandbox, "timeline");
    let text = sandbox.cli_text(&["top", "--interval", "20ms"]);
    assert!(
        text.contains(&format!("server {}", server.0.id())) && text.contains("\nserve "),
        "{text}"
    );
}
