//! CPU samples as Perfetto's own, of which its UI draws a flame graph for any selection.

use rocinstr_core::format::samples::FrameId;
use rocinstr_core::reader::{Sample, Samples};
use rustc_hash::FxHashSet;

use super::proto::Proto;
use super::schema::{interned, packet, stack};
use super::sequence::Sequence;

/// Frames are given by name, so one mapping serves them all.
const MAPPING: u64 = 1;

/// The functions and stacks that one process's sequence has spelt out.
#[derive(Default)]
pub struct Stacks {
    functions: FxHashSet<u32>,
    stacks: FxHashSet<FrameId>,
}

impl Stacks {
    pub fn write(
        &mut self,
        out: &mut Proto,
        sequence: &Sequence,
        pid: u32,
        sample: &Sample,
        samples: &Samples,
    ) {
        let iid = u64::from(sample.frame.0) + 1;
        sequence.packet(out, |out| {
            if self.stacks.insert(sample.frame) {
                out.message(packet::INTERNED, |out| self.intern(out, iid, sample.frame, samples));
            }
            out.uint(packet::TIMESTAMP, sample.at.0);
            out.message(packet::PERF_SAMPLE, |out| {
                out.uint(stack::PID, pid.into());
                out.uint(stack::TID, sample.tid.into());
                out.uint(stack::CALLSTACK_IID, iid);
                out.uint(stack::CPU_MODE, stack::USER_MODE);
            });
        });
    }

    fn intern(&mut self, out: &mut Proto, iid: u64, frame: FrameId, samples: &Samples) {
        if self.functions.is_empty() {
            out.message(stack::MAPPINGS, |out| out.uint(interned::IID, MAPPING));
        }
        let mut iids = Vec::new();
        for frame in samples.shown(frame) {
            let iid = u64::from(frame.function) + 1;
            iids.push(iid);
            if self.functions.insert(frame.function) {
                out.message(stack::FUNCTION_NAMES, |out| {
                    out.uint(interned::IID, iid);
                    out.text(interned::TEXT, &samples.function(frame).name);
                });
                out.message(stack::FRAMES, |out| {
                    out.uint(interned::IID, iid);
                    out.uint(stack::FUNCTION_NAME_IID, iid);
                    out.uint(stack::MAPPING_IID, MAPPING);
                });
            }
        }
        out.message(stack::CALLSTACKS, |out| {
            out.uint(interned::IID, iid);
            iids.iter().rev().for_each(|iid| out.uint(stack::FRAME_IIDS, *iid));
        });
    }
}
