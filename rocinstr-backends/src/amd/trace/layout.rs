//! Checks our tables, structs and constants against AMD's own headers, with the C++ compiler.

use std::io::{self, Write};
use std::mem::offset_of;
use std::path::Path;
use std::process::Command;

use super::callback::Domain;
use super::functions::SIGNATURES;
use super::table::layout;
use crate::amd::sys::{self, ApiTable, CopyOperation, LoaderTable, Marker, Packet, PointerInfo};
use crate::amd::sys::{Queue, QueueDescriptor, TableVersion, Times};

/// `shape(f)` has a digit for the result and each argument: its size in bytes, up to 9.
const PRELUDE: &str = "#define AMD_INTERNAL_BUILD
#include <hsa_api_trace.h>
#include <hsa_ven_amd_loader.h>
#include <amd_hsa_queue.h>
template <class T> constexpr long size = sizeof(T) < 9 ? sizeof(T) : 9;
template <> constexpr long size<void> = 0;
template <class R, class... A> constexpr long shape(R (*)(A...)) {
  long digits = 10 + size<R>;
  ((digits = digits * 10 + size<A>), ...);
  return digits;
}
";

/// The fewest slots that AMD's table has in those releases.
const ROCM_6_SLOTS: usize = 67;
const ROCM_10_SLOTS: usize = 87;

fn size_of_named(rust_type: &str) -> usize {
    match rust_type {
        "" => 0,
        "bool" => 1,
        "u16" => 2,
        "u32" | "i32" | "Status" => 4,
        "u64" | "i64" | "usize" | "Pointer" | "Handle" | "Agent" | "Signal" => 8,
        "FabricHandle" => 9,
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
    ($rust:ty, $c:literal, $($field:ident $(= $c_field:tt)?)*) => {
        vec![$(format!(
            "offsetof({}, {}) == {}",
            $c,
            [stringify!($field) $(, stringify!($c_field))?].last().unwrap().trim_matches('"'),
            offset_of!($rust, $field),
        )),*]
    };
}

fn size(c: &str, size: usize) -> Vec<String> {
    vec![format!("sizeof({c}) == {size}")]
}

fn of_rocm_6() -> Vec<String> {
    [
        vec![format!(
            "AMD_AQL_FORMAT_INTERCEPT_MARKER == {}",
            sys::AMD_AQL_FORMAT_INTERCEPT_MARKER
        )],
        size("amd_aql_intercept_marker_t", size_of::<Marker>()),
        fields!(Marker, "amd_aql_intercept_marker_t", header format callback),
    ]
    .concat()
}

fn of_rocm_10() -> Vec<String> {
    let constants = [
        ("QUEUE_CREATE_DESC_VERSION", QueueDescriptor::VERSION),
        ("QUEUE_ENGINE_COMPUTE", QueueDescriptor::COMPUTE.into()),
        ("MEMORY_COPY_OP_VERSION", CopyOperation::VERSION),
        ("MEMORY_COPY_OP_LINEAR_BROADCAST", CopyOperation::BROADCAST),
        ("MEMORY_COPY_OP_LINEAR_SWAP", CopyOperation::SWAP),
        ("MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST", CopyOperation::LAST_KIND),
        ("PACKET_TYPE_EXT_KERNEL_DISPATCH", sys::AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH),
    ];
    [
        constants.map(|(name, value)| format!("HSA_AMD_{name} == {value}")).to_vec(),
        size("hsa_fabric_handle_t", size_of::<sys::FabricHandle>()),
        size("hsa_amd_queue_create_desc_t", size_of::<QueueDescriptor>()),
        size("hsa_amd_memory_copy_op_t", size_of::<CopyOperation>()),
        fields!(QueueDescriptor, "hsa_amd_queue_create_desc_t", version flags engine_type
            reserved_header queue_size_bytes priority callback callback_data queue
            cu_mask = "engine.compute.cu_mask" kind = "engine.compute.type"
            private_segment_size = "engine.compute.private_segment_size"
            cu_mask_count = "engine.compute.cu_mask_count" reserved = "engine.compute.reserved"),
        fields!(CopyOperation, "hsa_amd_memory_copy_op_t", version kind = type num_entries
            completion_signal src src_agent dst_agent dst size),
        fields!(Packet, "hsa_amd_ext_kernel_dispatch_packet_t", header setup = amd_format
            workgroup_size = workgroup_size_x grid_size = cluster_count_x private_segment_size
            group_segment_size kernel_object kernarg_address completion_signal),
    ]
    .concat()
}

fn structs_and_constants() -> Vec<String> {
    [
        sys::CONSTANTS.iter().map(|(name, value)| format!("HSA_{name} == {value}")).collect(),
        vec![format!("hsaHostToDevice == {}", sys::HOST_TO_DEVICE)],
        vec![format!("hsaDeviceToHost == {}", sys::DEVICE_TO_HOST)],
        vec!["offsetof(hsa_pitched_ptr_t, base) == 0".into()],
        vec![format!("offsetof(amd_queue_t, read_dispatch_id) == {}", sys::READ_INDEX_OFFSET)],
        fields!(PointerInfo, "hsa_amd_pointer_info_t", size kind = type
            agent_address = agentBaseAddress bytes = sizeInBytes owner = agentOwner),
        size("hsa_dim3_t", size_of::<[u32; 3]>()),
        size("ApiTableVersion", size_of::<TableVersion>()),
        size("hsa_queue_t", size_of::<Queue>()),
        size("hsa_kernel_dispatch_packet_t", size_of::<Packet>()),
        size("hsa_amd_profiling_dispatch_time_t", size_of::<Times>()),
        size("hsa_amd_profiling_async_copy_time_t", size_of::<Times>()),
        size("hsa_ven_amd_loader_1_01_pfn_t", size_of::<LoaderTable>()),
        fields!(TableVersion, "ApiTableVersion", major_id minor_id),
        fields!(ApiTable, "HsaApiTable", version core_ amd_ext_ image_ext_),
        fields!(Queue, "hsa_queue_t", kind = type features base_address doorbell_signal size id),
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
        if amd >= ROCM_6_SLOTS { of_rocm_6() } else { Vec::new() },
        if amd >= ROCM_10_SLOTS { of_rocm_10() } else { Vec::new() },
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

#[test]
fn declarations_match_the_headers_of_the_rocm_that_the_environment_names() {
    let Some(root) = std::env::var_os("ROCM_PATH") else { return };
    let headers = Path::new(&root).join("include/hsa");
    let tables = std::fs::read_to_string(headers.join("hsa_api_trace.h")).unwrap();
    let slots = |name| {
        let table = tables.split(&format!("struct {name} {{")).nth(1).unwrap();
        table.split("};").next().unwrap().matches("_fn;").count()
    };
    check(&headers, ["CoreApiTable", "AmdExtTable", "ImageExtTable"].map(slots));
}
