//! Running test programs on the stand-in driver, under each release of ROCm that it can carry.

use std::io::{self, Write};
use std::process::Command;

use crate::recorded::root;
use crate::sibling;

/// One of this package's programs under Debian's ROCm 5.2. `KERNELS` names the rig's code object.
pub fn on_rocm_5(program: &str) -> Command {
    let mut command = Command::new(sibling(program));
    let kernels = rocinstr_rig::code_object(rocinstr_rig::KERNELS);
    rocinstr_rig::attach(&mut command).env("KERNELS", kernels);
    command
}

/// The same under ROCm 6.1, if it is installed. 6.3 links the driver layer statically.
pub fn on_rocm_6(program: &str) -> Option<Command> {
    let installation = root().join("target/tools/rocm-6.1");
    if !installation.exists() {
        // Past the test harness, which would hide a passing test's output.
        io::stderr().write_all(b"skipped: ROCm 6.1 needs micromamba\n").unwrap();
        return None;
    }
    let mut command = on_rocm_5(program);
    command.env("LD_LIBRARY_PATH", installation.join("lib"));
    Some(command)
}
