//! Host functions that run in place of kernels, chosen by the kernel's name.

mod basic;
mod blit;
mod replay;

use std::time::Duration;

pub use basic::{SCALE_TIME, VECTOR_ADD_TIME};
pub use replay::REPLAY_KERNELS;

use crate::image::Image;

/// Does a kernel's work and returns how long the kernel takes on the GPU's clock.
type HostKernel = unsafe fn(&Dispatch) -> Duration;

fn by_name(name: &str) -> Option<HostKernel> {
    Some(match name {
        "tick" => |_| Duration::from_nanos(100),
        "add" | "multiply_add" => |_| Duration::from_micros(100),
        "spin" => basic::spin,
        "scale" => basic::scale,
        "vector_add" => basic::vector_add,
        "__amd_rocclr_copyBuffer" => blit::hip_copy,
        "__amd_rocclr_copyBufferAligned" => blit::hip_copy_aligned,
        "__amd_rocclr_fillBufferAligned" => blit::hip_fill,
        _ => return replay::by_name(name),
    })
}

/// One launch, as a kernel sees it.
#[allow(dead_code, reason = "each kernel reads only some of it")]
pub struct Dispatch {
    pub kernel_object: *const u8,
    pub arguments: *const u8,
    /// In work-items, not workgroups.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    pub node: u32,
}

impl Dispatch {
    /// The argument at a byte offset of the argument block.
    pub unsafe fn argument<T>(&self, offset: usize) -> T {
        // SAFETY: the caller knows the kernel's signature.
        unsafe { self.arguments.add(offset).cast::<T>().read_unaligned() }
    }

    /// The address of a global of the kernel's code object.
    #[allow(dead_code, reason = "for kernels that use a global")]
    pub fn symbol(&self, name: &str) -> *mut u8 {
        self.find(name).unwrap_or_else(|| panic!("the code object has no symbol {name}"))
    }

    fn find(&self, name: &str) -> Option<*mut u8> {
        let mut symbols = Image::around(self.kernel_object)?.symbols();
        symbols.find(|symbol| symbol.0 == name).map(|symbol| symbol.1)
    }

    /// Runs the kernel's host function. A kernel without one stops the program.
    pub unsafe fn run(&self) -> Duration {
        // SAFETY: the runtime put a kernel object and matching arguments in the packet.
        unsafe {
            let kernel = blit::of_hsa(self.kernel_object).unwrap_or_else(|| {
                let name = self.name().expect("the kernel object is in a loaded code object");
                by_name(name).unwrap_or_else(|| panic!("the rig has no host function for {name}"))
            });
            kernel(self)
        }
    }

    fn name(&self) -> Option<&'static str> {
        let image = Image::around(self.kernel_object)?;
        image.name_at(self.kernel_object)?.strip_suffix(".kd")
    }
}
