//! What a test needs to run a program with rocprofiler-sdk: the real one where the rig's ROCm has
//! it, or else the stand-in in `tests/fake-rocprofiler`.

use std::process::Command;
use std::{env, fs};

use rocinstr_rig::Rig;

/// The generations of the SDK's interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// ROCm 6.2.
    V0_4,
    /// ROCm 6.3 and 6.4.
    V0_5,
    /// ROCm 7.
    V1,
}

impl Release {
    /// The ends of the names of the functions that it lacks.
    fn lacks(self) -> [&'static str; 2] {
        match self {
            Self::V0_4 => ["_counter_config", "_dispatch_counting_service"],
            Self::V0_5 => ["_counter_config", "_profile_counting_service"],
            Self::V1 => ["_profile_config", "_profile_counting_service"],
        }
    }
}

/// Whether the ROCm under test has the SDK.
pub fn is_real() -> bool {
    let names = ["librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"];
    names.into_iter().any(|name| Rig::from_env().has_library(name))
}

/// Has `command`, which is on the rig, find the real SDK or else the stand-in for that release.
/// At exit the stand-in says `stand-in: saw N kernels, of which M ran alone` on standard error.
pub fn attach(command: &mut Command, release: Release) -> &mut Command {
    if is_real() {
        return command;
    }
    let built = env::current_exe().unwrap().with_file_name("libfake_rocprofiler.so");
    let folder = built.with_file_name(format!("sdk-{release:?}"));
    let copy = folder.join(format!("librocprofiler-sdk.so.{}", u8::from(release == Release::V1)));
    fs::create_dir_all(&folder).unwrap();
    let lock = fs::File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();
    let modified = |path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if modified(&copy) < modified(&built) {
        let mut image = fs::read(&built).unwrap();
        // A symbol whose name is changed can no longer be found.
        for ending in release.lacks().map(|ending| format!("{ending}\0").into_bytes()) {
            let places = (0..image.len())
                .filter(|&at| image[at] == b'_' && image[at..].starts_with(&ending));
            places.collect::<Vec<_>>().into_iter().for_each(|at| image[at] = b'-');
        }
        fs::write(&copy, image).unwrap();
    }
    let rocm = command.get_envs().find(|it| it.0 == "LD_LIBRARY_PATH").and_then(|it| it.1);
    let path = env::join_paths([folder.as_os_str()].into_iter().chain(rocm)).unwrap();
    // These runtimes have no rocprofiler-register, so the stand-in plays that too.
    command.env("LD_LIBRARY_PATH", path).env("HSA_TOOLS_LIB", copy);
    command.env("STAND_IN_SDK_RELEASE", format!("{release:?}"))
}
