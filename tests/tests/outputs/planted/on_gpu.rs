//! Scripted, since they need a GPU. Each first spends seconds on start-up, as real ones do.

use super::*;
use rocinstr_analysis::results::Limit;
use rocinstr_core::SiteKind;
use rocinstr_core::format::Ticks;

fn launch(it: &mut Script, name: &str, ns: u64) {
    it.now += about(it, 6 * US);
    it.kernel(0, name, about(it, ns));
}

/// Five kernels that share `ns` evenly.
fn forward(it: &mut Script, ns: u64) {
    it.call("forward", |it| {
        ["qkv", "attend", "project", "up", "down"]
            .into_iter()
            .for_each(|name| launch(it, name, ns / 5))
    });
}

fn steps(it: &mut Script, count: u64, step: impl Fn(&mut Script, u64)) {
    it.copy("copy host to device", 1 << 30, 40 * MS);
    it.now += 3000 * MS;
    for index in 0..count {
        it.call("step", |it| {
            if index == 0 {
                it.span(SiteKind::Api, "hipModuleLoadData", |it| it.now += 300 * MS);
            }
            step(it, index);
        });
    }
    it.synchronize();
}

#[test]
fn one_slow_kernel() {
    let report = planted("hot_kernel", &["GPU limits", "`softmax`"], |it| {
        steps(it, 40, |it, _| {
            forward(it, 4 * MS);
            launch(it, "softmax", 9 * MS);
            it.synchronize();
        })
    });
    let step = report.steady().unwrap();
    assert_eq!((step.warm_up_steps, step.steps, step.limit), (1, 39, Some(Limit::Gpu)));
    assert!(step.step_ns.abs_diff(13 * MS) < MS / 5, "{step:?}");
}

#[test]
fn a_slow_loader() {
    let report = planted("gpu_idle", &["host work limits", "`load_batch` runs"], |it| {
        steps(it, 40, |it, _| {
            work(it, "load_batch", 12 * MS);
            forward(it, 5 * MS);
            it.synchronize();
        })
    });
    assert!(report.steady().unwrap().gain_ns.unwrap().abs_diff(12 * MS) < MS / 5);
}

#[test]
fn many_small_launches() {
    planted("launch_bound", &["305 launches", "`optimizer`"], |it| {
        steps(it, 40, |it, _| {
            forward(it, 200 * US);
            it.call("optimizer", |it| (0..300).for_each(|_| launch(it, "axpy", 2 * US)));
        })
    });
}

#[test]
fn a_sync_after_every_launch() {
    planted("launch_bound", &["`scan`"], |it| {
        steps(it, 40, |it, _| {
            it.call("scan", |it| {
                for _ in 0..100 {
                    launch(it, "prefix", 8 * US);
                    it.synchronize();
                    it.now += 10 * US;
                }
            });
        })
    });
}

#[test]
fn weights_copied_every_step() {
    planted("copy_bound", &["copies limit", "`copy host to device`"], |it| {
        steps(it, 40, |it, _| {
            it.copy("copy host to device", 1 << 28, about(it, 11 * MS));
            forward(it, 5 * MS);
            it.synchronize();
        })
    });
}

#[test]
fn an_allocation_every_step() {
    planted("gpu_idle", &["`scratch` calls `hipMalloc`"], |it| {
        steps(it, 40, |it, _| {
            it.call("scratch", |it| {
                it.span(SiteKind::Api, "hipMalloc", |it| it.now += about(it, 4 * MS))
            });
            forward(it, 3 * MS);
            it.synchronize();
        })
    });
}

#[test]
fn a_checkpoint_now_and_then() {
    planted("gpu_idle", &["`checkpoint` runs"], |it| {
        steps(it, 100, |it, index| {
            forward(it, 5 * MS);
            it.synchronize();
            if index % 20 == 19 {
                work(it, "checkpoint", 150 * MS);
            }
        })
    });
}

#[test]
fn a_slow_collective() {
    planted("gpu_idle", &["waiting limits", "`exchange` waits in `MPI_Allreduce`"], |it| {
        steps(it, 40, |it, _| {
            forward(it, 5 * MS);
            it.synchronize();
            it.call("exchange", |it| {
                it.span(SiteKind::Wait, "MPI_Allreduce", |it| it.now += about(it, 8 * MS))
            });
        })
    });
}

#[test]
fn a_worker_in_the_steps_context_is_late() {
    planted("gpu_idle", &["`fetch` seems to wait for `decode_image`"], |it| {
        steps(it, 40, |it, index| {
            it.call("fetch", |it| {
                it.on_thread(200 + index as u32, |it| work(it, "decode_image", 9 * MS))
            });
            forward(it, 5 * MS);
            it.synchronize();
        })
    });
}

