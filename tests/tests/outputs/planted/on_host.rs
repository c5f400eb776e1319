//! Programs with no GPU. Those that wait are real, since how threads and futures wait is the point.

use super::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::ProcessInfo;

#[test]
fn a_hot_function_after_a_slower_first_call_of_another() {
    planted("hot_function", &["host work limits", "`hash` itself takes 7"], |it| {
        for index in 0..200 {
            work(it, "read", if index == 0 { 900 * MS } else { MS });
            work(it, "hash", 6 * MS);
            work(it, "write", MS);
        }
    });
}

#[test]
fn a_slow_set_up() {
    planted("start_up", &["`build_index`"], |it| {
        it.call("main", |it| {
            work(it, "build_index", 4000 * MS);
            (0..100).for_each(|_| it.call("query", |it| work(it, "search", 3 * MS)));
        })
    });
}

#[test]
fn one_long_call_beside_a_timer() {
    planted("hot_function", &["`solve`"], |it| {
        it.beside(7, |it| {
            for _ in 0..100 {
                work(it, "heartbeat", 20 * US);
                it.now += 10 * MS;
            }
        });
        work(it, "solve", 1000 * MS);
    });
}

#[test]
fn a_barrier() {
    planted("host_blocked", &["`MPI_Barrier` from `step`"], |it| {
        for _ in 0..50 {
            it.call("step", |it| {
                work(it, "relax", 2 * MS);
                it.span(SiteKind::Wait, "MPI_Barrier", |it| it.now += about(it, 5 * MS));
            });
        }
    });
}

#[test]
fn a_worker_that_main_joins_with_only_the_totals() {
    let sandbox = Sandbox::default();
    let summary: ProcessInfo = in_summary_mode();
    record(&sandbox.path().join("rocinstr-out"), summary, |it| {
        it.call("main", |it| {
            it.on_thread(7, |it| {
                [("a", 30), ("b", 10)]
                    .repeat(10)
                    .into_iter()
                    .for_each(|(name, ms)| it.leaf(name, ms * MS))
            })
        });
    });
    assert_named(&open(&sandbox), "hot_function", &["`a` itself takes 75%"]);
}

#[test]
fn a_worker_that_main_joins_with_no_context() {
    planted("hot_function", &["`a` itself takes 75%", "`main` seems to wait"], |it| {
        it.call("main", |it| {
            it.now += 100 * US;
            it.beside(7, |it| {
                [("a", 30), ("b", 10)]
                    .repeat(10)
                    .into_iter()
                    .for_each(|(name, ms)| it.leaf(name, ms * MS))
            });
            it.now += 400 * MS + 100 * US;
        });
        it.used(&[("cpu_time", 401 * MS)]);
    });
}

#[test]
fn a_real_worker_that_main_joins() {
    real("joined", "hot_function", &["`planted::heavy` itself"]);
}

#[test]
fn a_real_lock_held_across_an_await() {
    real("server", "latency", &["`planted::lookup_cache` holds", "`planted::generate`", "lock"]);
}

#[test]
fn a_real_lock_under_tracing() {
    real("tracing", "latency", &["lookup` holds", "request`"]);
}

#[test]
fn a_real_sleep() {
    real("sleeping", "off_cpu", &["`planted::poll_device`"]);
}

#[test]
fn none_where_the_work_is_even() {
    assert_none(|it| {
        for _ in 0..100 {
            it.call("frame", |it| {
                ["input", "physics", "audio", "cull", "draw"]
                    .into_iter()
                    .for_each(|name| work(it, name, 2 * MS))
            });
        }
    });
}

#[test]
fn none_where_threads_share_even_work() {
    assert_none(|it| {
        for (tid, name) in (7..).zip(["north", "south", "east", "west", "middle"]) {
            it.beside(tid, |it| (0..50).for_each(|_| work(it, name, 4 * MS)));
        }
        it.now += 205 * MS;
        it.used(&[("cpu_time", 1000 * MS)]);
    });
}
