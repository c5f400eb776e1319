//! Tunes a matrix transpose: how many rows of a tile a block moves at once, and whether the tile is
//! padded. The counters show why the winner wins. An argument names a CSV file to write.

use std::fmt;
use std::sync::Arc;

use cudarc::driver::{
    CudaContext, CudaFunction, CudaSlice, CudaStream, LaunchConfig, PushKernelArg,
};
use rocinstr::counters::{Device, Session};
use rocinstr::tune::{Benchmark, Event, Failure, Tuner};

const TILE: u32 = 32;
const KERNEL: &str = r#"
extern "C" __global__ void transpose(float *out, const float *in, unsigned width) {
    __shared__ float tile[TILE][TILE + PADDING];
    unsigned left = blockIdx.x * TILE, top = blockIdx.y * TILE;
    for (unsigned step = 0, row = threadIdx.y; step < TILE / ROWS; step++, row += ROWS)
        tile[row][threadIdx.x] = in[(top + row) * width + left + threadIdx.x];
    __syncthreads();
    for (unsigned step = 0, row = threadIdx.y; step < TILE / ROWS; step++, row += ROWS)
        out[(left + row) * width + top + threadIdx.x] = tile[threadIdx.x][row];
}
"#;
const COUNTERS: &str = "achieved_occupancy, l1tex__data_bank_conflicts_pipe_lsu_mem_shared";

struct Variant {
    rows: u32,
    is_padded: bool,
    function: CudaFunction,
}

impl Variant {
    fn compile(context: &Arc<CudaContext>, rows: u32, is_padded: bool) -> Result<Self, Failure> {
        let padding = u32::from(is_padded);
        let source =
            format!("enum {{ TILE = {TILE}, ROWS = {rows}, PADDING = {padding} }};{KERNEL}");
        let module = context.load_module(cudarc::nvrtc::compile_ptx(source)?)?;
        Ok(Self { rows, is_padded, function: module.load_function("transpose")? })
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} rows{}", self.rows, if self.is_padded { ", padded" } else { "" })
    }
}

struct Transpose {
    stream: Arc<CudaStream>,
    input: CudaSlice<f32>,
    output: CudaSlice<f32>,
}

impl Benchmark for Transpose {
    /// The width of a square matrix.
    type Problem = u32;
    type Candidate = Variant;

    fn on(&mut self, event: &Event<u32, Variant>) -> Result<(), Failure> {
        match *event {
            Event::BeforeProblem(width) => {
                let elements: Vec<_> = (0..width * width).map(|index| index as f32).collect();
                self.input = self.stream.clone_htod(&elements)?;
            }
            // So that no candidate passes on the result of the one before.
            Event::BeforeCandidate(..) => {
                self.output = self.stream.alloc_zeros(self.input.len())?
            }
            _ => {}
        }
        Ok(())
    }

    fn launch(&mut self, width: &u32, variant: &Variant) -> Result<(), Failure> {
        let (grid_dim, block_dim) = ((width / TILE, width / TILE, 1), (TILE, variant.rows, 1));
        let mut launch = self.stream.launch_builder(&variant.function);
        launch.arg(&mut self.output).arg(&self.input).arg(width);
        // SAFETY: the arguments are the kernel's, and both matrices have that width.
        unsafe { launch.launch(LaunchConfig { grid_dim, block_dim, shared_mem_bytes: 0 }) }?;
        Ok(())
    }

    fn synchronize(&mut self) -> Result<(), Failure> {
        Ok(self.stream.synchronize()?)
    }

    fn validate(&mut self, width: &u32, _: &Variant) -> Result<(), Failure> {
        let is_wrong =
            |(index, value): &(u32, f32)| *value != (index % width * width + index / width) as f32;
        let wrong = (0..).zip(self.stream.clone_dtoh(&self.output)?).find(is_wrong);
        wrong.map_or(Ok(()), |(index, _)| Err(format!("element {index} is wrong").into()))
    }
}

fn main() -> Result<(), Failure> {
    let session = Session::new(Device::cuda(0)?, COUNTERS)?;
    let context = CudaContext::new(0)?;
    let choices = [4, 8, 32].into_iter().flat_map(|rows| [(rows, false), (rows, true)]);
    let variants = choices.map(|(rows, is_padded)| Variant::compile(&context, rows, is_padded));
    let variants = variants.collect::<Result<Vec<_>, _>>()?;

    let stream = context.default_stream();
    let mut transpose =
        Transpose { input: stream.alloc_zeros(1)?, output: stream.alloc_zeros(1)?, stream };
    let results = Tuner::new().counters(session).run(&mut transpose, &[1024, 4096], &variants)?;
    print!("{results}");
    if let Some(path) = std::env::args_os().nth(1) {
        results.write_csv(std::fs::File::create(path)?)?;
    }
    Ok(())
}
