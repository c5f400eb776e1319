//! Folded stacks, as flame graph tools read them: `caller;callee nanoseconds`, a stack a line.

use crate::document::printable;
use crate::progress::Progress;
use crate::report;
use rocinstr_core::reader::{Cut, Run};
use std::io::Write;

/// The root of the stacks of device time, which keeps them apart from the host's.
const DEVICE_ROOT: &str = "[device]";

pub fn write(run: &Run, cut: &Cut, out: &mut dyn Write, progress: &Progress) -> anyhow::Result<()> {
    let [host, device] = report::stacks(run, cut, progress)?;
    for (root, frames) in [(None, host), (Some(DEVICE_ROOT), device)] {
        let mut stack: Vec<String> = root.into_iter().map(Into::into).collect();
        let base = stack.len();
        for frame in frames {
            stack.truncate(base + frame.depth);
            // The format has no escape for its separator.
            stack.push(printable(&frame.name).replace(';', ","));
            if frame.self_ns > 0 {
                writeln!(out, "{} {}", stack.join(";"), frame.self_ns)?;
            }
        }
    }
    Ok(())
}
