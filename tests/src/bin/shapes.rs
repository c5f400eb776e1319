//! Programs whose call stacks are not what they seem. The argument chooses one.

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{self, Waker};
use std::thread::sleep;
use std::time::Duration;

use corosensei::{Coroutine, Yielder};
use rayon::prelude::*;
use rocinstr::{Context, ParallelContext, span, trace};

fn wait_for(flag: &AtomicBool) {
    while !flag.load(SeqCst) {
        sleep(Duration::from_micros(200));
    }
}

static HALF_TAKEN: AtomicBool = AtomicBool::new(false);
static OTHER_DONE: AtomicBool = AtomicBool::new(false);

/// Half of it goes to the pool's second thread, so the first waits and takes the other job.
#[trace]
fn interrupted() {
    let first = || wait_for(&HALF_TAKEN);
    let second = || {
        HALF_TAKEN.store(true, SeqCst);
        wait_for(&OTHER_DONE)
    };
    rayon::join(first, second);
    afterwards();
}

#[trace]
fn afterwards() {}

#[trace]
fn other() {
    sleep(Duration::from_millis(20))
}

#[trace]
fn steal(is_carried: bool) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let context = Context::current();
    pool.in_place_scope(|scope| {
        scope.spawn(|_| if is_carried { context.run(interrupted) } else { interrupted() });
        wait_for(&HALF_TAKEN);
        scope.spawn(|_| {
            let job = || {
                sleep(Duration::from_millis(20));
                (0..3).for_each(|_| other());
            };
            if is_carried {
                context.run(job)
            } else {
                job()
            }
            OTHER_DONE.store(true, SeqCst);
        });
    });
}

#[trace]
fn piece(number: u64) -> u64 {
    sleep(Duration::from_micros(200));
    number
}

#[trace]
fn summed() -> u64 {
    (0..8).into_par_iter().in_context().map(piece).sum()
}

#[trace]
fn zipped() -> Vec<u64> {
    let numbers = || (0..8_u32).into_par_iter().in_context();
    numbers().zip(numbers()).enumerate().map(|(_, (a, b))| piece((a + b).into())).collect()
}

#[trace]
fn iterators() {
    (0..32).into_par_iter().in_context().for_each(|number| match number % 2 {
        0 => assert_eq!(summed(), 28),
        _ => assert_eq!(zipped(), [0, 2, 4, 6, 8, 10, 12, 14]),
    });
}

#[trace]
fn yielding(yielder: &Yielder<(), ()>) {
    yielder.suspend(());
}

fn coroutines() {
    let mut first = Coroutine::new(|yielder, ()| yielding(yielder));
    let mut second = Coroutine::new(|_: &Yielder<(), ()>, ()| afterwards());
    first.resume(());
    second.resume(());
    first.resume(());
}

async fn holding() {
    let _span = span!("held");
    tokio::task::yield_now().await;
}

#[trace]
async fn traced_holding() {
    holding().await
}

#[trace]
async fn bystander() {}

/// Polls `first`, then `second`, and so on until both have ended.
fn interleave(first: impl Future<Output = ()>, second: impl Future<Output = ()>) {
    let (first, second) = (pin!(first), pin!(second));
    let mut tasks: Vec<Pin<&mut dyn Future<Output = ()>>> = vec![first, second];
    while !black_box(&tasks).is_empty() {
        let mut context = task::Context::from_waker(Waker::noop());
        tasks.retain_mut(|task| task.as_mut().poll(&mut context).is_pending());
        sleep(Duration::from_millis(1));
    }
}

/// Uses of guards, futures and other stacks in which every callee is a true one.
#[trace]
fn innocent() {
    let mut phase = span!("first");
    sleep(Duration::from_millis(50));
    interleave(bystander(), bystander());
    drop(std::mem::replace(&mut phase, span!("second")));
    Coroutine::new(|_: &Yielder<(), ()>, ()| other()).resume(());
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "stolen" => steal(false),
        "carried" => steal(true),
        "iterators" => iterators(),
        "coroutines" => coroutines(),
        "held_in_traced" => interleave(traced_holding(), async {}),
        "held_over_task" => interleave(holding(), bystander()),
        "held_by_two" => interleave(holding(), holding()),
        "innocent" => innocent(),
        other => panic!("no program {other}"),
    }
}
