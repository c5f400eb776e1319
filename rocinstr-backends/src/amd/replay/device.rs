//! An HSA agent opened for replay.

use super::address::Placeholder;
use super::kernel::{self, Kernel, MAX_ARGUMENTS};
use super::memory::AgentMemory;
use super::runtime::{self, Runtime, call, runtime};
use super::subject::{DIMENSIONS, SCRATCH_BYTES};
use crate::amd::sys::{
    self, Agent, Handle, Packet, Pointer, Queue, STATUS_SUCCESS, Signal, Status, Times,
};
use crate::gpu::capture::address_range::{AddressRange, cover};
use crate::gpu::capture::descriptor::Launch;
use crate::gpu::capture::device::{Device, Memory, Request, wait_until};
use crate::gpu::capture::error::{Error, Result, refuse};
use crate::gpu::capture::image::{self, Image};
use rocinstr_core::sync::lock;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

/// What the driver layer aligns large allocations to.
const ALIGNMENT: u64 = 2 << 20;
/// Room for that alignment and for guard pages.
const SLACK: u64 = 2 * ALIGNMENT;

/// The last error that the runtime reported from the device.
static FAULT: AtomicU32 = AtomicU32::new(STATUS_SUCCESS);

extern "C" fn on_queue_error(status: Status, _queue: Pointer, _data: Pointer) {
    FAULT.store(status, Ordering::Relaxed);
}

/// Without a handler that answers, the runtime aborts the process.
extern "C" fn on_memory_fault(_event: Pointer, _data: Pointer) -> Status {
    FAULT.store(sys::STATUS_ERROR_MEMORY_FAULT, Ordering::Relaxed);
    STATUS_SUCCESS
}

#[derive(Default)]
struct Module {
    /// The runtime reads it for as long as the reader lives.
    image: Vec<u8>,
    reader: Handle,
    executable: Handle,
    kernel: Option<(Kernel, u64)>,
    globals: Vec<(String, AddressRange)>,
}

pub(super) struct HsaDevice {
    runtime: &'static Runtime,
    agent: Agent,
    architecture: String,
    lds: u64,
    queue: *mut Queue,
    /// For a barrier before the kernel, and for the kernel.
    signals: [Signal; 2],
    allocations: Vec<u64>,
    arguments: u64,
    module: Module,
    memory: AgentMemory,
    /// A kernel faulted or is still running, so releasing anything could wait for ever.
    stuck: bool,
}

/// Starts the runtime for good: from ROCm 6.4, one that has been shut down does not start again.
fn started_runtime() -> Result<&'static Runtime> {
    static IS_STARTED: Mutex<bool> = Mutex::new(false);
    let (runtime, mut is_started) = (runtime()?, lock(&IS_STARTED));
    if !*is_started {
        // SAFETY: the first call takes nothing, and the handler is a plain function.
        unsafe {
            call!(hsa_init()).map_err(|error| {
                Error::Driver(format!("the capture needs an AMD GPU ({error})"))
            })?;
            call!(hsa_amd_register_system_event_handler(on_memory_fault as Pointer, null_mut()))?;
        }
        *is_started = true;
    }
    Ok(runtime)
}

pub(crate) fn open(request: &Request) -> Result<Box<dyn Device>> {
    let hold = |span| Placeholder::at(span).ok_or(Error::AddressTaken(span.address + SLACK));
    let places: Vec<_> = cover(request.spans, ALIGNMENT, SLACK).into_iter().map(hold).collect();
    let runtime = started_runtime()?;
    let mut device = HsaDevice {
        runtime,
        agent: Agent::default(),
        architecture: request.chip.architecture.clone(),
        lds: 0,
        queue: null_mut(),
        signals: Default::default(),
        allocations: Vec::new(),
        arguments: 0,
        module: Module::default(),
        memory: AgentMemory::new(|to, from, size| {
            // SAFETY: as for the function itself.
            self::runtime().map_or(!0, |it| unsafe { (it.hsa_memory_copy)(to, from, size) })
        }),
        stuck: false,
    };
    let pool = device.start(request)?;
    for place in places {
        let place = place?;
        let (wanted, mut at) = (place.span(), 0u64);
        let size = wanted.size - SLACK;
        // SAFETY: the pool is the agent's, and the pointer is valid.
        let allocate = || unsafe {
            call!(hsa_amd_memory_pool_allocate(pool, size as usize, 0, sys::out(&mut at)))
        };
        place.funnel(size, allocate)?;
        device.allocations.push(at);
        if !(wanted.address..=wanted.address + SLACK).contains(&at) {
            return Err(Error::AddressTaken(wanted.address + SLACK));
        }
    }
    device.make_queue()?;
    Ok(Box::new(device))
}

