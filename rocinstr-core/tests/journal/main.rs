//! The writer and the reader together, on programs made from a seed.

mod damage;
mod histograms;
mod launches;
mod program;
mod released;
mod round_trip;
mod seen;
mod switches;
