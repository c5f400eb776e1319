//! Names stay text in every output. The page has its own test, in a browser.

use crate::database::{assert_sound, rows};
use crate::script::*;
use rocinstr_core::Value;
use rocinstr_tests::Sandbox;

pub const NAMES: [&str; 8] = [
    "</script><img src=x onerror=\"document.title='run'\">",
    "\" onfocus=\"document.title='run'\" autofocus x=\"",
    "=HYPERLINK(\"x\",\"y\")",
    " @SUM(1+1)",
    "'); DROP TABLE rocpd_region; --",
    "\u{1b}]0;title\u{7}\u{1b}[2J\u{9b}31m\u{202e}",
    "two\nlines\r, \"quoted\"\\",
    "a|b ``` [link](x) <b>`",
];

pub fn run() -> Sandbox {
    recorded(|it| {
        for name in NAMES {
            it.call(name, |it| {
                it.lane.fields(0, &[Value::Text(name)]);
                it.annotated_kernel(&format!("{name}!"), name, MS, (1e6, 1e6));
                it.counter(name, 1.0);
                it.now += 5 * MS;
            });
        }
    })
}

fn all() -> Vec<String> {
    sorted(NAMES.map(String::from).into())
}

#[test]
fn nothing_steers_a_terminal() {
    let sandbox = run();
    let reports = ["text", "csv", "html", "markdown", "json"]
        .map(|format| vec!["report", "--format", format]);
    let others = [
        vec!["diff", "rocinstr-out", "rocinstr-out"],
        vec!["convert", "-o", "-", "--format", "folded"],
    ];
    for arguments in reports.iter().chain(&others) {
        let text = sandbox.cli_text(arguments);
        let steers = |c: char| c != '\n' && c.is_control() || c == '\u{202e}';
        assert!(text.contains("title") && !text.contains(steers), "{arguments:?}");
    }
    assert!(sandbox.cli_text(&["report"]).contains(r"two\nlines\r"));
}

#[test]
fn no_cell_is_a_formula() {
    let csv = run().cli_text(&["report", "--format", "csv"]);
    let records: Vec<_> =
        csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).collect();
    let cells = || records.iter().flatten();
    assert!(cells().any(|cell| cell == "'=HYPERLINK(\"x\",\"y\")"));
    assert!(!cells().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])));
}

#[test]
fn markdown_holds_them_as_code() {
    let markdown = run().cli_text(&["report", "--format", "markdown", "--table", "counters"]);
    assert!(markdown.contains("| ```` a\\|b ``` [link](x) <b>` ```` | 1 |"), "{markdown}");
}

#[test]
fn json_and_sql_keep_them_exactly() {
    let sandbox = run();
    assert_eq!(sorted(columns(&sandbox.report(), "kernels", "name")), all());
    let chrome = sandbox.cli_text(&["convert", "-o", "-", "--format", "json"]);
    let chrome: serde_json::Value = serde_json::from_str(&chrome).unwrap();
    let fields =
        chrome["traceEvents"].as_array().unwrap().iter().filter_map(|it| it["args"]["x"].as_str());
    assert_eq!(sorted(fields.map(String::from).collect()), all());

    sandbox.cli_text(&["convert", "-o", "x.db"]);
    let db = rusqlite::Connection::open(sandbox.path().join("x.db")).unwrap();
    assert_sound(&db);
    assert_eq!(sorted(rows(&db, "SELECT name FROM kernels")), all());
    assert_eq!(sorted(rows(&db, "SELECT value FROM region_args")), all());
    assert_eq!(sorted(columns(&report(&sandbox, &["x.db"]), "counters", "name")), all());
}