impl HsaDevice {
    /// The first of an agent's pools in `segment` that has `flags`, and its size.
    fn pool(&self, agent: Agent, segment: u32, flags: u32) -> Result<(Handle, u64)> {
        let runtime = self.runtime;
        // SAFETY: the runtime is up, and no attribute here is wider than its little-endian place.
        unsafe {
            let get = |pool, attribute| -> u64 {
                sys::query(|out| (runtime.hsa_amd_memory_pool_get_info)(pool, attribute, out))
                    .unwrap_or(0u64)
            };
            let suits = |&pool: &Handle| {
                get(pool, sys::AMD_MEMORY_POOL_INFO_SEGMENT) == u64::from(segment)
                    && get(pool, sys::AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS) as u32 & flags == flags
            };
            let pools = sys::list(|each, data| {
                (runtime.hsa_amd_agent_iterate_memory_pools)(agent, each, data)
            });
            let found = pools
                .into_iter()
                .find(suits)
                .map(|pool| (pool, get(pool, sys::AMD_MEMORY_POOL_INFO_SIZE)));
            found.ok_or_else(|| {
                Error::Driver("the runtime lacks a memory pool that a replay needs".into())
            })
        }
    }

    /// Chooses the agent and makes room for arguments. Returns the pool of its memory.
    fn start(&mut self, request: &Request) -> Result<Handle> {
        let runtime = self.runtime;
        // SAFETY: the runtime is up, each attribute is read as its documented type, and the pointers
        // are valid.
        unsafe {
            let get =
                |agent| move |attribute, out| (runtime.hsa_agent_get_info)(agent, attribute, out);
            let is_gpu = |&agent: &Agent| {
                sys::query(|out| get(agent)(sys::AGENT_INFO_DEVICE, out))
                    == Some(sys::DEVICE_TYPE_GPU)
            };
            let agents = sys::list(|each, data| (runtime.hsa_iterate_agents)(each, data));
            let (gpus, cpus): (Vec<_>, Vec<_>) = agents.into_iter().map(Agent).partition(is_gpu);
            let chips: Vec<_> = gpus.iter().map(|&gpu| runtime::chip(get(gpu))).collect();
            let agent = gpus[request.choose(&chips)?];
            let (pool, size) = self.pool(
                agent,
                sys::AMD_SEGMENT_GLOBAL,
                sys::AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
            )?;
            request.check_fits(size)?;
            (self.agent, self.lds) = (agent, self.pool(agent, sys::AMD_SEGMENT_GROUP, 0)?.1);

            let cpu = cpus.first().copied().unwrap_or(agent);
            let (host, _) = self.pool(
                cpu,
                sys::AMD_SEGMENT_GLOBAL,
                sys::AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
            )?;
            call!(hsa_amd_memory_pool_allocate(
                host,
                MAX_ARGUMENTS,
                0,
                sys::out(&mut self.arguments)
            ))?;
            self.allocations.push(self.arguments);
            call!(hsa_amd_agents_allow_access(
                1,
                sys::out(&mut { agent }),
                null_mut(),
                self.arguments as Pointer
            ))?;
            Ok(pool)
        }
    }

