//! A recording survives whatever happens to its program, and never harms that program.

use std::io::{BufRead, BufReader};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use rocinstr_core::format::{ProcessInfo, Ticks};
use rocinstr_core::reader::{Cut, Ending, Exit, Process, Run, Sink, Slice, Thread};
use rocinstr_core::writer::Journal;
use rocinstr_skip::{Need, has};
use rocinstr_tests::{Recorded, Sandbox, Trace, refuse_call};
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_keeping");
const MODES: [&str; 3] = ["timeline", "summary", "ring"];

fn run(arguments: &[&str], settings: &[(&str, &str)]) -> Recorded {
    Recorded::new(PROGRAM, |program| program.args(arguments).envs(settings.iter().copied()))
}

/// The calls of a site, and how many of them are unfinished.
fn calls(process: &Process, name: &str) -> (u64, u64) {
    let paths = process.paths.iter().filter(|path| process.site(path.site).name == name);
    paths.fold((0, 0), |(calls, open), path| (calls + path.calls, open + path.unfinished))
}

fn steps(process: &Process) -> u64 {
    calls(process, "keeping::step").0
}

fn finished_steps_in_timeline(process: &Process) -> u64 {
    struct Count<'a>(&'a Process, u64);
    impl Sink for Count<'_> {
        fn end(&mut self, _: &Thread, slice: &Slice) {
            let is_step = self.0.site(slice.site).name == "keeping::step";
            self.1 += u64::from(is_step && slice.ending == Ending::Finished);
        }
    }
    let mut count = Count(process, 0);
    process.replay(&Cut::default(), &mut count).unwrap();
    count.1
}

fn limited(command: &mut Command, resource: libc::__rlimit_resource_t, most: u64) -> &mut Command {
    let limit = libc::rlimit { rlim_cur: most, rlim_max: most };
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe {
        command.pre_exec(move || match libc::setrlimit(resource, &limit) {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        })
    }
}

fn messages(recorded: &Recorded) -> Vec<&str> {
    recorded.stderr.lines().filter(|line| !line.starts_with("rocinstr: run in ")).collect()
}

/// The program ran on, one message gave `cause`, and every step is in the timeline or counted.
#[track_caller]
fn assert_timeline_ended(recorded: &Recorded, cause: &str, count: u64) {
    assert_eq!((recorded.status.code(), recorded.stdout.as_str()), (Some(0), "ran on\n"));
    assert!(
        matches!(messages(recorded)[..], [only] if only.contains(cause)),
        "{}",
        recorded.stderr
    );
    let process = recorded.process();
    let (kept, dropped) =
        (finished_steps_in_timeline(&process), recorded.report()["dropped"].as_u64());
    assert_eq!(steps(&process), count);
    // The span that was open as the timeline ended is there, but not finished.
    assert!(
        kept > 0 && (count - 1..=count).contains(&(kept + dropped.unwrap())),
        "{kept} {dropped:?}"
    );
}

#[test]
fn however_it_ends_finished_spans_are_there_and_open_ones_are_unfinished() {
    let endings =
        [("exit", None), ("abort", Some(6)), ("segv", Some(11)), ("15", Some(15)), ("9", Some(9))];
    for (how, signal) in endings {
        for mode in MODES {
            let recorded = Recorded::new(PROGRAM, |program| {
                limited(program.args(["end", how]).env("ROCINSTR_MODE", mode), libc::RLIMIT_CORE, 0)
            });
            assert_eq!(recorded.status.signal(), signal, "{how}");
            let process = recorded.process();
            assert_eq!(process.exit, if signal.is_some() { Exit::Abrupt } else { Exit::Normal });
            assert_eq!(calls(&process, "keeping::step"), (30_000, 0), "{how} {mode}");
            for open in ["keeping::end_by", "parked", "running"] {
                assert_eq!(calls(&process, open), (1, 1), "{how} {mode} {open}");
            }
            let expected = if mode == "summary" { 0 } else { 30_000 };
            assert_eq!(finished_steps_in_timeline(&process), expected, "{how} {mode}");
        }
    }
    let mut trace = run(&["end", "9"], &[]).trace(&[]);
    let unfinished = "select name from slice where extract_arg(arg_set_id, 'debug.unfinished')";
    assert_eq!(
        trace.rows(&format!("{unfinished} and depth = 0 order by 1")),
        ["keeping::end_by", "parked", "running"]
    );
    assert!(trace.nesting().contains(&"keeping::end_by > keeping::step: 30000".into()));
}

