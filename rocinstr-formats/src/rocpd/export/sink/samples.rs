//! Native stacks, in the `call_stack` of a sample's or a launch's event.

use super::{Result, RocpdSink};
use crate::rocpd::conventions::Role;
use crate::rocpd::*;
use rocinstr_core::format::samples::FrameId;
use rocinstr_core::reader::{Launch, Samples};
use serde_json::json;

/// Innermost first.
fn call_stack(samples: &Samples, frame: FrameId) -> Json {
    let entry = |frame| {
        let function = samples.function(frame);
        json!({ "name": function.name, "file": function.file, "line": frame.line })
    };
    samples.shown(frame).map(entry).collect()
}

impl RocpdSink<'_> {
    pub(super) fn call_stack_of(&self, launch: Launch) -> Option<Json> {
        let samples = self.samples?;
        Some(call_stack(samples, samples.launch_stack(launch.stack?)?))
    }

    pub(super) fn write_samples(&mut self) -> Result {
        let Some(samples) = self.samples else { return Ok(()) };
        for (tid, name) in &samples.tables().threads {
            self.catalog.thread(*tid, Some(name))?;
        }
        for sample in samples.within(self.cut) {
            let thread = self.catalog.thread(sample.tid, None)?;
            let track = self.catalog.track(thread, Role::Stack)?;
            let details = json!({ "state": sample.state.name(), "length_ns": sample.length_ns });
            let event = Event {
                call_stack: Some(&call_stack(samples, sample.frame)),
                extdata: Some(&details),
                ..Default::default()
            };
            self.catalog.db.insert_sample(&Sample { track, time: sample.at.0, event })?;
        }
        Ok(())
    }
}
