//! Installing what the tests need.

use std::fs;

use anyhow::{Context, Result};

use crate::shell::{command, root, run as execute};

/// Debian's packages, each with a command that succeeds when it is there by any means.
const DEBIAN: &[(&str, &str)] = &[
    // For the C library.
    ("g++", "c++ --version"),
    ("valgrind", "valgrind --version"),
    ("cppcheck", "cppcheck --version"),
    // Perfetto's trace processor, as WebAssembly, and its UI.
    ("nodejs", "node --version"),
    ("python3-venv", "python3 -m ensurepip --version"),
    ("chromium", "chromium --version"),
    // The linters of the HTML report's script.
    ("npm", "npx --version"),
    // Both of MPI's ABIs, with their launchers.
    ("openmpi-bin", "mpirun.openmpi --version"),
    ("libopenmpi-dev", "pkg-config --exists ompi-c"),
    ("mpich", "mpichversion"),
    ("libmpich-dev", "pkg-config --exists mpich"),
    // The `mpi` crate's build, and a rank with a clock of its own.
    ("pkg-config", "pkg-config --version"),
    ("libclang-dev", "dpkg --status libclang-dev"),
    ("faketime", "faketime --version"),
    // AMD's compiler, headers and runtimes, for the stand-in driver under tests/fake-kfd.
    ("hipcc", "hipconfig --version"),
    ("libhsa-runtime-dev", "test -e /usr/include/hsa/hsa_api_trace.h"),
];

/// NVIDIA's headers and libraries, oldest and newest, that our declarations are checked against.
const CUPTI: [(&str, &str); 5] = [
    ("nvml", "nvidia-nvml-dev==13.5.79"),
    ("nvtx", "nvidia-nvtx==13.4.92"),
    ("cupti-12", "nvidia-cuda-cupti-cu12==12.0.146 nvidia-cuda-runtime-cu12==12.0.146"),
    ("cupti-13", "nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76"),
    // This one describes and schedules counters without a driver.
    ("cupti-13.0", "nvidia-cuda-cupti==13.0.85"),
];

pub const ROCM_6: &str = "target/tools/rocm-6.3";

/// What Debian is too old for: a folder, a file that shows it is complete, and conda-forge's
/// packages. Without micromamba their tests say "skipped".
const CONDA: [(&str, &str, &str); 2] = [
    (ROCM_6, "lib/libamdhip64.so", "hip-runtime-amd=6.3.3 rocr-runtime=6.3.3"),
    // It has MPI's standard ABI.
    ("target/tools/mpich-5", "bin/mpicc_abi", "mpich=5"),
];

pub fn run() -> Result<()> {
    debian()?;
    python()?;
    prometheus()?;
    conda()?;
    cupti()
}

/// Unpacked and not installed, since installing it starts a server on every interface.
fn prometheus() -> Result<()> {
    let folder = root().join("target/tools/prometheus");
    let is_installed = command("promtool", "--version").output().is_ok();
    if is_installed || folder.join("usr/bin/promtool").exists() {
        return Ok(());
    }
    fs::create_dir_all(&folder)?;
    let download = || execute(command("apt-get", "-qq download prometheus").current_dir(&folder));
    (download().or_else(|_| apt("update").and_then(|()| download())))
        .context("install Prometheus, with `promtool`")?;
    let mut files = fs::read_dir(&folder)?.flatten().map(|file| file.path());
    let package = files.find(|file| file.extension().is_some_and(|end| end == "deb"));
    let package = package.context("apt-get downloaded no package")?;
    execute(command("dpkg-deb", "--extract").args([&package, &folder]))?;
    Ok(fs::remove_file(package)?)
}

fn cupti() -> Result<()> {
    for (name, wheels) in CUPTI {
        let folder = format!("target/tools/{name}");
        if !root().join(&folder).join("nvidia").exists() {
            let options = "--quiet --disable-pip-version-check --no-deps --no-compile";
            let install = format!("install {options} --target {folder} {wheels}");
            execute(&mut command(root().join("target/python/bin/pip"), &install))?;
        }
    }
    Ok(())
}

fn conda() -> Result<()> {
    for (folder, probe, packages) in CONDA {
        let is_there = root().join(folder).join(probe).exists();
        if !is_there && command("micromamba", "--version").output().is_ok() {
            let create = format!("create --yes --quiet --channel conda-forge --prefix ./{folder}");
            execute(&mut command("micromamba", &format!("{create} {packages}")))?;
        }
    }
    Ok(())
}

fn debian() -> Result<()> {
    let is_there = |probe: &str| {
        let (program, arguments) = probe.split_once(' ').unwrap_or((probe, ""));
        command(program, arguments).output().is_ok_and(|output| output.status.success())
    };
    let missing = DEBIAN.iter().filter(|(_, probe)| !is_there(probe));
    let missing = missing.map(|(package, _)| *package).collect::<Vec<_>>().join(" ");
    if missing.is_empty() {
        return Ok(());
    }
    apt("update")
        .and_then(|()| apt(&format!("install --yes --no-install-recommends {missing}")))
        .with_context(|| format!("install these Debian packages or their equivalents: {missing}"))
}

fn apt(arguments: &str) -> Result<()> {
    let is_root = command("id", "-u").output()?.stdout == b"0\n";
    let line = format!("DEBIAN_FRONTEND=noninteractive apt-get -qq {arguments}");
    execute(&mut command(if is_root { "env" } else { "sudo" }, &line))
}

/// The tests look for the environment in the same place.
fn python() -> Result<()> {
    let wanted = fs::read(root().join("tests/perfetto/requirements.txt"))?;
    let installed = root().join("target/python/requirements.txt");
    if fs::read(&installed).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    execute(&mut command("python3", "-m venv target/python"))?;
    let install = "install --quiet --disable-pip-version-check -r tests/perfetto/requirements.txt";
    execute(&mut command(root().join("target/python/bin/pip"), install))?;
    Ok(fs::write(installed, wanted)?)
}
