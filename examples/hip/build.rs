//! Compiles the kernels for this machine's GPUs, or for those in `HCC_AMDGPU_TARGET`, and links
//! to the ROCm in `ROCM_PATH` if that is set.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/kernels.hip");
    println!("cargo::rerun-if-env-changed=HCC_AMDGPU_TARGET");
    println!("cargo::rerun-if-env-changed=ROCM_PATH");
    let rocm = env::var_os("ROCM_PATH").map(PathBuf::from);
    if let Some(rocm) = &rocm {
        println!("cargo::rustc-link-search=native={}", rocm.join("lib").display());
    }
    // An installation may hold only the runtimes, and another's compiler must not look there.
    let own = rocm.map(|rocm| rocm.join("bin/hipcc")).filter(|path| path.exists());
    let mut hipcc = Command::new(own.as_deref().unwrap_or(Path::new("hipcc")));
    if own.is_none() {
        hipcc.env_remove("ROCM_PATH");
    }
    let object = Path::new(&env::var_os("OUT_DIR").unwrap()).join("kernels.hsaco");
    hipcc.args(["--genco", "-Wall", "-Werror", "src/kernels.hip", "-o"]).arg(object);
    assert!(hipcc.status().expect("hipcc, part of ROCm, is on the path").success());
}
