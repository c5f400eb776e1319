//! Which CUPTI is taken, and what tracing says of work that CUPTI does not report.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rocinstr_tests::gpu::Recording;
use rocinstr_tests::native::{compile, in_repository};
use rocinstr_tests::{Recorded, nvidia, sibling};

static DRIVER: LazyLock<PathBuf> =
    LazyLock::new(|| rocinstr_tests::nvidia::build_stand_in("cuda-setups"));

/// The folder that pip made for one of NVIDIA's wheels.
fn wheel(release: &str) -> PathBuf {
    in_repository(format!("target/tools/cupti-{release}")).canonicalize().unwrap()
}

/// The files of CUPTI in a process that had this variable, and then loaded `library`.
fn copies_loaded(variable: &str, folder: &Path, library: &Path) -> Vec<String> {
    let run = Recorded::new(sibling("cuda_setups"), |program| {
        program.arg("load").arg(library).env_clear().env(variable, folder);
        program.env("LD_LIBRARY_PATH", DRIVER.parent().unwrap())
    });
    let maps = run.succeeded().stdout;
    let files = maps.lines().filter_map(|line| Some(line[line.find('/')?..].to_owned()));
    let mut copies: Vec<_> = files.filter(|file| file.contains("/libcupti.so")).collect();
    copies.sort();
    copies.dedup();
    copies
}

#[test]
fn a_library_that_needs_a_newer_cupti_still_loads() {
    let [older, newer] = ["13.0", "13"].map(|release| wheel(release).join("nvidia/cu13"));
    let [older_file, newer_file] =
        [&older, &newer].map(|it| format!("{}/lib/libcupti.so.13", it.display()));
    let beside = format!("-Wl,-rpath,{}/lib", newer.display());
    let arguments = ["-shared", "-fPIC", &beside, &newer_file];
    let user = compile("cc", "tests/c/newer_cupti_user.c", "libnewer_cupti_user.so", &arguments);
    let both = copies_loaded("ROCINSTR_CUPTI", Path::new(&older_file), &user);
    assert!(both.contains(&older_file) && both.contains(&newer_file), "{both:?}");
    assert_eq!(copies_loaded("ROCINSTR_CUPTI", Path::new(&newer_file), &user), [newer_file]);
}

#[test]
fn the_wheel_of_a_virtual_environment_is_found() {
    let environment = tempfile::tempdir().unwrap();
    let python = environment.path().join("lib/python3.12");
    std::fs::create_dir_all(&python).unwrap();
    symlink(wheel("13"), python.join("site-packages")).unwrap();
    let copies = copies_loaded("VIRTUAL_ENV", environment.path(), Path::new("libc.so.6"));
    assert_eq!(copies, [format!("{}/nvidia/cu13/lib/libcupti.so.13", wheel("13").display())]);
}

#[test]
fn work_that_cupti_does_not_report_gets_a_note() {
    let Some(_turn) = nvidia::turn() else { return };
    let run = Recording::of(Command::new(sibling("cuda_setups")).arg("unreported"));
    assert!(run.has_note("managed memory") && run.has_note("a graph that kernels may launch"));
    assert!(!run.has_note("child kernels") && !run.has_note("does not support"));
}

#[test]
fn a_context_takes_its_memory_with_it() {
    let Some(_turn) = nvidia::turn() else { return };
    let run = Recording::of(Command::new(sibling("cuda_setups")).arg("context_ends"));
    let mut freed = Vec::from_iter(run.memory_in("end").iter().map(|it| (it.freed, it.bytes)));
    freed.sort_unstable();
    assert_eq!(freed, [(true, 1000), (true, 2000)]);
}
