//! A stand-in for `libhsakmt`, the layer between AMD's HSA runtime and the kernel driver.
//!
//! Preloaded into a program, it lets the unmodified HSA and HIP runtimes of ROCm 5.2 or 6.1 find two
//! gfx906 cards. Their queues read real AQL and SDMA packets, their clocks have a rate and an
//! offset of their own, and a host function runs in place of each kernel (see `kernels`).
//! No GPU code runs.

// The exported functions carry the names that the runtime links against.
#![allow(non_snake_case)]

mod clock;
mod compute;
mod event;
mod host;
mod image;
mod kernels;
mod memory;
mod queue;
mod rival;
mod sdma;
mod topology;

pub use host::{KERNELS, attach, code_object, library};
pub use kernels::{REPLAY_KERNELS, SCALE_TIME, VECTOR_ADD_TIME};
pub use sdma::COPY_BYTES_PER_NS;

/// `HSAKMT_STATUS`.
type Status = u32;
const SUCCESS: Status = 0;
const ERROR: Status = 1;
const NO_MEMORY: Status = 6;
const NOT_SUPPORTED: Status = 11;
const WAIT_TIMEOUT: Status = 31;

/// Exports functions whose answer does not depend on their arguments.
macro_rules! answer {
    ($status:expr => $($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> Status {
            $status
        }
    )*};
}

answer!(SUCCESS =>
    hsaKmtOpenKFD hsaKmtCloseKFD hsaKmtReleaseSystemProperties hsaKmtRuntimeEnable
    hsaKmtRuntimeDisable hsaKmtSetMemoryPolicy hsaKmtSetTrapHandler hsaKmtUpdateQueue
    hsaKmtSetQueueCUMask hsaKmtAllocQueueGWS hsaKmtUnmapMemoryToGPU hsaKmtGetTileConfig
    hsaKmtGetRuntimeCapabilities hsaKmtGetAMDGPUDeviceHandle hsaKmtShareMemory
);
answer!(NOT_SUPPORTED =>
    hsaKmtSetXNACKMode
    hsaKmtRegisterSharedHandle hsaKmtRegisterSharedHandleToNodes
    hsaKmtRegisterGraphicsHandleToNodes hsaKmtSVMGetAttr hsaKmtSVMSetAttr
);
