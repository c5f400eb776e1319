//! How far a process got.

use crate::results::Outcome;
use rocinstr_core::reader::{Exit, Process};

impl Outcome {
    pub(crate) fn of(process: &Process) -> Self {
        let is_in_span = process.open_stacks.iter().any(|stack| stack.tid == process.info.pid);
        match (process.exit, process.status()) {
            (Exit::Abrupt | Exit::Running, _) => Self::CutOff,
            (Exit::Normal, Some(1..)) => Self::Failed,
            (Exit::Normal, _) if is_in_span => Self::ExitedInSpan,
            (Exit::Normal, _) => Self::Finished,
        }
    }

    /// As a report's JSON has it.
    pub(crate) fn key(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::ExitedInSpan => "exited_in_span",
            Self::Failed => "failed",
            Self::CutOff => "cut_off",
        }
    }
}
