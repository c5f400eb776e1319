//! Another profiler, for when the rig is named in `HSA_TOOLS_LIB`. As AMD's own do, it intercepts
//! queues and moves each kernel's completion signal to a barrier behind the kernel.

#![allow(non_snake_case, reason = "the names are the runtime's")]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Packet = [u64; 8];
type Writer = extern "C" fn(*const Packet, u64);
type Create = extern "C" fn(u64, u32, u32, usize, usize, u32, u32, &mut usize) -> u32;
type Register =
    extern "C" fn(usize, extern "C" fn(*const Packet, u64, u64, usize, Writer), usize) -> u32;

static INTERCEPT: OnceLock<(Create, Register)> = OnceLock::new();
static KERNELS: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn OnLoad(root: &[*mut usize; 4]) -> bool {
    // Each table starts with two words of version, which hold its size.
    let [_, _, core, amd] = *root;
    // SAFETY: those are the slots of the two intercept functions and of `hsa_queue_create`.
    unsafe {
        let first = amd.add(if *amd >> 32 <= 400 { 2 + 35 } else { 2 + 37 });
        INTERCEPT.get_or_init(|| (*first.cast(), *first.add(1).cast()));
        *core.add(2 + 7).cast::<Create>() = create_queue;
    }
    true
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    eprintln!("the rival saw {} kernels", KERNELS.load(Relaxed));
}

extern "C" fn create_queue(
    agent: u64,
    size: u32,
    kind: u32,
    on_error: usize,
    data: usize,
    scratch: u32,
    lds: u32,
    queue: &mut usize,
) -> u32 {
    let (create, register) = INTERCEPT.get().expect("OnLoad came first");
    match create(agent, size, kind, on_error, data, scratch, lds, queue) {
        0 => register(*queue, on_packets, 0),
        error => error,
    }
}

extern "C" fn on_packets(
    first: *const Packet,
    count: u64,
    _index: u64,
    _data: usize,
    write: Writer,
) {
    const KERNEL: u64 = 2;
    const BARRIER_IN_ORDER: u64 = 3 | 1 << 8;
    let mut out = Vec::new();
    // SAFETY: the runtime passes that many packets.
    for mut packet in unsafe { std::slice::from_raw_parts(first, count as usize) }.iter().copied() {
        if packet[0] & 0xff == KERNEL {
            KERNELS.fetch_add(1, Relaxed);
            let signal = std::mem::take(&mut packet[7]);
            out.extend([packet, [BARRIER_IN_ORDER, 0, 0, 0, 0, 0, 0, signal]]);
        } else {
            out.push(packet);
        }
    }
    write(out.as_ptr(), out.len() as u64);
}
