//! Compiles the kernels for this machine's GPUs, or for those in `HCC_AMDGPU_TARGET`.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src/kernels.hip");
    println!("cargo::rerun-if-env-changed=HCC_AMDGPU_TARGET");
    let object = Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("kernels.hsaco");
    let mut hipcc = Command::new("hipcc");
    hipcc.args(["--genco", "-Wall", "-Werror", "src/kernels.hip", "-o"]).arg(object);
    assert!(hipcc.status().expect("hipcc, part of ROCm, is on the path").success());
}
