//! A CUDA launch, as capture sees it.

use super::driver::{self, *};
use super::memory::ContextMemory;
use super::{allocations, attributes, modules};
use crate::gpu::capture::descriptor::{Argument, Launch};
use crate::gpu::capture::device::{Allocation, Memory, Scene, Subject, TEXTURES};
use crate::gpu::capture::error::{Error, Result, refuse};
use crate::gpu::capture::image::Image;
use crate::nvidia::sys::SUCCESS;
use crate::nvidia::trace::graph_capture;
use crate::nvidia::trace::launch::KernelLaunch;
use crate::nvidia::trace::subscriber::quiet;
use std::sync::{Mutex, MutexGuard, mpsc};
use std::time::Duration;
use std::{slice, thread};

use rocinstr_core::os::signal_mask;
use rocinstr_core::sync::lock;

/// Kept between captures: pinning its buffer takes longer than a further capture does.
static MEMORIES: Mutex<Vec<ContextMemory>> = Mutex::new(Vec::new());

fn memories() -> MutexGuard<'static, Vec<ContextMemory>> {
    lock(&MEMORIES)
}

/// A context is being destroyed, and takes what we made in it along.
pub(super) fn forget_context(context: Handle) {
    memories().extract_if(.., |memory| memory.context == context).for_each(std::mem::forget);
}

pub(super) struct CudaSubject<'a> {
    launch: KernelLaunch<'a>,
    symbol: &'a str,
    context: Handle,
    device: i32,
    memory: Option<ContextMemory>,
    _current: Current,
}

impl<'a> CudaSubject<'a> {
    /// `None` for a launch that has no valid stream, and so will fail.
    pub fn new(launch: KernelLaunch<'a>, symbol: &'a str) -> Option<Self> {
        let stream = explicit_stream(launch.stream as Handle, launch.per_thread_stream);
        let (mut context, mut device) = (0, 0);
        // SAFETY: the stream is that of the call in flight, and the pointer is valid.
        unsafe { call!(cuStreamGetCtx(stream, &mut context)) }.ok()?;
        let _current = Current::push(context).ok()?;
        // SAFETY: the pointer is valid.
        unsafe { call!(cuCtxGetDevice(&mut device)) }.ok()?;
        Some(Self { launch, symbol, context, device, memory: None, _current })
    }

    fn arguments(&self, function: Handle) -> Result<Vec<Argument>> {
        let (layout, KernelLaunch { parameters, mut extra, .. }) =
            (parameters(function), self.launch);
        // SAFETY: these are the launch's own pointers, read as the driver is about to read them.
        unsafe {
            let (mut buffer, mut length) = (std::ptr::null(), 0);
            while !extra.is_null() && !(*extra).is_null() {
                match ((*extra).addr(), *extra.add(1)) {
                    (LAUNCH_PARAM_BUFFER_POINTER, value) => buffer = value,
                    (LAUNCH_PARAM_BUFFER_SIZE, value) if !value.is_null() => length = *value.cast(),
                    (key, _) => refuse!("it has the extra option {key}, which is not known"),
                }
                extra = extra.add(2);
            }
            let argument = |(index, (offset, size)): (usize, (usize, usize))| {
                let mut bytes = match (parameters.is_null(), buffer.is_null()) {
                    (false, _) if !(*parameters.add(index)).is_null() => {
                        slice::from_raw_parts(*parameters.add(index), size).to_vec()
                    }
                    (true, false) => {
                        let given = slice::from_raw_parts(buffer, length);
                        given.iter().skip(offset).take(size).copied().collect()
                    }
                    _ => refuse!("its argument {index} is missing"),
                };
                bytes.resize(size, 0);
                Ok(Argument { offset, bytes })
            };
            layout.into_iter().enumerate().map(argument).collect()
        }
    }
}

impl Subject for CudaSubject<'_> {
    fn obstacle(&mut self) -> Option<&'static str> {
        graph_capture::any_open().then_some("a stream was being captured into a graph")
    }

    fn describe(&mut self) -> Result<Scene> {
        if allocations::any_texture() {
            refuse!("{TEXTURES}");
        }
        let (handle, serial) =
            (self.launch.function as Handle, crate::gpu::capture::ranges::serial());
        let (function, module) = modules::resolve(handle)?;
        // SAFETY: the driver has just vouched for the handle.
        unsafe { call!(cuFuncLoad(function)) }?;
        modules::claim(serial, modules::Owner::Module(module));
        let image = modules::cubin(self.context, module, self.symbol)?;
        let symbols = Image::parse(&image)?;
        symbols.check_capturable()?;
        // The driver knows which of them are variables in memory, as opposed to shared or
        // parameter space.
        let located = |name: &str| Some((name.to_owned(), driver::global(module, name)?));
        let globals = symbols.variables().filter_map(|symbol| located(symbol.name)).collect();
        let launch = Launch {
            kernel: self.symbol.into(),
            grid: self.launch.grid,
            block: self.launch.block,
            shared_memory: self.launch.shared_bytes,
            attributes: attributes::record(function, self.launch.attributes)?,
            arguments: self.arguments(function)?,
        };
        let allocations = allocations::all(self.context, self.device);
        Ok(Scene { chip: chip(self.device)?, launch, image, globals, allocations })
    }

    /// The driver's wait has no time-out, so a thread of ours makes it.
    fn drain(&mut self, patience: Duration) -> Result<()> {
        let (context, driver, (done, is_done)) = (self.context, driver()?, mpsc::channel());
        let wait = move || {
            // SAFETY: the call takes no pointer.
            let synchronize = |_current| quiet(|| unsafe { driver.cuCtxSynchronize() });
            drop(done.send(Current::push(context).map(synchronize)));
        };
        let waiter = thread::Builder::new().name("rocinstr-replay".into());
        let spawned = signal_mask::blocked(|| waiter.spawn(wait));
        spawned.map_err(|error| Error::Refused(format!("cannot start a thread: {error}")))?;
        match is_done.recv_timeout(patience).map_err(|_| Error::Busy(patience))?? {
            SUCCESS => Ok(()),
            status => Err(Error::Kernel(driver.error_name(status))),
        }
    }

    fn identify(&mut self, address: u64) -> Option<Allocation> {
        let residence = allocations::residence(address, self.context, self.device)?;
        Some(Allocation { span: allocations::extent(address)?, residence })
    }

    fn memory(&mut self) -> Result<&mut dyn Memory> {
        let kept = || memories().extract_if(.., |memory| memory.context == self.context).next();
        let memory = self.memory.take().or_else(kept);
        Ok(self.memory.insert(memory.map_or_else(|| ContextMemory::new(self.context), Ok)?))
    }
}

impl Drop for CudaSubject<'_> {
    fn drop(&mut self) {
        memories().extend(self.memory.take());
    }
}
