//! Programs of less usual shapes: stages, phases, several processes, and costs that come and go.

use super::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::ProcessInfo;

/// Three threads joined by channels. The outer two spend most of their time waiting for the middle.
#[test]
fn the_slow_stage_of_a_pipeline() {
    planted("hot_function", &["`transcode` itself"], |it| {
        let mut done = vec![0; 120];
        it.beside(8, |it| {
            for (frame, done) in done.iter_mut().enumerate() {
                it.leaf("next_packet", if frame == 0 { 2 * MS } else { 5 * US });
                work(it, "transcode", 9 * MS);
                *done = it.now;
            }
        });
        it.beside(9, |it| {
            for &ready in &done {
                it.call("next_frame", |it| it.now = ready.max(it.now) + 30 * US);
                work(it, "mux", MS);
            }
        });
        for frame in 0..120usize {
            work(it, "demux", 2 * MS);
            let has_room = frame.checked_sub(4).map_or(0, |earlier| done[earlier]);
            it.call("send_packet", |it| it.now = it.now.max(has_room) + 20 * US);
        }
        it.now = done[119] + 2 * MS;
        it.used(&[
            ("cpu_time", 1450 * MS),
            ("voluntary_switches", 240),
            ("involuntary_switches", 3),
        ]);
    });
}

/// A short loop that prepares the data, and then a longer one that the GPU should keep busy.
#[test]
fn a_second_phase_that_reads_one_number_back_each_iteration() {
    planted("gpu_idle", &["`line_search`"], |it| {
        for _ in 0..400 {
            it.call("assemble", |it| work(it, "element", 500 * US));
        }
        it.call("solve", |it| {
            for _ in 0..300 {
                it.call("gradient", |it| {
                    it.kernel(0, "spmv", about(it, 900 * US));
                    it.now += 10 * US;
                });
                it.call("line_search", |it| {
                    it.synchronize();
                    it.now += about(it, 2500 * US);
                });
            }
        });
    });
}

/// Each step is quick, but every tenth compiles a kernel for a new length, to the very end.
#[test]
fn compiling_again_for_each_new_length() {
    planted("gpu_idle", &["`specialize`"], |it| {
        for step in 0..200 {
            it.call("batch", |it| {
                if step % 10 == 0 {
                    it.call("specialize", |it| {
                        it.span(SiteKind::Api, "hiprtcCompileProgram", |it| {
                            it.now += about(it, 90 * MS)
                        });
                        it.span(SiteKind::Api, "hipModuleLoadData", |it| {
                            it.now += about(it, 3 * MS)
                        });
                    });
                }
                it.kernel(0, "attention", about(it, 2 * MS));
                it.kernel(0, "gemm", about(it, 2 * MS));
                it.synchronize();
            });
        }
    });
}

/// The quick ranks wait in a collective for the one whose card is too hot.
#[test]
fn one_rank_whose_card_is_held_back() {
    let sandbox = Sandbox::default();
    for (rank, clock_mhz) in (0..).zip([2000.0, 2000.0, 1300.0, 2000.0]) {
        let info = ProcessInfo { rank: Some(rank), ..Default::default() };
        record(&sandbox.path().join("rocinstr-out/run"), info, |it| {
            it.device_properties = crate::cards::card(&format!("0000:0{rank}:00.0"));
            crate::cards::at_clock(it, 25, 0.64, clock_mhz);
        });
    }
    assert_named(&open(&sandbox), "throttled", &["0000:02:00.0"]);
}

/// A search that calls itself, once, with no loop around it.
#[test]
fn a_hot_leaf_under_one_deep_recursion() {
    fn search(it: &mut Script, depth: u32) {
        it.call("search", |it| {
            work(it, "moves", 4 * US);
            match depth {
                0 => work(it, "evaluate", 60 * US),
                _ => (0..3).for_each(|_| search(it, depth - 1)),
            }
        });
    }
    planted("hot_function", &["`evaluate` itself"], |it| {
        it.call("main", |it| {
            work(it, "read_book", 30 * MS);
            search(it, 8);
        })
    });
}
