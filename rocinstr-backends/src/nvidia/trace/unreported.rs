//! Work that CUPTI gives no record of would read as an idle GPU. When the program does such work,
//! the report gets a note.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use elf::ElfBytes;
use elf::endian::LittleEndian;
use rocinstr_core::format::Definition;
use rocinstr_core::recorder;

use super::subscriber::{Call, Listener};
use super::{activity, catalog};
use crate::nvidia::libraries;
use crate::nvidia::sys::{self, ModuleData, ResourceData};
use crate::nvidia::versions::{self, Version};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Gap {
    Migration,
    Decompression,
    DeviceGraphs,
    ChildKernels,
    ConditionalBodies,
}

/// Driver 565, the first to time the bodies of conditional nodes, gives this version.
const DRIVER_12_7: i32 = 12_070;

impl Gap {
    fn text(self) -> &'static str {
        match self {
            Self::Migration => {
                "the program uses managed memory: its migrations and prefetches are not recorded, \
                 and a kernel's time includes its page faults"
            }
            Self::Decompression => {
                "the program decompresses with cuMemBatchDecompressAsync, which is not recorded \
                 and reads as idle time"
            }
            Self::DeviceGraphs => {
                "the program made a graph that kernels may launch: CUPTI does not report those \
                 launches, so their work reads as idle time"
            }
            Self::ChildKernels => {
                "the program loaded kernels that may launch others: CUPTI does not report child \
                 kernels, so their work is in no row of its own"
            }
            Self::ConditionalBodies => {
                "the program's graphs have conditional nodes, whose bodies read as idle time: \
                 timing them needs CUPTI 12.8 and driver 565"
            }
        }
    }

    /// The gap that a call opens, given that it succeeded.
    fn opened_by(call: &Call) -> Option<Self> {
        let for_device = |flags: u64| flags & sys::GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH != 0;
        let times_bodies = || {
            Version::in_use() >= Some(Version::V12_8)
                && libraries::driver_version().is_ok_and(|driver| driver >= DRIVER_12_7)
        };
        // SAFETY: the third argument is the flags, or points to a struct that starts with them.
        let is_open = unsafe {
            match call.name {
                "cuGraphInstantiateWithFlags" => for_device(call.parameter(2)),
                "cuGraphInstantiateWithParams" => for_device(*(call.parameter(2) as *const u64)),
                "cuGraphConditionalHandleCreate" => !times_bodies(),
                _ => true,
            }
        };
        Self::possible_with(call.name).filter(|_| is_open)
    }

    fn possible_with(function: &str) -> Option<Self> {
        match function {
            "cuMemAllocManaged" => Some(Self::Migration),
            _ if function.starts_with("cuMemPrefetch") => Some(Self::Migration),
            "cuMemBatchDecompressAsync" => Some(Self::Decompression),
            "cuGraphInstantiateWithFlags" | "cuGraphInstantiateWithParams" => {
                Some(Self::DeviceGraphs)
            }
            "cuGraphConditionalHandleCreate" => Some(Self::ConditionalBodies),
            _ => None,
        }
    }

    fn note(self) {
        static NOTED: AtomicU8 = AtomicU8::new(0);
        let bit = 1 << self as u8;
        if activity::is_running() && NOTED.fetch_or(bit, Relaxed) & bit == 0 {
            recorder::note("cuda", self.text());
        }
    }
}

/// Whether a cubin links the function of the device's runtime that `<<<…>>>` calls.
fn launches_children(cubin: &[u8]) -> bool {
    const FUNCTION: &[u8] = b"LaunchDevice";
    let names = || {
        let file = ElfBytes::<LittleEndian>::minimal_parse(cubin).ok()?;
        Some(file.section_data(&file.section_header_by_name(".strtab").ok()??).ok()?.0)
    };
    // It is `cudaLaunchDevice`, or `__cudaCDP2LaunchDevice`, with or without `V2`.
    let is_it = |name: &[u8]| {
        let rest = name.strip_prefix(b"__cudaCDP2").or_else(|| name.strip_prefix(b"cuda"));
        rest.is_some_and(|rest| rest.starts_with(FUNCTION))
    };
    names().is_some_and(|names| names.split(|&byte| byte == 0).any(is_it))
}

/// Says which of the devices this CUPTI cannot trace at all.
pub(super) fn check_devices() {
    for device in catalog::learn_devices() {
        if let Definition::Device(device) = device
            && let Some(text) = versions::unsupported(device.index as i32)
        {
            recorder::say(format_args!("{text}"));
            recorder::note("cuda", &text);
        }
    }
}

pub(super) struct Unreported;

impl Listener for Unreported {
    fn wants(&self, name: &str) -> bool {
        Gap::possible_with(name).is_some()
    }

    fn exit(&self, call: &Call) {
        if call.status() == sys::SUCCESS {
            Gap::opened_by(call).inspect(|gap| gap.note());
        }
    }

    fn resource(&self, id: u32, data: &ResourceData) {
        if id != sys::CBID_RESOURCE_MODULE_LOADED {
            return;
        }
        // SAFETY: this event's descriptor is a module's, whose cubin outlives the callback.
        let cubin = unsafe { data.resource_descriptor.cast::<ModuleData>().as_ref() }
            .filter(|module| !module.cubin.is_null())
            // SAFETY: as above.
            .map(|module| unsafe { std::slice::from_raw_parts(module.cubin, module.size) });
        if cubin.is_some_and(launches_children) {
            Gap::ChildKernels.note();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gap(name: &'static str, arguments: [u64; 3]) -> Option<Gap> {
        // SAFETY: the struct is all numbers and raw pointers.
        let mut data: sys::CallbackData = unsafe { std::mem::zeroed() };
        data.function_params = arguments.as_ptr().cast();
        Gap::opened_by(&Call { id: 0, name, data: &data })
    }

    #[test]
    fn only_calls_that_hide_work_open_a_gap() {
        let (for_device, for_host) = ([4u64 | 1], [8u64]);
        let pointer = |params: &[u64; 1]| [0, 0, params.as_ptr().expose_provenance() as u64];
        assert_eq!(gap("cuGraphInstantiateWithFlags", [0, 0, 4]), Some(Gap::DeviceGraphs));
        assert_eq!(gap("cuGraphInstantiateWithFlags", [0, 0, 1]), None);
        assert_eq!(
            gap("cuGraphInstantiateWithParams", pointer(&for_device)),
            Some(Gap::DeviceGraphs)
        );
        assert_eq!(gap("cuGraphInstantiateWithParams", pointer(&for_host)), None);
        assert_eq!(gap("cuMemPrefetchBatchAsync", [0; 3]), Some(Gap::Migration));
        assert_eq!(gap("cuMemAlloc", [0; 3]), None);
    }

    #[test]
    fn child_kernels_are_found_by_the_runtimes_function() {
        let folder = tempfile::tempdir().unwrap();
        let object = |function: &str| {
            let (source, object) = (folder.path().join("it.c"), folder.path().join("it.o"));
            std::fs::write(&source, format!("void {function}(void) {{}}")).unwrap();
            let mut cc = std::process::Command::new("cc");
            assert!(cc.arg("-c").arg(source).arg("-o").arg(&object).status().unwrap().success());
            std::fs::read(object).unwrap()
        };
        assert!(launches_children(&object("__cudaCDP2LaunchDeviceV2")));
        assert!(!launches_children(&object("myLaunchDevice")));
        assert!(!launches_children(b"not a cubin"));
    }
}
