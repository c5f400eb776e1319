//! Building the C library, and programs in C.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::recorded::{root, sibling};

/// Runs `cargo build` with these arguments, and gives the folder of its results.
pub fn cargo_build(arguments: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet"]).args(arguments.split(' ')).current_dir(root());
    assert!(cargo.status().unwrap().success(), "{cargo:?}");
    sibling("")
}

/// As [`cargo_build`], and copies the result `built` to a name that later builds leave alone.
pub fn keep_build(arguments: &str, built: &str, copy: &str) -> PathBuf {
    let lock = std::fs::File::create(sibling("builds.lock")).unwrap();
    lock.lock().unwrap();
    let (built, copy) = (cargo_build(arguments).join(built), sibling(copy));
    // Copying in this process would leave the file open in children that other tests fork.
    let fresh = copy.with_extension("new");
    assert!(Command::new("install").arg(built).arg(&fresh).status().unwrap().success());
    // Another test may be starting the last copy.
    std::fs::rename(fresh, &copy).unwrap();
    copy
}

/// Compiles a file of the repository, with warnings as errors, into `output` beside the tests.
pub fn compile(compiler: &str, source: &str, output: &str, arguments: &[&str]) -> PathBuf {
    let output = sibling(output);
    let mut command = Command::new(compiler);
    command.args(["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", "-g", "-pthread"]);
    command.args(["-Irocinstr-capi/include", source, "-o"]).arg(&output).args(arguments);
    assert!(command.current_dir(root()).status().unwrap().success(), "{command:?}");
    output
}

/// A path of the repository.
pub fn in_repository(path: impl AsRef<Path>) -> PathBuf {
    root().join(path)
}
