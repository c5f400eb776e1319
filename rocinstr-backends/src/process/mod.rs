//! Living in someone else's process: its libraries, forks, allocator and clocks.

#[cfg(feature = "cuda")]
mod aside;
#[cfg(any(feature = "hsa", feature = "perfetto-live"))]
pub(crate) mod clock_map;
#[cfg(opens_libraries)]
pub(crate) mod declare;
#[cfg(opens_libraries)]
mod error;
#[cfg(any(gpu, feature = "cubecl", feature = "markers", feature = "perfetto-live"))]
pub(crate) mod fork;
#[cfg(all(test, opens_libraries))]
pub(crate) mod headers;
#[cfg(feature = "cuda")]
pub(crate) mod interpose;
#[cfg(opens_libraries)]
#[cfg_attr(not(feature = "rocprofiler"), allow(dead_code, reason = "the others each use a part"))]
pub(crate) mod library;
#[cfg(gpu)]
pub(crate) mod prefetch;
#[cfg(any(feature = "cuda", feature = "markers"))]
pub(crate) mod system_heap;
#[cfg(all(test, not(loom), feature = "cuda"))]
mod test_library;
#[cfg(any(feature = "hsa", feature = "markers"))]
pub(crate) mod trampoline_so;

#[cfg(opens_libraries)]
pub use error::Error;
