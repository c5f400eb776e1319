//! A program that hangs in threads and in tasks, and then ends as its first argument says.

use std::io::Read;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use rocinstr::trace;

#[trace]
fn setup() {
    thread::sleep(Duration::from_millis(50));
}

#[trace]
fn idle(parked: &Barrier) {
    parked.wait();
    loop {
        thread::park();
    }
}

#[trace]
async fn reply() {
    std::future::pending().await
}

#[trace]
async fn request() {
    reply().await
}

/// Says that it is there, and waits for the end of its input.
#[trace]
fn wait(how: &str) {
    println!("{}", std::process::id());
    _ = std::io::stdin().read(&mut [0]);
    match how {
        "abort" => std::process::abort(),
        "exit" => std::process::exit(0),
        "panic" => panic!("as asked"),
        _ => {}
    }
}

#[trace]
fn work(how: &str) {
    static PARKED: Barrier = Barrier::new(3);
    setup();
    for name in ["first", "second"] {
        thread::Builder::new().name(name.into()).spawn(|| idle(&PARKED)).unwrap();
    }
    PARKED.wait();
    let mut task = pin!(request());
    assert!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    wait(how);
}

fn main() {
    let how = std::env::args().nth(1).unwrap();
    if how != "parent" {
        return work(&how);
    }
    // It outlives a child that someone kills.
    setup();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.arg("return").stdin(Stdio::inherit()).status().unwrap();
    thread::sleep(Duration::from_secs(2));
}