/// `KILLS=1000` makes it a soak test.
#[test]
fn a_kill_at_any_moment_loses_no_finished_span() {
    let (mut random, mut skipped_calls) = (fastrand::Rng::with_seed(1), 0);
    for kill in 0..std::env::var("KILLS").map_or(80, |kills| kills.parse().unwrap()) {
        let (sandbox, mode) = (Sandbox::default(), *MODES.get(kill % 4).unwrap_or(&"light"));
        let mut command = sandbox.command(PROGRAM);
        command.args(["until-killed", mode]).env("ROCINSTR_MODE", mode).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
        child.kill().unwrap();
        child.wait().unwrap();
        let finished = std::fs::read(sandbox.path().join("finished")).unwrap();
        let finished = u64::from_le_bytes(finished.try_into().unwrap());
        let process = sandbox.process();
        let mut counts = vec![steps(&process)];
        skipped_calls += process.paths.iter().map(|path| path.estimated_calls).sum::<u64>();
        let has_timeline = matches!(mode, "timeline" | "ring");
        counts.extend(has_timeline.then(|| finished_steps_in_timeline(&process)));
        assert!(
            counts.iter().all(|count| (finished..=finished + 1).contains(count)),
            "{counts:?} {finished}"
        );
        assert_eq!(
            process.replay(&Cut::default(), &mut Nothing).unwrap().losses,
            [],
            "kill {kill}"
        );
    }
    assert!(skipped_calls > 0);
    struct Nothing;
    impl Sink for Nothing {}
}

#[test]
fn at_the_size_cap_the_timeline_ends_and_says_so() {
    let recorded = run(&["steps", "200000"], &[("ROCINSTR_MAX_SIZE", "256 kib")]);
    assert_timeline_ended(&recorded, "size cap", 200_000);
    assert!(recorded.run().journals[0].bytes <= 256 << 10);
    let remarks =
        "select count(*) from slice where name glob 'dropped: *' or name glob '*missing*'";
    assert_eq!(recorded.trace(&[]).number(remarks), 2);
}

#[test]
fn a_limit_on_file_size_ends_the_timeline_and_not_the_program() {
    let recorded = Recorded::new(PROGRAM, |program| {
        limited(program.args(["steps", "200000"]), libc::RLIMIT_FSIZE, 400 << 10)
    });
    assert_timeline_ended(&recorded, "File too large", 200_000);
    assert!(recorded.stderr.contains("no .pftrace written"), "{}", recorded.stderr);
}

/// Runs with a small file system of its own on `disk`, then copies what that holds out.
fn on_own_disk(options: &str) -> Option<Recorded> {
    script_on_own_disk(options, "ROCINSTR_MAX_SIZE=1GiB \"$0\" steps 200000")
}

/// The same for a script, in which `$0` is the program.
fn script_on_own_disk(options: &str, script: &str) -> Option<Recorded> {
    let script = format!(
        "mkdir disk rocinstr-out && mount -t tmpfs -o {options} none disk || exit 77
         export ROCINSTR_OUT=disk/out; {script} &&
         find disk -name '*.journal' -exec cp {{}} rocinstr-out ';'"
    );
    let recorded =
        Recorded::new("unshare", |unshare| unshare.args(["-rm", "sh", "-c", &script, PROGRAM]));
    let mounted = recorded.path().join("disk").exists() && recorded.status.code() != Some(77);
    has(Need::Mount, mounted).then_some(recorded)
}

