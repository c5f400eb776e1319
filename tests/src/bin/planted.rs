//! Programs that each spend their time waiting for one known thing. The argument chooses one.

use rocinstr::{Context, trace};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;
use tracing_subscriber::prelude::*;

fn spin(milliseconds: u64) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(milliseconds) {}
}

#[trace]
fn heavy() {
    spin(60);
}

#[trace]
fn light() {
    spin(1);
}

#[trace]
fn joined() {
    let context = Context::current();
    let worker = std::thread::spawn(move || {
        let _entered = context.enter();
        for _ in 0..8 {
            heavy();
            light();
        }
    });
    worker.join().unwrap();
}

#[trace]
fn checksum(data: &[u8]) -> u32 {
    data.iter().fold(0, |sum: u32, &byte| sum.rotate_left(5) ^ u32::from(byte))
}

async fn hold(lock: &Mutex<()>) {
    let _held = lock.lock().await;
    tokio::time::sleep(Duration::from_millis(10)).await;
}

#[trace]
async fn lookup_cache(lock: &Mutex<()>) {
    hold(lock).await;
}

#[trace(fields(id))]
async fn generate(lock: Arc<Mutex<()>>, id: u8) {
    tokio::task::spawn_blocking(move || checksum(&[id; 2000])).await.unwrap();
    lookup_cache(&lock).await;
}

#[tracing::instrument(skip(lock))]
async fn lookup(lock: &Mutex<()>) {
    hold(lock).await;
}

#[tracing::instrument(skip(lock))]
async fn request(lock: Arc<Mutex<()>>, id: u8) {
    checksum(&[id; 2000]);
    lookup(&lock).await;
}

/// Eight clients send six requests each, one after another.
fn serve<Reply: Future<Output = ()> + Send + 'static>(handle: fn(Arc<Mutex<()>>, u8) -> Reply) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let lock = Arc::new(Mutex::new(()));
    runtime.block_on(async {
        let mut clients = tokio::task::JoinSet::new();
        for client in 0..8 {
            let lock = lock.clone();
            clients.spawn(async move {
                for turn in 0..6 {
                    handle(lock.clone(), client * 6 + turn).await;
                }
            });
        }
        clients.join_all().await;
    });
}

#[trace]
fn poll_device() {
    (0..10).for_each(|_| std::thread::sleep(Duration::from_millis(2)));
}

#[trace]
fn append_log(log: &std::sync::Mutex<()>) {
    let _held = log.lock().unwrap();
    std::thread::sleep(Duration::from_millis(3));
}

/// Takes 10 ms of its thread's CPU time.
#[trace]
fn compute() {
    let cpu_ns = || rocinstr_core::clock::kernel_ns(libc::CLOCK_THREAD_CPUTIME_ID);
    let start = cpu_ns();
    while cpu_ns() - start < 10_000_000 {}
}

/// Confines this thread to its core, and starts another there that never rests.
fn share_core() {
    // SAFETY: a `cpu_set_t` of zeros is empty, and the size is its own.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
    std::thread::spawn(|| spin(u64::MAX));
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("joined") => joined(),
        Some("server") => serve(generate),
        Some("tracing") => {
            tracing_subscriber::registry().with(rocinstr::TracingLayer::new()).init();
            serve(request);
        }
        Some("crowded") => {
            share_core();
            (0..40).for_each(|_| compute());
        }
        Some("sleeping") => {
            for _ in 0..20 {
                poll_device();
                checksum(&[1; 2000]);
            }
        }
        Some("contended") => {
            let log = std::sync::Mutex::new(());
            std::thread::scope(|threads| {
                for _ in 0..4 {
                    threads.spawn(|| {
                        for _ in 0..25 {
                            checksum(&[1; 2000]);
                            append_log(&log);
                        }
                    });
                }
            });
        }
        other => panic!("no program {other:?}"),
    }
}
