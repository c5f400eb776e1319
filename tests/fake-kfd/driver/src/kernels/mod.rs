//! Host functions that run in place of kernels, chosen by the kernel's name.

mod basic;
mod blit;
mod replay;

use std::time::{Duration, Instant};

use crate::chip::Gpu;
use crate::counters::{Arithmetic, Work};
use crate::fault::Errors;
use crate::image::Image;
use crate::{memory, poll};

/// Does a kernel's work and returns how long the kernel takes on the GPU's clock.
type HostKernel = unsafe fn(&Dispatch) -> Duration;

fn by_name(name: &str) -> Option<HostKernel> {
    Some(match name {
        "tick" => |_| Duration::from_nanos(100),
        "add" | "multiply_add" => |_| Duration::from_micros(100),
        "spin" => basic::spin,
        "bad" => basic::bad,
        "trap" => basic::trap,
        "await_peer" => basic::await_peer,
        "release_peer" => basic::release_peer,
        "scale" => basic::scale,
        "vector_add" => basic::vector_add,
        "__amd_rocclr_copyBuffer" => blit::hip_copy,
        "__amd_rocclr_copyBufferAligned" => blit::hip_copy_aligned,
        "__amd_rocclr_fillBufferAligned" => blit::hip_fill,
        "__amd_rocclr_fillBufferAligned2D" => blit::hip_fill_rectangle,
        "__amd_rocclr_copyBufferRect" | "__amd_rocclr_copyBufferRectAligned" => {
            blit::hip_copy_rectangle
        }
        "__amd_rocclr_streamOpsWrite" => blit::hip_write_value,
        "__amd_rocclr_streamOpsWait" => blit::hip_wait_value,
        // HIP runs it ahead of each cooperative launch.
        "__amd_rocclr_gwsInit" => |_| Duration::from_micros(1),
        _ => return replay::by_name(name),
    })
}

fn arithmetic(name: &str) -> Option<Arithmetic> {
    match name {
        "add" | "vector_add" => Some(Arithmetic::Add),
        "scale" => Some(Arithmetic::Multiply),
        "multiply_add" | "affine" => Some(Arithmetic::MultiplyAdd),
        _ => None,
    }
}

/// A kernel that spins until `is_ready`, and takes as long as that does.
fn spin_until(is_ready: impl Fn() -> bool + Sync) -> Duration {
    let start = Instant::now();
    poll::until(is_ready);
    start.elapsed() + Duration::from_micros(1)
}

/// One launch, as a kernel sees it.
pub struct Dispatch {
    pub kernel_object: *const u8,
    pub arguments: *const u8,
    /// In work-items, not workgroups.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub gpu: Gpu,
    pub errors: Errors,
}

impl Dispatch {
    /// The argument at a byte offset of the argument block.
    pub unsafe fn argument<T>(&self, offset: usize) -> T {
        // SAFETY: the caller knows the kernel's signature.
        unsafe { self.arguments.add(offset).cast::<T>().read_unaligned() }
    }

    /// `N` pointer arguments from a byte offset on, as addresses that the rig can use.
    pub unsafe fn pointers<T, const N: usize>(&self, offset: usize) -> [*mut T; N] {
        // SAFETY: the caller knows the kernel's signature.
        unsafe { self.argument::<[usize; N]>(offset) }.map(memory::on_host)
    }

    /// The address of a global of the kernel's code object.
    pub fn symbol(&self, name: &str) -> *mut u8 {
        self.find(name).unwrap_or_else(|| panic!("the code object has no symbol {name}"))
    }

    fn find(&self, name: &str) -> Option<*mut u8> {
        let mut symbols = Image::around(self.kernel_object)?.symbols();
        symbols.find(|symbol| symbol.0 == name).map(|symbol| symbol.1)
    }

    /// The kernel's host function, and what the counters see of it. A kernel without a host
    /// function stops the program.
    pub unsafe fn identify(&self) -> (HostKernel, Work) {
        // SAFETY: the runtime put a kernel object in the packet.
        let (of_hsa, waves) = unsafe { (blit::of_hsa(self.kernel_object), self.waves()) };
        if let Some(kernel) = of_hsa {
            return (kernel, Work { waves, arithmetic: None });
        }
        let name = self.name().expect("the kernel object is in a loaded code object");
        let kernel = by_name(name);
        let kernel = kernel.unwrap_or_else(|| panic!("the rig has no host function for {name}"));
        (kernel, Work { waves, arithmetic: arithmetic(name) })
    }

    unsafe fn waves(&self) -> u64 {
        const PROPERTIES: usize = 56;
        const WAVE_32: u16 = 1 << 10;
        // SAFETY: every kernel object starts with a descriptor of at least 64 bytes.
        let properties = unsafe { *self.kernel_object.add(PROPERTIES).cast::<u16>() };
        let wave = if self.gpu.chip().is_radeon() && properties & WAVE_32 != 0 { 32 } else { 64 };
        let workgroup = self.workgroup.map(|size| u64::from(size).max(1));
        let groups = (0..3).map(|axis| u64::from(self.grid[axis]).div_ceil(workgroup[axis]));
        groups.product::<u64>() * workgroup.iter().product::<u64>().div_ceil(wave)
    }

    fn name(&self) -> Option<&'static str> {
        let image = Image::around(self.kernel_object)?;
        image.name_at(self.kernel_object)?.strip_suffix(".kd")
    }
}
