//! Checks [`sys`] against NVIDIA's own headers and libraries, for the oldest and the newest CUPTI.

use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::{CallbackData, Cupti, Kernel, PeerCopy, ResourceData, Transfer};
use crate::nvidia::sys;
use crate::nvidia::trace::calls::{Yields, role};
use crate::nvidia::trace::subscriber::{FUNCTION_IDS, function_name};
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
        let target = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target");
        let root = target.join(format!("tools/cupti-{}/nvidia", self.major));
        assert!(root.exists(), "{} is missing: `cargo xtask test` installs it", root.display());
        self.packages.iter().map(move |package| root.join(package))
    }
}

fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// C conditions that each field has our offset and size.
macro_rules! fields {
    ($rust:ty, $c:expr, $($field:ident)*) => {
        vec![$({
            let (c, name) = (&$c, camel_case(stringify!($field)));
            let (offset, size) = (offset_of!($rust, $field), size_of_field(|of: &$rust| &of.$field));
            format!("offsetof({c}, {name}) == {offset} && sizeof((({c} *)0)->{name}) == {size}")
        }),*]
    };
}

macro_rules! constants {
    ($prefix:literal, $($name:ident)*) => {
        vec![$(format!("{}_{} == {}", $prefix, stringify!($name), sys::$name)),*]
    };
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_');
    let first = words.next().unwrap().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}

fn conditions(release: &Release) -> Vec<String> {
    let record = |name, version| format!("CUpti_Activity{name}{version}");
    let (memcpy, memset) = (record("Memcpy", release.memcpy), record("Memset", release.memset));
    let peer_copy = record("MemcpyPtoP", release.peer_copy);
    let transfer = |c| fields!(Transfer, c, kind bytes start end device_id context_id stream_id);
    [
        constants!("CU", POINTER_ATTRIBUTE_DEVICE_ORDINAL DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT
            DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
        constants!("CUPTI", SUCCESS ERROR_MAX_LIMIT_REACHED
            ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED CB_DOMAIN_DRIVER_API
            CB_DOMAIN_RESOURCE API_ENTER CBID_RESOURCE_CONTEXT_CREATED
            CBID_RESOURCE_CONTEXT_DESTROY_STARTING CBID_RESOURCE_CU_INIT_FINISHED
            CBID_RESOURCE_MODULE_LOADED CBID_RESOURCE_MODULE_UNLOAD_STARTING ACTIVITY_KIND_MEMCPY
            ACTIVITY_KIND_MEMSET ACTIVITY_KIND_CONCURRENT_KERNEL ACTIVITY_KIND_MEMCPY2 ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER
            ACTIVITY_FLAG_FLUSH_FORCED ACTIVITY_MEMCPY_KIND_HTOD ACTIVITY_MEMCPY_KIND_DTOH
            ACTIVITY_MEMCPY_KIND_HTOA ACTIVITY_MEMCPY_KIND_ATOH ACTIVITY_MEMCPY_KIND_HTOH
            ACTIVITY_MEMCPY_KIND_PTOP),
        vec![format!("CUPTI_DRIVER_TRACE_CBID_SIZE <= {FUNCTION_IDS}")],
        fields!(CallbackData, "CUpti_CallbackData", callback_site function_name function_params
            function_return_value symbol_name context context_uid correlation_data correlation_id),
        fields!(ResourceData, "CUpti_ResourceData", context resource_handle resource_descriptor),
        fields!(Kernel, record("Kernel", release.kernel), kind registers_per_thread start end
            device_id context_id stream_id grid_x grid_y grid_z block_x block_y block_z
            static_shared_memory dynamic_shared_memory local_memory_per_thread correlation_id name),
        transfer(&memcpy),
        transfer(&memset),
        transfer(&peer_copy),
        fields!(Transfer, memcpy, copy_kind correlation_id),
        fields!(Transfer, memset, correlation_id),
        fields!(Transfer, peer_copy, copy_kind),
        fields!(PeerCopy, peer_copy, correlation_id),
    ]
    .concat()
}

#[test]
fn declarations_match_the_headers() {
    let folder = tempfile::tempdir().unwrap();
    // The real one pulls in the compiler's headers, and none of the records needs it.
    fs::write(folder.path().join("builtin_types.h"), "").unwrap();
    for release in &RELEASES {
        let includes = ["stddef", "cupti_activity", "cupti_driver_cbid"];
        let mut source = includes.map(|header| format!("#include <{header}.h>\n")).concat();
        for condition in conditions(release) {
            source += &format!("_Static_assert({condition}, \"\");\n");
        }
        fs::write(folder.path().join("check.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.current_dir(&folder).args(["-fsyntax-only", "-I.", "check.c"]);
        for package in release.folders() {
            cc.arg("-I").arg(package.join("include"));
        }
        let output = cc.output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "CUDA {}:\n{errors}", release.major);
    }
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
