//! A little of HIP, opened at run time, for the self-test, the tests and the benchmark.
//! Recording does not use it.

use std::ffi::{CStr, CString, c_int};
use std::ptr::null_mut;

use super::sys::Pointer;
use super::sys::hip::{DEVICE_TO_HOST, Functions, HOST_TO_DEVICE, NON_BLOCKING};
use crate::process::Error;
use crate::process::library::Library;

/// The sonames of ROCm 7, 6 and 5, and the name that a development package adds.
pub(crate) const NAMES: [&str; 4] =
    ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];

/// The HIP runtime. What it creates lives until the process ends.
pub struct Hip {
    library: Library,
    api: Functions,
}

/// A `hipStream_t`.
#[derive(Clone, Copy)]
pub struct Stream(pub usize);

/// A `hipFunction_t`.
#[derive(Clone, Copy)]
pub struct Function(pub usize);

/// Calls a function of HIP, and makes its failure an error that names it.
macro_rules! call {
    ($hip:ident.$function:ident($($argument:expr),*)) => {
        match $hip.api.$function($($argument),*) {
            0 => Ok(()),
            error => Err(Error::Call { function: stringify!($function), status: CStr::from_ptr($hip.api.hipGetErrorName(error)).to_string_lossy().into() }),
        }
    };
}

impl Hip {
    /// Opens the newest release that is installed.
    pub fn open() -> Result<Self, Error> {
        let library = NAMES.into_iter().find_map(|name| Library::open_rocm(name).ok());
        let library = library
            .ok_or(Error::Missing("the HIP runtime (libamdhip64) is not installed".into()))?;
        Ok(Self { api: Functions::load(&library)?, library })
    }

    /// The address of any of HIP's functions.
    pub fn symbol(&self, name: &str) -> Result<Pointer, Error> {
        self.library.symbol(name)
    }

    #[cfg(feature = "rocprofiler")]
    pub(crate) fn functions(&self) -> &Functions {
        &self.api
    }

    /// How many GPUs there are.
    pub fn devices(&self) -> Result<usize, Error> {
        let mut count = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(self.hipGetDeviceCount(&mut count)) }.map(|()| count as usize)
    }

    /// Makes `device` this thread's, and gives a new stream on it.
    pub fn stream(&self, device: usize) -> Result<Stream, Error> {
        let mut stream = null_mut();
        // SAFETY: the pointer is valid.
        unsafe {
            call!(self.hipSetDevice(device as c_int))?;
            call!(self.hipStreamCreateWithFlags(&mut stream, NON_BLOCKING))?;
        }
        Ok(Stream(stream as usize))
    }

    /// Loads a code object on this thread's device, and finds kernels in it.
    pub fn load<const N: usize>(
        &self,
        image: &'static [u8],
        names: [&str; N],
    ) -> Result<[Function; N], Error> {
        let (mut module, mut functions) = (null_mut(), [null_mut(); N]);
        // SAFETY: the pointers are valid, and the image outlives the module.
        unsafe {
            call!(self.hipModuleLoadData(&mut module, image.as_ptr()))?;
            for (function, name) in functions.iter_mut().zip(names) {
                let name = CString::new(name).map_err(|error| Error::Refused(error.to_string()))?;
                call!(self.hipModuleGetFunction(function, module, name.as_ptr()))?;
            }
        }
        Ok(functions.map(|function| Function(function as usize)))
    }

    /// Launches `groups` workgroups of `size` work-items.
    ///
    /// # Safety
    /// The kernel takes one 64-bit argument or none, and is sound to run with this one.
    pub unsafe fn launch(
        &self,
        kernel: Function,
        stream: Stream,
        (groups, size): (u32, u32),
        mut argument: u64,
    ) -> Result<(), Error> {
        let (kernel, stream) = (kernel.0 as Pointer, stream.0 as Pointer);
        let mut arguments = [(&raw mut argument).cast()];
        // SAFETY: HIP copies the arguments before it returns.
        unsafe {
            call!(self.hipModuleLaunchKernel(
                kernel,
                groups,
                1,
                1,
                size,
                1,
                1,
                0,
                stream,
                arguments.as_mut_ptr(),
                null_mut()
            ))
        }
    }

    /// Waits for everything on the stream.
    pub fn sync(&self, stream: Stream) -> Result<(), Error> {
        // SAFETY: streams are never destroyed.
        unsafe { call!(self.hipStreamSynchronize(stream.0 as Pointer)) }
    }

    /// Sends the bytes to a new allocation on this thread's device, and brings them back.
    pub fn round_trip(&self, sent: &[u8]) -> Result<Vec<u8>, Error> {
        let (mut device, mut back, bytes) = (null_mut(), vec![0; sent.len()], sent.len());
        // SAFETY: each of the three buffers has that many bytes.
        unsafe {
            call!(self.hipMalloc(&mut device, bytes))?;
            call!(self.hipMemcpy(device, sent.as_ptr().cast_mut().cast(), bytes, HOST_TO_DEVICE))?;
            call!(self.hipMemcpy(back.as_mut_ptr().cast(), device, bytes, DEVICE_TO_HOST))?;
            call!(self.hipFree(device))?;
        }
        Ok(back)
    }

    /// The nanoseconds that HIP's own events measure around what `work` puts on the stream.
    pub fn time(
        &self,
        stream: Stream,
        work: impl FnOnce() -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let (mut start, mut end, mut milliseconds) = (null_mut(), null_mut(), 0.0);
        // SAFETY: the pointers are valid, and the events are done when they are read.
        unsafe {
            call!(self.hipEventCreate(&mut start))?;
            call!(self.hipEventCreate(&mut end))?;
            call!(self.hipEventRecord(start, stream.0 as Pointer))?;
            work()?;
            call!(self.hipEventRecord(end, stream.0 as Pointer))?;
            self.sync(stream)?;
            call!(self.hipEventElapsedTime(&mut milliseconds, start, end))?;
        }
        Ok((f64::from(milliseconds) * 1e6) as u64)
    }
}
