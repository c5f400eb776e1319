//! Two GPUs, and a few of their real counters with the real blocks' limits and dimensions.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

use crate::{Error, Status, Struct, lock, runtime};

pub struct Gpu {
    pub id: u64,
    architecture: &'static CStr,
    product: &'static CStr,
    location: u32,
    dies: u64,
    shader_engines: u64,
    cache_channels: u64,
}

/// In the opposite order to the rig's, which has them on buses 3 and 4.
static GPUS: [Gpu; 2] = [
    Gpu {
        id: 71,
        architecture: c"gfx90a",
        product: c"Stand-in MI210",
        location: 4 << 8,
        dies: 1,
        shader_engines: 8,
        cache_channels: 32,
    },
    Gpu {
        id: 70,
        architecture: c"gfx942",
        product: c"Stand-in MI300X",
        location: 3 << 8,
        dies: 8,
        shader_engines: 4,
        cache_channels: 16,
    },
];

pub struct Launch {
    pub gpu: &'static Gpu,
    /// The SDK need not know a kernel's name. `multiply_add` is the test kernel with an argument.
    pub argument_bytes: u32,
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

const XCC: u64 = 1;
const SHADER_ENGINE: u64 = 3;
const INSTANCE: u64 = 7;

/// A counter is of the block that its name starts with, unless it has a formula. Then its value is
/// the sum of the formula's counters times the factor.
const COUNTERS: &[(&str, &str, f64)] = &[
    ("SQ_WAVES", "", 0.0),
    ("SQ_INSTS", "", 0.0),
    ("SQ_INSTS_VALU", "", 0.0),
    ("SQ_INSTS_VALU_ADD_F32", "", 0.0),
    ("SQ_INSTS_VALU_MUL_F32", "", 0.0),
    ("SQ_INSTS_VALU_FMA_F32", "", 0.0),
    ("SQ_INSTS_VALU_ADD_F64", "", 0.0),
    ("SQ_INSTS_VALU_MUL_F64", "", 0.0),
    ("SQ_INSTS_VALU_FMA_F64", "", 0.0),
    ("SQ_INSTS_VALU_MFMA_MOPS_F16", "", 0.0),
    ("SQ_INSTS_VALU_MFMA_MOPS_BF16", "", 0.0),
    ("SQ_LEVEL_WAVES", "", 0.0),
    ("MeanOccupancyPerCU", "reduce(accumulate(SQ_LEVEL_WAVES, HIGH_RES),sum)", 1.0),
    ("SQ_ACTIVE_INST_VALU", "", 0.0),
    ("SQ_THREAD_CYCLES_VALU", "", 0.0),
    ("SQ_VALU_MFMA_BUSY_CYCLES", "", 0.0),
    ("SQ_WAVE_CYCLES", "", 0.0),
    ("GRBM_GUI_ACTIVE", "", 0.0),
    ("TCC_EA_RDREQ", "", 0.0),
    ("TCC_EA_RDREQ_32B", "", 0.0),
    ("TCC_EA_WRREQ", "", 0.0),
    ("TCC_EA_WRREQ_64B", "", 0.0),
    ("TCC_EA0_RDREQ", "", 0.0),
    ("TCC_EA0_RDREQ_32B", "", 0.0),
    ("TCC_EA0_WRREQ", "", 0.0),
    ("TCC_EA0_WRREQ_64B", "", 0.0),
    ("TCC_BUBBLE", "", 0.0),
    ("TCC_HIT", "", 0.0),
    ("TCC_MISS", "", 0.0),
    ("TCC_HIT_sum", "reduce(TCC_HIT,sum)", 1.0),
    ("TCC_MISS_sum", "reduce(TCC_MISS,sum)", 1.0),
    ("FETCH_SIZE", "(TCC_EA_RDREQ+TCC_EA_RDREQ_32B+TCC_BUBBLE)*64/1024", 0.0625),
    ("WRITE_SIZE", "(TCC_EA_WRREQ+TCC_EA_WRREQ_64B)*64/1024", 0.0625),
];
const BLOCK_LIMITS: [(&str, usize); 3] = [("SQ_", 8), ("GRBM_", 2), ("TCC_", 4)];

/// An agent and its counters.
type Config = (u64, Vec<u64>);

/// Each is there until it is destroyed.
static CONFIGS: Mutex<Vec<Option<Config>>> = Mutex::new(Vec::new());

pub fn gpu_at(location: u32) -> &'static Gpu {
    GPUS.iter().find(|gpu| gpu.location == location).unwrap()
}

