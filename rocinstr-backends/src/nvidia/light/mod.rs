//! Mode `light`: every launch is counted and a sample is timed, with no CUPTI.
//!
//! The driver's functions are wrapped (`wrappers`, `frequent`, `functions`). A thread notes each
//! launch in its context's `books` (`submit`, or more quickly `shortcut`), and puts a few between
//! events (`sample`, `stopwatch`). A thread of ours learns from those how far each stream has come,
//! and gives every launch up to there its time (`collector`). CUPTI is loaded only once another mode
//! is asked for (`handover`).

mod books;
mod collector;
mod driver;
mod epoch;
mod fault;
mod frequent;
mod functions;
pub(super) mod handover;
mod meter;
mod sample;
mod shortcut;
mod stopwatch;
mod submit;
mod teardown;
mod wrappers;

pub(super) use collector::{flush, stop};
pub(super) use wrappers::attach;