    fn make_queue(&mut self) -> Result<()> {
        let agent = self.agent;
        // SAFETY: the pointers are valid, and the handler is a plain function.
        unsafe {
            let (on_error, any) = (on_queue_error as Pointer, u32::MAX);
            call!(hsa_queue_create(
                agent,
                64,
                sys::QUEUE_TYPE_MULTI,
                on_error,
                null_mut(),
                any,
                any,
                sys::out(&mut self.queue)
            ))?;
            call!(hsa_amd_profiling_set_profiler_enabled(self.queue.cast(), 1))?;
            for signal in &mut self.signals {
                call!(hsa_signal_create(1, 0, null_mut(), sys::out(signal)))?;
            }
        }
        Ok(())
    }

    fn unload(&mut self) {
        let module = std::mem::take(&mut self.module);
        // SAFETY: each handle is ours and idle, and the image outlives both.
        unsafe {
            (module.executable != 0)
                .then(|| (self.runtime.hsa_executable_destroy)(module.executable));
            (module.reader != 0)
                .then(|| (self.runtime.hsa_code_object_reader_destroy)(module.reader));
        }
    }

    /// The packet for a launch, but for its addresses.
    fn packet(&self, launch: &Launch, kernel: &Kernel) -> Result<Packet> {
        let Launch { grid, block, .. } = *launch;
        let mut packet = Packet {
            header: sys::PACKET_TYPE_KERNEL_DISPATCH | Packet::FENCED,
            setup: 3,
            workgroup_size: block.map(|side| side as u16),
            private_segment_size: kernel.scratch,
            group_segment_size: kernel.static_lds.saturating_add(launch.shared_memory),
            ..Packet::default()
        };
        let threads = block.iter().fold(1u64, |product, &side| product.saturating_mul(side.into()));
        if threads > kernel.largest_block.min(1024) {
            refuse!("a block of {threads} threads is past the kernel's {}", kernel.largest_block);
        }
        if u64::from(packet.group_segment_size) > self.lds {
            refuse!(
                "{} bytes of LDS are past the device's {}",
                packet.group_segment_size,
                self.lds
            );
        }
        for axis in 0..3 {
            let Some(items) = grid[axis].checked_mul(block[axis]) else {
                refuse!(
                    "a grid of {grid:?} blocks of {block:?} has 2^32 work-items or more on a side"
                );
            };
            packet.grid_size[axis] = items;
        }
        for (name, value) in &launch.attributes {
            match (name.as_str(), &value[..]) {
                (Launch::WORK_ITEMS, &[x, y, z]) if !value.contains(&0) => {
                    packet.grid_size = [x, y, z]
                }
                (SCRATCH_BYTES, &[bytes]) => {
                    packet.private_segment_size = bytes.max(kernel.scratch)
                }
                (DIMENSIONS, &[count @ 1..=3]) => {
                    let used = (0..3).rfind(|&axis| grid[axis] > 1 || block[axis] > 1).unwrap_or(0);
                    packet.setup = (count as u16).max(used as u16 + 1);
                }
                _ => refuse!(
                    "the launch has the attribute {name:?}, which this release does not know"
                ),
            }
        }
        Ok(packet)
    }

    fn submit(&self, packet: Packet) {
        // SAFETY: the queue is ours alone, and far from full.
        unsafe {
            (self.runtime.hsa_signal_store_screlease)(packet.completion_signal, 1);
            let index = (self.runtime.hsa_queue_add_write_index_relaxed)(self.queue.cast(), 1);
            packet.publish(&*self.queue, index);
            (self.runtime.hsa_signal_store_screlease)((*self.queue).doorbell_signal, index as i64);
        }
    }

    fn wait(&mut self, signal: Signal, patience: Duration) -> Result<Times> {
        let ended = wait_until(patience, || match FAULT.swap(STATUS_SUCCESS, Ordering::Relaxed) {
            STATUS_SUCCESS => {
                // SAFETY: the signal is ours.
                (unsafe { (self.runtime.hsa_signal_load_scacquire)(signal) } < 1).then_some(Ok(()))
            }
            status => Some(Err(Error::Kernel(runtime::status_name(status)))),
        });
        ended
            .unwrap_or_else(|| Err(Error::too_slow(patience)))
            .inspect_err(|_| self.stuck = true)?;
        let mut times = Times::default();
        // SAFETY: the signal's packet has run on this agent, and the pointer is valid.
        unsafe {
            call!(hsa_amd_profiling_get_dispatch_time(self.agent, signal, sys::out(&mut times)))
        }?;
        Ok(times)
    }
}

