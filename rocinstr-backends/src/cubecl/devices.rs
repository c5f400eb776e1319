//! Which of CubeCL's devices to follow. It is decided before the program has asked for any.

use std::{env, fs};

use rocinstr_core::recorder;
use rocinstr_core::settings::back_ends::CUBECL_DEVICES;

/// A thread keeps a word for each.
pub const MOST_DEVICES: usize = 64;

/// The indices that the setting lists, or else those of all the GPUs that the process may use.
pub fn chosen() -> Vec<u16> {
    let all = || (0..visible_gpus().max(1) as u16).collect();
    let mut indices: Vec<_> = recorder::setting(&CUBECL_DEVICES).unwrap_or_else(all);
    indices.sort_unstable();
    indices.dedup();
    indices.truncate(MOST_DEVICES);
    indices
}

/// Counted from files, since a vendor's library must not be started before the program wants it.
fn visible_gpus() -> usize {
    let count = |folder: &str, prefix: &str| {
        let is_gpu =
            |name: &str| name.strip_prefix(prefix).is_some_and(|it| it.parse::<u32>().is_ok());
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_gpu)).count()
    };
    let listed = |variable: &str| env::var(variable).map_or(usize::MAX, |it| it.split(',').count());
    let nvidia = count("/dev", "nvidia").min(listed("CUDA_VISIBLE_DEVICES"));
    let amd =
        if fs::exists("/dev/kfd").unwrap_or(false) { count("/dev/dri", "renderD") } else { 0 };
    nvidia.max(amd.min(listed("HIP_VISIBLE_DEVICES")).min(listed("ROCR_VISIBLE_DEVICES")))
}

/// Whether CubeCL has started a runner for the device, which it names after its stage, type and index.
pub fn has_runner(index: u16) -> bool {
    let names = ["U", "D"].map(|stage| format!("DS{stage}-0-{index}\n"));
    let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    threads
        .filter_map(|it| fs::read_to_string(it.path().join("comm")).ok())
        .any(|it| names.contains(&it))
}
