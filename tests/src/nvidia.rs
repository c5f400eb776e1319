//! What the tests on a real NVIDIA GPU share. Without one, they say "skipped".

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rocinstr_skip::{Need, skip};
use serde_json::Value;

use crate::native::compile;
use crate::sibling;

/// The GPU to oneself: processes that share one stretch each other's kernels.
pub fn turn() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    static HAS_GPU: LazyLock<bool> = LazyLock::new(|| {
        let mut program = Command::new(sibling("cuda_programs"));
        let output = program.arg("has_gpu").env("ROCINSTR_MODE", "off").output().unwrap();
        String::from_utf8_lossy(&output.stdout).trim().parse().unwrap()
    });
    if !*HAS_GPU {
        return skip(Need::Nvidia);
    }
    Some(TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

/// A program, and its [`turn`].
pub struct OnGpu {
    program: Command,
    _turn: MutexGuard<'static, ()>,
}

impl OnGpu {
    /// `None` where there is no GPU.
    pub fn new(program: Command) -> Option<Self> {
        Some(Self { program, _turn: turn()? })
    }
}

impl Deref for OnGpu {
    type Target = Command;

    fn deref(&self) -> &Command {
        &self.program
    }
}

impl DerefMut for OnGpu {
    fn deref_mut(&mut self) -> &mut Command {
        &mut self.program
    }
}

/// What became of the launches: a row of the kernels, of those in flight, or of the losses each.
pub fn account(report: &Value) -> Vec<String> {
    let cells = |table: &str, keys: &[&str]| -> Vec<String> {
        let line =
            |row: &Value| Vec::from_iter(keys.iter().map(|key| row[key].to_string())).join(" ");
        let rows = report[table].as_array().into_iter().flatten();
        rows.map(|row| line(row).replace('"', "")).collect()
    };
    let mut all = cells("kernels", &["name", "launches"]);
    all.sort();
    all.extend(cells("in_flight", &["name", "launches", "state", "certain"]));
    all.extend(cells("losses", &["key", "count"]));
    all
}

/// Builds `tests/c/cuda_driver.c` as the `libcuda.so.1` of a folder beside the tests.
pub fn build_stand_in(folder: &str) -> PathBuf {
    std::fs::create_dir_all(sibling(folder)).unwrap();
    // The real driver binds to its own functions too.
    let rest = ["tests/c/cuda_streams.c", "-shared", "-fPIC", "-Wl,-Bsymbolic"];
    compile("cc", "tests/c/cuda_driver.c", &format!("{folder}/libcuda.so.1"), &rest)
}

/// Has a program take that for both the driver and CUPTI.
pub fn on_stand_in(command: &mut Command) -> &mut Command {
    static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| build_stand_in("cuda-stand-in"));
    command.env("LD_LIBRARY_PATH", STAND_IN.parent().unwrap()).env("ROCINSTR_CUPTI", &*STAND_IN)
}

/// Nsight Compute, set to measure each kernel as it would run alone.
pub fn ncu() -> Option<Command> {
    if Command::new("ncu").arg("--version").output().is_err() {
        return skip(Need::Ncu);
    }
    let mut ncu = Command::new("ncu");
    ncu.args(["--clock-control=none", "--cache-control=none", "--csv", "--print-units=base"]);
    Some(ncu)
}