#[test]
fn several_workers_leave_most_of_a_disk_free() {
    // At once or in turn; each alone would take a quarter, and its export more.
    for (separator, mode) in [("&", "timeline"), (";", "timeline"), ("&", "ring")] {
        let worker = format!("ROCINSTR_MODE={mode} \"$0\" steps 500000 >/dev/null {separator}");
        let script = format!("{} wait; df --output=pcent disk | tail -1", worker.repeat(8));
        let Some(recorded) = script_on_own_disk("size=12m", &script) else { return };
        let used: u32 = recorded.stdout.trim().trim_end_matches('%').parse().unwrap();
        assert!(used < 55, "{used}% {separator} {mode}: {}", recorded.stderr);
        assert!(!recorded.stderr.contains("No space"), "{}", recorded.stderr);
        let counts: Vec<_> = recorded.run().processes().map(|it| steps(&it.unwrap())).collect();
        assert_eq!(counts, [500_000; 8]);
    }
}

#[test]
fn a_full_disk_ends_the_timeline_and_not_the_program() {
    if let Some(recorded) = on_own_disk("size=512k") {
        assert_timeline_ended(&recorded, "No space left on device", 200_000);
    }
}

#[test]
fn a_folder_that_cannot_be_written_gives_one_message() {
    let mut attempts =
        vec![(run(&["steps", "10"], &[("ROCINSTR_OUT", "/dev/null/out")]), "Not a directory")];
    attempts.extend(on_own_disk("ro").map(|recorded| (recorded, "Read-only file system")));
    attempts.extend(on_own_disk("size=8k").map(|recorded| (recorded, "No space left on device")));
    for (recorded, cause) in attempts {
        let recorded = recorded.succeeded();
        let is_clear = |line: &str| line.contains("not recording") && line.contains(cause);
        assert!(
            matches!(recorded.stderr.lines().collect::<Vec<_>>()[..], [only] if is_clear(only)),
            "{}",
            recorded.stderr
        );
    }
}

#[test]
fn few_open_files_are_enough() {
    let recorded = Recorded::new(PROGRAM, |program| {
        limited(program.args(["steps", "10"]), libc::RLIMIT_NOFILE, 4)
    });
    assert_eq!(steps(&recorded.succeeded().process()), 10);
}

#[test]
fn a_deleted_folder_comes_back_at_exit() {
    let process = run(&["delete-folder"], &[]).succeeded().process();
    assert_eq!(finished_steps_in_timeline(&process), 100_000);
}

#[test]
fn closed_descriptors_lose_nothing_and_their_numbers_are_left_to_the_program() {
    for mode in MODES {
        let recorded = run(&["close-descriptors"], &[("ROCINSTR_MODE", mode)]).succeeded();
        let process = recorded.process();
        assert_eq!(messages(&recorded), [""; 0]);
        assert_eq!((steps(&process), calls(&process, "thread")), (100_000, (40, 0)));
        let expected = if mode == "summary" { 0 } else { 100_000 };
        assert_eq!((finished_steps_in_timeline(&process), process.losses), (expected, vec![]));
        assert_eq!(std::fs::read(recorded.path().join("own")).unwrap(), [b'm'; 997]);
    }
}

#[test]
fn descriptors_may_be_closed_while_other_threads_record() {
    let recorded =
        run(&["close-descriptors-meanwhile"], &[("ROCINSTR_EXPORT", "none")]).succeeded();
    assert_eq!(messages(&recorded), [""; 0]);
    assert_eq!(finished_steps_in_timeline(&recorded.process()), 304_001);
    assert_eq!(std::fs::read(recorded.path().join("own")).unwrap(), b"");
}

#[test]
fn a_limit_on_file_size_that_is_set_later_ends_only_the_timeline() {
    assert_timeline_ended(&run(&["limit-later", "0"], &[]), "File too large", 300_000);
    // Where the journal is still below it, room is kept for the totals of new call paths.
    let process = run(&["limit-later", "1000000"], &[]).succeeded().process();
    assert_eq!(
        (steps(&process), calls(&process, "job 499"), process.losses),
        (300_000, (1, 0), vec![])
    );
    for mode in ["summary", "ring"] {
        let recorded = run(&["limit-later", "0"], &[("ROCINSTR_MODE", mode)]).succeeded();
        assert_eq!(steps(&recorded.process()), 300_000);
    }
}

