//! Shared libraries for tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Builds `folder/name` from C.
pub(super) fn build(folder: &Path, name: &str, source: &str, arguments: &[&str]) -> PathBuf {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("it.c"), source).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "it.c", "-o", name, &format!("-Wl,-soname,{name}")]);
    assert!(cc.args(arguments).current_dir(folder).status().unwrap().success());
    folder.join(name)
}
