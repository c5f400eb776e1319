//! Runs programs on AMD's unmodified runtimes with no GPU, over the stand-in for the kernel driver
//! in `driver/`. No GPU code runs.
//!
//! | variable | meaning | default |
//! |---|---|---|
//! | `ROCM_PATH` | the installation to run on | the system's |
//! | `RIG_CHIP` | what the two GPUs are: one name, or two with a comma | `gfx906` |
//! | `RIG_WATCHDOG` | seconds after which a program counts as hung and is killed; 0 for never | 120 |
//! | `RIG_PERFORMANCE_LEVEL` | the cards' `power_dpm_force_performance_level` | `profile_standard` |
//! | `RIG_CARDS` | a folder to show as `/sys/bus/pci/devices`, with the cards' sensors | none |

mod compile;
mod foreign;
mod speeds;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use foreign::{c_call, out};
pub use speeds::{COPY_BYTES_PER_NS, SCALE_TIME, VECTOR_ADD_TIME};

/// HIP source of the kernels `tick()`, `spin(nanoseconds)`, `vector_add(a, b, sum, n)`,
/// `bad(address)`, `trap()`, `await_peer(round)` and `release_peer(round)`.
pub const KERNELS: &str = include_str!("../kernels/basic.hip");
/// HIP and CUDA source of the kernels that the replay tests capture.
pub const REPLAY_KERNELS: &str = include_str!("../kernels/replay.hip");

/// An installation of ROCm, and two GPUs for it to find.
#[derive(Clone, Debug)]
pub struct Rig {
    rocm: Option<PathBuf>,
    chips: String,
}

impl Rig {
    /// The rig that `ROCM_PATH` and `RIG_CHIP` ask for.
    pub fn from_env() -> Self {
        Self {
            rocm: env::var_os("ROCM_PATH").filter(|path| !path.is_empty()).map(PathBuf::from),
            chips: env::var("RIG_CHIP").unwrap_or_else(|_| "gfx906".into()),
        }
    }

    /// The same GPUs under the ROCm in `folder`.
    pub fn with_rocm(self, folder: impl Into<PathBuf>) -> Self {
        Self { rocm: Some(folder.into()), ..self }
    }

    /// Other GPUs: `gfx906`, `gfx90a`, `gfx942`, `gfx1100` or `gfx1201`, or two with a comma.
    /// ROCm 5.2 knows only the first two.
    pub fn with_chip(self, chips: &str) -> Self {
        Self { chips: chips.into(), ..self }
    }

    /// The installation's folder, unless it is the system's.
    pub fn rocm(&self) -> Option<&Path> {
        self.rocm.as_deref()
    }

    /// Whether the installation has a library of this file name.
    pub fn has_library(&self, name: &str) -> bool {
        let system = || format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into();
        self.rocm().map_or_else(system, |rocm| rocm.join("lib")).join(name).exists()
    }

    /// Whether its HIP is of ROCm 5.
    pub fn is_rocm_5(&self) -> bool {
        self.has_library("libamdhip64.so.5")
    }

    /// The first GPU's architecture.
    pub fn chip(&self) -> &str {
        self.chips.split(',').next().unwrap_or_default()
    }

    /// Threads in a wave of the first GPU.
    pub fn wave(&self) -> u32 {
        if self.chip().starts_with("gfx9") { 64 } else { 32 }
    }

    /// Makes `command` run on this rig.
    pub fn attach<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        if let Some(rocm) = self.rocm() {
            command.env("ROCM_PATH", rocm).env("LD_LIBRARY_PATH", rocm.join("lib"));
        }
        command.env("LD_PRELOAD", library()).env("RIG_CHIP", &self.chips)
    }

    /// Compiles HIP source for these GPUs with `hipcc`, once for each distinct source.
    pub fn code_object(&self, source: &str) -> PathBuf {
        compile::cached(source, &self.chips)
    }
}

/// The driver as a shared object. Cargo builds it for every package that depends on this one.
pub fn library() -> PathBuf {
    let program = env::current_exe().expect("the running program has a path");
    program
        .ancestors()
        .map(|folder| folder.join("deps/librocinstr_rig_driver.so"))
        .find(|path| path.exists())
        .expect("cargo builds librocinstr_rig_driver.so beside the tests")
}

/// [`Rig::attach`], on the rig that the environment asks for.
pub fn attach(command: &mut Command) -> &mut Command {
    Rig::from_env().attach(command)
}

/// [`Rig::code_object`], for the rig that the environment asks for.
pub fn code_object(source: &str) -> PathBuf {
    Rig::from_env().code_object(source)
}
