//! A small network on CUDA: two batches run on two streams, then a captured graph steps a
//! simulation. Nothing waits for the GPU until the end of each phase, yet every kernel's time
//! goes to the function that launched it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::cublas::{CudaBlas, Gemm, GemmConfig, sys::cublasOperation_t::CUBLAS_OP_N};
use cudarc::driver::sys::{CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaModule, CudaSlice, CudaStream, LaunchConfig,
    PushKernelArg,
};
use rocinstr::{profile_kernel, trace};

const KERNELS: &str = r#"
__device__ unsigned mine() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <class F> __device__ float4 map(float4 v, F f) { return {f(v.x), f(v.y), f(v.z), f(v.w)}; }

extern "C" __global__ void bias_relu(float4 *out, const float4 *in, float bias) {
    out[mine()] = map(in[mine()], [=](float x) { return fmaxf(x + bias, 0.0f); });
}

extern "C" __global__ void relax(float4 *state, float target) {
    state[mine()] = map(state[mine()], [=](float x) { return 0.5f * (x + target); });
}
"#;

const WIDTH: usize = 4096;
const ELEMENTS: usize = WIDTH * WIDTH;
const THREADS: u32 = ELEMENTS as u32 / 4;
const LAYERS: usize = 8;
const GRAPH_KERNELS: usize = 10;
const GRAPH_LAUNCHES: usize = 20;

/// One batch of activations, and the stream that works on it.
struct Batch {
    stream: Arc<CudaStream>,
    blas: CudaBlas,
    bias_relu: CudaFunction,
    relax: CudaFunction,
    weights: CudaSlice<f32>,
    values: CudaSlice<f32>,
    products: CudaSlice<f32>,
}

impl Batch {
    #[trace]
    fn upload(context: &Arc<CudaContext>, module: &Arc<CudaModule>) -> Result<Self> {
        let stream = context.new_stream()?;
        Ok(Self {
            blas: CudaBlas::new(stream.clone())?,
            bias_relu: module.load_function("bias_relu")?,
            relax: module.load_function("relax")?,
            // Each output is the mean of its inputs, so a layer adds exactly its bias.
            weights: stream.clone_htod(&vec![1.0 / WIDTH as f32; ELEMENTS])?,
            values: stream.alloc_zeros(ELEMENTS)?,
            products: stream.alloc_zeros(ELEMENTS)?,
            stream,
        })
    }

    #[trace]
    fn layer(&mut self) -> Result<()> {
        self.project()?;
        self.activate()
    }

    #[profile_kernel(flops = 2 * WIDTH * ELEMENTS)]
    fn project(&mut self) -> Result<()> {
        let n = WIDTH as i32;
        let (transa, transb) = (CUBLAS_OP_N, CUBLAS_OP_N);
        let (alpha, beta) = (1.0, 0.0);
        let config =
            GemmConfig { transa, transb, m: n, n, k: n, alpha, lda: n, ldb: n, beta, ldc: n };
        // SAFETY: all three matrices are `WIDTH` by `WIDTH`.
        Ok(unsafe { self.blas.gemm(config, &self.weights, &self.values, &mut self.products) }?)
    }

    #[profile_kernel(bytes = 8 * ELEMENTS)]
    fn activate(&mut self) -> Result<()> {
        let mut launch = self.stream.launch_builder(&self.bias_relu);
        launch.arg(&mut self.values).arg(&self.products).arg(&1.0f32);
        // SAFETY: the arguments match the kernel's, and there is a thread for every four elements.
        unsafe { launch.launch(LaunchConfig::for_num_elems(THREADS)) }?;
        Ok(())
    }

    #[trace]
    fn capture(&mut self) -> Result<CudaGraph> {
        self.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        for _ in 0..GRAPH_KERNELS {
            let mut launch = self.stream.launch_builder(&self.relax);
            launch.arg(&mut self.values).arg(&2.0f32);
            // SAFETY: the arguments match the kernel's, and there is a thread for every four elements.
            unsafe { launch.launch(LaunchConfig::for_num_elems(THREADS)) }?;
        }
        let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        self.stream.end_capture(flags)?.context("the capture is empty")
    }

    #[trace]
    fn check(&self, expected: f32) -> Result<()> {
        let values = self.stream.clone_dtoh(&self.values.slice(..WIDTH))?;
        ensure!(values.iter().all(|value| (value - expected).abs() < 1e-3), "wrong result");
        Ok(())
    }
}

#[trace]
fn compile(context: &Arc<CudaContext>) -> Result<Arc<CudaModule>> {
    Ok(context.load_module(cudarc::nvrtc::compile_ptx(KERNELS)?)?)
}

#[trace]
fn forward(batches: &mut [Batch]) -> Result<()> {
    for _ in 0..LAYERS {
        batches.iter_mut().try_for_each(Batch::layer)?;
    }
    batches.iter().try_for_each(|batch| Ok(batch.stream.synchronize()?))
}

#[trace]
fn simulate(batch: &mut Batch) -> Result<()> {
    let graph = batch.capture()?;
    (0..GRAPH_LAUNCHES).try_for_each(|_| step(&graph))?;
    Ok(batch.stream.synchronize()?)
}

#[profile_kernel(bytes = 8 * ELEMENTS * GRAPH_KERNELS)]
fn step(graph: &CudaGraph) -> Result<()> {
    Ok(graph.launch()?)
}

fn main() -> Result<()> {
    // SAFETY: this only opens the driver.
    ensure!(unsafe { cudarc::driver::sys::is_culib_present() }, "this example needs an NVIDIA GPU");
    let context = CudaContext::new(0)?;
    // SAFETY: each buffer is used by one stream alone.
    unsafe { context.disable_event_tracking() };
    let module = compile(&context)?;
    let mut batches = [Batch::upload(&context, &module)?, Batch::upload(&context, &module)?];
    forward(&mut batches)?;
    simulate(&mut batches[0])?;
    batches[0].check(2.0)?;
    batches[1].check(LAYERS as f32)
}
