//! The page, in headless Chromium.

use crate::hostile_names;
use crate::script::*;
use rocinstr_tests::Sandbox;
use serde_json::{Value, json};

/// A headless browser that reaches nothing but loopback.
pub fn chromium(sandbox: &Sandbox) -> std::process::Command {
    let mut chromium = sandbox.command("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--user-data-dir=profile",
        "--window-size=1200,900",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]);
    chromium
}

/// Opens the run's page, and returns what the body of a JavaScript function returns there.
fn in_browser(sandbox: &Sandbox, script: &str) -> Value {
    sandbox.cli_text(&["report", "-o", "report.html", "--peak-gbps=2400", "--peak-tflops=80"]);
    let file = sandbox.path().join("report.html");
    let probe = format!(
        "<script>addEventListener('load', () => {{
            const all = selector => [...document.querySelectorAll(selector)];
            const answer = JSON.stringify((() => {{ {script} }})());
            document.documentElement.textContent = answer.replace(/[<>&]/g, c => '\\\\u00' + c.charCodeAt().toString(16));
        }})</script>"
    );
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + &probe).unwrap();
    let output = chromium(sandbox).arg("--dump-dom").arg(&file).output();
    let output = output.expect("Chromium is missing; run `cargo xtask setup`");
    let dom = String::from_utf8(output.stdout).unwrap();
    let answer =
        dom.split_once("<html lang=\"en\">").and_then(|(_, rest)| rest.rsplit_once("</html>"));
    answer
        .and_then(|(answer, _)| serde_json::from_str(answer).ok())
        .unwrap_or_else(|| panic!("{dom}"))
}

#[test]
fn the_tree_sorts_and_folds_and_the_pictures_are_to_scale() {
    let found = in_browser(
        &recorded(inference),
        "const tree = () => all('#call_tree tbody tr').filter(row => !row.hidden && row.style.getPropertyValue('--depth') == 1)
            .map(row => row.cells[0].textContent + ' ' + row.cells[4].title);
        const heading = all('#call_tree th').find(it => it.textContent == 'device');
        const first = tree();
        heading.click();
        const descending = tree();
        heading.click();
        const ascending = tree();
        all('#call_tree td button')[0].click();

        const frame = (graph, name) => all(`#${graph} button`).find(it => it.textContent == name);
        const share = (graph, name) => Math.round(100 * frame(graph, name).offsetWidth / frame(graph, 'all').offsetWidth);
        const shares = [share('host_flame', 'app::sample'), share('device_flame', 'app::decode'), share('device_flame', 'add')];
        frame('device_flame', 'app::decode').click();
        const zoomed = ['app::decode', 'add', 'app::load'].map(name => share('device_flame', name));

        const [matmul, add] = all('#roofline circle').map(it => it.getBoundingClientRect());
        return {
            first, descending, ascending, folded: tree(), shares, zoomed,
            isUnderRoof: all('.roof')[0].getBoundingClientRect().top < matmul.top,
            matmulIsAboveAndRight: matmul.x > add.x && matmul.y < add.y,
            loaded: performance.getEntriesByType('resource').length + all('[src], [href]').length,
        };",
    );
    let [sample, decode, load] = ["app::sample 0", "app::decode 9000000", "app::load 500000"];
    let expected = json!({
        "first": [sample, decode, load], "descending": [decode, load, sample], "ascending": [sample, load, decode],
        "folded": [], "shares": [74, 95, 32], "zoomed": [100, 33, 0], "matmulIsAboveAndRight": true, "isUnderRoof": true, "loaded": 0,
    });
    assert_eq!(found, expected);
}

#[test]
fn hostile_names_are_text() {
    let found = in_browser(
        &hostile_names::run(),
        "return {
            title: document.title, elements: all('img, b, [onfocus], [autofocus]').length, scripts: all('script').length,
            names: all('#kernels tbody tr').map(row => row.cells[0].textContent),
        };",
    );
    assert!(found["title"].as_str().unwrap().starts_with("app: "));
    assert_eq!([&found["elements"], &found["scripts"]], [0, 2]);
    for name in &hostile_names::NAMES[..5] {
        assert!(found["names"].as_array().unwrap().contains(&json!(name)), "{name}: {found}");
    }
}

#[test]
fn a_typical_step_has_the_host_above_the_device_and_zooms_as_one() {
    let sandbox = recorded(|it| {
        for step in 0..10 {
            it.call("step", |it| {
                it.leaf("load", if step == 0 { 500 * MS } else { 6 * MS });
                it.call("forward", |it| {
                    it.kernel(0, "gemm", 3 * MS);
                    it.kernel(0, "relu", MS);
                    it.synchronize();
                });
            });
        }
    });
    let found = in_browser(
        &sandbox,
        "const bar = name => all('#typical_step button').find(it => it.textContent.startsWith(name));
        const box = name => bar(name).getBoundingClientRect();
        const track = all('#typical_step .flame')[0].getBoundingClientRect();
        const places = () => ['load', 'forward', 'gemm', 'relu'].map(name =>
            box(name).width < 5 ? null : [box(name).left - track.left, box(name).width].map(it => Math.round(100 * it / track.width)));
        const first = places();
        const isInOrder = box('step').top < box('load').top && box('load').top < box('gemm').top;
        bar('forward').click();
        const zoomed = places();
        bar('whole step').click();
        return { first, isInOrder, zoomed, again: places(), axis: bar('whole').textContent };",
    );
    let whole = json!([[0, 60], [60, 40], [60, 30], [90, 10]]);
    let zoomed = json!([null, [0, 100], [0, 75], [75, 25]]);
    let axis = "whole step, 10.0 ms";
    assert_eq!(
        found,
        json!({"first": whole, "isInOrder": true, "zoomed": zoomed, "again": whole, "axis": axis})
    );
}