/// Each architecture has ids of its own.
fn counter(id: u64) -> (&'static Gpu, (&'static str, &'static str, f64)) {
    (&GPUS[id as usize / 100], COUNTERS[id as usize % 100])
}

fn hardware_counters(id: u64) -> Vec<&'static str> {
    let (_, (name, formula, _)) = counter(id);
    let words = formula.split(|c: char| c != '_' && !c.is_alphanumeric());
    let is_counter = |word: &&str| BLOCK_LIMITS.iter().any(|(block, _)| word.starts_with(block));
    if formula.is_empty() { vec![name] } else { words.filter(is_counter).collect() }
}

fn dimensions(gpu: &Gpu, name: &str) -> Vec<(u64, u64)> {
    match name.split('_').next().unwrap() {
        "SQ" => vec![(INSTANCE, 1), (SHADER_ENGINE, gpu.shader_engines), (XCC, gpu.dies)],
        "TCC" => vec![(INSTANCE, gpu.cache_channels), (XCC, gpu.dies)],
        _ => vec![(XCC, gpu.dies), (INSTANCE, 1)],
    }
}

/// A hardware counter's value on each unit, by the unit's bits of a record's id.
fn units(name: &str, launch: &Launch) -> Vec<(u64, f64)> {
    let mut places = vec![0];
    for (dimension, size) in dimensions(launch.gpu, name) {
        let along = |place: u64| (0..size).map(move |at| place | at << (6 * (dimension - 1)));
        places = places.into_iter().flat_map(along).collect();
    }
    let groups: u32 = (0..3).map(|axis| launch.grid[axis].div_ceil(launch.block[axis])).product();
    let (count, waves_each) =
        (places.len() as u32, launch.block.iter().product::<u32>().div_ceil(64));
    // Workgroups go round the dies first, then round each die's engines.
    let waves = |unit: u32| f64::from((groups + count - 1 - unit) / count * waves_each);
    let value = |unit: u32| match (name, launch.argument_bytes > 0) {
        ("SQ_WAVES" | "SQ_INSTS_VALU", _)
        | ("SQ_INSTS_VALU_ADD_F32", false)
        | ("SQ_INSTS_VALU_FMA_F32", true) => waves(unit),
        ("SQ_INSTS" | "SQ_ACTIVE_INST_VALU" | "SQ_WAVE_CYCLES", _) => 10.0 * waves(unit),
        ("SQ_THREAD_CYCLES_VALU", _) => 640.0 * waves(unit),
        ("GRBM_GUI_ACTIVE", _) => 1e6 + 1e4 * f64::from(unit),
        ("TCC_HIT", _) => 3.0,
        _ if name.starts_with("TCC") => 1.0,
        _ => 0.0,
    };
    (0..).zip(places).map(|(unit, place)| (place, value(unit))).collect()
}

/// `accumulate` takes a second slot, which the real SDK finds out only now.
pub fn make_packets(config: u64) {
    let (_, ids) = lock(&CONFIGS)[config as usize - 1].clone().expect("no such configuration");
    let needed: BTreeSet<_> = ids.iter().flat_map(|id| hardware_counters(*id)).collect();
    let extra = ids.iter().filter(|id| counter(**id).1.1.contains("accumulate(")).count();
    let (block, limit) = BLOCK_LIMITS[0];
    let slots = needed.iter().filter(|name| name.starts_with(block)).count() + extra;
    assert!(slots <= limit, "Could not create PMC packets!");
}

/// The records of one pass. Their order is no promise of the SDK's.
pub fn read(config: u64, launch: &Launch) -> Vec<(u64, f64)> {
    let (agent, ids) =
        lock(&CONFIGS)[config as usize - 1].clone().expect("the configuration was destroyed");
    assert_eq!(agent, launch.gpu.id, "the configuration is another agent's");
    let of_counter = |id: u64| {
        let (_, (_, formula, factor)) = counter(id);
        let units = hardware_counters(id).into_iter().flat_map(|name| units(name, launch));
        let records = match formula {
            "" => units.collect(),
            _ => vec![(0, factor * units.map(|(_, value)| value).sum::<f64>())],
        };
        records.into_iter().map(move |(place, value)| (id << 48 | place, value))
    };
    ids.into_iter().flat_map(of_counter).rev().collect()
}

