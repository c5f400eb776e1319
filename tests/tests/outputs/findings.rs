//! Each finding, on a run built to have that fault.

use crate::script::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::Ticks;
use rocinstr_tests::Sandbox;

fn findings(script: impl FnOnce(&mut Script)) -> Vec<String> {
    columns(&recorded(script).report(), "findings", "text")
}

#[track_caller]
fn assert_first(expected: &str, script: impl FnOnce(&mut Script)) {
    assert_eq!(findings(script)[0], expected);
}

#[test]
fn a_balanced_run_has_none() {
    let balanced = |it: &mut Script| {
        for step in 0..100 {
            it.call(&format!("f{}", step % 5), |it| {
                it.kernel(0, &format!("k{}", step % 5), MS);
                it.now += MS;
            });
        }
    };
    assert_eq!(findings(balanced), [""; 0]);
}

#[test]
fn an_idle_gpu() {
    assert_first("The GPU idles 65% of the time, mostly while `app::sample` runs.", inference);
}

#[test]
fn a_blocked_host() {
    assert_first(
        "The host is blocked 90% of the time, longest in `hipDeviceSynchronize` from `step`.",
        |it| {
            it.call("step", |it| {
                it.kernel(0, "k", 10 * MS);
                it.now += MS;
                it.synchronize();
            });
        },
    );
}

#[test]
fn copies_that_dominate() {
    assert_first("Copies take 75% of the device time, most of it `copy device to host`.", |it| {
        it.call("step", |it| {
            it.kernel(0, "k", MS);
            it.copy("copy device to host", 1 << 20, 3 * MS);
        });
    });
}

#[test]
fn tiny_kernels() {
    let expected = "2,000 launches are of kernels that run for under 5.00 µs, most often `relu`. Fusing them saves a launch each.";
    assert_first(expected, |it| {
        it.call("step", |it| (0..2000).for_each(|_| it.kernel(0, "relu", 1500)))
    });
}

#[test]
fn one_hot_kernel() {
    assert_first("The kernel `gemm` takes 80% of the device time.", |it| {
        it.call("step", |it| {
            it.kernel(0, "_Z4gemmIfEvPT_i", 4 * MS);
            it.kernel(0, "add", MS);
        });
    });
}

#[test]
fn one_hot_function() {
    assert_first("`parse` itself takes 70% of the host time.", |it| {
        it.leaf("parse", 7 * MS);
        it.leaf("emit", 3 * MS);
    });
}

#[test]
fn kernels_outside_any_annotation() {
    let expected = "75% of the device time is launched outside any annotation, most by `k`. \
                    If a library launches from a thread of its own, enter the caller's `Context` there.";
    assert_first(expected, |it| {
        it.call("step", |it| it.kernel(0, "k", MS));
        it.span(SiteKind::Api, "hipLaunchKernel", |it| it.kernel(0, "k", 3 * MS));
    });
}

#[test]
fn a_few_slow_calls() {
    let expected = "A few slow calls hold most of the time of `step`: the median is 1.00 ms, the slowest 500 ms.";
    assert_first(expected, |it| {
        (0..100).for_each(|step| it.leaf("step", if step == 40 { 500 * MS } else { MS }))
    });
}

#[test]
fn spans_too_short_to_time() {
    let found = findings(|it| (0..100_000).for_each(|_| it.leaf("get", 30)));
    assert!(
        found[0].starts_with("`get` is called 100,000 times and takes 30 ns a call"),
        "{found:?}"
    );
}

#[test]
fn a_counter_that_is_always_zero() {
    let expected =
        "`TCC_HIT` read zero on every launch, which is suspect: this chip may not count that.";
    assert_first(expected, |it| {
        it.counted_kernel("k", MS, &[("SQ_WAVES", [1.0, 0.0]), ("TCC_HIT", [0.0; 2])])
    });
}

#[test]
fn a_crash_and_missing_data_come_before_all_else() {
    let sandbox = Sandbox::default();
    let mut it = Script::start(&sandbox.path().join("rocinstr-out/run"), Default::default());
    inference(&mut it);
    it.journal.lose("kernels still running at exit", 1200);
    let site = it.site(SiteKind::Span, "crash");
    it.lane.enter(site, Ticks(it.now));
    let report = sandbox.report();
    assert_eq!(columns(&report, "findings", "kind")[..3], ["abrupt_exit", "dropped", "gpu_idle"]);
    assert_eq!(
        columns(&report, "findings", "text")[1],
        "Dropped: 1,200 kernels still running at exit."
    );
    assert_eq!(report["dropped"], 1200);
    assert!(columns(&report, "functions", "name unfinished").contains(&"crash|1".into()));
}
