//! CUPTI's host and range profiler interfaces, as of CUDA 12.6 Update 2.
//!
//! Each function takes one struct that starts with its own size, by which newer releases know what
//! an older caller has filled in.
#![allow(non_snake_case, reason = "fields carry the headers' names")]

use std::ffi::{c_char, c_void};
use std::path::Path;

use super::{Context, Cupti, SUCCESS, Status};
use crate::gpu::counters::Error;
use crate::process;
use crate::process::declare::{check, constants};
use crate::process::library::{Library, file_of};

constants! {
    "CUPTI_":
    METRIC_TYPE_COUNTER: u32 = 0;
    METRIC_TYPE_RATIO: u32 = 1;
    METRIC_TYPE_THROUGHPUT: u32 = 2;
    PROFILER_TYPE_RANGE_PROFILER: u32 = 0;
    AUTO_RANGE: u32 = 1 => "CUPTI_AutoRange";
    USER_REPLAY: u32 = 3 => "CUPTI_UserReplay";
    UNSUPPORTED: u32 = 1 => "CUPTI_PROFILER_CONFIGURATION_UNSUPPORTED";
    DISABLED: u32 = 2 => "CUPTI_PROFILER_CONFIGURATION_DISABLED";
    ERROR_NOT_INITIALIZED: Status = 15;
    ERROR_HARDWARE_BUSY: Status = 26;
    ERROR_INSUFFICIENT_PRIVILEGES: Status = 35;
    ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES: Status = 40;
}

pub type Object = *mut c_void;
type Names = *const *const c_char;

/// The argument of one function.
pub trait Params {
    const FUNCTION: &str;
    /// The function's place in [`FUNCTIONS`].
    const INDEX: usize;
}

/// Declares each function with the fields that follow `structSize` and `pPriv` in its argument.
macro_rules! calls {
    ($($function:ident($c_name:ident as $name:ident { $($field:ident: $type:ty),* })),* $(,)?) => {
        const FUNCTIONS: &[&str] = &[$(stringify!($function)),*];

        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        enum Index { $($function),* }

        $(
            #[repr(C)]
            pub struct $name {
                pub structSize: usize,
                pub pPriv: *mut c_void,
                $(pub $field: $type),*
            }

            impl Default for $name {
                fn default() -> Self {
                    // CUPTI's size leaves out the padding at the end.
                    let ends = [16, $(std::mem::offset_of!(Self, $field) + size_of::<$type>()),*];
                    // SAFETY: every field is a number or a raw pointer.
                    Self { structSize: ends[ends.len() - 1], ..unsafe { std::mem::zeroed() } }
                }
            }

            impl Params for $name {
                const FUNCTION: &str = stringify!($function);
                const INDEX: usize = Index::$function as usize;
            }
        )*

        check!(|_| {
            let mut conditions = Vec::new();
            $(
                let (function, c) = (stringify!($function), concat!(stringify!($c_name), "_Params"));
                let size = $name::default().structSize;
                conditions.push(format!("sizeof({function}(({c} *)0)) == 4"));
                conditions.push(format!("{c}_STRUCT_SIZE >= {size}"));
                $(conditions.extend(crate::process::headers::field::<$type>(
                    c, stringify!($field), std::mem::offset_of!($name, $field),
                ));)*
            )*
            conditions
        });
    };
}

