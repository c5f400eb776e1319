//! Gives a queue's first handler every packet that is ready at once, as from ROCm 7.2. Below the
//! last handler, dispatches in clusters become the ordinary ones that the rig can run.

use std::collections::BTreeMap;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU16, Ordering};

use crate::table::{INTERCEPT_REGISTER, LOAD_WRITE_INDEX};

type Packet = [u64; 8];
type Writer = extern "C" fn(*const Packet, u64);
type Handler = extern "C" fn(*const Packet, u64, u64, usize, Writer);

struct Registered {
    queue: usize,
    id: u64,
    handler: Handler,
    data: usize,
}

/// By a queue's id: its first handler, and the index up to which that has had the packets.
static FIRST: Mutex<BTreeMap<u64, (usize, u64)>> = Mutex::new(BTreeMap::new());

pub extern "C" fn register(queue: usize, handler: Handler, data: usize) -> u32 {
    // SAFETY: an `hsa_queue_t` has its id in this word.
    let id = unsafe { *(queue as *const u64).add(4) };
    let add =
        |handler: Handler, data| INTERCEPT_REGISTER.call(&[queue, handler as usize, data]) as u32;
    let mut first = FIRST.lock().unwrap();
    if !first.contains_key(&id) {
        let status = add(without_clusters, 0);
        if status != 0 {
            return status;
        }
    }
    let registered = Box::into_raw(Box::new(Registered { queue, id, handler, data })) as usize;
    first.insert(id, (registered, 0));
    add(in_batches, registered)
}

extern "C" fn in_batches(packets: *const Packet, count: u64, index: u64, to: usize, write: Writer) {
    // SAFETY: `register` leaked it.
    let &Registered { queue, id, handler, data } = unsafe { &*(to as *const Registered) };
    let (first, handed) = FIRST.lock().unwrap()[&id];
    if first != to {
        return handler(packets, count, index, data, write);
    }
    if index >= handed {
        let batch = ready(queue, index);
        FIRST.lock().unwrap().insert(id, (first, index + batch.len() as u64));
        handler(batch.as_ptr(), batch.len() as u64, index, data, write);
    }
}

fn ready(queue: usize, first: u64) -> Vec<Packet> {
    const INVALID: u16 = 1;
    // SAFETY: an `hsa_queue_t` has its ring and its size in these words.
    let [_, ring, _, size] = unsafe { *(queue as *const [usize; 4]) };
    let size = size as u32 as usize;
    let read = |index: usize| {
        let slot = (ring + index % size * 64) as *mut Packet;
        // SAFETY: the slot is in the ring, and a valid header publishes the rest of it.
        unsafe {
            let header = AtomicU16::from_ptr(slot.cast()).load(Ordering::Acquire);
            (header & 0xff != INVALID).then(|| *slot)
        }
    };
    // Later runtimes also cope with a batch that becomes larger than the ring; this one may not.
    (first as usize..LOAD_WRITE_INDEX.call(&[queue])).take(size / 4).map_while(read).collect()
}

extern "C" fn without_clusters(first: *const Packet, count: u64, _: u64, _: usize, write: Writer) {
    const VENDOR_FORMAT_3: u64 = 3 << 16;
    const KERNEL_IN_THREE_DIMENSIONS: u64 = 2 | 3 << 16;
    // SAFETY: the runtime passes that many packets.
    let mut packets = unsafe { slice::from_raw_parts(first, count as usize) }.to_vec();
    for packet in packets.iter_mut().filter(|it| it[0] & 0xff_00ff == VENDOR_FORMAT_3) {
        // The rig's kernels that tests launch in this way take no notice of their grid.
        packet[0] = packet[0] & !0xffff_00ff | KERNEL_IN_THREE_DIMENSIONS;
    }
    write(packets.as_ptr(), count);
}
