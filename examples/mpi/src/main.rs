//! Heat along a ring, shared out unevenly among MPI ranks: rank 2 has three times the cells.
//!
//! ```sh
//! cargo build --release && mpirun -n 4 target/release/heat && cargo rocinstr report
//! ```

use mpi::collective::SystemOperation;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use rocinstr::trace;

const CELLS: usize = 100_000;
const STEPS: i32 = 50;

/// Fills the first and the last cell from the neighbouring ranks.
#[trace]
fn exchange(world: &SimpleCommunicator, cells: &mut [f64], step: i32) {
    let neighbour = |by: i32| world.process_at_rank((world.rank() + by).rem_euclid(world.size()));
    let last = cells.len() - 1;
    for (way, from, into, tag) in [(1, last - 1, 0, 2 * step), (-1, 1, last, 2 * step + 1)] {
        let edge = cells[from];
        mpi::request::scope(|scope| {
            let sent = neighbour(way).immediate_send_with_tag(scope, &edge, tag);
            cells[into] = neighbour(-way).receive_with_tag(tag).0;
            sent.wait();
        });
    }
}

#[trace]
fn relax(cells: &mut [f64]) {
    let mut before = cells[0];
    for index in 1..cells.len() - 1 {
        let mean = (before + cells[index] + cells[index + 1]) / 3.0;
        before = std::mem::replace(&mut cells[index], mean);
    }
}

#[trace]
fn total_heat(world: &SimpleCommunicator, cells: &[f64]) -> f64 {
    let (own, mut total) = (cells[1..cells.len() - 1].iter().sum::<f64>(), 0.0);
    world.all_reduce_into(&own, &mut total, SystemOperation::sum());
    total
}

fn main() {
    let universe = mpi::initialize().expect("MPI starts once");
    let world = universe.world();
    let share = if world.rank() == 2 { 3 * CELLS } else { CELLS };
    let mut cells = vec![f64::from(world.rank()); share + 2];
    for step in 0..STEPS {
        exchange(&world, &mut cells, step);
        relax(&mut cells);
    }
    let total = total_heat(&world, &cells);
    if world.rank() == 0 {
        println!("total heat {total:.0}");
    }
}
