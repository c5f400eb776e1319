//! Leaving it on: the figures of a running process, read from outside.

mod metrics;
mod running;
mod top;
