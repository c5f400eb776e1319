//! HIP's graphs: each node's work belongs to the spans that captured or added it.
//!
//! HSA sees nothing of a graph until it is launched, and then only packets like any others. So
//! `calls` has HIP tell us of its calls, and `book` keeps who made each node. For a graph that is
//! instantiated it asks HIP (`queries`) for the nodes, and makes a `plan` of the work that they will
//! give. A `run` of the plan matches each packet and copy of a launch with its node.

mod book;
mod calls;
mod plan;
mod queries;
pub(super) mod run;
pub(super) mod tracer;
