//! The feature `cubecl`, on the real runner threads of `cubecl-common`.

use std::collections::BTreeMap;

use rocinstr_core::reader::Owner;
use rocinstr_tests::{Recorded, finding, row, sibling};

fn record(arguments: &str, settings: &[(&str, &str)]) -> Recorded {
    let settings = settings.iter().copied().chain([("ROCINSTR_EXPORT", "none")]);
    Recorded::new(sibling("cubecl_programs"), |it| it.args(arguments.split(' ')).envs(settings))
        .succeeded()
}

/// As `kernel: callers count`.
fn launches(run: &Recorded) -> Vec<String> {
    let mut counts = BTreeMap::<_, u64>::new();
    for process in run.run().processes().map(Result::unwrap) {
        for total in &process.work_totals {
            let Owner::Path(path) = total.owner else { panic!("{total:?}") };
            let callers: Vec<_> =
                process.callers(path).map(|it| &*process.site(it.site).name).collect();
            let key =
                format!("{}: {}", process.operation_name(total.operation), callers.join(" < "));
            *counts.entry(key).or_default() += total.count;
        }
    }
    counts.into_iter().map(|(key, count)| format!("{key} {count}")).collect()
}

#[track_caller]
fn assert_with_and_without_fusion(scenario: &str, expected: &[&str]) {
    for route in ["plain", "fused"] {
        assert_eq!(launches(&record(&format!("{scenario} {route}"), &[])), expected, "{route}");
    }
}

#[test]
fn each_kernel_reaches_the_span_that_sent_it() {
    let expected = [
        "backward: backward < step 100",
        "encode: encode < step 100",
        "nobody: (thread DSD-0-0) 2",
        "step: step 100",
    ];
    assert_with_and_without_fusion("steps", &expected);
}

#[test]
fn a_span_may_be_open_before_the_device_is() {
    assert_with_and_without_fusion("in_main", &["encode: encode < main 1", "main: main 1"]);
}

#[test]
fn threads_that_share_a_device_keep_their_own_spans() {
    assert_with_and_without_fusion("threads", &["a: a 50", "b: b 50", "c: c 50"]);
}

#[test]
fn futures_and_contexts_are_followed() {
    assert_with_and_without_fusion("tasks", &["a: a 10", "b: b 10", "c: c 1"]);
}

#[test]
fn a_runner_may_wait_for_a_thread_that_opens_spans() {
    let expected = ["after: after 1", "before: before 1", "inside: inside 1"];
    assert_eq!(launches(&record("stuck", &[])), expected);
}

#[test]
fn a_hot_function_that_launches_nothing_stays_out_of_the_queue() {
    let started = std::time::Instant::now();
    let expected = ["cold: cold < outer 1", "hot: hot < outer 10", "outer: outer 2"];
    assert_eq!(launches(&record("hot", &[])), expected);
    assert!(started.elapsed().as_secs() < 30, "a marker waited for as long as it may");
}

#[test]
fn a_forked_child_has_spans_but_no_runners() {
    assert_eq!(launches(&record("fork", &[])), ["before: before 1"]);
}

#[test]
fn a_child_may_be_the_first_to_use_a_device_that_is_not_followed() {
    for setting in [("ROCINSTR_CUBECL_DEVICES", "none"), ("ROCINSTR_MODE", "off")] {
        for arguments in ["fork_first plain", "fork_first fused"] {
            assert_eq!(record(arguments, &[setting]).stdout, "the child's runners answered\n");
        }
    }
}

#[test]
fn the_setting_chooses_the_devices() {
    let run = record("in_main second fused", &[("ROCINSTR_CUBECL_DEVICES", "0,1")]);
    assert_eq!(launches(&run), ["encode: encode < main 1", "main: main 1"]);
    let threads = |setting| record("count_threads", &[setting]).stdout;
    assert_eq!(threads(("ROCINSTR_CUBECL_DEVICES", "1")), "3\n");
    assert_eq!(threads(("ROCINSTR_CUBECL_DEVICES", "none")), "1\n");
    assert_eq!(threads(("ROCINSTR_MODE", "off")), "1\n");
}

/// As with another version of CubeCL.
#[test]
fn runners_that_are_not_followed_are_named() {
    let report = record("threads", &[("ROCINSTR_CUBECL_DEVICES", "none")]).report();
    assert!(row(&report["outside_threads"], "DSD-0-0")["launches"].as_u64().unwrap() > 0);
    assert!(finding(&report, "cubecl_threads").unwrap().contains("CubeCL 0.10"));
}

#[test]
fn without_a_back_end_the_feature_adds_no_dependency() {
    let packages = |features: &str| {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        let output =
            cargo.args(["tree", "--offline", "-p", "rocinstr", features]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(packages("--features=cubecl"), packages("--features=std"));
    assert!(packages("--features=cubecl,journal").contains("cubecl-common"));
}
