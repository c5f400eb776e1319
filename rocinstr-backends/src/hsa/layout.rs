//! Checks our tables, structs and constants against AMD's own headers, with the C++ compiler.

use std::io::{self, Write};
use std::mem::offset_of;
use std::path::Path;
use std::process::Command;

use super::api::SIGNATURES;
use super::callback::Domain;
use super::sys::{self, ApiTable, LoaderTable, Packet, Queue, TableVersion, Times};
use super::table::layout;

/// `shape(f)` has a digit for the result and each argument: its size in bytes.
const PRELUDE: &str = "#define AMD_INTERNAL_BUILD
#include <hsa_api_trace.h>
#include <hsa_ven_amd_loader.h>
template <class T> constexpr long size = sizeof(T);
template <> constexpr long size<void> = 0;
template <class R, class... A> constexpr long shape(R (*)(A...)) {
  long digits = 10 + size<R>;
  ((digits = digits * 10 + size<A>), ...);
  return digits;
}
";

fn size_of_named(rust_type: &str) -> usize {
    match rust_type {
        "" => 0,
        "bool" => 1,
        "u16" => 2,
        "u32" | "i32" | "Status" => 4,
        "u64" | "i64" | "usize" | "Pointer" | "Handle" | "Agent" | "Signal" => 8,
        other => panic!("the size of {other} is not known"),
    }
}

fn slots(domain: Domain, table: &str, count: usize) -> Vec<String> {
    let functions: Vec<_> = layout(domain, count).collect();
    assert_eq!(functions.len(), count);
    let mut conditions = vec![format!("sizeof({table}) == {}", 16 + 8 * count)];
    for (slot, function) in functions.into_iter().enumerate() {
        let name = function.site.name();
        let (_, result, arguments) = SIGNATURES.iter().find(|it| it.0 == name).unwrap();
        let types = [result].into_iter().chain(*arguments);
        let digits: String = types.map(|it| size_of_named(it).to_string()).collect();
        conditions.push(format!("offsetof({table}, {name}_fn) == {}", 16 + 8 * slot));
        conditions.push(format!("shape(decltype({table}::{name}_fn)()) == 1{digits}"));
    }
    conditions
}

/// Conditions that each field is where we have it. `ours = theirs` where the names differ.
macro_rules! fields {
    ($rust:ty, $c:literal, $($field:ident $(= $c_field:ident)?)*) => {
        vec![$(format!(
            "offsetof({}, {}) == {}",
            $c,
            [stringify!($field) $(, stringify!($c_field))?].last().unwrap(),
            offset_of!($rust, $field),
        )),*]
    };
}

fn structs_and_constants() -> Vec<String> {
    let size = |c: &str, size: usize| vec![format!("sizeof({c}) == {size}")];
    [
        sys::CONSTANTS.iter().map(|(name, value)| format!("HSA_{name} == {value}")).collect(),
        vec![format!("hsaHostToDevice == {}", sys::HOST_TO_DEVICE)],
        vec![format!("hsaDeviceToHost == {}", sys::DEVICE_TO_HOST)],
        vec!["offsetof(hsa_pitched_ptr_t, base) == 0".into()],
        size("hsa_dim3_t", size_of::<[u32; 3]>()),
        size("ApiTableVersion", size_of::<TableVersion>()),
        size("hsa_queue_t", size_of::<Queue>()),
        size("hsa_kernel_dispatch_packet_t", size_of::<Packet>()),
        size("hsa_amd_profiling_dispatch_time_t", size_of::<Times>()),
        size("hsa_amd_profiling_async_copy_time_t", size_of::<Times>()),
        size("hsa_ven_amd_loader_1_01_pfn_t", size_of::<LoaderTable>()),
        fields!(TableVersion, "ApiTableVersion", major_id minor_id),
        fields!(ApiTable, "HsaApiTable", version core_ amd_ext_ image_ext_),
        fields!(Queue, "hsa_queue_t", base_address doorbell_signal size id),
        fields!(Packet, "hsa_kernel_dispatch_packet_t", header setup
            workgroup_size = workgroup_size_x grid_size = grid_size_x private_segment_size
            group_segment_size kernel_object kernarg_address completion_signal),
        fields!(Packet, "hsa_barrier_and_packet_t", header completion_signal),
        fields!(Times, "hsa_amd_profiling_dispatch_time_t", start end),
        fields!(Times, "hsa_amd_profiling_async_copy_time_t", start end),
        fields!(LoaderTable, "hsa_ven_amd_loader_1_01_pfn_t",
            iterate_loaded_code_objects = hsa_ven_amd_loader_executable_iterate_loaded_code_objects
            loaded_code_object_get_info = hsa_ven_amd_loader_loaded_code_object_get_info),
    ]
    .concat()
}

fn check(headers: &Path, [core, amd, image]: [usize; 3]) {
    let conditions = [
        slots(Domain::Core, "CoreApiTable", core),
        slots(Domain::Amd, "AmdExtTable", amd),
        slots(Domain::Image, "ImageExtTable", image),
        structs_and_constants(),
    ];
    let assertions = conditions.iter().flatten().map(|it| format!("static_assert({it});\n"));
    let source = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
    std::fs::write(&source, PRELUDE.to_owned() + &assertions.collect::<String>()).unwrap();
    let mut compiler = Command::new("c++");
    compiler.args(["-std=c++17", "-fsyntax-only", "-I"]).args([headers, source.path()]);
    let output = compiler.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn declarations_match_the_headers_of_rocm_5_2() {
    check(Path::new("/usr/include/hsa"), [125, 48, 13]);
}

#[test]
fn declarations_match_the_headers_of_rocm_6_3() {
    let headers =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tools/rocm-6.3/include/hsa");
    match headers.exists() {
        true => check(&headers, [125, 71, 13]),
        // Past the test harness, which would hide a passing test's output.
        false => io::stderr().write_all(b"skipped: ROCm 6.3's headers need micromamba\n").unwrap(),
    }
}
