//! The writer and the reader together, on programs made from a seed.

mod damage;
mod program;
mod round_trip;
mod seen;
