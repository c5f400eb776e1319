//! What the tests on a real NVIDIA GPU share. Without one, they say "skipped".

use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use rocinstr_skip::{Need, skip};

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

/// Nsight Compute, set to measure each kernel as it would run alone.
pub fn ncu() -> Option<Command> {
    if Command::new("ncu").arg("--version").output().is_err() {
        return skip(Need::Ncu);
    }
    let mut ncu = Command::new("ncu");
    ncu.args(["--clock-control=none", "--cache-control=none", "--csv", "--print-units=base"]);
    Some(ncu)
}
