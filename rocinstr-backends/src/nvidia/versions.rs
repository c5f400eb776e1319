//! What each release of CUPTI gets wrong or cannot do, from NVIDIA's release notes.

use std::fmt;

use super::libraries;
use super::sys::SUCCESS;

/// CUPTI's API version. Until 12.9 it counts up; from 13.0 it reads as major, minor and update.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Version(u32);

/// The CUDA release of each version that counts up. 12.0 still gives the number of 11.8.
const COUNTED: [(u32, &str); 11] = [
    (18, "12.0"),
    (19, "12.0 or 12.1"),
    (20, "12.2"),
    (21, "12.3"),
    (22, "12.4"),
    (23, "12.5"),
    (24, "12.6"),
    (25, "12.7"),
    (26, "12.8"),
    (27, "12.9"),
    (28, "12.9 Update 1"),
];

/// Faults on the paths that we use, each with the first version that is free of it.
#[cfg(feature = "doctor")]
const FAULTS: [(Version, &str); 4] = [
    (Version(27), "can crash when there is no memory for its records"),
    (
        Version(130_001),
        "can crash in a long run with graphs or in a flush, and hang as counters start",
    ),
    (Version(130_100), "can give wrong kernel times once PyTorch's profiler has run"),
    (Version(130_401), "takes ever more CPU time in a long run, and can misname a reloaded kernel"),
];

impl Version {
    /// The first that serves Blackwell, and times the bodies of conditional nodes.
    pub const V12_8: Self = Self(26);

    pub fn in_use() -> Option<Self> {
        let mut version = 0;
        // SAFETY: the pointer is valid.
        let status = unsafe { libraries::cupti().ok()?.functions.cuptiGetVersion(&mut version) };
        (status == SUCCESS).then_some(Self(version))
    }

    /// One sentence for each known fault that this version has.
    #[cfg(feature = "doctor")]
    pub fn faults(self) -> impl Iterator<Item = String> {
        let present = FAULTS.into_iter().filter(move |(fixed, _)| self < *fixed);
        // This one is not in the release notes. It was measured on 12.9, and on 13.0 to 13.5.
        let leak = (130_000..130_400).contains(&self.0).then_some((
            Version(130_401),
            "leaks 32 bytes a launch once the program has used a graph",
        ));
        present.chain(leak).map(move |(fixed, fault)| format!("{self} {fault}; fixed in {fixed}"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        let Self(number) = *self;
        let (major, minor, update) = (number / 10_000, number / 100 % 100, number % 100);
        match COUNTED.iter().find(|(known, _)| *known == number) {
            Some((_, release)) => to.write_str(release),
            None if major == 0 => write!(to, "API version {number}"),
            None if update == 0 => write!(to, "{major}.{minor}"),
            None => write!(to, "{major}.{minor} Update {update}"),
        }
    }
}

/// If the CUPTI in use cannot trace this device, says which can. CUDA must have been initialised.
pub(crate) fn unsupported(ordinal: i32) -> Option<String> {
    let (cupti, mut is_supported) = (&libraries::cupti().ok()?.functions, 1);
    // SAFETY: the pointer is valid.
    let status = unsafe { cupti.cuptiDeviceSupported(ordinal, &mut is_supported) };
    if status != SUCCESS || is_supported != 0 {
        return None;
    }
    let (device, version) = (super::device::describe(ordinal).ok()?, Version::in_use()?);
    let needed = needed_for(&device.architecture, version);
    Some(format!(
        "CUPTI {version} does not support GPU {ordinal} ({}), which needs {needed}",
        device.name
    ))
}

fn needed_for(architecture: &str, in_use: Version) -> &'static str {
    match architecture.trim_start_matches("sm_").parse() {
        Ok(..75) => "CUPTI 12 (`pip install nvidia-cuda-cupti-cu12`)",
        Ok(100..) if in_use < Version::V12_8 => {
            "12.8 or newer (`pip install -U nvidia-cuda-cupti-cu12`)"
        }
        _ => "a newer one (`pip install -U nvidia-cuda-cupti`)",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_named_as_nvidia_names_them() {
        let names = [22, 28, 29, 130_000, 130_401].map(|number| Version(number).to_string());
        assert_eq!(names, ["12.4", "12.9 Update 1", "API version 29", "13.0", "13.4 Update 1"]);
    }

    #[cfg(feature = "doctor")]
    #[test]
    fn a_version_has_the_faults_that_later_ones_fixed() {
        let counts =
            [26, 27, 130_000, 130_001, 130_400, 130_401].map(|it| Version(it).faults().count());
        assert_eq!(counts, [4, 3, 4, 3, 1, 0]);
        let last = Version(130_100).faults().next().unwrap();
        assert!(
            last.starts_with("13.1 takes") && last.ends_with("fixed in 13.4 Update 1"),
            "{last}"
        );
    }

    #[test]
    fn an_old_gpu_needs_an_older_cupti_and_a_new_one_a_newer() {
        assert!(needed_for("sm_70", Version(130_001)).starts_with("CUPTI 12 "));
        assert!(needed_for("sm_120", Version(24)).starts_with("12.8 or newer"));
        assert!(needed_for("sm_130", Version(130_001)).starts_with("a newer one"));
    }
}
