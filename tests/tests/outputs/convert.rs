//! `convert`, and where output goes.

use crate::database::{assert_sound, rows};
use crate::script::*;
use rocinstr_core::format::ProcessInfo;
use rocinstr_tests::{Recorded, Sandbox, Trace, example};
use rusqlite::Connection;
use std::io::Read;
use std::process::Stdio;

#[test]
fn a_database_has_what_amds_views_ask_for() {
    let sandbox = recorded(|it| {
        inference(it);
        it.counted_kernel("add", MS, &[("SQ_WAVES", [3.0, 5.0])]);
    });
    sandbox.cli_text(&["convert", "-o", "x.DB"]);
    let db = Connection::open(sandbox.path().join("x.DB")).unwrap();
    assert_sound(&db);
    let kernel = "SELECT DISTINCT name, region, stream, grid_x, grid_y, workgroup_x, tid FROM kernels LIMIT 1";
    assert_eq!(rows(&db, kernel), ["gemm<float>(float*, int)|app::matmul|stream 0|256|2|64|100"]);
    let copy = "SELECT name, src_agent_type, dst_agent_type, size FROM memory_copies";
    assert_eq!(rows(&db, copy), ["MEMORY_COPY_HOST_TO_DEVICE|CPU|GPU|8000000"]);
    assert_eq!(
        rows(&db, "SELECT type, count(*) FROM memory_allocations GROUP BY type"),
        ["ALLOC|4", "FREE|3"]
    );
    assert_eq!(
        rows(&db, "SELECT kernel_name, counter_name, value FROM counters_collection"),
        ["add|SQ_WAVES|8.0000"]
    );
    assert_eq!(
        rows(&db, "SELECT name, type, value FROM region_args"),
        ["x|u64|0", "x|u64|1", "x|u64|2"]
    );
    assert_eq!(rows(&db, "SELECT name, tid FROM threads"), ["main|100"]);
    let tokens =
        "SELECT value FROM samples JOIN rocpd_pmc_event USING (event_id) WHERE name = 'tokens'";
    assert_eq!(rows(&db, tokens), ["0.0000", "1.0000", "2.0000"]);
}

#[test]
fn feature_rocpd_leaves_a_database_at_exit() {
    let run = Recorded::new(example("pipeline", "rocinstr/rocpd"), |command| command).succeeded();
    let db = Connection::open(run.process().file().with_extension("db")).unwrap();
    assert_sound(&db);
    let calls = rows(
        &db,
        "SELECT name, count(*) FROM regions WHERE extdata ->> 'resumed' IS NULL GROUP BY name",
    );
    assert_eq!(sorted(calls), sorted(columns(&run.report(), "functions", "name calls")));
}

#[test]
fn folded_stacks_keep_host_and_device_apart() {
    let sandbox = recorded(|it| {
        it.call("a;b", |it| {
            it.leaf("c d", 7);
            it.kernel(0, "k", 5);
        })
    });
    assert_eq!(
        sandbox.cli_text(&["convert", "-o", "-", "--format", "folded"]),
        "a,b;c d 7\n[device];a,b;k 5\n"
    );
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let sandbox =
        recorded(|it| (0..3000).for_each(|step| it.leaf(&format!("function number {step}"), 10)));
    let reports = ["text", "json", "csv", "html", "markdown"]
        .map(|format| vec!["report", "--top=0", "--format", format]);
    let converts = ["pftrace", "db", "json", "folded"]
        .map(|format| vec!["convert", "-o", "-", "--format", format]);
    for arguments in reports.iter().chain(&converts) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_cli"));
        let output =
            command.args(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let sandbox = recorded(|it| (0..20_000).for_each(|_| it.leaf("step", 10)));
    // Past the limit on a file's size, the signal kills; with that ignored, the write fails.
    for (trap, status) in [("", None), ("trap '' XFSZ;", Some(2))] {
        for name in ["x.db", "x.json", "x.pftrace"] {
            let folder = tempfile::tempdir().unwrap();
            let file = folder.path().join(name);
            std::fs::write(&file, "earlier").unwrap();
            let script =
                format!("{trap} ulimit -c 0; ulimit -f 100; exec \"$0\" convert -o \"$1\"");
            let output = sandbox
                .command("sh")
                .args(["-c", &script, env!("CARGO_BIN_EXE_cli")])
                .arg(&file)
                .output()
                .unwrap();
            assert_eq!(output.status.code(), status, "{name}: {output:?}");
            assert_eq!(std::fs::read(&file).unwrap(), b"earlier");
            assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "{name}");
        }
    }
}

