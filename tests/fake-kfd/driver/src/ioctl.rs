//! `/dev/kfd`. The requests and their structs are those of Linux's `kfd_ioctl.h`.

use std::ffi::{c_int, c_ulong, c_void};
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::{ptr, slice};

use crate::chip::{GPUS, Gpu};
use crate::files::call_next;
use crate::{clock, event, managed, memory, queue, threads, topology};

/// The error is an `errno`.
pub type Outcome = Result<(), c_int>;

/// The size of the doorbells, with which the file starts. Behind them is a page of registers that
/// the runtime writes to flush caches.
pub const DOORBELL_PAGE: usize = 8192;

/// The memory behind the file.
static FILE: LazyLock<File> = LazyLock::new(|| {
    threads::start_watchdog();
    // SAFETY: a new descriptor, which nothing else owns.
    let file = unsafe { File::from_raw_fd(libc::memfd_create(c"kfd".as_ptr(), libc::MFD_CLOEXEC)) };
    file.set_len(2 * DOORBELL_PAGE as u64).expect("memory for the doorbells");
    file
});

pub static DOORBELLS: LazyLock<&[AtomicU64]> = LazyLock::new(|| {
    let (access, file) = (libc::PROT_READ | libc::PROT_WRITE, FILE.as_raw_fd());
    // SAFETY: a new mapping of part of the file, which is never unmapped.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), DOORBELL_PAGE, access, libc::MAP_SHARED, file, 0);
        assert_ne!(page, libc::MAP_FAILED, "memory for the doorbells");
        slice::from_raw_parts(page.cast(), DOORBELL_PAGE / 8)
    }
});

pub fn open() -> c_int {
    FILE.try_clone().map_or(-1, IntoRawFd::into_raw_fd)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, arguments: *mut c_void) -> c_int {
    // Terminals use the letter too, but their requests carry no size.
    let is_ours = (request >> 8) as u8 == b'K' && request >> 16 != 0;
    // SAFETY: the caller passes the struct that goes with the request.
    unsafe {
        if !is_ours {
            return call_next!(ioctl(file => c_int, request => c_ulong, arguments => *mut c_void) -> c_int);
        }
        let Err(errno) = answer(request as u8, arguments) else { return 0 };
        *libc::__errno_location() = errno;
    }
    -1
}

unsafe fn answer(request: u8, arguments: *mut c_void) -> Outcome {
    /// Calls a handler with the arguments as the type that it takes.
    macro_rules! handle {
        ($handler:expr) => {
            // SAFETY: each handler takes its request's struct, or the start of it.
            unsafe { $handler(&mut *arguments.cast()) }
        };
    }
    match request {
        0x01 => handle!(version),
        0x02 => handle!(queue::create),
        0x03 => handle!(queue::destroy),
        0x05 => handle!(clocks),
        0x08 => handle!(event::create),
        0x09 => handle!(event::destroy),
        0x0a => handle!(event::set),
        0x0b => handle!(event::reset),
        0x0c => handle!(event::wait),
        0x14 => handle!(apertures),
        0x16 => handle!(memory::allocate),
        0x17 => handle!(memory::free),
        0x18 => handle!(memory::map),
        0x19 => handle!(memory::unmap),
        0x20 => handle!(managed::attributes),
        0x21 => handle!(retry_on_fault),
        0x23 => handle!(available_memory),
        // Settings with no effect here: the memory policy, a queue's priority, the scratch base,
        // tiling, the trap handler, the address space, a queue's compute units and its global wave
        // sync, and the debugger's notice.
        0x04 | 0x07 | 0x11 | 0x12 | 0x13 | 0x15 | 0x1a | 0x1e | 0x25 => Ok(()),
        // Memory can be offered to another process, though none can take it.
        0x81 => Ok(()),
        _ => Err(libc::EINVAL),
    }
}

fn version(version: &mut [u32; 2]) -> Outcome {
    *version = [1, 13];
    Ok(())
}

fn retry_on_fault(is_enabled: &mut i32) -> Outcome {
    if *is_enabled > 0 {
        return Err(libc::EPERM);
    }
    *is_enabled = 0;
    Ok(())
}

fn available_memory(bytes: &mut u64) -> Outcome {
    *bytes = topology::DEVICE_MEMORY;
    Ok(())
}

#[repr(C)]
struct Clocks {
    gpu: u64,
    cpu: u64,
    system: u64,
    system_hertz: u64,
    gpu_id: u32,
}

fn clocks(clocks: &mut Clocks) -> Outcome {
    let time = clock::now();
    clocks.gpu = Gpu::from_id(clocks.gpu_id).map_or(0, |gpu| clock::gpu_ticks(gpu, time));
    (clocks.cpu, clocks.system, clocks.system_hertz) = (time, time, 1_000_000_000);
    Ok(())
}

#[repr(C)]
struct Apertures {
    each: *mut Aperture,
    count: u32,
}

/// The first and last address of each kind of memory on one GPU.
#[repr(C)]
struct Aperture {
    local: [u64; 2],
    scratch: [u64; 2],
    global: [u64; 2],
    gpu_id: u32,
}

unsafe fn apertures(apertures: &mut Apertures) -> Outcome {
    let window = |start: u64| [start, start + u64::from(u32::MAX)];
    for gpu in GPUS.into_iter().take(apertures.count as usize) {
        let (local, scratch, global) = (window(1 << 48), window(2 << 48), [1 << 16, (1 << 47) - 1]);
        let aperture = Aperture { local, scratch, global, gpu_id: gpu.id() };
        // SAFETY: the caller has room for `count` of them.
        unsafe { apertures.each.add(gpu.0).write(aperture) };
    }
    apertures.count = GPUS.len() as u32;
    Ok(())
}
