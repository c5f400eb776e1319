//! A CUDA device opened for replay.

use super::driver::{self, *};
use super::memory::ContextMemory;
use super::{attributes, stopwatch::Stopwatch};
use crate::gpu::capture::address_range::{AddressRange, cover};
use crate::gpu::capture::descriptor::Launch;
use crate::gpu::capture::device::{Device, Memory, Request, wait_until};
use crate::gpu::capture::error::{Error, Result, refuse};
use crate::nvidia::libraries;
use crate::nvidia::sys::SUCCESS;
use crate::nvidia::trace::activity;
use crate::nvidia::trace::subscriber::quiet;
use std::ffi::CString;
use std::mem::ManuallyDrop;
use std::time::Duration;

/// The driver honours an address only for a reservation aligned to this.
const RESERVATION: u64 = 32 << 20;

pub(super) struct CudaDevice {
    ordinal: i32,
    context: Handle,
    memory: ManuallyDrop<ContextMemory>,
    reserved: Vec<Reservation>,
    mapped: Vec<AddressRange>,
    module: Handle,
    function: Handle,
    /// A kernel is still running, so releasing anything would wait for it.
    stuck: bool,
}

pub(crate) fn open(request: &Request) -> Result<Box<dyn Device>> {
    let basics = &libraries::driver()?.functions;
    let (mut count, mut context) = (0, 0);
    // SAFETY: the pointer is valid.
    unsafe {
        call!(cuInit(0))?;
        driver()?.check("cuDeviceGetCount", basics.cuDeviceGetCount(&mut count))?;
    }
    activity::start_alone()
        .map_err(|cause| Error::Driver(format!("cannot time kernels: {cause}")))?;
    let ordinal = request.choose(&(0..count).map(chip).collect::<Result<Vec<_>>>()?)? as i32;
    // Before the context, whose own allocations then keep clear of them.
    let wanted = cover(request.spans, RESERVATION, 0).into_iter();
    let reserved = wanted.map(Reservation::new).collect::<Result<_>>()?;
    // SAFETY: the pointer is valid.
    unsafe { call!(cuDevicePrimaryCtxRetain(&mut context, ordinal)) }?;
    let mut device = CudaDevice {
        ordinal,
        context,
        memory: ManuallyDrop::new(ContextMemory::new(context)?),
        reserved,
        mapped: Vec::new(),
        module: 0,
        function: 0,
        stuck: false,
    };
    let _current = Current::push(context)?;
    let mut free = 0;
    // SAFETY: the pointers are valid.
    unsafe { call!(cuMemGetInfo_v2(&mut free, &mut 0)) }?;
    request.check_fits(free)?;
    device.map(request.spans)?;
    Ok(Box::new(device))
}

/// Addresses that the driver holds for us.
struct Reservation(AddressRange);

impl Reservation {
    fn new(wanted: AddressRange) -> Result<Self> {
        let mut address = 0;
        // SAFETY: the pointer is valid.
        unsafe { call!(cuMemAddressReserve(&mut address, wanted.size, 0, wanted.address, 0)) }?;
        // The driver takes the address as a hint.
        let given = Some(Self(AddressRange { address, ..wanted }));
        given.filter(|given| given.0 == wanted).ok_or(Error::AddressTaken(wanted.address))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // SAFETY: the range is ours. The driver refuses to free one that is still mapped.
        drop(unsafe { call!(cuMemAddressFree(self.0.address, self.0.size)) });
    }
}

