//! What a test needs to run a program on the rig.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// HIP source of the kernels `tick()`, `spin(nanoseconds)` and `vector_add(a, b, sum, n)`.
pub const KERNELS: &str = include_str!("kernels/basic.hip");

/// The stand-in as a shared object. Cargo builds it for every package that depends on this one.
pub fn library() -> PathBuf {
    let program = env::current_exe().expect("the running program has a path");
    program
        .ancestors()
        .map(|folder| folder.join("deps/librocinstr_rig.so"))
        .find(|path| path.exists())
        .expect("cargo builds librocinstr_rig.so beside the tests")
}

/// Makes `command` run on the rig's two GPUs.
pub fn attach(command: &mut Command) -> &mut Command {
    command.env("LD_PRELOAD", library())
}

/// Compiles HIP source for the rig's GPUs with `hipcc`, once for each distinct source.
pub fn code_object(source: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let object = library().with_file_name(format!("rig-{:016x}.hsaco", hasher.finish()));
    let lock = fs::File::create(object.with_extension("lock")).expect("target is writable");
    lock.lock().expect("target supports locks");
    if !object.exists() {
        compile(source, &object);
    }
    object
}

fn compile(source: &str, object: &Path) {
    let (input, partial) = (object.with_extension("hip"), object.with_extension("partial"));
    fs::write(&input, source).expect("target is writable");
    let output = Command::new("hipcc")
        .args(["--genco", "--offload-arch=gfx906", "-Wall", "-Werror", "-o"])
        .args([&partial, &input])
        .env_remove("LD_PRELOAD")
        .output()
        .expect("hipcc runs; `cargo xtask test` installs it");
    assert!(output.status.success(), "hipcc: {}", String::from_utf8_lossy(&output.stderr));
    fs::rename(partial, object).expect("target is writable");
}
