//! Folded stacks, as flame graph tools read them: `caller;callee nanoseconds`, a stack a line.

use crate::document::printable;
use crate::{Error, Progress, report};
use rocinstr_core::reader::{Cut, Run};
use std::io::Write;

/// The root of each kind of time's stacks, which keeps them apart from those of the spans.
const ROOTS: [&str; 4] = ["", "[device];", "[running];", "[blocked];"];

/// Writes the host's stacks, then the device's under the root `[device]`, and samples under
/// `[running]` and `[blocked]`.
pub fn write(
    run: &Run,
    cut: &Cut,
    out: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<(), Error> {
    for (root, frames) in ROOTS.into_iter().zip(report::stacks(run, cut, progress)?) {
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