#[test]
fn recording_never_waits_for_the_attributes_of_a_file() {
    let recorded = run(&["no-attributes"], &[("ROCINSTR_EXPORT", "none")]).succeeded();
    assert_eq!(finished_steps_in_timeline(&recorded.process()), 100_000);
}

#[test]
fn a_running_program_is_told_from_a_killed_one_with_or_without_locks() {
    fn with_locks(command: &mut Command, has_locks: bool) -> &mut Command {
        let refuse =
            move || if has_locks { Ok(()) } else { refuse_call(libc::SYS_flock, 0, libc::ENOSYS) };
        // SAFETY: it only makes system calls.
        unsafe { command.pre_exec(refuse) }
    }
    for has_locks in [true, false] {
        let sandbox = Sandbox::default();
        let exit = || {
            let mut cli = sandbox.command(env!("CARGO_BIN_EXE_cli"));
            let report = with_locks(&mut cli, has_locks).args(["report", "--format=json"]).output();
            let report: Value = serde_json::from_slice(&report.unwrap().stdout).unwrap();
            report["processes"][0]["exit"].clone()
        };
        let mut program = sandbox.command(PROGRAM);
        with_locks(&mut program, has_locks)
            .arg("wait")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut child = program.spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        assert_eq!(exit(), "running", "{has_locks}");
        let journal = std::fs::File::open(&sandbox.run().journals[0].path).unwrap();
        assert_eq!(journal.try_lock_shared().is_err(), has_locks);
        drop(journal);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(exit(), "abrupt", "{has_locks}");
        assert!(!sandbox.process().may_be_running());
    }
}

#[test]
fn a_journal_of_another_host_with_no_exit_may_still_be_running() {
    let sandbox = Sandbox::default();
    std::fs::create_dir(sandbox.path().join("rocinstr-out")).unwrap();
    let file = std::fs::File::create_new(sandbox.path().join("rocinstr-out/far.journal")).unwrap();
    let info = ProcessInfo { host: "far".into(), boot_id: "other".into(), ..Default::default() };
    let journal = Journal::create(file, info, Default::default()).unwrap();
    assert!(sandbox.process().may_be_running());
    journal.mark_exit(Ticks(1));
    assert!(!sandbox.process().may_be_running());
}

#[test]
fn the_command_line_is_kept_only_if_asked_for() {
    for (setting, expected) in [("", false), ("on", true)] {
        let recorded =
            run(&["steps", "1", "--password=hunter2"], &[("ROCINSTR_COMMAND_LINE", setting)]);
        let journal = recorded.run().journals.remove(0).path;
        let mut files = vec![journal.with_extension("pftrace"), journal];
        for converted in ["out.pftrace", "out.db"] {
            recorded.cli_text(&["convert", "-o", converted]);
            files.push(recorded.path().join(converted));
        }
        for file in files {
            let has_it = std::fs::read(&file).unwrap().windows(7).any(|word| word == b"hunter2");
            assert_eq!(has_it, expected, "{file:?}");
        }
        assert_eq!(recorded.process().info.command == ["keeping"], !expected);
    }
}

#[test]
fn the_journal_does_not_take_the_place_of_a_closed_stream() {
    assert_eq!(finished_steps_in_timeline(&run(&["close-streams"], &[]).succeeded().process()), 2);
}

#[test]
fn a_message_that_nobody_reads_does_not_end_the_program() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let recorded = Recorded::new(PROGRAM, |program| program.arg("default-signals").stderr(writer));
    assert_eq!(steps(&recorded.succeeded().process()), 1);
}

#[test]
fn a_panic_in_a_callback_is_counted_and_its_thread_records_on() {
    let process = run(&["panic-in-callbacks"], &[]).succeeded().process();
    assert_eq!(steps(&process), 2);
    assert!(matches!(&process.losses[..], [it] if it.count == 2 && it.reason.contains("panicked")));
}