impl Device for HsaDevice {
    fn load(&mut self, file: &[u8], name: &str) -> Result<Vec<(usize, usize)>> {
        self.unload();
        let (agent, Module { image, reader, executable, .. }) = (self.agent, &mut self.module);
        *image = kernel::unbundle(file, &self.architecture)?.into();
        image::check_whole(image)?;
        let symbols = Image::parse(image)?;
        let kernel = Kernel::find(&symbols, name)?;
        let (name, mut symbol, mut object) =
            (CString::new(&*kernel.symbol).unwrap_or_default(), 0u64, 0u64);
        // SAFETY: the pointers are valid, and the image stays until `unload`.
        let mut load = || unsafe {
            call!(hsa_code_object_reader_create_from_memory(
                image.as_ptr() as Pointer,
                image.len(),
                sys::out(reader)
            ))?;
            call!(hsa_executable_create_alt(0, 0, null_mut(), sys::out(executable)))?;
            call!(hsa_executable_load_agent_code_object(
                *executable,
                agent,
                *reader,
                null_mut(),
                null_mut()
            ))?;
            call!(hsa_executable_freeze(*executable, null_mut()))?;
            call!(hsa_executable_get_symbol_by_name(
                *executable,
                name.as_ptr() as Pointer,
                sys::out(&mut { agent }),
                sys::out(&mut symbol)
            ))?;
            let attribute = sys::EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT;
            call!(hsa_executable_symbol_get_info(symbol, attribute, (&raw mut object).cast()))
        };
        if let Err(error) = load() {
            refuse!("the module does not load on this device: {error}");
        }
        let layout = kernel.layout();
        self.module.globals = kernel::globals(&symbols, &kernel, object);
        self.module.kernel = Some((kernel, object));
        Ok(layout)
    }

    fn global(&mut self, name: &str) -> Option<AddressRange> {
        self.module.globals.iter().find(|global| global.0 == name).map(|global| global.1)
    }

    fn launch(&mut self, launch: &Launch, patience: Duration) -> Result<Option<Duration>> {
        let Some((kernel, object)) = &self.module.kernel else { refuse!("no module is loaded") };
        let [before, done] = self.signals;
        let (kernel_object, kernarg_address) = (*object, self.arguments);
        let packet = Packet {
            kernel_object,
            kernarg_address,
            completion_signal: done,
            ..self.packet(launch, kernel)?
        };
        let block = kernel.write(&launch.arguments, &packet, self.queue as u64);
        // SAFETY: the buffer is host memory of `MAX_ARGUMENTS` bytes, and no kernel is running.
        unsafe {
            (self.arguments as *mut u8).copy_from_nonoverlapping(block.as_ptr(), block.len())
        };
        self.submit(Packet::barrier(Packet::FENCED, before));
        self.submit(packet);
        let times = self.wait(done, patience)?;
        // SAFETY: `duration` reads the attribute as its documented type.
        let clock = |attribute, out| unsafe { (self.runtime.hsa_system_get_info)(attribute, out) };
        Ok(runtime::duration(times, clock))
    }

    fn memory(&mut self) -> &mut dyn Memory {
        &mut self.memory
    }
}

impl Drop for HsaDevice {
    fn drop(&mut self) {
        if self.stuck {
            return std::mem::forget(std::mem::take(&mut self.module));
        }
        let runtime = self.runtime;
        // SAFETY: all of this is ours and idle.
        unsafe {
            (!self.queue.is_null()).then(|| (runtime.hsa_queue_destroy)(self.queue.cast()));
            self.unload();
            for signal in self.signals.into_iter().filter(|signal| signal.0 != 0) {
                (runtime.hsa_signal_destroy)(signal);
            }
            self.allocations
                .iter()
                .for_each(|&at| _ = (runtime.hsa_amd_memory_pool_free)(at as Pointer));
        }
    }
}
