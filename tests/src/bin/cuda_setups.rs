//! Programs that use CUDA in ways that tracing must allow for.

use std::ffi::{CStr, CString};
use std::{env, ptr};

use cudarc::driver::{CudaContext, sys};

/// Loads a library as a plug-in or Python would, after rocinstr has chosen its CUPTI.
fn load(library: String) {
    // SAFETY: the name is a C string, and so is the loader's error.
    unsafe {
        let is_loaded =
            !libc::dlopen(CString::new(library).unwrap().as_ptr(), libc::RTLD_NOW).is_null();
        assert!(is_loaded, "{:?}", CStr::from_ptr(libc::dlerror()));
    }
    print!("{}", std::fs::read_to_string("/proc/self/maps").unwrap());
}

/// Uses managed memory, and makes a graph that kernels may launch.
fn unreported() -> anyhow::Result<()> {
    const FOR_DEVICE: u64 = 4;
    let context = CudaContext::new(0)?;
    let (stream, mut managed, mut memory) = (context.new_stream()?, 0, 0);
    let (mut graph, mut instance) = (ptr::null_mut(), ptr::null_mut());
    let (stream, mode) =
        (stream.cu_stream(), sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
    // SAFETY: each handle comes from the call before.
    unsafe {
        sys::cuMemAllocManaged(&mut managed, 4096, 1).result()?;
        sys::cuMemAlloc_v2(&mut memory, 4096).result()?;
        sys::cuStreamBeginCapture_v2(stream, mode).result()?;
        sys::cuMemsetD8Async(memory, 0, 4096, stream).result()?;
        sys::cuStreamEndCapture(stream, &mut graph).result()?;
        Ok(sys::cuGraphInstantiateWithFlags(&mut instance, graph, FOR_DEVICE).result()?)
    }
}

/// Leaves 1,000 and 2,000 bytes to a context that ends, and 3,000 and 4,000 to what outlives it.
fn context_ends() -> anyhow::Result<()> {
    let primary = CudaContext::new(0)?;
    let (mut context, mut address, mut host) = (ptr::null_mut(), 0, ptr::null_mut());
    // SAFETY: the pointers are valid, and the context is not used after its end.
    unsafe {
        sys::cuMemAlloc_v2(&mut address, 4000).result()?;
        sys::cuCtxCreate_v3(&mut context, ptr::null_mut(), 0, 0, 0).result()?;
        sys::cuMemAlloc_v2(&mut address, 1000).result()?;
        sys::cuMemAllocHost_v2(&mut host, 2000).result()?;
        sys::cuMemAllocAsync(&mut address, 3000, ptr::null_mut()).result()?;
        sys::cuCtxSynchronize().result()?;
        let _span = rocinstr::span!("end");
        sys::cuCtxDestroy_v2(context).result()?;
    }
    std::mem::forget(primary);
    Ok(())
}

fn main() -> anyhow::Result<()> {
    let _span = rocinstr::span!("main");
    match env::args().nth(1).unwrap().as_str() {
        "load" => load(env::args().nth(2).unwrap()),
        "unreported" => unreported()?,
        "context_ends" => context_ends()?,
        other => panic!("no scenario {other}"),
    }
    Ok(())
}
