//! `doctor` and its self-test: on the stand-in driver, and on this machine as it is.

use std::fs::DirEntry;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use rocinstr_tests::{Sandbox, on_rig, on_rocm_6};

/// The exit status, and each line with its spaces squeezed.
fn doctor(command: &mut Command, arguments: &[&str]) -> (i32, Vec<String>) {
    let sandbox = Sandbox::default();
    let output =
        command.current_dir(sandbox.path()).arg("doctor").args(arguments).output().unwrap();
    assert_eq!(sandbox.path().read_dir().unwrap().count(), 0, "it leaves no file");
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    (output.status.code().unwrap(), lines.collect())
}

#[track_caller]
fn assert_says(lines: &[String], starts: &[&str]) {
    for start in starts {
        assert!(lines.iter().any(|line| line.starts_with(start)), "{start}: {lines:#?}");
    }
}

#[test]
fn the_self_test_finds_its_kernels_on_both_gpus() {
    let (status, lines) = doctor(on_rig("cli").env("ROCINSTR_FILTER", "nothing"), &["--self-test"]);
    assert_says(&lines, &["ok HSA runtime /", "ok GPU 1 Stand-in GPU (gfx", "ok HIP /"]);
    for gpu in 0..2 {
        let checks = ["count 1000 of 1000", "clock 5 of 5", "copies 33554432 of"];
        checks.iter().for_each(|check| assert_says(&lines, &[&format!("ok GPU {gpu} {check}")]));
        let time = lines.iter().find(|line| line.contains(&format!("GPU {gpu} time"))).unwrap();
        let milliseconds: f64 = time.split(' ').nth(4).unwrap().parse().unwrap();
        assert!((milliseconds - 40.0).abs() < 0.01, "{time}");
    }
    // A busy machine can make the host late for all five tries, and the time check fail.
    let failed = lines.iter().any(|line| line.starts_with("FAIL"));
    assert_eq!(status, i32::from(failed), "{lines:#?}");
}

#[test]
fn alone_it_names_no_other_profiler_and_under_rocprofv3_it_says_what_is_lost() {
    let (status, lines) = doctor(&mut on_rig("cli"), &[]);
    assert_says(&lines, &["ok GPU 1 Stand-in GPU (gfx", "GPU work can be recorded"]);
    assert!(status == 0 && !lines.concat().contains("other profiler"), "{lines:#?}");

    let (status, lines) = doctor(on_rig("cli").env("ROCPROFILER_LIBRARY_CTOR", "1"), &[]);
    let note = "note counters ROCPROFILER_LIBRARY_CTOR=1: under rocprofv3 there are none";
    assert_says(&lines, &[note, "GPU work can be recorded"]);
    assert_eq!(status, 0);
}

#[test]
fn a_radeon_at_the_default_performance_level_gets_the_command() {
    let notes = |chips, level| {
        let mut command = on_rocm_6("cli")?;
        command.env("RIG_CHIP", chips).env("RIG_PERFORMANCE_LEVEL", level);
        let (status, lines) = doctor(&mut command, &[]);
        assert_eq!(status, 0, "{lines:#?}");
        Some(lines.join(" "))
    };
    let Some(text) = notes("gfx90a,gfx1100", "auto") else { return };
    let fix = "`echo profile_standard | sudo tee \
               /sys/bus/pci/devices/0000:04:00.0/power_dpm_force_performance_level`";
    assert!(text.contains("note GPU 1 counters some counters of gfx1100 read zero"), "{text}");
    assert!(text.contains(fix) && !text.contains("GPU 0 counters"), "{text}");
    assert!(!notes("gfx1100", "profile_standard").unwrap().contains("performance level"));
}

#[test]
fn the_self_test_fails_when_launches_lose_their_caller() {
    let (status, lines) = doctor(on_rig("cli").env("AMD_DIRECT_DISPATCH", "0"), &["--self-test"]);
    assert_says(&lines, &["note attribution AMD_DIRECT_DISPATCH=0", "FAIL GPU 0 count 0 of 1000"]);
    assert_eq!(status, 1);
}

#[test]
fn hidden_gpus_and_other_profilers_are_named() {
    let mut command = on_rig("cli");
    let (status, lines) =
        doctor(command.env("ROCR_VISIBLE_DEVICES", "9").env("ROCP_TOOL_LIB", "a\x1b[2J.so"), &[]);
    assert_says(
        &lines,
        &[
            "FAIL GPU the runtime finds none",
            "note other profiler ROCP_TOOL_LIB=a",
            "note devices ROCR",
        ],
    );
    assert!(status == 1 && !lines.concat().contains('\x1b'), "{lines:#?}");
}

/// With a real GPU of either vendor, this is the self-test on it.
#[test]
fn this_machine_passes_or_has_no_gpu() {
    let cli = || Command::new(rocinstr_tests::sibling("cli"));
    let (status, lines) = doctor(&mut cli(), &["--self-test"]);
    println!("{}", lines.join("\n"));
    match lines.iter().filter(|line| line.ends_with("this machine has none")).count() {
        2 => assert_eq!((status, doctor(&mut cli(), &[]).0), (1, 0)),
        _ => assert_eq!(status, 0),
    }
}

#[test]
fn ctrl_c_ends_the_self_test_and_leaves_no_folder() {
    let (temporary, mut command) = (tempfile::tempdir().unwrap(), on_rig("cli"));
    command.args(["doctor", "--self-test"]).env("TMPDIR", temporary.path());
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    // The GPU's compiler keeps files there too.
    let is_ours = |entry: &DirEntry| entry.file_name().to_string_lossy().starts_with(".tmp");
    let has_folder = || temporary.path().read_dir().unwrap().flatten().any(|it| is_ours(&it));
    while !has_folder() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(2));
    }
    // SAFETY: the call takes no pointers, and the child has not been reaped.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    assert_eq!((child.wait().unwrap().signal(), has_folder()), (Some(libc::SIGINT), false));
}
