//! Running test programs on AMD's runtimes, over the stand-in driver.

use std::path::PathBuf;
use std::process::Command;

use rocinstr_rig::Rig;
use rocinstr_skip::{Need, skip};

use crate::recorded::root;
use crate::sibling;

/// One of this package's programs, under the ROCm and on the chip that the environment names.
/// `KERNELS` names the rig's code object.
pub fn on_rig(program: &str) -> Command {
    on(&Rig::from_env(), program)
}

fn on(rig: &Rig, program: &str) -> Command {
    let mut command = Command::new(sibling(program));
    rig.attach(&mut command).env("KERNELS", rig.code_object(rocinstr_rig::KERNELS));
    command
}

/// Has the program follow the nodes of graphs, which on ROCm 5 must be asked for.
pub fn with_graphs(mut command: Command) -> Command {
    if Rig::from_env().is_rocm_5() {
        command.env("ROCINSTR_HIP_GRAPHS", "on").env("ROC_SIGNAL_POOL_SIZE", "256");
    }
    command
}

/// As [`on_rig`], under ROCm 6 or later: the environment's, or else 6.3 if it is installed.
pub fn on_rocm_6(program: &str) -> Option<Command> {
    let mut rig = Rig::from_env();
    if rig.is_rocm_5() {
        rig = rig.with_rocm(root().join("target/tools/rocm-6.3"));
    }
    if !rig.has_library("libamdhip64.so") {
        return skip(Need::Rocm6);
    }
    Some(on(&rig, program))
}

/// Builds the HIP example, and with it the check of our declarations against `hip-sys`. It needs
/// the rig that comes with it: a gfx90a, which counts FLOPs and which any `hipcc` knows.
pub fn hip_example() -> (PathBuf, Rig) {
    let (target, rig) = (sibling("hip-example"), Rig::from_env().with_chip("gfx90a"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--all-targets", "--features=counters", "--target-dir"]);
    cargo.arg(&target).current_dir(root().join("examples/hip"));
    assert!(cargo.env("HCC_AMDGPU_TARGET", rig.chip()).status().unwrap().success());
    (target.join("debug/hip-example"), rig)
}
