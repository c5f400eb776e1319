//! The counter scenarios' program on the rig.

use std::process::Command;

use rocinstr_rig::Rig;
use rocinstr_skip::{Need, has};

use super::checks::Program;
use crate::sdk::{self, Release};

/// The stand-in for the SDK tells these two apart by their arguments.
const KERNELS: &str = r#"
extern "C" __global__ void add() {}
extern "C" __global__ void multiply_add(unsigned long long) {}
"#;

/// These GPUs for the real SDK. The stand-in plays a gfx942 and a gfx90a, whatever the rig's are.
pub fn rig(chips: &str) -> Rig {
    if sdk::is_real() { Rig::from_env().with_chip(chips) } else { Rig::from_env() }
}

/// With the real SDK if there is one, else with the stand-in for `release`, if one is given.
pub fn program_on(rig: Rig, release: Option<Release>) -> Program {
    let wave = if sdk::is_real() { rig.wave() } else { 64 };
    let prepare = move |command: &mut Command| {
        let kernels = rig.code_object(&[rocinstr_rig::KERNELS, KERNELS].concat());
        rig.attach(command).env("CODE_OBJECT", kernels);
        release.map(|release| sdk::attach(command, release));
    };
    Program { name: "hip_counting", wave, waves_counter: "SQ_WAVES", prepare: Box::new(prepare) }
}

/// On a gfx942, with the newest SDK.
pub fn program() -> Program {
    program_on(rig("gfx942"), Some(Release::V1))
}

/// For a test of what only the stand-in plays. `None` where the ROCm under test has the real SDK.
pub fn with_stand_in(release: Option<Release>) -> Option<Program> {
    has(Need::AnotherRig, !sdk::is_real()).then(|| program_on(Rig::from_env(), release))
}
