//! Which of the runtime's GPUs HIP shows, and in what order.
//!
//! The runtime has already applied `ROCR_VISIBLE_DEVICES`; HIP's variables choose among the rest.

use std::env;

use crate::amd::hip;
use crate::process::library::Library;

/// AMD's OpenCL, which shares HIP's code but reads a variable that HIP does not.
const OPENCL: [&str; 2] = ["libamdocl64.so.2", "libamdocl64.so"];

/// The positions of HIP's devices among the runtime's GPUs, which have these UUIDs.
pub(super) fn visible(uuids: &[String]) -> Vec<usize> {
    let has = |names: &[&str]| names.iter().any(|name| Library::loaded(name).is_some());
    let variables: &[_] = match has(&OPENCL) && !has(&hip::NAMES) {
        true => &["GPU_DEVICE_ORDINAL"],
        false => &["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
    };
    match variables.iter().find_map(env::var_os) {
        Some(list) => chosen(&list.to_string_lossy(), uuids),
        None => (0..uuids.len()).collect(),
    }
}

/// Each entry is a position, or the start of a UUID. HIP stops at the first that is neither.
fn chosen(list: &str, uuids: &[String]) -> Vec<usize> {
    let find = |entry: &str| match entry.contains("GPU-") {
        true => uuids.iter().position(|uuid| uuid.contains(entry)),
        false => (0..uuids.len()).find(|position| position.to_string() == entry),
    };
    let mut positions = Vec::new();
    for position in list.split(',').map_while(find) {
        if !positions.contains(&position) {
            positions.push(position);
        }
    }
    positions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_read_as_hip_reads_them() {
        let uuids = ["GPU-aa01", "GPU-bb02", "GPU-cc03"].map(String::from);
        let cases: [(&str, &[usize]); 7] = [
            ("2,0", &[2, 0]),
            ("1,1,0", &[1, 0]),
            ("GPU-cc,0,", &[2, 0]),
            ("1,3,0", &[1]),
            ("1, 0", &[1]),
            ("-1", &[]),
            ("", &[]),
        ];
        for (list, expected) in cases {
            assert_eq!(chosen(list, &uuids), expected, "{list}");
        }
    }
}