#[test]
fn errno_survives_a_span_whose_write_fails() {
    let recorded = Recorded::new(PROGRAM, |program| {
        limited(program.arg("errno"), libc::RLIMIT_FSIZE, 200 << 10)
    });
    assert!(recorded.succeeded().stderr.contains("File too large"));
}

#[test]
fn many_threads_are_all_there_in_small_space() {
    for (count, at_once, most_bytes) in [(10_000, 1, 1 << 20), (2_000, 2_000, 4 << 20)] {
        let recorded = run(&["threads", &count.to_string(), &at_once.to_string()], &[]).succeeded();
        let bytes = recorded.run().journals[0].bytes;
        assert!(bytes < most_bytes, "{bytes}");
        let nesting = recorded.trace(&[]).nesting();
        assert_eq!(
            nesting,
            [format!("thread > keeping::step: {count}"), format!("thread: {count}")]
        );
    }
}

#[test]
fn forked_children_have_their_own_journals_and_leave_the_parents_whole() {
    let recorded = run(&["fork"], &[("ROCINSTR_EXPORT", "none")]).succeeded();
    let processes: Vec<_> = recorded.run().processes().map(Result::unwrap).collect();
    let (parent, children) = processes.split_first().unwrap();
    assert_eq!((finished_steps_in_timeline(parent), steps(parent)), (1200, 1200));
    assert_eq!(
        (calls(parent, "across the fork"), calls(parent, "in the child")),
        ((12, 0), (0, 0))
    );
    assert_eq!(children.len(), 12);
    for child in children {
        assert_eq!((calls(child, "in the child"), steps(child)), ((5000, 0), 0));
    }
    assert_eq!(
        recorded.trace(&[]).number("select count(*) from slice where name = 'in the child'"),
        60_000
    );
}

#[test]
fn nothing_is_overwritten() {
    let sandbox = Sandbox::default();
    for _ in 0..5 {
        assert!(sandbox.command(PROGRAM).args(["steps", "1"]).output().unwrap().status.success());
    }
    assert_eq!(sandbox.path().join("rocinstr-out").read_dir().unwrap().count(), 5);

    // The shell takes the name that its `exec` will want: two hosts may share a name and a pid.
    let script = "mkdir -p out/job; echo theirs > out/job/$(uname -n | tr . _)-$$.journal; exec \"$0\" steps 7";
    let mut shell = sandbox.command("sh");
    shell.args(["-c", script, PROGRAM]).env("ROCINSTR_OUT", "out").env("ROCINSTR_RUN", "job");
    assert!(shell.output().unwrap().status.success());
    let job = Run::open(sandbox.path().join("out")).unwrap();
    assert_eq!((job.journals.len(), job.unreadable.len()), (1, 1));
    assert!(job.journals[0].path.to_str().unwrap().ends_with("-2.journal"));
}

#[test]
fn equal_pids_stay_apart_in_a_trace() {
    let recorded = run(&["steps", "3"], &[]);
    let journal = recorded.run().journals.remove(0).path;
    std::fs::copy(&journal, journal.with_file_name("from another host.JOURNAL")).unwrap();
    let per_process = "select count(*) from slice join thread_track on track_id = thread_track.id
                       join thread using (utid) group by upid";
    assert_eq!(recorded.trace(&[]).rows(per_process), ["3", "3"]);
}

#[test]
fn a_damaged_or_newer_journal_is_explained() {
    let recorded = run(&["steps", "100000"], &[]);
    let journal = recorded.run().journals.remove(0).path;
    let mut bytes = std::fs::read(&journal).unwrap();
    std::fs::write(&journal, &bytes[..bytes.len() * 2 / 3]).unwrap();
    assert!(recorded.cli_text(&["report"]).contains("cut from the end"));
    assert!(recorded.trace(&[]).number("select count(*) from slice") > 20_000);
    bytes[8] = 9;
    std::fs::write(&journal, bytes).unwrap();
    let refusal = recorded.cli(&["report"]);
    assert_eq!(refusal.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("format version 9"));
}

