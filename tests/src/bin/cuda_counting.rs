//! The counter scenarios on CUDA, and those that only CUPTI has.

use std::env;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use rocinstr::{kernel, profile_kernel};
use rocinstr_tests::counting::{BLOCK, Kernels, MOST_BLOCKS, programs};

/// Each thread loads its element, changes it with one instruction and stores it.
fn source(name: &str, change: &str) -> String {
    format!(
        ".version 7.0
        .target sm_70
        .address_size 64
        .visible .entry {name}(.param .u64 vector) {{
            .reg .u32 block, thread, index;
            .reg .u64 address;
            .reg .f32 value;
            ld.param.u64 address, [vector];
            mov.u32 block, %ctaid.x;
            mov.u32 thread, %tid.x;
            mad.lo.u32 index, block, {BLOCK}, thread;
            mad.wide.u32 address, index, 4, address;
            ld.global.f32 value, [address];
            {change};
            st.global.f32 [address], value;
            ret;
        }}"
    )
}

struct Launcher {
    stream: Arc<CudaStream>,
    function: CudaFunction,
    vector: CudaSlice<f32>,
    launches: AtomicU32,
}

impl Launcher {
    fn new(context: &Arc<CudaContext>, name: &str, change: &str) -> Self {
        let module = context.load_module(Ptx::from_src(source(name, change))).unwrap();
        let stream = context.new_stream().unwrap();
        let vector = stream.alloc_zeros((MOST_BLOCKS * BLOCK) as usize).unwrap();
        Self { function: module.load_function(name).unwrap(), stream, vector, launches: 0.into() }
    }

    fn launch(&self, blocks: u32, threads: u32) -> bool {
        let config = LaunchConfig {
            grid_dim: (blocks, 1, 1),
            block_dim: (threads, 1, 1),
            shared_mem_bytes: 0,
        };
        // SAFETY: the kernel takes one pointer, to an element for each thread.
        let launched =
            unsafe { self.stream.launch_builder(&self.function).arg(&self.vector).launch(config) };
        self.launches.fetch_add(launched.is_ok().into(), Relaxed);
        launched.is_ok()
    }
}

struct Cuda {
    add: Launcher,
    fma: Launcher,
}

impl Cuda {
    fn new() -> Self {
        let context = CudaContext::new(0).unwrap();
        // SAFETY: each vector stays on its own stream.
        unsafe { context.disable_event_tracking() };
        let add = Launcher::new(&context, "add", "add.f32 value, value, 1.0");
        Self {
            add,
            fma: Launcher::new(&context, "multiply_add", "fma.rn.f32 value, value, value, value"),
        }
    }
}

/// Counting must neither repeat a kernel nor skip one.
impl Drop for Cuda {
    fn drop(&mut self) {
        let Launcher { stream, vector, launches, .. } = &self.add;
        assert_eq!(stream.clone_dtoh(vector).unwrap()[0], launches.load(Relaxed) as f32);
    }
}

impl Kernels for Cuda {
    fn add(&self, blocks: u32) {
        assert!(self.add.launch(blocks, BLOCK));
    }

    fn multiply_add(&self, blocks: u32) {
        assert!(self.fma.launch(blocks, BLOCK));
    }

    fn sync(&self) {
        [&self.add, &self.fma].iter().for_each(|one| one.stream.synchronize().unwrap());
    }
}

#[profile_kernel(name = "counted_add", counters("waves"))]
fn counted_add(gpu: &Cuda) {
    gpu.add(64);
}

fn graph(gpu: &Cuda) {
    counted_add(gpu);
    let stream = &gpu.add.stream;
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    counted_add(gpu);
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags).unwrap().unwrap();
    kernel!("graph", graph.launch().unwrap());
    counted_add(gpu);
    gpu.sync();
}

fn main() {
    match env::args().nth(1).expect("a scenario").as_str() {
        "repeat" => {
            let gpu = Cuda::new();
            (0..6).for_each(|_| kernel!("repeat", gpu.add(MOST_BLOCKS)));
        }
        "graph" => graph(&Cuda::new()),
        "contexts" => {
            for _ in 0..2 {
                let gpu = Cuda::new();
                (0..2).for_each(|_| counted_add(&gpu));
            }
        }
        "failed_launch" => {
            let gpu = Cuda::new();
            (0..2).for_each(|_| counted_add(&gpu));
            assert!(!kernel!("too_large", gpu.add.launch(1, 4096)));
            counted_add(&gpu);
        }
        "long_pause" => {
            let gpu = Cuda::new();
            for _ in 0..2 {
                (0..2).for_each(|_| counted_add(&gpu));
                let _span = rocinstr::span!("pause");
                (0..5000).for_each(|_| gpu.multiply_add(1));
                gpu.sync();
            }
        }
        "two_sets" => {
            let gpu = Cuda::new();
            for _ in 0..12 {
                counted_add(&gpu);
                kernel!("other", gpu.multiply_add(32));
            }
            gpu.sync();
        }
        _ => programs::run(&Cuda::new()),
    }
}
