//! The driver's own functions, as they were before any was wrapped.

use std::ffi::CStr;
use std::ptr;
use std::sync::OnceLock;

use rocinstr_core::clock::Reading;

use crate::nvidia::libraries;
use crate::nvidia::sys::light::{STREAM_CAPTURE_MODE_RELAXED, Timing};
use crate::nvidia::sys::{self, Handle, SUCCESS};
use crate::process::Error;

pub(super) struct Driver {
    pub base: &'static sys::Driver,
    pub timing: Timing,
    /// Whether each launch waits for its kernel.
    pub do_launches_block: bool,
    loaded: Reading,
}

static DRIVER: OnceLock<Driver> = OnceLock::new();

impl Driver {
    pub fn load() -> Result<(), Error> {
        let opened = libraries::driver()?;
        let timing = Timing::load(&opened.library)
            .map_err(|_| Error::Missing("the driver is older than CUDA 12.4".into()))?;
        let do_launches_block =
            std::env::var_os("CUDA_LAUNCH_BLOCKING").is_some_and(|it| it == "1");
        let loaded = Reading::now();
        DRIVER.get_or_init(|| Self { base: &opened.functions, timing, do_launches_block, loaded });
        Ok(())
    }

    #[inline]
    pub fn get() -> &'static Self {
        DRIVER.get().expect("it is loaded before anything is wrapped")
    }

    pub fn tick_ns(&self) -> f64 {
        Reading::now().tick_ns_since(self.loaded)
    }

    /// The thread's context, or 0.
    #[inline]
    pub fn current(&self) -> Handle {
        let mut context = 0;
        // SAFETY: the pointer is valid.
        unsafe { self.timing.cuCtxGetCurrent(&mut context) };
        context
    }

    /// Also true where the driver refuses the stream, as it will the launch.
    pub fn is_capturing(&self, stream: Handle) -> bool {
        let mut status = 0;
        // SAFETY: the pointer is valid, and the program has just given the driver this stream.
        unsafe { self.timing.cuStreamIsCapturing(stream, &mut status) != SUCCESS || status != 0 }
    }

    /// Makes calls of ours in a live context. They cannot end a capture that any thread has begun
    /// on another stream, as queries and allocations otherwise do.
    pub fn within<T>(&self, context: Handle, calls: impl FnOnce() -> T) -> T {
        let mut mode = STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointers are valid, and the thread's mode and context are put back.
        unsafe {
            self.timing.cuThreadExchangeStreamCaptureMode(&mut mode);
            let has_pushed =
                self.current() != context && self.base.cuCtxPushCurrent_v2(context) == SUCCESS;
            let result = calls();
            if has_pushed {
                self.base.cuCtxPopCurrent_v2(&mut 0);
            }
            self.timing.cuThreadExchangeStreamCaptureMode(&mut mode);
            result
        }
    }

    /// The name of a `CUfunction` or a `CUkernel`; `None` if it is neither. This also loads its
    /// code, as its launch is about to, so that the loading is not timed.
    pub fn load_kernel<'a>(&self, kernel: Handle) -> Option<&'a CStr> {
        let (mut name, mut function) = (ptr::null(), kernel);
        // SAFETY: the pointers are valid, and the name lasts as long as the kernel's module.
        unsafe {
            if self.timing.cuFuncGetName(&mut name, kernel) != SUCCESS {
                (self.timing.cuKernelGetName(&mut name, kernel) == SUCCESS).then_some(())?;
                self.timing.cuKernelGetFunction(&mut function, kernel);
            }
            self.timing.cuFuncLoad(function);
            (!name.is_null()).then(|| CStr::from_ptr(name))
        }
    }
}