#[test]
fn a_run_too_large_for_the_ui_is_left_to_be_cut() {
    let recorded = run(&["large"], &[]).succeeded();
    assert!(recorded.stderr.contains("too large to export at exit"), "{}", recorded.stderr);
    assert_eq!(recorded.run().path.read_dir().unwrap().count(), 1);
    let middle = recorded.process().end.0 / 2;
    let (from, to) = (format!("{middle}ns"), format!("{}ns", middle + middle / 8));
    let bounds = format!(
        "select min(ts) >= {middle} and max(ts + dur) <= {middle} + {middle} / 8 from slice"
    );
    assert_eq!(recorded.trace(&["--from", &from, "--to", &to]).number(&bounds), 1);
    assert_eq!(recorded.report()["functions"][0]["calls"], 40_000);
}

#[test]
fn hostile_names_stay_text() {
    let names =
        ["\"quoted\" 'too'", "<script>alert(1)</script>", "=1+1", "red\u{1b}[31m", "two\nlines"];
    let recorded = run(&[&["names"], &names[..]].concat(), &[]).succeeded();
    let exported = recorded.run().journals[0].path.with_extension("pftrace");
    let query =
        "select name from slice where name = extract_arg(arg_set_id, 'debug.text') order by ts";
    assert_eq!(Trace::load(&exported).rows(query), names);
    let report = recorded.report();
    let reported: Vec<&Value> =
        report["functions"].as_array().unwrap().iter().map(|f| &f["name"]).collect();
    assert!(names.iter().all(|name| reported.contains(&&Value::from(*name))));
    let text = recorded.cli_text(&["report"]);
    assert!(!text.contains('\u{1b}') && !text.contains("two\nlines"));
}

#[test]
fn names_past_the_limit_are_counted() {
    let process = run(&["many-names"], &[("ROCINSTR_EXPORT", "none")]).succeeded().process();
    assert_eq!(calls(&process, "(too many names)").0, 70_000 - 65_536);
    assert_eq!(process.losses[0].count, 70_000 - 65_536);
}

#[test]
fn off_and_idle_programs_leave_nothing() {
    for recorded in [run(&["steps", "10"], &[("ROCINSTR_MODE", "OFF")]), run(&["nothing"], &[])] {
        assert_eq!((recorded.stdout.as_str(), recorded.stderr.as_str()), ("ran on\n", ""));
        assert_eq!(recorded.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn the_filter_drops_sites_and_a_misspelt_one_is_named() {
    let recorded = run(&["threads", "2", "1"], &[("ROCINSTR_FILTER", "STEP, stpe")]).succeeded();
    assert_eq!(recorded.trace(&[]).nesting(), ["keeping::step: 2"]);
    assert_eq!(
        messages(&recorded),
        ["rocinstr: ROCINSTR_FILTER: \"stpe\" matches no name or category"]
    );
}

#[test]
fn bad_settings_are_named_and_the_run_is_kept() {
    for setting in
        [("ROCINSTR_MODE", "fast"), ("ROCINSTR_MAX_SIZE", "big"), ("ROCINSTR_EXPORT", "pdf")]
    {
        let recorded = run(&["steps", "3"], &[setting]).succeeded();
        let names_it = |line: &str| line.contains(setting.0) && line.contains(setting.1);
        assert!(matches!(messages(&recorded)[..], [only] if names_it(only)), "{}", recorded.stderr);
        assert_eq!(finished_steps_in_timeline(&recorded.process()), 3);
    }
}

#[test]
fn settings_from_code_hold_until_the_first_span() {
    let recorded = run(&["set"], &[("ROCINSTR_MODE", "ring")]).succeeded();
    assert!(
        recorded.stdout.contains("\"sumary\"") && recorded.stdout.contains("after the first span")
    );
    assert_eq!(recorded.process().info.mode, rocinstr_core::format::Mode::Summary);
}