type Listed<Key, Item> = extern "C" fn(Key, *const Item, usize, usize) -> Status;

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_available_agents(
    version: u32,
    each: Listed<u32, *const Struct<37>>,
    size: usize,
    data: usize,
) -> Status {
    if version != 1 || size > 296 {
        return Error::IncompatibleAbi.status();
    }
    let describe = |gpu: &Gpu| {
        let agent = Struct::new().with(8, gpu.id).with(16, 2u32).with(108, gpu.location);
        agent.with(248, gpu.architecture.as_ptr()).with(264, gpu.product.as_ptr())
    };
    let agents = [Struct::new().with(16, 1u32), describe(&GPUS[0]), describe(&GPUS[1])];
    each(version, agents.each_ref().map(std::ptr::from_ref).as_ptr(), agents.len(), data)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_iterate_agent_supported_counters(
    agent: u64,
    each: Listed<u64, u64>,
    data: usize,
) -> Status {
    let first = 100 * GPUS.iter().position(|gpu| gpu.id == agent).unwrap() as u64;
    let ids: Vec<_> = (first..).take(COUNTERS.len()).collect();
    each(agent, ids.as_ptr(), ids.len(), data)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_counter_info(
    id: u64,
    version: u32,
    info: &mut Struct<6>,
) -> Status {
    let (_, (name, formula, _)) = counter(id);
    let block = if formula.is_empty() { name.split('_').next().unwrap() } else { "" };
    let texts = [name, &format!("What {name} counts"), block, formula]
        .map(|text| CString::new(text).unwrap().into_raw());
    *info = Struct::new().with(0, id).with(8, texts).with(40, u8::from(block.is_empty()) << 1);
    if version == 1 { 0 } else { Error::IncompatibleAbi.status() }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_iterate_counter_dimensions(
    id: u64,
    each: Listed<u64, Struct<3>>,
    data: usize,
) -> Status {
    if !runtime::is_loaded() {
        return Error::HsaNotLoaded.status();
    }
    let (gpu, (name, formula, _)) = counter(id);
    let describe = |(dimension, size): (u64, u64)| {
        let name = match dimension {
            XCC => c"DIMENSION_XCC",
            SHADER_ENGINE => c"DIMENSION_SHADER_ENGINE",
            _ => c"DIMENSION_INSTANCE",
        };
        Struct::new().with(0, name.as_ptr()).with(8, [size, dimension])
    };
    let dimensions = if formula.is_empty() { dimensions(gpu, name) } else { vec![(INSTANCE, 1)] };
    let dimensions: Vec<_> = dimensions.into_iter().map(describe).collect();
    each(id, dimensions.as_ptr(), dimensions.len(), data)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_record_counter_id(record: u64, counter: &mut u64) -> Status {
    *counter = record >> 48;
    0
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_record_dimension_position(
    record: u64,
    dimension: u64,
    at: &mut u64,
) -> Status {
    *at = record >> (6 * (dimension - 1)) & 63;
    0
}

renamed! {
    rocprofiler_create_profile_config => rocprofiler_create_counter_config
    = create_config(agent: u64, ids: *const u64, count: usize, config: &mut u64)
}

renamed! {
    rocprofiler_destroy_profile_config => rocprofiler_destroy_counter_config
    = destroy_config(config: u64)
}

fn create_config(agent: u64, ids: *const u64, count: usize, config: &mut u64) -> Status {
    // SAFETY: the tool passes that many ids.
    let mut ids = unsafe { std::slice::from_raw_parts(ids, count) }.to_vec();
    let mut configs = lock(&CONFIGS);
    let passed_in = config.checked_sub(1).and_then(|index| configs.get(index as usize)?.clone());
    ids.extend(passed_in.into_iter().flat_map(|(_, ids)| ids));
    let needed: BTreeSet<_> = ids.iter().flat_map(|id| hardware_counters(*id)).collect();
    let is_over = |(block, limit): &(&str, usize)| {
        needed.iter().filter(|name| name.starts_with(block)).count() > *limit
    };
    let error = match () {
        () if !runtime::is_loaded() => Error::HsaNotLoaded,
        () if ids.iter().any(|id| counter(*id).0.id != agent) => Error::MetricNotValidForAgent,
        () if BLOCK_LIMITS.iter().any(is_over) => Error::ExceedsHwLimit,
        () => {
            configs.push(Some((agent, ids)));
            *config = configs.len() as u64;
            return 0;
        }
    };
    error.status()
}

fn destroy_config(config: u64) -> Status {
    lock(&CONFIGS)[config as usize - 1].take().expect("the configuration is destroyed twice");
    0
}
