//! Programs for the runtime that `tests/newer-hsa` makes of an older one.

use std::ffi::CString;
use std::sync::mpsc;
use std::{env, thread};

use rocinstr::hsa::{Operation, subscribe};
use rocinstr::{kernel, span};
use rocinstr_tests::{c_call, out};

use crate::runtime::{Hsa, barrier, call, signal, wait};

// Slots of AMD's table.
const QUEUE_GET_INFO: usize = 68;
const COUNTED_QUEUE_ACQUIRE: usize = 76;
const COUNTED_QUEUE_RELEASE: usize = 77;
const BATCH_COPY: usize = 78;
const QUEUE_CREATE: usize = 86;
const FUTURE_QUEUE_CREATE: usize = 99;

/// Calls a function that the real runtime does not export, and gives its status.
fn newer(slot: usize, arguments: &[usize]) -> u32 {
    let tools = env::var("HSA_TOOLS_LIB").unwrap();
    let path = CString::new(tools.split(' ').next().unwrap()).unwrap();
    // SAFETY: the tool is loaded, and callers pass the arguments that HSA documents.
    unsafe {
        let tool = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let function = c_call(libc::dlsym(tool, c"newer_function".as_ptr()), &[slot]);
        c_call(function as _, arguments) as u32
    }
}

fn run_one(on: &Hsa, name: &str, microseconds: u64) {
    let _span = span!(name);
    on.submit(&[on.spin(microseconds, 0)]);
    on.sync();
}

/// Three threads each write a kernel that lasts their number, and a barrier. One doorbell sends all.
pub fn authors(hsa: &Hsa) {
    let write = |number: u64| {
        let _span = span!(number.to_string());
        hsa.write(&[hsa.spin(number, 0), barrier(0, 0)])
    };
    let last = [100, 200, 300].map(|number| thread::scope(|it| it.spawn(|| write(number)).join()));
    hsa.ring(*last[2].as_ref().unwrap());
}

/// One doorbell for three kernels, of 1, 2 and 3 workgroups, that last as many milliseconds.
pub fn shapes(hsa: &Hsa) {
    let [first, second, third] = [1, 2, 3].map(|workgroups| {
        let mut packet = hsa.spin(1000 * workgroups, 0);
        packet[1] = 1 | (64 * workgroups) << 32;
        packet
    });
    kernel!("shapes", hsa.submit(&[barrier(0, 0), first, second, barrier(0, 0), third]));
}

