//! A running session: what it asked for, and a thread's way into it.

use std::mem::MaybeUninit;
use std::ptr;

use perfetto_sdk_sys::{self as sdk, PerfettoDsTracerImpl as Tracer};
use rocinstr_core::format::Lost;
use rocinstr_core::recorder;

use super::categories::Categories;

/// What an instance was asked for. The SDK's lock on the instance guards it.
#[derive(Clone, Default)]
pub(super) struct Session {
    pub categories: Categories,
    /// When it was set up. Device work that began before is not its business.
    pub since: u64,
}

/// A thread's way into a session. Only the thread's writer has it, and uses it only while the SDK
/// lends the thread that session.
pub(super) struct Packets {
    tracer: *mut Tracer,
    drops: u64,
}

impl Packets {
    /// `tracer` must outlive it.
    pub fn new(tracer: *mut Tracer) -> Self {
        Self { tracer, drops: 0 }
    }

    /// Sends a `TracePacket`, encoded in parts. When the shared memory is full the SDK drops it,
    /// and does not wait.
    #[inline]
    pub fn send<const PARTS: usize>(&mut self, packet: [&[u8]; PARTS]) {
        // SAFETY: the tracer outlives its writer. The SDK fills `out`, whose pointers bound the room.
        let drops = unsafe {
            let mut out = MaybeUninit::uninit();
            sdk::PerfettoDsTracerImplPacketBegin(self.tracer, out.as_mut_ptr());
            let out = out.assume_init_mut();
            for part in packet {
                if part.len() <= out.end.addr() - out.write_ptr.addr() {
                    ptr::copy_nonoverlapping(part.as_ptr(), out.write_ptr, part.len());
                    out.write_ptr = out.write_ptr.add(part.len());
                } else {
                    sdk::PerfettoPbMsgWriterAppendBytesSlowpath(out, part.as_ptr(), part.len());
                }
            }
            sdk::PerfettoDsTracerImplPacketEnd(self.tracer, out);
            sdk::PerfettoDsTracerImplGetDropCount(self.tracer)
        };
        if drops > self.drops {
            recorder::lose(
                Lost::LiveSessionFull,
                drops - std::mem::replace(&mut self.drops, drops),
            );
        }
    }
}
