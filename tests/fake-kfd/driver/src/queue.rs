//! Hardware queues. Each is a thread that waits for its doorbell, a word in memory.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crate::chip::Gpu;
use crate::fault::Errors;
use crate::ioctl::{DOORBELLS, Outcome};
use crate::{compute, poll, sdma, threads};

const COMPUTE_AQL: u32 = 2;

pub struct Queue {
    pub gpu: Gpu,
    pub ring: usize,
    pub ring_bytes: usize,
    pub doorbell: &'static AtomicU64,
    /// The runtime keeps it until it has destroyed the queue.
    pub read_index: &'static AtomicU64,
    pub errors: Errors,
    is_compute: bool,
    stopping: AtomicBool,
}

type Running = (Arc<Queue>, JoinHandle<()>);

/// By id, which is also the doorbell's index.
static QUEUES: Mutex<BTreeMap<u32, Running>> = Mutex::new(BTreeMap::new());

impl Queue {
    /// Waits until `is_ready`. `None` when the queue is destroyed first.
    pub fn wait(&self, is_ready: impl Fn() -> bool + Sync) -> Option<()> {
        let is_stopping = || self.stopping.load(Ordering::Relaxed);
        poll::until(|| is_stopping() || is_ready());
        (!is_stopping()).then_some(())
    }
}

#[repr(C)]
pub struct Create {
    ring: usize,
    write_index: usize,
    read_index: &'static AtomicU64,
    doorbell_offset: usize,
    ring_bytes: u32,
    gpu_id: u32,
    kind: u32,
    percentage: u32,
    priority: u32,
    id: u32,
    end_of_pipe: [u64; 2],
    save_area: usize,
}

pub fn create(request: &mut Create) -> Outcome {
    let mut queues = QUEUES.lock().unwrap();
    let id = (0..DOORBELLS.len() as u32).find(|id| !queues.contains_key(id)).ok_or(libc::ENOMEM)?;
    let is_compute = request.kind == COMPUTE_AQL;
    let queue = Arc::new(Queue {
        gpu: Gpu::from_id(request.gpu_id).ok_or(libc::EINVAL)?,
        ring: request.ring,
        ring_bytes: request.ring_bytes as usize,
        doorbell: &DOORBELLS[id as usize],
        read_index: request.read_index,
        errors: Errors {
            save_area: request.save_area,
            read_index: request.read_index.as_ptr().addr(),
        },
        is_compute,
        stopping: AtomicBool::new(false),
    });
    // A compute queue's doorbell holds the last packet's index, so "none yet" is -1.
    queue.doorbell.store(if is_compute { u64::MAX } else { 0 }, Ordering::Relaxed);
    let (engine, shared) = (if is_compute { compute::run } else { sdma::run }, Arc::clone(&queue));
    queues.insert(id, (queue, threads::spawn("rig queue", move || _ = engine(&shared))));
    (request.id, request.doorbell_offset) = (id, 8 * id as usize);
    Ok(())
}

pub fn destroy(id: &mut u32) -> Outcome {
    let (queue, thread) = QUEUES.lock().unwrap().remove(id).ok_or(libc::EINVAL)?;
    queue.stopping.store(true, Ordering::Relaxed);
    poll::look();
    thread.join().expect("queue threads abort rather than unwind");
    Ok(())
}

/// What each compute queue is held up by, a line each.
pub fn describe_all() -> String {
    let queues = QUEUES.lock().unwrap();
    let compute = queues.iter().filter(|(_, (queue, _))| queue.is_compute);
    let line =
        |id, queue: &Queue| format!("queue {id}, {:?}: {}\n", queue.gpu, compute::describe(queue));
    compute.map(|(id, (queue, _))| line(id, queue)).collect()
}
