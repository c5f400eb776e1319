//! Runs that were cut off, whose every time is known.

use crate::script::*;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{ProcessInfo, Ticks};
use rocinstr_core::writer::{Task, Thread};
use rocinstr_tests::Sandbox;
use serde_json::Value;

const SECOND: u64 = 1000 * MS;

fn enter(it: &mut Script, names: &[&str]) {
    for name in names {
        let site = it.site(SiteKind::Span, name);
        it.lane.enter(site, Ticks(it.now));
    }
}

/// Adds a process to a run, which is killed after 15 s.
fn killed(sandbox: &Sandbox, run: &str, info: ProcessInfo, script: impl FnOnce(&mut Script)) {
    let mut it = Script::start(&sandbox.path().join(run), info);
    script(&mut it);
    it.journal.mark_alive(Ticks(15 * SECOND));
    it.journal.mark_death(Some(9));
}

fn steps(it: &mut Script) {
    (0..50).for_each(|_| it.leaf("step", 20 * MS));
}

#[test]
fn a_hang_in_a_task_blames_no_function_and_survives_rocpd() {
    let sandbox = Sandbox::default();
    killed(&sandbox, "run", Default::default(), |it| {
        steps(it);
        let site = it.site(SiteKind::Async, "fetch");
        for _ in 0..3 {
            let mut task = Task::new();
            let poll = it.lane.resume(&mut task, site, Ticks(it.now)).unwrap();
            it.lane.pause(&mut task, poll, Ticks(it.now));
        }
    });
    killed(&sandbox, "deep", Default::default(), |it| {
        enter(it, &["main"]);
        steps(it);
        enter(it, &["descend"; 40]);
        enter(it, &["lock"]);
        it.lane = it.journal.lane(Thread::new(PID + 1, ""), Ticks(it.now)).unwrap();
        it.now += SECOND;
        enter(it, &["poll"]);
    });
    let died = "`app 100` died of SIGKILL after 15.0 s.";
    let in_task = format!("{died} 3 tasks were pending in `fetch` for 14.0 s on average.");
    let in_threads = format!(
        "{died} Thread `main` was in `main` > `descend` ×40 > `lock` for 14.0 s. Thread `101` was in `poll` for 13.0 s."
    );
    let in_lock = "`lock` itself takes 50% of the host time.".to_owned();
    for (run, expected) in [("run", vec![in_task]), ("deep", vec![in_threads, in_lock])] {
        sandbox.cli_text(&["convert", run, "-o", "x.db"]);
        for path in [run, "x.db"] {
            assert_eq!(columns(&report(&sandbox, &[path]), "findings", "text"), expected, "{path}");
        }
    }
}

#[test]
fn a_thread_that_is_parked_at_a_normal_exit_is_listed_and_not_blamed() {
    let sandbox = recorded(|it| {
        let worker = it.journal.lane(Thread::new(PID + 1, "worker"), Ticks(0)).unwrap();
        worker.enter(it.site(SiteKind::Span, "idle"), Ticks(0));
        it.leaf("load", SECOND);
        it.leaf("save", SECOND);
    });
    let report = sandbox.report();
    assert_eq!(columns(&report, "findings", "text"), [""; 0]);
    assert_eq!(columns(&report, "unfinished", "name thread open_ns"), ["idle|worker|2000000000"]);
}

#[test]
fn among_many_ranks_the_odd_one_comes_first() {
    let sandbox = Sandbox::default();
    for rank in 0..6 {
        killed(&sandbox, "run", ProcessInfo { rank: Some(rank), ..Default::default() }, |it| {
            enter(it, &[if rank == 4 { "read" } else { "barrier" }]);
        });
    }
    assert_eq!(
        columns(&report(&sandbox, &["run"]), "findings", "text")[0],
        "`rank 0`, `rank 1`, `rank 2` and 3 more died of SIGKILL after 15.0 s. \
         Thread `main` of `rank 4` was in `read` for 15.0 s. Threads `main` of `rank 0`, \
         `main` of `rank 1`, `main` of `rank 2` and 2 more were in `barrier` for 15.0 s."
    );
}

#[test]
fn diff_compares_only_finished_calls_in_every_mode() {
    for info in [ProcessInfo::default(), in_summary_mode()] {
        let sandbox = Sandbox::default();
        record(&sandbox.path().join("old"), info.clone(), |it| it.call("main", steps));
        killed(&sandbox, "new", info, |it| {
            enter(it, &["main"]);
            steps(it);
            enter(it, &["step"]);
        });
        sandbox.cli_text(&["report", "new", "-o", "new.json"]);
        for new in ["new", "new.json"] {
            let output = sandbox.cli(&["diff", "old", new, "--fail-above=10%", "--format=json"]);
            let diff: Value = serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!((output.status.code(), &diff["result"]), (Some(1), &"failed".into()));
            assert_eq!(
                columns(&diff, "changes", "name verdict new_calls new_ns"),
                ["step|same|50|20000000"]
            );
            assert_eq!(columns(&diff, "unfinished", "name side"), ["main|new"]);
            assert_eq!(columns(&diff, "removed", "name"), [""; 0]);
        }
    }
}
