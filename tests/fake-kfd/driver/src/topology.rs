//! What the driver shows in sysfs and `/dev`: one CPU and two cards, all linked by PCIe.

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs, mem, process};

use crate::chip::{GPUS, Gpu};

pub const DEVICE_MEMORY: u64 = 16 << 30;
const HOST_MEMORY: u64 = 32 << 30;

/// Text by path.
type Files = BTreeMap<String, String>;

/// A folder with those files, beside this library. Programs with the same GPUs share it.
pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let (files, mut hasher) = (describe(), DefaultHasher::new());
        files.hash(&mut hasher);
        let folder = own_path().with_file_name(format!("rig-{:016x}", hasher.finish()));
        if !folder.exists() {
            write(&files, &folder);
        }
        folder
    });
    &FOLDER
}

fn own_path() -> PathBuf {
    // SAFETY: all zeros is a valid `Dl_info`, and for our own function it gets a file name.
    let name = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        libc::dladdr(own_path as *const _, &mut info);
        CStr::from_ptr(info.dli_fname)
    };
    OsStr::from_bytes(name.to_bytes()).into()
}

fn write(files: &Files, folder: &Path) {
    let partial = folder.with_extension(process::id().to_string());
    for (path, text) in files {
        let path = partial.join(path);
        fs::create_dir_all(path.parent().expect("it is in a folder"))
            .and_then(|()| fs::write(path, text))
            .expect("the rig's folder is writable");
    }
    // It fails when another program was first.
    if fs::rename(&partial, folder).is_err() {
        fs::remove_dir_all(partial).expect("the rig's folder is writable");
    }
}

fn lines<T: ToString>(properties: &[(&str, T)]) -> String {
    properties.iter().map(|(name, value)| format!("{name} {}\n", value.to_string())).collect()
}

fn describe() -> Files {
    let level = env::var("RIG_PERFORMANCE_LEVEL").unwrap_or_else(|_| "profile_standard".into());
    let platform = [("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
    let mut files = Files::from([
        ("dev/kfd".into(), String::new()),
        ("pci/power_dpm_force_performance_level".into(), format!("{level}\n")),
        ("kfd/topology/generation_id".into(), "1\n".into()),
        ("kfd/topology/system_properties".into(), lines(&platform)),
    ]);
    let mut add = |node: u32, path: &str, text: String| {
        files.insert(format!("kfd/topology/nodes/{node}/{path}"), text);
    };
    add(0, "gpu_id", "0\n".into());
    add(0, "name", "\n".into());
    add(0, "properties", node(None));
    add(0, "mem_banks/0/properties", bank(SYSTEM_MEMORY, HOST_MEMORY));
    for (gpu, peer) in GPUS.into_iter().zip(GPUS.into_iter().rev()) {
        let at = gpu.node();
        add(0, &format!("io_links/{}/properties", gpu.0), link(0, at));
        add(at, "gpu_id", format!("{}\n", gpu.id()));
        add(at, "name", "ip discovery\n".into());
        add(at, "properties", node(Some(gpu)));
        add(at, "mem_banks/0/properties", bank(PRIVATE_FRAME_BUFFER, DEVICE_MEMORY));
        add(at, "caches/0/properties", cache(gpu));
        add(at, "io_links/0/properties", link(at, 0));
        add(at, "p2p_links/0/properties", link(at, peer.node()));
    }
    for minor in GPUS.map(Gpu::render_minor) {
        files.insert(format!("dev/dri/renderD{minor}"), String::new());
    }
    files
}

/// A GPU's properties, or the CPU's, which has the same names with zeros.
fn node(gpu: Option<Gpu>) -> String {
    // The runtime writes a packet's index to one 64-bit word.
    const WIDE_DOORBELL: u32 = 2 << 12;
    const MANAGED_MEMORY: u32 = 1 << 27;
    let is_gpu = u32::from(gpu.is_some());
    let gpu = gpu.unwrap_or(GPUS[0]);
    let chip = gpu.chip();
    let (wave, simds_per_unit) = if chip.is_radeon() { (32, 2) } else { (64, 4) };
    let of_any = [
        ("cpu_cores_count", 2 * (1 - is_gpu)),
        ("cpu_core_id_base", 0),
        ("mem_banks_count", 1),
        ("io_links_count", 2 - is_gpu),
        ("max_engine_clk_ccompute", 3000),
    ];
    let of_gpus = [
        ("caches_count", 1),
        ("p2p_links_count", 1),
        ("simd_count", chip.units * simds_per_unit),
        ("simd_id_base", first_simd(gpu)),
        ("simd_per_cu", simds_per_unit),
        ("max_waves_per_simd", chip.waves_per_simd),
        ("wave_front_size", wave),
        ("array_count", chip.engines * chip.arrays_per_engine),
        ("simd_arrays_per_engine", chip.arrays_per_engine),
        ("cu_per_simd_array", chip.units_per_array),
        ("num_xcc", chip.dies),
        ("lds_size_in_kb", 64),
        ("gds_size_in_kb", 0),
        // Global wave sync, which cooperative queues need.
        ("num_gws", 64),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", chip.version),
        ("vendor_id", 0x1002),
        ("device_id", chip.pci_id),
        ("location_id", (2 + gpu.node()) << 8),
        ("domain", 0),
        ("drm_render_minor", gpu.render_minor()),
        ("hive_id", 0),
        ("unique_id", 0x5747_0000 + gpu.node()),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", 1700),
        ("local_mem_size", 0),
        ("fw_version", 500),
        ("sdma_fw_version", 145),
        ("capability", WIDE_DOORBELL | MANAGED_MEMORY),
        ("debug_prop", 0),
    ];
    lines(&of_any) + &lines(&of_gpus.map(|(name, value)| (name, value * is_gpu)))
}

fn first_simd(gpu: Gpu) -> u32 {
    gpu.node() << 12
}

const SYSTEM_MEMORY: u64 = 0;
const PRIVATE_FRAME_BUFFER: u64 = 2;

fn bank(heap: u64, bytes: u64) -> String {
    lines(&[
        ("heap_type", heap),
        ("size_in_bytes", bytes),
        ("flags", 0),
        ("width", 4096),
        ("mem_clk_max", 1000),
    ])
}

fn cache(gpu: Gpu) -> String {
    const GPU_DATA: u32 = 0b1001;
    let properties = [
        ("processor_id_low", first_simd(gpu)),
        ("level", 1),
        ("size", 16),
        ("cache_line_size", 64),
        ("cache_lines_per_tag", 1),
        ("association", 4),
        ("latency", 1),
        ("type", GPU_DATA),
    ];
    lines(&properties) + "sibling_map 1,0\n"
}

fn link(from: u32, to: u32) -> String {
    const PCIE: u32 = 2;
    let known =
        [("type", PCIE), ("node_from", from), ("node_to", to), ("weight", 20), ("flags", 1)];
    let unknown = [
        "version_major",
        "version_minor",
        "min_latency",
        "max_latency",
        "min_bandwidth",
        "max_bandwidth",
        "recommended_transfer_size",
    ];
    lines(&known) + &lines(&unknown.map(|name| (name, 0)))
}
