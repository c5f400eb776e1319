//! Programs in which a thread with no span, named `engine`, launches kernels of a millisecond.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, io, process, thread};

use rocinstr::device::{Device, Operation};
use rocinstr::{Context, span};
use rocinstr_tests::{await_sleep, own_tid};

fn launch() {
    let launch =
        Device::new("Acme", 0, "Rocket").queue("main").launch(Operation::kernel("gradient"));
    let start = Instant::now();
    thread::sleep(Duration::from_millis(1));
    launch.finish(start, start + Duration::from_millis(1));
}

fn start_engine(work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name("engine".into()).spawn(work).unwrap()
}

/// Waits while the engine launches three kernels.
fn delegate() {
    let caller = own_tid();
    let work = move || {
        await_sleep(caller);
        (0..3).for_each(|_| launch());
    };
    start_engine(work).join().unwrap();
}

/// Leaves a thread asleep in a span for good.
fn idle_in_span(wait: impl FnOnce() + Send + 'static) {
    let (tell, tid) = mpsc::channel();
    thread::spawn(move || {
        let _span = span!("idle");
        tell.send(own_tid()).unwrap();
        wait();
    });
    await_sleep(tid.recv().unwrap());
}

fn park() {
    loop {
        thread::park();
    }
}

/// One engine serves two spans in turn.
fn training() {
    let ((ask, requests), (answer, answers)) = (mpsc::channel(), mpsc::channel());
    start_engine(move || {
        for count in requests {
            await_sleep(process::id());
            (0..count).for_each(|_| launch());
            answer.send(()).unwrap();
        }
    });
    for _ in 0..5 {
        let _step = span!("step");
        launch();
        for (name, count) in [("backward", 3), ("penalty", 1)] {
            let _span = span!(name);
            ask.send(count).unwrap();
            answers.recv().unwrap();
        }
    }
}

fn nested(depth: usize) {
    let _span = span!(format!("level {depth}"));
    if depth == 100 { delegate() } else { nested(depth + 1) }
}

fn main() {
    let scenario = env::args().nth(1).unwrap();
    match &*scenario {
        "training" => return training(),
        "serving" => {
            training();
            println!("trained");
            return drop(io::stdin().read(&mut [0]));
        }
        "deep" => return nested(0),
        "from_main" => {
            idle_in_span(park);
            return launch();
        }
        "two_waiters" => idle_in_span(park),
        "server" => {
            let (mut input, open) = io::pipe().unwrap();
            idle_in_span(move || drop((input.read(&mut [0]), open)));
            idle_in_span(|| thread::sleep(Duration::from_secs(1000)));
        }
        _ => {}
    }
    let span = span!("backward");
    match &*scenario {
        "busy" => {
            static IS_DONE: AtomicBool = AtomicBool::new(false);
            start_engine(|| {
                (0..3).for_each(|_| launch());
                IS_DONE.store(true, Relaxed);
            });
            while !IS_DONE.load(Relaxed) {
                thread::yield_now();
            }
        }
        "in_context" => {
            let context = Context::current();
            drop(span);
            context.run(delegate);
        }
        _ => delegate(),
    }
}
