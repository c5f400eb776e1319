//! Reports work of known lengths on the GPU of a made-up vendor.

use std::thread;
use std::time::{Duration, Instant};

use rocinstr::device::{Device, Operation};
use rocinstr::span;

fn main() {
    let gpu = || Device::new("Acme", 0, "Rocket 9");
    let run = |name: &str, queue: &str, operation, length| {
        let _span = span!(name);
        let launch = gpu().queue(queue).launch(operation).shape([4, 1, 1], [32, 1, 1]).bytes(4096);
        let start = Instant::now();
        move || {
            thread::sleep(length);
            launch.finish(start, start + length);
        }
    };
    let blur = run("filter", "compute", Operation::kernel("blur"), Duration::from_millis(30));
    let upload = run("load", "transfer", Operation::copy("upload"), Duration::from_millis(20));
    thread::spawn(blur).join().unwrap();
    upload();
    drop(gpu().queue("compute").launch(Operation::kernel("abandoned")));
    if std::env::args().any(|argument| argument == "many_queues") {
        for request in 0..3000 {
            run("request", &format!("request {request}"), Operation::fill("clear"), Duration::ZERO)(
            );
        }
    }
}
