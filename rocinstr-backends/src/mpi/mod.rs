//! MPI, through its profiling interface: this module defines `MPI_Send` and the rest, and each
//! records a span around the library's own. Nothing here is linked to MPI, and one build serves
//! the ABIs of Open MPI, of MPICH and of the MPI 5 standard.

mod abi;
mod calls;
mod channel;
mod clocks;
mod lifetime;
mod roster;
mod sizes;
mod wrap;