#[test]
fn an_output_never_replaces_a_recording() {
    let sandbox = recorded(inference);
    sandbox.cli_text(&["convert", "-o", "x.db"]);
    for arguments in [
        &["convert", "x.db", "-o", "./x.db", "--to", "1ms"][..],
        &["report", "x.db", "-o", "x.db"],
        &["report", "-o", "x.db"],
        &["report", "-o", "rocinstr-out/run/0.journal"],
    ] {
        assert_eq!(sandbox.cli(arguments).status.code(), Some(2), "{arguments:?}");
    }
    assert_eq!(report(&sandbox, &["x.db"])["kernels"], sandbox.report()["kernels"]);
}

#[test]
fn a_kill_leaves_no_temporary_file() {
    let sandbox = recorded(|it| (0..20_000).for_each(|_| it.leaf("step", 10)));
    sandbox.cli_text(&["convert", "-o", "x.db"]);
    for format in ["json", "db"] {
        let temporary = tempfile::tempdir().unwrap();
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_cli"));
        command.args(["convert", "x.db", "-o", "-", "--format", format]);
        let command = command.env("TMPDIR", temporary.path()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        // It has begun to write, and cannot finish while the pipe is not read.
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().code(), None);
        assert_eq!(std::fs::read_dir(&temporary).unwrap().count(), 0, "{format}");
    }
}

#[test]
fn a_database_in_a_pipe_is_whole() {
    let sandbox = recorded(inference);
    let piped = sandbox.cli(&["convert", "-o", "-", "--format", "db"]).stdout;
    std::fs::write(sandbox.path().join("x.db"), piped).unwrap();
    assert_eq!(report(&sandbox, &["x.db"])["kernels"], sandbox.report()["kernels"]);
}

#[test]
fn a_database_may_have_more_processes_than_the_soft_limit_on_open_files() {
    let sandbox = Sandbox::default();
    for rank in 0..40 {
        let info = ProcessInfo { rank: Some(rank), ..Default::default() };
        record(&sandbox.path().join("job"), info, |it| it.leaf("step", 10));
    }
    sandbox.cli_text(&["convert", "job", "-o", "x.db"]);
    let script = "ulimit -Sn 20; exec \"$0\" convert x.db -o - --format folded";
    let output = sandbox.command("sh").args(["-c", script, env!("CARGO_BIN_EXE_cli")]).output();
    assert_eq!(output.unwrap().stdout, b"step 400\n");
}

#[test]
fn memory_that_is_held_as_a_cut_starts_is_in_the_cut() {
    let sandbox = recorded(|it| {
        it.call("weights", |it| it.memory(false, 1, 600));
        it.call("early", |it| it.memory(false, 2, 300));
        it.memory(true, 2, 300);
        it.now = MS;
        it.call("cache", |it| it.memory(false, 3, 50));
        it.memory(true, 1, 600);
        // Its allocation is not in the timeline.
        it.memory(true, 4, 9000);
    });
    let cut = ["--from", "500us"];
    let report = report(&sandbox, &cut);
    assert_eq!(columns(&report, "memory_at_peak", "function bytes"), ["weights|600", "cache|50"]);
    let held = "select cast(value as int) from counter order by ts";
    for file in ["x.pftrace", "x.json"] {
        sandbox.cli_text(&[&["convert", "-o", file], &cut[..]].concat());
        assert_eq!(Trace::load(&sandbox.path().join(file)).rows(held), ["600", "650", "50", "50"]);
    }
}

#[test]
fn both_traces_have_a_launchs_hardware_counters() {
    let sandbox = recorded(|it| it.counted_kernel("add", MS, &[("SQ_WAVES", [3.0, 5.0])]));
    for file in ["x.pftrace", "x.json"] {
        sandbox.cli_text(&["convert", "-o", file]);
        let waves = "select cast(real_value as int) from args where key glob '*.SQ_WAVES'";
        assert_eq!(Trace::load(&sandbox.path().join(file)).rows(waves), ["8"], "{file}");
    }
}
