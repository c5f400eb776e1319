//! Folded stacks, as flame graph tools read them: `caller;callee nanoseconds`, a stack a line.

use crate::document::printable;
use crate::{Error, Progress, report};
use rocinstr_core::reader::{Cut, Run};
use std::io::Write;

/// Writes the host's stacks, then the device's under the root `[device]` or
/// `[device, estimated]`, and samples under `[running]` and `[blocked]`.
pub fn write(
    run: &Run,
    cut: &Cut,
    out: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<(), Error> {
    let (stacks, is_estimated) = report::stacks(run, cut, progress)?;
    let device = if is_estimated { "[device, estimated];" } else { "[device];" };
    // A root keeps each kind of time's stacks apart from those of the spans.
    for (root, frames) in ["", device, "[running];", "[blocked];"].into_iter().zip(stacks) {
        // The current stack with a `;` after each frame, and where each depth's frame starts.
        let (mut stack, mut starts) = (root.to_owned(), vec![root.len()]);
        for frame in frames {
            starts.truncate(frame.depth + 1);
            stack.truncate(starts[frame.depth]);
            // The format has no escape for its separator.
            stack += &printable(&frame.name).replace(';', ",");
            if frame.self_ns > 0 {
                writeln!(out, "{stack} {}", frame.self_ns)?;
            }
            stack.push(';');
            starts.push(stack.len());
        }
    }
    Ok(())
}
