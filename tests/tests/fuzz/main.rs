//! Every parser on input made from a seed, in a process with caps on memory and time.
//! `FUZZ_ROUNDS` sets the count of seeds.

mod capture;
mod harness;
mod journal;
mod rocpd;
mod samples;
mod typed;
mod values;
