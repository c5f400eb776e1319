//! Programs with more going on around the bottleneck: nested loops, pools and timers.

use super::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::Ticks;
use rocinstr_core::writer::Task;

#[test]
fn all_the_logits_copied_back_for_each_token() {
    planted("copy_bound", &["`copy device to host`"], |it| {
        work(it, "load_weights", 400 * MS);
        for _ in 0..3 {
            it.call("generate", |it| {
                it.call("prefill", |it| it.kernel(0, "gemm", about(it, 30 * MS)));
                for _ in 0..80 {
                    it.call("decode", |it| {
                        for _ in 0..24 {
                            it.now += 5 * US;
                            it.kernel(0, "gemv", about(it, 60 * US));
                        }
                        it.span(SiteKind::Wait, "hipMemcpy", |it| {
                            it.copy("copy device to host", 1 << 26, about(it, 3 * MS));
                            it.now = it.streams[0].1 + 20 * US;
                        });
                        work(it, "pick", 200 * US);
                    });
                }
            });
        }
    });
}

#[test]
fn a_metric_worked_out_on_the_host_inside_epochs() {
    planted("gpu_idle", &["`accuracy` runs"], |it| {
        it.call("main", |it| {
            for epoch in 0..5 {
                it.call("epoch", |it| {
                    work(it, "shuffle", 30 * MS);
                    for batch in 0..60 {
                        it.call("train_batch", |it| {
                            work(
                                it,
                                "forward",
                                if (epoch, batch) == (0, 0) { 2000 * MS } else { 100 * US },
                            );
                            it.kernel(0, "conv", about(it, 4 * MS));
                            it.kernel(1, "reduce", about(it, MS));
                            it.synchronize();
                        });
                        work(it, "accuracy", 5 * MS);
                    }
                    it.call("validate", |it| {
                        it.kernel(0, "conv", about(it, 40 * MS));
                        it.synchronize();
                    });
                });
            }
        })
    });
}

#[test]
fn a_hot_function_in_a_pool_of_workers() {
    planted("hot_function", &["`compress` itself"], |it| {
        it.call("main", |it| {
            work(it, "list_files", 20 * MS);
            let mut end = 0;
            for tid in 7..11 {
                it.now += 30 * US;
                it.beside(tid, |it| {
                    it.call("worker", |it| {
                        for _ in 0..70 {
                            it.call("job", |it| {
                                work(it, "read", MS);
                                work(it, "compress", 7 * MS);
                                work(it, "write", 2 * MS);
                            });
                        }
                    });
                    end = it.now.max(end);
                });
            }
            it.now = end + 80 * US;
        });
        it.used(&[("cpu_time", 2800 * MS)]);
    });
}

#[test]
fn a_pool_of_connections_two_awaits_down_beside_a_timer() {
    /// Polls each future inside the one before it, and ends those from `ending` on.
    fn poll(it: &mut Script, futures: &mut [(&str, Task)], ending: usize) {
        let Some(((name, task), inner)) = futures.split_first_mut() else {
            return it.now += 3 * US;
        };
        let site = it.site(SiteKind::Async, name);
        let frame = it.lane.resume(task, site, Ticks(it.now)).unwrap();
        poll(it, inner, ending.saturating_sub(1));
        it.lane.pause(task, frame, Ticks(it.now));
        if ending == 0 {
            it.lane.finish(task, false, Ticks(it.now));
        }
    }
    planted("latency", &["`acquire` holds", "`handle`"], |it| {
        it.beside(7, |it| {
            for _ in 0..40 {
                let mut timer = [("keep_alive", Task::new())];
                poll(it, &mut timer, 1);
                it.now += 100 * MS;
                poll(it, &mut timer, 0);
            }
        });
        for _ in 0..50 {
            it.now += about(it, 30 * MS);
            let mut futures = ["handle", "query", "acquire"].map(|name| (name, Task::new()));
            poll(it, &mut futures, 3);
            it.now += about(it, 40 * MS);
            poll(it, &mut futures, 2);
            it.now += about(it, 8 * MS);
            poll(it, &mut futures[..2], 0);
        }
    });
}

#[test]
fn real_threads_that_queue_for_a_mutex() {
    real("contended", "off_cpu", &["`planted::append_log`"]);
}
