//! Spreads heat through a plate with CubeCL, which launches its kernels from a thread of its own.
//!
//! rocinstr's feature `cubecl` gives them to the functions below. Run it with `cargo rocinstr run`.

use cubecl::cuda::CudaRuntime;
use cubecl::prelude::*;
use cubecl::server::{Handle, ServerError};
use rocinstr::{profile_kernel, trace};

type Client = ComputeClient<CudaRuntime>;

const SIDE: usize = 4096;
const CELLS: usize = SIDE * SIDE;
const STEPS: usize = 200;
const THREADS: u32 = 256;

fn main() -> Result<(), ServerError> {
    let client = CudaRuntime::client(&Default::default());
    let heat = simulate(&client)?;
    println!("{STEPS} units of heat went in, and the plate holds {heat:.2}");
    Ok(())
}

#[trace]
fn simulate(client: &Client) -> Result<f32, ServerError> {
    let mut plate = Plate::new(client);
    for _ in 0..STEPS {
        plate.warm_centre();
        plate.diffuse();
    }
    plate.total_heat()
}

struct Plate<'a> {
    client: &'a Client,
    now: Handle,
    next: Handle,
}

#[trace]
impl<'a> Plate<'a> {
    fn new(client: &'a Client) -> Self {
        let now = client.create_from_slice(f32::as_bytes(&vec![0.0; CELLS]));
        Self { client, now, next: client.empty(4 * CELLS) }
    }

    fn warm_centre(&self) {
        add_heat::launch(
            self.client,
            CubeCount::new_single(),
            CubeDim::new_1d(1),
            cells(&self.now),
        );
    }

    #[profile_kernel(bytes = 8 * CELLS)]
    fn diffuse(&mut self) {
        let blocks = CubeCount::new_1d(CELLS as u32 / THREADS);
        let (now, next) = (cells(&self.now), cells(&self.next));
        average_neighbours::launch(self.client, blocks, CubeDim::new_1d(THREADS), now, next);
        std::mem::swap(&mut self.now, &mut self.next);
    }

    fn total_heat(self) -> Result<f32, ServerError> {
        Ok(f32::from_bytes(&self.client.read_one(self.now)?).iter().sum())
    }
}

fn cells(handle: &Handle) -> ArrayArg<CudaRuntime> {
    // SAFETY: both of a plate's buffers hold `CELLS` floats.
    unsafe { ArrayArg::from_raw_parts(handle.clone(), CELLS) }
}

#[cube(launch)]
fn add_heat(plate: &mut Array<f32>) {
    plate[CELLS / 2 + SIDE / 2] += 1.0;
}

/// The edges wrap around, so no heat is lost.
#[cube(launch)]
fn average_neighbours(now: &Array<f32>, next: &mut Array<f32>) {
    let cell = ABSOLUTE_POS + CELLS;
    let across = now[(cell - 1) % CELLS] + now[(cell + 1) % CELLS];
    let along = now[(cell - SIDE) % CELLS] + now[(cell + SIDE) % CELLS];
    next[ABSOLUTE_POS] = (across + along) / 4.0;
}