calls! {
    cuptiProfilerInitialize(CUpti_Profiler_Initialize as Initialize {}),
    cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported as Supported {
        cuDevice: i32, isSupported: u32, architecture: u32, sli: u32, vGpu: u32,
        confidentialCompute: u32, cmp: u32, wsl: u32, api: u32
    }),
    cuptiDeviceGetChipName(CUpti_Device_GetChipName as ChipName {
        deviceIndex: usize, pChipName: *const c_char
    }),
    cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability as Availability {
        ctx: Context, counterAvailabilityImageSize: usize, pCounterAvailabilityImage: *mut u8
    }),
    cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize as HostInitialize {
        profilerType: u32, pChipName: *const c_char, pCounterAvailabilityImage: *const u8,
        pHostObject: Object
    }),
    cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize as HostDeinitialize {
        pHostObject: Object
    }),
    cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics as BaseMetrics {
        pHostObject: Object, metricType: u32, ppMetricNames: Names, numMetrics: usize
    }),
    cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics as SubMetrics {
        pHostObject: Object, metricType: u32, pMetricName: *const c_char, numOfSubmetrics: usize,
        ppSubMetrics: Names
    }),
    cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties as Properties {
        pHostObject: Object, pMetricName: *const c_char, pDescription: *const c_char,
        pHwUnit: *const c_char, pDimUnit: *const c_char, metricType: u32
    }),
    cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics as AddMetrics {
        pHostObject: Object, ppMetricNames: Names, numMetrics: usize
    }),
    cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize as ConfigSize {
        pHostObject: Object, configImageSize: usize
    }),
    cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage as ConfigImage {
        pHostObject: Object, configImageSize: usize, pConfigImage: *mut u8
    }),
    cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses as Passes {
        configImageSize: usize, pConfigImage: *mut u8, numOfPasses: usize
    }),
    cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues as Evaluate {
        pHostObject: Object, pCounterDataImage: *const u8, counterDataImageSize: usize,
        rangeIndex: usize, ppMetricNames: Names, numMetrics: usize, pMetricValues: *mut f64
    }),
    cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable as Enable {
        ctx: Context, pRangeProfilerObject: Object
    }),
    cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable as Disable {
        pRangeProfilerObject: Object
    }),
    cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize as DataSize {
        pRangeProfilerObject: Object, pMetricNames: Names, numMetrics: usize,
        maxNumOfRanges: usize, maxNumRangeTreeNodes: u32, counterDataSize: usize
    }),
    cuptiRangeProfilerCounterDataImageInitialize(
        CUpti_RangeProfiler_CounterDataImage_Initialize as ClearData {
            pRangeProfilerObject: Object, counterDataSize: usize, pCounterData: *mut u8
        }
    ),
    cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig as SetConfig {
        pRangeProfilerObject: Object, configSize: usize, pConfig: *const u8,
        counterDataImageSize: usize, pCounterDataImage: *mut u8, range: u32, replayMode: u32,
        maxRangesPerPass: usize, numNestingLevels: u16, minNestingLevel: u16, passIndex: usize,
        targetNestingLevel: u16
    }),
    cuptiRangeProfilerStart(CUpti_RangeProfiler_Start as Start { pRangeProfilerObject: Object }),
    cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop as Stop {
        pRangeProfilerObject: Object, passIndex: usize, targetNestingLevel: usize,
        isAllPassSubmitted: u8
    }),
    cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData as Decode {
        pRangeProfilerObject: Object, numOfRangeDropped: usize
    }),
    cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo as DataInfo {
        pCounterDataImage: *const u8, counterDataImageSize: usize, numTotalRanges: usize
    }),
}

/// The profiler functions of one `libcupti`.
pub struct Api {
    pub(crate) cupti: Cupti,
    pub(crate) functions: Vec<unsafe extern "C" fn(*mut c_void) -> Status>,
}

impl Api {
    pub fn load(library: &Library) -> Result<Self, process::Error> {
        let function = |name: &&str| {
            let too_old = |_| {
                process::Error::Missing(format!(
                    "counters need the CUPTI of CUDA 12.6.2 or newer, with {name}"
                ))
            };
            let address = library.symbol(name).map_err(too_old)?;
            // SAFETY: the address is not null, and each of these takes one pointer.
            Ok(unsafe { std::mem::transmute::<Object, unsafe extern "C" fn(_) -> _>(address) })
        };
        let functions = FUNCTIONS.iter().map(function).collect::<Result<_, process::Error>>()?;
        // CUPTI opens these by name, and the loader does not look in CUPTI's folder.
        if let Some(file) = file_of(library.symbol(FUNCTIONS[0])?) {
            let file = Path::new(&file).canonicalize().unwrap_or(file.into());
            for helper in ["libnvperf_host.so", "libnvperf_target.so"] {
                let _ = Library::open(file.with_file_name(helper));
            }
        }
        Ok(Self { cupti: Cupti::load(library)?, functions })
    }

    /// Calls the function that takes `params`, and gives them back with its results filled in.
    ///
    /// # Safety
    /// Their pointers must be what that function's documentation asks for.
    pub unsafe fn call<P: Params>(&self, mut params: P) -> Result<P, Error> {
        // SAFETY: the struct has the header's layout, and the caller vouches for its contents.
        let status = unsafe { self.functions[P::INDEX]((&raw mut params).cast()) };
        let advice = match status {
            SUCCESS => return Ok(params),
            ERROR_INSUFFICIENT_PRIVILEGES => {
                "; run as root or with CAP_SYS_ADMIN, or load the nvidia module with \
                 NVreg_RestrictProfilingToAdminUsers=0"
            }
            ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES => "; enable profiling for this vGPU",
            ERROR_NOT_INITIALIZED => {
                "; counters need libnvperf_host.so and libnvperf_target.so of the same release, \
                 beside libcupti"
            }
            ERROR_HARDWARE_BUSY => {
                "; another process holds the counters (`dcgmi profile --pause` frees DCGM's)"
            }
            _ => "",
        };
        let failure = self.cupti.check(P::FUNCTION, status).err();
        Err(Error::Unavailable(failure.map(|it| it.to_string()).unwrap_or_default() + advice))
    }
}
