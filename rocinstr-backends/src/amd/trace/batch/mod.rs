//! One call of a queue's packet handler. Up to ROCm 7.0 it brings one packet of the program's, and
//! later all that are ready.

#[cfg(feature = "replay")]
mod parts;

use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use rocinstr_core::hooks::Role;
use rocinstr_core::recorder;

use super::dispatch::{Memory, Queue};
use super::held;
use super::state::STATE;
use crate::amd::sys::{Agent, Packet, PacketWriter};

/// Sends on all the packets of a batch for a queue of the agent.
pub(crate) type Sender = fn(Agent, &mut Batch);

/// Capture takes this role, before the runtime starts.
pub(crate) static SENDER: Role<Sender> = Role::new();

pub(crate) struct Batch<'a> {
    pub packets: &'a [Packet],
    first_index: u64,
    queue: &'a Queue,
    memory: &'a mut Memory,
    writer: PacketWriter,
    /// How many of the packets have been sent on.
    sent: usize,
}

/// The runtime calls this under the queue's lock, so for one queue one call at a time.
pub(super) unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    queue: &Queue,
    writer: PacketWriter,
) {
    // SAFETY: the runtime passes that many packets.
    let packets = unsafe { slice::from_raw_parts(packets, count as usize) };
    let memory = &mut *held(queue.memory.lock());
    let mut batch = Batch { packets, first_index, queue, memory, writer, sent: 0 };
    if STATE.is_hooked() {
        recorder::guard(|| batch.follow());
    }
    // After the exit, or a fault of ours, the packets go on as they are.
    if batch.sent < packets.len() {
        batch.memory.out.clear();
        batch.memory.out.extend(&packets[batch.sent..]);
        recorder::guard(|| batch.write(packets.len()));
    }
}

impl Batch<'_> {
    fn follow(&mut self) {
        self.memory.origins.clear();
        let end = match self.queue.has_tool_above.load(Relaxed) {
            true => self.match_with_ring(),
            false => {
                let numbered = self.packets.iter().zip(self.first_index..);
                let origins = numbered.map(|(packet, index)| self.queue.origin(packet, index));
                self.memory.origins.extend(origins);
                self.first_index + self.packets.len() as u64
            }
        };
        self.queue.note_seen(end);
        match SENDER.get() {
            Some(send) => send(self.queue.agent, self),
            None => self.send_until(self.packets.len()),
        }
    }

    /// A tool above us adds packets of its own and may pass a batch on in parts, always with the
    /// first index. The program's packets are still in its ring, so we look for each kernel there.
    /// Gives the index after the last one found.
    #[cold]
    fn match_with_ring(&mut self) -> u64 {
        let Memory { origins, unmatched, .. } = &mut *self.memory;
        *unmatched = self.first_index.max(*unmatched);
        let mut find = |packet: &Packet| {
            let is_same = |(_, it): &(u64, Packet)| {
                let has_same_arguments = it.kernarg_address == packet.kernarg_address;
                it.is_kernel() && (it.kernel_object == packet.kernel_object || has_same_arguments)
            };
            let look = || self.queue.ready_from(*unmatched).find(is_same);
            let Some((index, _)) = packet.is_kernel().then(look).flatten() else {
                return self.first_index;
            };
            *unmatched = index + 1;
            index
        };
        origins.extend(self.packets.iter().map(|packet| self.queue.origin(packet, find(packet))));
        *unmatched
    }

    /// Sends on the packets before `end`, in one write. A write that finds the device's ring full
    /// is kept aside, and a second would overtake it; ROCm 5 allows only one in any case. So `end`
    /// is the end of the batch, unless `has_room_for` those packets.
    pub fn send_until(&mut self, end: usize) {
        if end <= self.sent {
            return;
        }
        let Memory { out, origins, .. } = &mut *self.memory;
        out.clear();
        for (packet, &origin) in self.packets[self.sent..end].iter().zip(&origins[self.sent..]) {
            self.queue.submit(packet, origin, out);
        }
        self.write(end);
    }

    fn write(&mut self, end: usize) {
        let out = &mut self.memory.out;
        if let Some(pace) = &self.queue.pace {
            pace.admit(out, || self.queue.release_slots_before(self.first_index));
        }
        self.sent = end;
        // SAFETY: the runtime takes any packets until the handler returns.
        unsafe { (self.writer)(out.as_ptr(), out.len() as u64) };
    }
}
