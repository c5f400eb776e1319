//! Servers that keep only totals, but for the timelines that they were asked for.

use super::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::samples::*;
use rocinstr_core::format::{Mode, Ticks};
use rocinstr_core::writer::Task;

/// Requests of about 10 ms.
fn serve(it: &mut Script, mode: Mode, requests: u32) {
    it.switch(mode);
    for _ in 0..requests {
        it.call("request", |it| {
            work(it, "parse", MS);
            work(it, "render", 9 * MS);
        });
    }
}

fn server(script: impl FnOnce(&mut Script)) -> Report {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out"), in_summary_mode(), script);
    open(&sandbox)
}

#[test]
fn a_second_of_timeline_in_minutes_has_its_step() {
    let report = server(|it| {
        serve(it, Mode::Light, 10_000);
        serve(it, Mode::Timeline, 100);
        serve(it, Mode::Light, 10_000);
    });
    assert_eq!(kinds(&report), ["switched", "hot_function"]);
    assert!(report.steady().unwrap().step_ns.abs_diff(10 * MS) < MS / 5);
}

#[test]
fn a_task_that_outlasts_the_timeline_is_no_phase_after_the_last_step() {
    let report = server(|it| {
        serve(it, Mode::Timeline, 100);
        let site = it.site(SiteKind::Async, "fetch");
        let mut tasks = [Task::new(), Task::new()];
        it.now += MS;
        for task in &mut tasks {
            let frame = it.lane.resume(task, site, Ticks(it.now)).unwrap();
            it.now += US;
            it.lane.pause(task, frame, Ticks(it.now));
        }
        it.lane.finish(&mut tasks[0], false, Ticks(it.now));
        serve(it, Mode::Light, 100);
    });
    assert_eq!(kinds(&report), ["switched", "hot_function"]);
}

#[test]
fn the_time_between_two_timelines_is_in_no_step() {
    let report = server(|it| {
        for _ in 0..2 {
            serve(it, Mode::Timeline, 100);
            serve(it, Mode::Light, 200);
        }
    });
    assert_eq!(report.steps.iter().map(|it| it.step_ns).collect::<Vec<_>>(), [0; 0]);
    assert!(report.document.findings[1].text.starts_with("`render` itself takes 90%"));
}

#[test]
fn what_a_ring_has_overwritten_after_a_timeline_is_in_no_step() {
    let report = server(|it| {
        serve(it, Mode::Timeline, 5000);
        serve(it, Mode::Ring, 0);
        let text = "a".repeat(1000);
        for _ in 0..60_000 {
            it.call("request", |it| {
                it.lane.fields(0, &[rocinstr_core::Value::Text(&text)]);
                it.now += 10 * MS;
            });
        }
    });
    assert!(report.steps.iter().all(|it| it.step_ns.abs_diff(10 * MS) < MS), "{:?}", report.steps);
}

#[test]
fn samples_between_two_timelines_explain_no_idle_time_of_the_gpu() {
    let idle_samples = |between: Mode| {
        let sandbox = recorded(|it| {
            for mode in [Mode::Timeline, between, Mode::Timeline] {
                serve(it, mode, 1);
                it.kernel(0, "gemm", MS);
                it.now += 2 * MS;
            }
        });
        let (name, [image, file]) = ("think".into(), Default::default());
        let tables = Tables {
            threads: vec![(PID, "main".into())],
            functions: vec![Function { name, image, file, line: 0, origin: Origin::Program }],
            frames: vec![Frame { caller: None, function: 0, line: 0, is_inlined: false }],
            stacks: vec![FrameId(0)],
            ..Tables::default()
        };
        let (mut bytes, state) = (tables.file_head(), State::Running);
        let sample = StoredSample { thread: 0, after_us: 18_000, length_us: 1000, state, stack: 0 };
        encode(&sample, &mut bytes);
        std::fs::write(sandbox.path().join("rocinstr-out/run/0.samples"), bytes).unwrap();
        sandbox.report()["idle_samples"].as_array().unwrap().len()
    };
    assert_eq!([Mode::Timeline, Mode::Light].map(idle_samples), [1, 0]);
}
