//! Listens to the program's calls and packets: to follow its memory and code, to hold its other
//! threads back, and to capture the dispatches that are selected.

use super::program::{self, FOLLOWED};
use super::runtime::duration;
use super::subject::HsaSubject;
use crate::amd::sys::{Agent, Times};
use crate::amd::trace::batch::{self, Batch, Sender};
use crate::amd::trace::callback::{self, Operation, Phase, Record};
use crate::amd::trace::{code, finished, original};
use crate::gpu::capture::error::Error;
use crate::gpu::capture::ranges;
use crate::gpu::capture::select::{self, Shape};
use crate::gpu::capture::take::{self, GATE, Pending};
use crate::gpu::launch_gate::Pass;
use rocinstr_core::recorder;
use rocinstr_core::sync::lock;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::{Mutex, MutexGuard};

/// The calls that change device memory without a packet on one of the program's queues.
const COPYING: [&str; 8] = [
    "hsa_memory_copy",
    "hsa_amd_memory_fill",
    "hsa_amd_memory_async_copy",
    "hsa_amd_memory_async_copy_on_engine",
    "hsa_amd_memory_async_copy_rect",
    "hsa_amd_memory_async_batch_copy",
    "hsa_amd_ais_file_read",
    "hsa_ext_image_import",
];

thread_local! {
    /// Whether this thread is past the gate, or has closed it.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
    /// The hold of the call in flight, and that call. With no destructor, it still works inside
    /// those of other thread-locals.
    static CALL: Cell<Option<(ManuallyDrop<Hold>, u64)>> = const { Cell::new(None) };
}

/// The times of the last work to finish. During a capture, that is the captured kernel.
fn last_times() -> MutexGuard<'static, Option<Times>> {
    static LAST: Mutex<Option<Times>> = Mutex::new(None);
    lock(&LAST)
}

fn see(times: Option<Times>) {
    *last_times() = times;
}

/// A thread's place at the gate. Dropping it, once the packets are written, finishes a capture.
struct Hold {
    _pass: Option<Pass<'static>>,
    capture: Option<Box<(Pending, HsaSubject)>>,
}

impl Hold {
    /// `None` on a thread that has one already.
    fn take(begin: impl FnOnce() -> Option<(Pending, HsaSubject)>) -> Option<Self> {
        (!INSIDE.replace(true)).then(|| {
            let capture = begin().map(Box::new);
            Self { _pass: capture.is_none().then(|| GATE.pass()), capture }
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some((pending, mut subject)) = self.capture.take().map(|boxed| *boxed) {
            // SAFETY: `duration` reads the attribute as its documented type.
            let clock = |attribute, out| unsafe { original::hsa_system_get_info(attribute, out) };
            let time = || duration(last_times().take()?, clock);
            recorder::guard(|| pending.finish(&mut subject, time));
        }
        INSIDE.set(false);
    }
}

pub(crate) fn attach() {
    static AS_SENDER: Sender = around_packets;
    batch::SENDER.give_to(&AS_SENDER);
    finished::ON_TIMES.add(see);
    let operations = FOLLOWED.iter().chain(&COPYING).filter_map(|name| Operation::from_name(name));
    std::mem::forget(callback::subscribe(operations, on_call));
}

fn on_call(call: &Record, serial: &mut u64) {
    if call.phase == Phase::Enter {
        if let Some(hold) = Hold::take(|| None) {
            CALL.set(Some((ManuallyDrop::new(hold), call.correlation)));
        }
        *serial = ranges::serial();
        return;
    }
    if FOLLOWED.contains(&call.operation.name()) {
        program::update(call, *serial);
    }
    match CALL.take() {
        Some((hold, of)) if of == call.correlation => drop(ManuallyDrop::into_inner(hold)),
        outer => CALL.set(outer),
    }
}

fn around_packets(agent: Agent, batch: &mut Batch) {
    let packets = batch.packets;
    for (position, packet) in packets.iter().enumerate() {
        if packet.is_kernel() && !INSIDE.get() {
            capture_if_selected(agent, batch, position);
        }
    }
    send(batch, packets.len());
}

fn send(batch: &mut Batch, end: usize) {
    let _hold = Hold::take(|| None);
    batch.send_until(end);
}

fn capture_if_selected(agent: Agent, batch: &mut Batch, position: usize) {
    let (packet, by) = (batch.packets[position], batch.launcher(position).unwrap_or_default());
    let ((grid, block), kernel) = (packet.geometry(), packet.kernel_object);
    let shape = Shape { kernel, grid, block, shared_memory: packet.group_segment_size };
    let name = || code::kernel(kernel).name.clone();
    let Some(selected) = select::select(shape, by.kernel_site(), name) else { return };
    let Some(part) = batch.around(position) else {
        select::postpone(&selected.0);
        let reason = "it came with other kernels, and its queue had no room to send them apart";
        return take::decline(&selected.0, &Error::Refused(reason.into()));
    };
    send(batch, part.start);
    let begin = || {
        let mut subject = HsaSubject::new(agent, packet);
        let pending = take::begin(selected, &by, &mut subject)?;
        see(None);
        Some((pending, subject))
    };
    let _hold = Hold::take(|| recorder::guard(begin)?);
    batch.send_until(part.end);
}
