//! How far a process got.

use rocinstr_core::reader::{Exit, Process};
use serde::Deserialize;

/// From best to worst. Runs that differ in this did not do the same work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Other threads may have been parked inside spans.
    #[default]
    Finished,
    /// Its status was 0, but its main thread was inside a span, as after `process::exit`.
    ExitedInSpan,
    /// Its status was not 0, as after a panic.
    Failed,
    /// It was killed, crashed or is still running.
    CutOff,
}

impl Outcome {
    pub fn of(process: &Process) -> Self {
        let is_in_span = process.open_stacks.iter().any(|stack| stack.tid == process.info.pid);
        match (process.exit, process.status()) {
            (Exit::Abrupt | Exit::Running, _) => Self::CutOff,
            (Exit::Normal, Some(1..)) => Self::Failed,
            (Exit::Normal, _) if is_in_span => Self::ExitedInSpan,
            (Exit::Normal, _) => Self::Finished,
        }
    }

    /// As a report's JSON has it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::ExitedInSpan => "exited_in_span",
            Self::Failed => "failed",
            Self::CutOff => "cut_off",
        }
    }
}
