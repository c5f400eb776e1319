//! `metrics`, as Prometheus itself reads it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;

use rocinstr_tests::{Sandbox, sibling};
use serde_json::{Value, json};

use crate::running::{Running, eventually};

/// Debian's, as `cargo xtask test` unpacks it; or else one on the path.
fn tool(sandbox: &Sandbox, name: &str) -> std::process::Command {
    let unpacked = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/tools/prometheus/usr/bin");
    let unpacked = Some(Path::new(unpacked).join(name)).filter(|it| it.exists());
    sandbox.command(unpacked.unwrap_or(name.into()))
}

/// The output of `metrics`, which `promtool` must find no fault with.
fn checked(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let (text, file) =
        (sandbox.cli_text(&[&["metrics"], arguments].concat()), sandbox.path().join("text"));
    fs::write(&file, &text).unwrap();
    let mut promtool = tool(sandbox, "promtool");
    let output =
        promtool.args(["check", "metrics"]).stdin(File::open(file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}\n{text}", String::from_utf8_lossy(&output.stderr));
    text
}

/// The values of the samples that begin so, after `rocinstr_`.
pub fn values(text: &str, start: &str) -> Vec<f64> {
    let lines = text.lines().filter(|line| line.starts_with(&format!("rocinstr_{start}")));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
}

/// The whole reply, head and all.
fn ask(address: &str, request: &str) -> Option<String> {
    let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
    write!(stream, "{request} HTTP/1.0\r\nHost: {address}\r\n\r\n").ok()?;
    stream.read_to_string(&mut reply).ok().map(|_| reply)
}

#[test]
fn every_mode_has_calls_times_and_histograms() {
    for mode in ["summary", "ring", "timeline"] {
        let sandbox = Sandbox::default();
        let mut server = Running::server(&sandbox, mode);
        ["requests 50", "hot 100000", "reply"].iter().for_each(|order| server.order(order));
        let text = checked(&sandbox, &[]);
        let value = |start: &str| values(&text, start)[0];
        assert_eq!(value(&format!("mode{{mode=\"{mode}\"")), 1.0);
        assert_eq!(value("calls_total{function=\"request\""), 50.0);
        assert_eq!(value("calls_total{function=\"serve\""), 1.0);
        assert!(value("host_seconds_total{function=\"serve\"") > 0.04);
        assert_eq!(value("call_duration_seconds_count{function=\"serve\""), 0.0);
        assert_eq!(value("call_duration_seconds_count{function=\"hot\""), 100_000.0);
        assert!((value("device_seconds_total{function=\"request\"") - 0.1).abs() < 0.002);
        // The bounds are 5, 10 and 25 µs, and so on in steps of ten.
        let kernel = values(&text, "kernel_duration_seconds_bucket{kernel=\"gemm\"");
        assert_eq!(kernel[7..9], [0.0, 50.0]);
        let request = values(&text, "call_duration_seconds_bucket{function=\"request\"");
        assert_eq!((request[4], request[23]), (0.0, 50.0));
        let reply = values(&text, "call_duration_seconds_bucket{function=\"reply\"");
        assert_eq!((reply[11], reply[23]), (0.0, 1.0));
        assert!(value("call_duration_seconds_sum{function=\"reply\"") > 0.029);

        server.finish();
        let last = checked(&sandbox, &[]);
        assert_eq!([values(&last, "running{"), values(&last, "processes ")], [[0.0], [0.0]]);
        assert_eq!(values(&last, "calls_total{function=\"request\""), [50.0]);
    }
}

#[test]
fn names_stay_text_and_series_are_bounded() {
    let sandbox = Sandbox::default();
    let mut server = Running::server(&sandbox, "summary");
    let long = |end: &str| "x".repeat(500) + end;
    let names =
        ["a\"} 1\nrocinstr_fake 2", "a\\n", "a\n", "\x1b[2J", "(other)", &long("a"), &long("b")];
    names.iter().for_each(|name| server.order(&format!("name {}", json!(name))));
    let text = checked(&sandbox, &[]);
    let series: std::collections::BTreeSet<_> =
        text.lines().filter(|line| line.starts_with("rocinstr_calls_total")).collect();
    assert_eq!(series.len(), names.len() + 1);
    assert!(!text.contains('\x1b') && values(&text, "fake").is_empty());
    assert!(!text.contains("\"(other)\"") && text.lines().all(|line| line.len() < 400));
    assert!(!sandbox.cli_text(&["top", "--interval", "1ms"]).contains('\x1b'));

    server.order("names 3000");
    let calls = values(&checked(&sandbox, &["--max-names", "20"]), "calls_total");
    assert_eq!((calls.len(), calls.iter().sum::<f64>()), (21, 3008.0));

    let _second = Running::server(&sandbox, "ring");
    assert_eq!(values(&checked(&sandbox, &[]), "running{"), [1.0, 1.0]);
    let text = checked(&sandbox, &["--max-processes", "1"]);
    let counts = ["running{", "processes ", "unlisted_processes "].map(|it| values(&text, it));
    assert_eq!(counts, [[1.0], [2.0], [1.0]]);
}

#[test]
fn bad_input_is_named() {
    let sandbox = Sandbox::default();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    for (arguments, cause) in [
        (&["metrics", "nowhere"][..], "nowhere"),
        (&["metrics", "."], "no recording"),
        (&["metrics", "--listen", &port], "cannot listen"),
        (&["metrics", "--listen", "70000"], "give a port"),
        (&["top", "nowhere"], "nowhere"),
        (&["top", "--interval", "0"], "1ms or more"),
    ] {
        let output = sandbox.cli(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }
}

#[test]
fn prometheus_follows_a_program_through_a_restart() {
    let sandbox = Sandbox::default();
    let mut exporter =
        Running::new(sandbox.command(sibling("cli")).args(["metrics", "--listen", "0"]));
    let url = exporter.line();
    let target = url.trim_start_matches("http://").trim_end_matches("/metrics");
    assert!(target.starts_with("127.0.0.1:"), "{url}");
    for (request, status) in
        [("GET /metrics", " 200 "), ("GET /x", " 404 "), ("PUT /metrics", " 405 ")]
    {
        assert!(ask(target, request).unwrap().lines().next().unwrap().contains(status));
    }

    let job = json!({"job_name": "app", "static_configs": [{"targets": [target]}]});
    let configuration = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]});
    fs::write(sandbox.path().join("prometheus.yml"), configuration.to_string()).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = tool(&sandbox, "prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    let _prometheus =
        Running::new(command.arg(format!("--web.listen-address={address}")).stderr(Stdio::null()));
    let query = |expression: &str| {
        let escaped: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply = ask(&address, &format!("GET /api/v1/query?query={escaped}"))?;
        let body: Value = serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()?;
        body["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    };
    let wait_for =
        |expression: &str, value| eventually(|| (query(expression)? == value).then_some(()));

    let requests = "sum(rocinstr_calls_total{function='request'})";
    let mut first = Running::server(&sandbox, "summary");
    first.order("requests 30");
    wait_for(requests, 30.0);
    first.order("requests 40");
    wait_for(requests, 70.0);
    drop(first);
    wait_for("rocinstr_processes", 0.0);
    let mut second = Running::server(&sandbox, "ring");
    second.order("requests 20");
    wait_for(requests, 20.0);

    assert_eq!(
        query("sum(max_over_time(rocinstr_calls_total{function='request'}[1h]))"),
        Some(90.0)
    );
    assert_eq!(query("sum(resets(rocinstr_host_seconds_total[1h]))"), Some(0.0));
    let median = query("histogram_quantile(0.5, rocinstr_kernel_duration_seconds_bucket)").unwrap();
    assert!((0.001..0.0025).contains(&median), "{median}");
}