/// One call for a compute queue with every option, one of a size that is refused, a plain one,
/// and a copy engine's.
pub fn described(hsa: &Hsa) {
    const RING_ON_DEVICE: usize = 1 << 16;
    const HIGH: usize = 2 << 32;
    const COPY_ENGINE: usize = 1 << 32;
    // Radeons take compute units in pairs.
    let mask = 0b1100u32;
    let descriptor = |head: usize, size| [1 | head, size, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let mut all = [(RING_ON_DEVICE, 8192 | HIGH), (0, 4097), (0, 4096), (COPY_ENGINE, 4096)]
        .map(|(head, size)| descriptor(head, size));
    (all[0][5], all[0][7]) = (&raw const mask as usize, 32);
    assert_eq!(newer(QUEUE_CREATE, &[hsa.gpu, all.as_mut_ptr() as usize, 4]), 0x1001);
    let [full, refused, plain, _] = all.map(|descriptor| hsa.on(descriptor[4]));
    assert_eq!((full.size(), refused.queue, plain.size()), (128, 0, 64));
    assert_eq!(all[0][0], 1, "the ring is not on the device, and the flags must say so");
    println!("{:#x}", full.queue);
    for (queue, microseconds) in [(full, 100), (plain, 200)] {
        run_one(&queue, "described", microseconds);
        call("hsa_queue_destroy", &[queue.queue]);
    }
}

/// Two counted queues at once. One is released while its kernel runs, and then a third is acquired.
pub fn counted(hsa: &Hsa) {
    let acquire = || {
        let call = |queue| newer(COUNTED_QUEUE_ACQUIRE, &[hsa.gpu, 0, 1, 0, 0, 0, queue]);
        hsa.on(out(|queue| assert_eq!(call(queue), 0)))
    };
    let users = |it: &Hsa| out(|count| assert_eq!(newer(QUEUE_GET_INFO, &[it.queue, 2, count]), 0));
    let (first, second, done) = (acquire(), acquire(), signal(1));
    assert!(first.queue != second.queue && users(&first) == 2);
    run_one(&first, "counted", 100);
    kernel!("counted", second.submit(&[second.spin(20_000, done)]));
    assert_eq!((newer(COUNTED_QUEUE_RELEASE, &[second.queue]), users(&first)), (0, 1));
    assert_ne!(newer(COUNTED_QUEUE_RELEASE, &[second.queue]), 0);
    wait(done);
    run_one(&acquire(), "counted", 300);
}

/// A kernel and a barrier on a queue from a function that rocinstr does not know.
pub fn unseen(hsa: &Hsa) {
    let queue = out(|queue| assert_eq!(newer(FUTURE_QUEUE_CREATE, &[hsa.gpu, queue]), 0));
    run_one(&hsa.on(queue), "unseen", 100);
    call("hsa_queue_destroy", &[queue]);
    run_one(hsa, "seen", 200);
}

/// 5 by 3 by 1 clusters, of 4 by 2 by 1 workgroups.
pub fn clusters(hsa: &Hsa) {
    let mut packet = hsa.spin(100, 0);
    packet[0] = packet[0] & !0xffff_00ff | 3 << 16 | 3 << 24;
    [packet[1], packet[2]] = [1 | 5 << 32, 3 | 1 << 16 | 4 << 32 | 2 << 40 | 1 << 48];
    kernel!("clusters", hsa.submit(&[packet]));
}

const BYTES: usize = 2_000_000;

/// `fields` are the signal, the source and its agent, the destination's agent, the destination,
/// and the size.
fn operation(entries: usize, fields: [usize; 6]) -> [usize; 16] {
    let mut words = [0; 16];
    words[0] = 1 | entries << 32;
    words[1..7].copy_from_slice(&fields);
    words
}

/// A batch whose copies have a signal each, and one in which they share it.
pub fn batch_copies(hsa: &Hsa) {
    let [host, device] = [hsa.cpu, hsa.gpu].map(|agent| hsa.allocate(agent, BYTES));
    let send = |size, done| operation(0, [done, host, hsa.cpu, hsa.gpu, device, size]);
    let fetch = |size, done| operation(0, [done, device, hsa.gpu, hsa.cpu, host, size]);
    let submit = |name: &str, operations: &[[usize; 16]]| {
        let _span = span!(name);
        assert_eq!(newer(BATCH_COPY, &[operations.as_ptr() as usize, operations.len()]), 0);
        operations.iter().for_each(|operation| wait(operation[1]));
    };
    submit("apart", &[send(BYTES, signal(1)), send(BYTES / 2, signal(1))]);
    let lists = [[host; 2], [hsa.gpu; 2], [device; 2], [300, 4000]];
    let [from, agents, to, sizes] = lists.each_ref().map(|list| list.as_ptr() as usize);
    let done = signal(3);
    let several = operation(2, [done, from, hsa.cpu, agents, to, sizes]);
    submit("together", &[send(20, done), several, fetch(BYTES, done)]);
    call("hsa_signal_destroy", &[done]);
}

/// Another thread submits a batch of one copy just as a kernel of 0.2 s is sent to the device.
pub fn copy_beside_a_kernel(hsa: &Hsa) {
    let [host, device] = [hsa.cpu, hsa.gpu].map(|agent| hsa.allocate(agent, BYTES));
    let (sent, is_sent) = mpsc::channel();
    let _told = subscribe(Operation::from_name("hsa.submit"), move |_, _| _ = sent.send(()));
    let batch = [operation(0, [signal(1), host, hsa.cpu, hsa.gpu, device, BYTES])];
    let copier = thread::spawn(move || {
        is_sent.recv().unwrap();
        assert_eq!(newer(BATCH_COPY, &[batch.as_ptr() as usize, 1]), 0);
        wait(batch[0][1]);
    });
    hsa.submit(&[hsa.spin(200_000, 0)]);
    copier.join().unwrap();
}

/// A copy that waits for a kernel of 0.3 s.
pub fn copy_behind_a_kernel(hsa: &Hsa) {
    let [host, device] = [hsa.cpu, hsa.gpu].map(|agent| hsa.allocate(agent, BYTES));
    let (computed, copied) = (signal(1), signal(1));
    let _span = span!("behind");
    hsa.submit(&[hsa.spin(300_000, computed)]);
    let after = &raw const computed as usize;
    call("hsa_amd_memory_async_copy", &[host, hsa.cpu, device, hsa.gpu, BYTES, 1, after, copied]);
    wait(copied);
    call("hsa_signal_destroy", &[computed]);
    call("hsa_signal_destroy", &[copied]);
}
