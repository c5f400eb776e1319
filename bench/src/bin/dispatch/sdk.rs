//! The peer: rocprofiler-sdk's own kernel tracing, into a buffer as rocprofv3 has it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{mem, ptr};

pub const LIBRARY: &CStr = c"librocprofiler-sdk.so.1";
const KERNEL_DISPATCH: u32 = 11;
const LOSSLESS: u32 = 2;
const BUFFER_BYTES: usize = 1 << 20;

static BUFFER: OnceLock<u64> = OnceLock::new();
static RECORDS: AtomicUsize = AtomicUsize::new(0);

/// Calls the SDK's function of that name, with arguments of the types that it takes.
macro_rules! call {
    ($name:literal $(, $value:expr => $type:ty)*) => {{
        // SAFETY: the names are C strings, and the types are those of the SDK's headers.
        let function = unsafe {
            let address = libc::dlsym(libc::dlopen(LIBRARY.as_ptr(), libc::RTLD_LAZY), $name.as_ptr());
            mem::transmute::<*mut c_void, Option<extern "C" fn($($type),*) -> u32>>(address)
        };
        assert_eq!(function.expect("the SDK has it")($($value),*), 0, "{:?}", $name);
    }};
}

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
struct Tool {
    size: usize,
    initialize: extern "C" fn(usize, usize) -> c_int,
    finalize_and_data: [usize; 2],
}

/// Call it before HIP starts.
pub fn start() {
    extern "C" fn configure(_: u32, _: *const c_char, _: u32, _: usize) -> &'static Tool {
        &Tool { size: size_of::<Tool>(), initialize, finalize_and_data: [0; 2] }
    }
    call!(c"rocprofiler_force_configure", configure as *const () => *const ());
}

extern "C" fn initialize(_: usize, _: usize) -> c_int {
    extern "C" fn on_records(_: u64, _: u64, _: usize, count: usize, _: usize, _: u64) {
        RECORDS.fetch_add(count, Relaxed);
    }
    let (mut context, mut buffer) = (0, 0);
    call!(c"rocprofiler_create_context", &mut context => &mut u64);
    call!(c"rocprofiler_create_buffer", context => u64, BUFFER_BYTES => usize,
        BUFFER_BYTES / 2 => usize, LOSSLESS => u32, on_records as *const () => *const (), 0 => usize,
        &mut buffer => &mut u64);
    call!(c"rocprofiler_configure_buffer_tracing_service", context => u64, KERNEL_DISPATCH => u32,
        ptr::null() => *const u32, 0 => usize, buffer => u64);
    call!(c"rocprofiler_start_context", context => u64);
    BUFFER.get_or_init(|| buffer);
    0
}

/// How many kernels it has recorded.
pub fn kernels() -> usize {
    call!(c"rocprofiler_flush_buffer", *BUFFER.get().expect("it was started") => u64);
    RECORDS.load(Relaxed)
}
