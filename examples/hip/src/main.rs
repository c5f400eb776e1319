//! Moves a vector halfway to a target, again and again, on an AMD GPU.
//!
//! Run it with `cargo run --features hsa`, then `cargo rocinstr report`. For hardware counters,
//! use `ROCINSTR_COUNTERS=roofline cargo run --features counters`.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use hip_sys::hiprt::{self as hip, hipError_t, hipFunction_t, hipMemcpyKind};
use rocinstr::{profile_kernel, trace};

const LENGTH: u32 = 1 << 18;
const BYTES: usize = 4 * LENGTH as usize;
const STEPS: usize = 40;
const WORKGROUP: u32 = 256;

type Result<T = ()> = std::result::Result<T, hipError_t>;

fn check(status: hipError_t) -> Result {
    if status == hipError_t::hipSuccess { Ok(()) } else { Err(status) }
}

/// `LENGTH` floats on the device.
struct Vector(*mut c_void);

#[trace]
impl Vector {
    fn upload(values: &[f32]) -> Result<Self> {
        assert_eq!(size_of_val(values), BYTES);
        let (mut vector, direction) = (Self(null_mut()), hipMemcpyKind::hipMemcpyHostToDevice);
        // SAFETY: both buffers have that size.
        unsafe {
            check(hip::hipMalloc(&mut vector.0, BYTES))?;
            check(hip::hipMemcpy(vector.0, values.as_ptr().cast(), BYTES, direction))?;
        }
        Ok(vector)
    }

    fn download(&self) -> Result<Vec<f32>> {
        let (mut values, direction) =
            (vec![0.0; LENGTH as usize], hipMemcpyKind::hipMemcpyDeviceToHost);
        // SAFETY: both buffers have that size.
        check(unsafe { hip::hipMemcpy(values.as_mut_ptr().cast(), self.0, BYTES, direction) })?;
        Ok(values)
    }
}

impl Drop for Vector {
    fn drop(&mut self) {
        // SAFETY: the allocation is ours, and `hipFree` waits for the device.
        unsafe { hip::hipFree(self.0) };
    }
}

struct Kernels {
    add: hipFunction_t,
    scale: hipFunction_t,
}

impl Kernels {
    #[trace]
    fn load() -> Result<Self> {
        // A copy on the heap is aligned as the loader needs.
        let image = include_bytes!(concat!(env!("OUT_DIR"), "/kernels.hsaco")).to_vec().leak();
        let mut module = null_mut();
        // SAFETY: the image is what hipcc made, and is never freed.
        check(unsafe { hip::hipModuleLoadData(&mut module, image.as_ptr().cast()) })?;
        let find = |name: &CStr| {
            let mut function = null_mut();
            // SAFETY: the module is loaded.
            check(unsafe { hip::hipModuleGetFunction(&mut function, module, name.as_ptr()) })
                .map(|()| function)
        };
        Ok(Self { add: find(c"vector_add")?, scale: find(c"scale")? })
    }

    #[profile_kernel(bytes = 3 * BYTES, flops = LENGTH)]
    fn add(&self, sum: &Vector, term: &Vector) -> Result {
        // SAFETY: those are the kernel's arguments.
        unsafe {
            launch(
                self.add,
                &mut [argument(&sum.0), argument(&term.0), argument(&sum.0), argument(&LENGTH)],
            )
        }
    }

    #[profile_kernel(bytes = 2 * BYTES, flops = LENGTH)]
    fn scale(&self, vector: &Vector, factor: f32) -> Result {
        // SAFETY: those are the kernel's arguments.
        unsafe {
            launch(self.scale, &mut [argument(&vector.0), argument(&factor), argument(&LENGTH)])
        }
    }
}

fn argument<T>(value: &T) -> *mut c_void {
    std::ptr::from_ref(value).cast_mut().cast()
}

/// Launches one work-item for each element, and does not wait.
unsafe fn launch(kernel: hipFunction_t, arguments: &mut [*mut c_void]) -> Result {
    let (groups, arguments) = (LENGTH.div_ceil(WORKGROUP), arguments.as_mut_ptr());
    // SAFETY: the caller passes the kernel's arguments.
    check(unsafe {
        hip::hipModuleLaunchKernel(
            kernel,
            groups,
            1,
            1,
            WORKGROUP,
            1,
            1,
            0,
            null_mut(),
            arguments,
            null_mut(),
        )
    })
}

#[trace]
fn step(kernels: &Kernels, state: &Vector, target: &Vector) -> Result {
    kernels.add(state, target)?;
    kernels.scale(state, 0.5)
}

fn main() -> Result {
    let kernels = Kernels::load()?;
    let goal: Vec<f32> = (0..LENGTH).map(|index| (index % 100) as f32).collect();
    let (state, target) = (Vector::upload(&vec![0.0; goal.len()])?, Vector::upload(&goal)?);
    for _ in 0..STEPS {
        step(&kernels, &state, &target)?;
    }
    let reached = state.download()?;
    let gap = reached.iter().zip(&goal).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    println!("after {STEPS} steps the largest gap is {gap}");
    Ok(())
}
