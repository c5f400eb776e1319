//! Leaving it on: the figures of a running process, read from outside, and switching its mode.

mod light;
mod metrics;
mod mode;
mod running;
mod top;