impl CudaDevice {
    fn map(&mut self, spans: &[AddressRange]) -> Result<()> {
        let location = Location { kind: MEM_LOCATION_TYPE_DEVICE, id: self.ordinal };
        let kind = MEM_ALLOCATION_TYPE_PINNED;
        let properties = AllocationProperties { kind, handle_types: 0, location, rest: [0; 2] };
        let access = Access { location, flags: MEM_ACCESS_FLAGS_PROT_READWRITE };
        let (mut granularity, mut handle) = (0, 0);
        // SAFETY: the pointers are valid, and every span lies in one of our reservations.
        unsafe {
            call!(cuMemGetAllocationGranularity(&mut granularity, &properties, 0))?;
            for span in cover(spans, granularity, 0) {
                call!(cuMemCreate(&mut handle, span.size, &properties, 0))?;
                let mapped = call!(cuMemMap(span.address, span.size, 0, handle, 0));
                // The mapping keeps the memory alive.
                call!(cuMemRelease(handle)).and(mapped)?;
                self.mapped.push(span);
                call!(cuMemSetAccess(span.address, span.size, &access, 1))?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, patience: Duration) -> Result<()> {
        let driver = driver()?;
        // SAFETY: the stream is ours.
        let query = || unsafe { driver.cuStreamQuery(self.memory.stream) };
        let ended = wait_until(patience, || Some(quiet(query)).filter(|it| *it != NOT_READY));
        self.stuck = ended.is_none();
        match ended.ok_or_else(|| Error::too_slow(patience))? {
            SUCCESS => Ok(()),
            status => Err(Error::Kernel(driver.error_name(status))),
        }
    }
}

impl Device for CudaDevice {
    fn load(&mut self, image: &[u8], kernel: &str) -> Result<Vec<(usize, usize)>> {
        let _current = Current::push(self.context)?;
        super::modules::check_whole(image)?;
        // PTX is text, which the driver reads up to a zero.
        let image = [image.strip_prefix("\u{feff}".as_bytes()).unwrap_or(image), &[0]].concat();
        let name = CString::new(kernel).unwrap_or_default();
        // SAFETY: the pointers are valid, and the image is as long as its header says.
        unsafe {
            if self.module != 0 {
                call!(cuModuleUnload(std::mem::replace(&mut self.module, 0)))?;
            }
            if let Err(error) = call!(cuModuleLoadData(&mut self.module, image.as_ptr())) {
                refuse!("the module does not load on this device: {error}");
            }
            if call!(cuModuleGetFunction(&mut self.function, self.module, name.as_ptr())).is_err() {
                refuse!("the module has no kernel {kernel}");
            }
            call!(cuFuncLoad(self.function))?;
        }
        Ok(parameters(self.function))
    }

    fn global(&mut self, name: &str) -> Option<AddressRange> {
        let _current = Current::push(self.context).ok()?;
        driver::global(self.module, name)
    }

    fn launch(&mut self, launch: &Launch, patience: Duration) -> Result<Option<Duration>> {
        let _current = Current::push(self.context)?;
        let Launch { grid, block, shared_memory, .. } = *launch;
        let attributes = attributes::apply(self.function, &launch.attributes, shared_memory)?;
        let config = LaunchConfig {
            grid,
            block,
            shared_bytes: shared_memory,
            stream: self.memory.stream as _,
            attributes: attributes.as_ptr(),
            attribute_count: attributes.len() as u32,
        };
        let parameters: Vec<_> = launch.arguments.iter().map(|a| a.bytes.as_ptr()).collect();
        let stopwatch = Stopwatch::for_stream(self.context, self.memory.stream)?;
        let driver = driver()?;
        // SAFETY: the arguments have the sizes that `load` gave. What the kernel does is the
        // capture's business, as the documentation of `Replay::run` says. The call is not quiet,
        // so that counters see it.
        let status = unsafe {
            driver.cuLaunchKernelEx(&config, self.function, parameters.as_ptr(), std::ptr::null())
        };
        if status != SUCCESS {
            let status = driver.error_name(status);
            refuse!("the driver rejects a launch with grid {grid:?} and block {block:?}: {status}");
        }
        self.wait(patience)?;
        Ok(stopwatch.read())
    }

    fn memory(&mut self) -> &mut dyn Memory {
        &mut *self.memory
    }
}

impl Drop for CudaDevice {
    fn drop(&mut self) {
        let (false, Ok(current)) = (self.stuck, Current::push(self.context)) else {
            return std::mem::forget(std::mem::take(&mut self.reserved));
        };
        // SAFETY: all of this is ours and idle, and `memory` is not used again.
        unsafe {
            drop(call!(cuModuleUnload(self.module)));
            self.mapped.iter().for_each(|span| drop(call!(cuMemUnmap(span.address, span.size))));
            self.reserved.clear();
            ManuallyDrop::drop(&mut self.memory);
            drop(current);
            drop(call!(cuDevicePrimaryCtxRelease_v2(self.ordinal)));
        }
    }
}
