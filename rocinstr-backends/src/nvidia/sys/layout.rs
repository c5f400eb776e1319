//! Checks our declarations against NVIDIA's own headers and libraries, for the oldest and the newest CUPTI.

use std::path::PathBuf;

use super::Cupti;
use crate::nvidia::trace::calls::{Yields, role};
use crate::nvidia::trace::subscriber::{FUNCTION_IDS, function_name};
use crate::process::headers::{Headers, camel_case, includes, tool};
use crate::process::library::Library;

/// Where one release's wheels put things, and its current version of each record.
struct Release {
    major: u32,
    packages: &'static [&'static str],
    kernel: u32,
    memcpy: u32,
    memset: u32,
    peer_copy: u32,
}

const RELEASES: [Release; 2] = [
    Release {
        major: 12,
        packages: &["cuda_cupti", "cuda_runtime"],
        kernel: 9,
        memcpy: 5,
        memset: 4,
        peer_copy: 4,
    },
    Release { major: 13, packages: &["cu13"], kernel: 13, memcpy: 7, memset: 5, peer_copy: 5 },
];

impl Release {
    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let root = tool(&format!("cupti-{}/nvidia", self.major));
        assert!(root.exists(), "{} is missing: `cargo xtask test` installs it", root.display());
        self.packages.iter().map(move |package| root.join(package))
    }
}

#[test]
fn declarations_match_the_headers() {
    for release @ Release { kernel, memcpy, memset, peer_copy, .. } in &RELEASES {
        let files =
            ["cupti_activity", "cupti_callbacks", "cupti_driver_cbid", "generated_cuda_meta"];
        // This makes each name its own symbol, and not a macro for its newest version.
        let mut source = "#define __CUDA_API_VERSION_INTERNAL\n".to_owned();
        source += &(includes(&["cuda", "cupti_result", "cupti_version"]) + &includes(&files));
        for (record, version) in
            [("Kernel", kernel), ("Memcpy", memcpy), ("Memset", memset), ("MemcpyPtoP", peer_copy)]
        {
            source +=
                &format!("typedef CUpti_Activity{record}{version} CUpti_Activity{record}N;\n");
        }
        let folders = release.folders().map(|package| package.join("include")).collect();
        Headers { library: "CUDA", folders, source, spelling: camel_case }
            .check(&[format!("CUPTI_DRIVER_TRACE_CBID_SIZE <= {FUNCTION_IDS}")]);
    }
}

#[test]
fn the_profilers_declarations_match_the_headers() {
    for release in ["13.0", "13"] {
        // Only the newest comes with the driver's headers.
        let folders = [release, "13"].map(|it| tool(&format!("cupti-{it}/nvidia/cu13/include")));
        let source = includes(&["cupti_target", "cupti_profiler_host", "cupti_range_profiler"]);
        Headers { library: "profiler", folders: folders.into(), source, spelling: camel_case }
            .check(&[]);
    }
}

#[test]
fn nvmls_declarations_match_the_header() {
    let (folders, source) = (vec![tool("nvml/nvidia/cu13/include")], includes(&["nvml"]));
    Headers { library: "NVML", folders, source, spelling: camel_case }.check(&[]);
}

#[test]
fn the_libraries_have_our_functions_and_name_the_launches() {
    // The newest answers no question without a driver.
    let [oldest, _] = RELEASES.map(|release| {
        let file = format!("lib/libcupti.so.{}", release.major);
        Cupti::load(&Library::open(release.folders().next().unwrap().join(file)).unwrap()).unwrap()
    });
    assert!(oldest.check("call", 39).unwrap_err().to_string().contains("MULTIPLE_SUBSCRIBERS"));
    let names = (0..FUNCTION_IDS as u32).map(|id| function_name(&oldest, id));
    let mut launches: Vec<_> =
        names.filter(|name| role(name).yields == Some(Yields::Kernel)).collect();
    launches.sort_unstable();
    launches.dedup();
    let expected = "cuLaunch cuLaunchCooperativeKernel cuLaunchGrid cuLaunchGridAsync \
                    cuLaunchKernel cuLaunchKernelEx";
    assert_eq!(launches.join(" "), expected);
}
