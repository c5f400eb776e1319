//! The copies of CUPTI on this machine, and which suits it best.
//!
//! No copy is asked for its version: from 13.5, a copy that has answered cannot be unloaded.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::process::library::Library;

/// Where a toolkit keeps CUPTI, below its root.
const IN_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
/// Where NVIDIA's wheels do, below Python's folder of packages.
const IN_PACKAGES: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
/// The PCI ids of NVIDIA's chips rise with each generation, and Turing's start here.
const FIRST_TURING_ID: u32 = 0x1e00;

pub(super) fn soname(major: i32) -> String {
    format!("libcupti.so.{major}")
}

/// What the choice depends on.
pub(super) struct Machine<'a> {
    /// Reads a variable of the environment.
    pub variable: &'a dyn Fn(&str) -> Option<OsString>,
    /// The executable, if the process is a Python interpreter.
    pub interpreter: Option<PathBuf>,
    /// CUPTI 13 serves no GPU older than Turing, though the driver for CUDA 13.0 runs them.
    pub has_old_gpu: bool,
}

impl Machine<'static> {
    pub fn this() -> Self {
        // SAFETY: the name is a C string.
        let is_python =
            unsafe { !libc::dlsym(libc::RTLD_DEFAULT, c"Py_Initialize".as_ptr()).is_null() };
        // The name that it was started by: a virtual environment's is a link to the system's.
        let started_as = || env::args_os().next().map(PathBuf::from).unwrap_or_default();
        Self {
            variable: &|name| env::var_os(name),
            interpreter: is_python.then(started_as),
            has_old_gpu: has_old_gpu(Path::new("/sys/bus/pci/drivers/nvidia")),
        }
    }
}

impl Machine<'_> {
    /// The files of these major versions, best first. Python gets the copy of its own packages,
    /// which PyTorch would load too. Otherwise the newest is best, as it has the fewest faults.
    pub fn copies(&self, majors: &[i32]) -> Vec<PathBuf> {
        let mut copies = Vec::new();
        let (wheels, toolkits) = (self.wheel_folders(), self.toolkit_folders());
        for &major in majors {
            let name = soname(major);
            let others = Library::locate(&name).into_iter().chain(files(&toolkits, &name));
            let wheels = files(&wheels, &name).enumerate();
            let wheels = wheels.map(|(at, file)| (file, at == 0 && self.interpreter.is_some()));
            for (file, is_pythons_own) in others.map(|file| (file, false)).chain(wheels) {
                let suits_gpus = major < 13 || !self.has_old_gpu;
                copies
                    .push((Reverse((suits_gpus, is_pythons_own, major, version_of(&file))), file));
            }
        }
        copies.sort_by_key(|(rank, _)| *rank);
        copies.into_iter().map(|(_, file)| file).collect()
    }

    /// An empty variable must not mean the working directory.
    fn folders_in(&self, variable: &str) -> Vec<PathBuf> {
        let list = (self.variable)(variable).unwrap_or_default();
        env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
    }

    fn toolkit_folders(&self) -> Vec<PathBuf> {
        let chosen = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].map(|it| self.folders_in(it));
        let roots =
            chosen.concat().into_iter().chain(["/usr/local/cuda".into(), "/opt/cuda".into()]);
        roots.flat_map(|root| IN_TOOLKIT.map(|folder| root.join(folder))).collect()
    }

    /// Roughly in the order in which Python looks for a package.
    fn wheel_folders(&self) -> Vec<PathBuf> {
        let python = self.interpreter.as_deref().unwrap_or(Path::new("python3"));
        let python = match python.components().count() {
            1 => files(&self.folders_in("PATH"), python).next(),
            _ => std::path::absolute(python).ok(),
        };
        let prefixes = [
            Vec::from_iter(python.and_then(|python| Some(python.ancestors().nth(2)?.to_owned()))),
            self.folders_in("VIRTUAL_ENV"),
            self.folders_in("CONDA_PREFIX"),
            self.folders_in("HOME").iter().map(|home| home.join(".local")).collect(),
            vec!["/usr/local".into()],
        ];
        let mut packages = self.folders_in("PYTHONPATH");
        for prefix in prefixes.concat() {
            for entry in fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten() {
                if entry.file_name().as_encoded_bytes().starts_with(b"python3") {
                    packages
                        .extend(["site-packages", "dist-packages"].map(|it| entry.path().join(it)));
                }
            }
        }
        packages.iter().flat_map(|root| IN_PACKAGES.map(|folder| root.join(folder))).collect()
    }
}

/// The file of this name in each folder that has one.
fn files(folders: &[PathBuf], name: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    folders.iter().map(move |folder| folder.join(&name)).filter(|file| file.is_file())
}

/// The API version in the header that toolkits and wheels put beside the library's folder.
fn version_of(library: &Path) -> Option<u32> {
    let header = library.canonicalize().ok()?.ancestors().nth(2)?.join("include/cupti_version.h");
    let header = fs::read_to_string(header).ok()?;
    header
        .lines()
        .find_map(|line| line.strip_prefix("#define CUPTI_API_VERSION")?.trim().parse().ok())
}

/// `driver` is the kernel's folder of the devices that NVIDIA's module drives.
fn has_old_gpu(driver: &Path) -> bool {
    let id = |device: fs::DirEntry| {
        let id = fs::read_to_string(device.path().join("device")).ok()?;
        u32::from_str_radix(id.trim().strip_prefix("0x")?, 16).ok()
    };
    fs::read_dir(driver)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(id)
        .any(|id| id < FIRST_TURING_ID)
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn write(file: PathBuf, text: &str) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }

    #[test]
    fn the_newest_is_best_unless_python_has_its_own_or_a_gpu_is_old() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for (folder, major, version) in [
            ("home/extras/CUPTI/lib64", 12, 22),
            ("path/lib64", 13, 130_001),
            ("conda/lib/python3.12/site-packages/nvidia/cuda_cupti/lib", 12, 26),
            ("venv/lib/python3.11/site-packages/nvidia/cuda_cupti/lib", 12, 24),
        ] {
            write(root.join(folder).join(soname(major)), "");
            let header = root.join(folder).with_file_name("include/cupti_version.h");
            write(header, &format!("/* … */\n#define CUPTI_API_VERSION {version}\n"));
        }
        let variable = |name: &str| match name {
            "CUDA_HOME" => Some(root.join("home").into()),
            "CUDA_PATH" => Some(root.join("path").into()),
            "CONDA_PREFIX" => Some(root.join("conda").into()),
            _ => None,
        };
        let order = |majors: &[i32], interpreter: Option<&str>, has_old_gpu| {
            let interpreter = interpreter.map(|it| root.join(it));
            let copies = Machine { variable: &variable, interpreter, has_old_gpu }.copies(majors);
            let places = copies.iter().filter_map(|it| it.strip_prefix(root).ok()?.iter().next());
            places.map(|it| it.to_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(order(&[13, 12], None, false), "path conda home");
        assert_eq!(order(&[12], None, false), "conda home");
        assert_eq!(order(&[13, 12], None, true), "conda home path");
        assert_eq!(order(&[13, 12], Some("venv/bin/python"), false), "venv path conda home");
    }

    #[test]
    fn volta_is_old_and_turing_is_not() {
        let driver = tempfile::tempdir().unwrap();
        write(driver.path().join("bind"), "");
        write(driver.path().join("0000:01:00.0/device"), "0x1eb8\n");
        assert!(!has_old_gpu(driver.path()));
        write(driver.path().join("0000:02:00.0/device"), "0x1db4\n");
        assert!(has_old_gpu(driver.path()));
    }
}
