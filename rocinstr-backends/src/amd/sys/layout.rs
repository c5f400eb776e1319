//! Checks our declarations against AMD's own headers, of each release that can be found.

use std::path::{Path, PathBuf};

use rocinstr_skip::{Need, has, skip};

use crate::amd::callback::Domain;
use crate::amd::trace::layout::slots;
use crate::process::headers::{Headers, includes, snake_case, tool};

/// The fewest slots that AMD's table has in those releases.
const ROCM_6_SLOTS: usize = 67;
const ROCM_10_SLOTS: usize = 87;

fn check_hsa(include: &Path) {
    let folder = include.join("hsa");
    let tables = std::fs::read_to_string(folder.join("hsa_api_trace.h")).unwrap();
    let count = |name| {
        let table = tables.split(&format!("struct {name} {{")).nth(1).unwrap();
        table.split("};").next().unwrap().matches("_fn;").count()
    };
    let release = match count("AmdExtTable") {
        ..ROCM_6_SLOTS => 5,
        ROCM_6_SLOTS..ROCM_10_SLOTS => 6,
        ROCM_10_SLOTS.. => 10,
    };
    let source = format!("#define AMD_INTERNAL_BUILD\n#define ROCM {release}\n")
        + &includes(&["hsa_api_trace", "hsa_ven_amd_loader", "amd_hsa_queue"]);
    let domains = [
        (Domain::Core, "CoreApiTable"),
        (Domain::Amd, "AmdExtTable"),
        (Domain::Image, "ImageExtTable"),
    ];
    let slots = domains.map(|(domain, table)| slots(domain, table, count(table)));
    Headers { library: "HSA", folders: vec![folder], source, spelling: snake_case }
        .check(&slots.concat());
}

/// The compiler also looks in its usual places, and in `CPLUS_INCLUDE_PATH`.
fn check_over_hip(library: &'static str, folders: Vec<PathBuf>, files: &[&str]) {
    // The second leaves out the overloads, so that each name is one function.
    let source = "#define __HIP_PLATFORM_AMD__\n#define __HIP_DISABLE_CPP_FUNCTIONS__\n".to_owned()
        + &includes(files);
    Headers { library, folders, source, spelling: snake_case }.check(&[]);
}

const HIP: [&str; 2] = ["hip/hip_runtime_api", "hip/hiprtc"];
/// What declares the records of HIP's calls, from ROCm 6.
const HIP_RECORDS: [&str; 3] =
    ["hip/hip_deprecated", "hip/amd_detail/amd_hip_gl_interop", "hip/amd_detail/hip_prof_str"];

/// The headers of the installation that `ROCM_PATH` names. Without `file` there, the test skips.
fn installed(file: &str) -> Option<PathBuf> {
    let include = std::env::var_os("ROCM_PATH").map(|root| Path::new(&root).join("include"));
    include.filter(|it| it.join(file).exists()).or_else(|| skip(Need::RocprofilerSdk))
}

#[test]
fn declarations_match_the_headers_of_rocm_5_2() {
    check_hsa(Path::new("/usr/include"));
    check_over_hip("HIP", Vec::new(), &HIP);
}

#[test]
fn declarations_match_the_headers_of_rocm_6_3() {
    let include = tool("rocm-6.3/include");
    if has(Need::Rocm6, include.exists()) {
        check_hsa(&include);
    }
}

#[test]
fn declarations_match_the_headers_of_the_rocm_that_the_environment_names() {
    let Some(include) = installed("hsa/hsa_api_trace.h") else { return };
    check_hsa(&include);
    let has_records = include.join("hip/hip_deprecated.h").exists();
    let files = [&HIP[..], if has_records { &HIP_RECORDS } else { &[] }].concat();
    check_over_hip("HIP", vec![include], &files);
}

#[test]
fn declarations_match_the_headers_of_rocprofiler_sdk() {
    let Some(include) = installed("rocprofiler-sdk/rocprofiler.h") else { return };
    let files = [
        "rocprofiler-sdk/rocprofiler",
        "rocprofiler-sdk/registration",
        "rocprofiler-sdk-roctx/api_trace",
    ];
    check_over_hip("SDK", vec![include], &files);
}
