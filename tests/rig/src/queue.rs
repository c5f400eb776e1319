//! Hardware queues. Each is a thread that polls its doorbell, a word in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{panic, process};

use crate::{SUCCESS, Status, compute, sdma};

const COMPUTE_AQL: u32 = 21;

/// `HsaQueueResource`.
#[repr(C, packed(4))]
struct Resource {
    id: *mut Running,
    doorbell: *const AtomicU64,
    write_index: *const AtomicU64,
    read_index: *const AtomicU64,
}

pub struct Queue {
    pub node: u32,
    pub ring: usize,
    pub ring_bytes: usize,
    pub doorbell: AtomicU64,
    /// Where the read index is: in the runtime's queue struct, or else `own_indices`.
    read_index: usize,
    own_indices: [AtomicU64; 2],
    stopping: AtomicBool,
}

struct Running(Arc<Queue>, JoinHandle<()>);

impl Queue {
    pub fn read_index(&self) -> &AtomicU64 {
        match self.read_index {
            0 => &self.own_indices[0],
            // SAFETY: the runtime keeps its queue struct until it has destroyed this queue.
            address => unsafe { &*(address as *const AtomicU64) },
        }
    }

    /// Polls until `ready`, ever more slowly. `None` when the queue is destroyed first.
    pub fn wait(&self, mut ready: impl FnMut() -> bool) -> Option<()> {
        let mut pause = Duration::from_micros(20);
        while !self.stopping.load(Ordering::Relaxed) {
            if ready() {
                return Some(());
            }
            thread::sleep(pause);
            pause = (pause + pause / 4).min(Duration::from_millis(2));
        }
        None
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtCreateQueue(
    node: u32,
    kind: u32,
    _percentage: u32,
    _priority: i32,
    ring: usize,
    ring_bytes: usize,
    _event: usize,
    resource: &mut Resource,
) -> Status {
    let aql = kind == COMPUTE_AQL;
    let queue = Arc::new(Queue {
        node,
        ring,
        ring_bytes,
        // An AQL doorbell holds the last packet's index, so "none yet" is -1.
        doorbell: AtomicU64::new(if aql { u64::MAX } else { 0 }),
        read_index: if aql { resource.read_index as usize } else { 0 },
        own_indices: Default::default(),
        stopping: AtomicBool::new(false),
    });
    resource.doorbell = &queue.doorbell;
    if !aql {
        resource.read_index = &queue.own_indices[0];
        resource.write_index = &queue.own_indices[1];
    }
    let engine = if aql { compute::run } else { sdma::run };
    let shared = Arc::clone(&queue);
    // A dead queue would hang the test, so a panic ends the program.
    let work = move || {
        if panic::catch_unwind(|| engine(&shared)).is_err() {
            process::abort()
        }
    };
    let thread = thread::Builder::new().name("rig queue".into()).spawn(work).expect("a thread");
    resource.id = Box::into_raw(Box::new(Running(queue, thread)));
    SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn hsaKmtDestroyQueue(running: Box<Running>) -> Status {
    running.0.stopping.store(true, Ordering::Relaxed);
    running.1.join().expect("queue threads abort rather than unwind");
    SUCCESS
}