#[test]
fn a_prefetching_thread_with_no_context_is_late() {
    planted("gpu_idle", &["`next_batch` seems to wait for `augment`"], |it| {
        let mut ready = Vec::new();
        it.beside(7, |it| {
            for _ in 0..40 {
                work(it, "augment", 20 * MS);
                ready.push(it.now);
            }
        });
        for at in ready {
            it.call("step", |it| {
                it.call("next_batch", |it| it.now = it.now.max(at) + 60 * US);
                forward(it, 5 * MS);
                it.synchronize();
            });
        }
    });
}

#[test]
fn a_host_that_a_full_queue_blocks_is_not_the_limit() {
    let report = planted("gpu_bound", &["GPU limits", "full launch queue"], |it| {
        let ends = std::cell::RefCell::new(std::collections::VecDeque::new());
        steps(it, 30, |it, _| {
            // A step has more launches than the queue holds, so no step is ever free of it.
            for index in 0..1500 {
                let mut ends = ends.borrow_mut();
                if ends.len() == 1024 {
                    it.now = it.now.max(ends.pop_front().unwrap());
                }
                launch(it, ["a", "b", "c", "d"][index % 4], 60 * US);
                ends.push_back(it.streams[0].1);
            }
        })
    });
    let running = report.step_functions[0].running_ns;
    assert!(
        (6 * MS..14 * MS).contains(&running),
        "launching takes 9 ms: {:#?}",
        report.step_functions
    );
}

#[test]
fn compiling_that_is_most_of_the_run() {
    planted("start_up", &["the first step", "`forward`", "12 modules"], |it| {
        for index in 0..20 {
            it.call("step", |it| {
                for _ in (0..12).filter(|_| index == 0) {
                    it.call("forward", |it| {
                        it.now += 700 * MS;
                        it.span(SiteKind::Api, "cuModuleLoadData", |it| it.now += 30 * MS);
                    });
                }
                forward(it, 5 * MS);
                it.synchronize();
            });
        }
    });
}

#[test]
fn a_slow_kernel_in_a_program_with_no_annotations() {
    let report = planted("hot_kernel", &["`solve`"], |it| {
        it.now += 2000 * MS;
        for _ in 0..50 {
            (0..3).for_each(|_| launch(it, "stencil", 200 * US));
            launch(it, "solve", 4 * MS);
            it.synchronize();
        }
    });
    assert_eq!(report.steady().unwrap().steps, 50);
}

#[test]
fn a_late_loader_in_a_run_too_long_to_keep_whole() {
    let report = planted("gpu_idle", &["`tokenize` runs"], |it| {
        let (site, kernel) = (it.site(SiteKind::Span, "tokenize"), it.work(0, "gemm", 0));
        for _ in 0..2_000 {
            it.call("step", |it| {
                for _ in 0..120 {
                    let frame = it.lane.enter(site, Ticks(it.now)).unwrap();
                    it.now += 5 * US;
                    it.lane.leave(frame, Ticks(it.now));
                }
                let (start, end, launch) =
                    (Ticks(it.now), Ticks(it.now + 400 * US), Some(it.lane.launch(Ticks(it.now))));
                it.lane.device_work(
                    &rocinstr_core::format::Work { start, end, launch, ..kernel },
                    start,
                );
                it.span(SiteKind::Wait, "hipDeviceSynchronize", |it| it.now = end.0);
            });
        }
    });
    let step = report.steady().unwrap();
    assert!(!step.is_exact && (step.idle_share.unwrap() - 0.6).abs() < 0.01, "{step:?}");
    let tokenize = report.step_functions.iter().find(|it| it.name == "tokenize").unwrap();
    assert!((tokenize.calls - 120.0).abs() < 3.0, "{tokenize:?}");
}

#[test]
fn none_where_host_and_device_keep_pace() {
    assert_none(|it| {
        for index in 0..200 {
            it.call("step", |it| {
                it.kernel(0, ["a", "b", "c", "d"][index % 4], MS);
                ["read", "parse", "check", "pack", "log"]
                    .into_iter()
                    .for_each(|name| it.leaf(name, MS / 5));
            });
        }
    });
}

#[test]
fn weights_copied_before_any_annotation_are_not_blamed() {
    let report = planted("gpu_bound", &[], |it| {
        steps(it, 5, |it, _| {
            forward(it, 5 * MS);
            it.synchronize();
        })
    });
    assert!(report.document.findings.iter().all(|it| it.kind != "outside_annotations"));
}
