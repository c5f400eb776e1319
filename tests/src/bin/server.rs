//! A server that takes its orders on standard input, a line each, and answers each with a line.

use std::time::{Duration, Instant};

use rocinstr::device::{Device, Operation};
use rocinstr::{span, trace};
use tracing_subscriber::prelude::*;

/// A request, whose kernel takes 2 ms on a device that is not there.
fn request() {
    let _request = span!("request");
    drop(span!("parse"));
    let launch = Device::new("acme", 0, "test").queue("main").launch(Operation::kernel("gemm"));
    let start = Instant::now();
    std::thread::sleep(Duration::from_micros(200));
    launch.finish(start, start + Duration::from_millis(2));
}

/// A span of `tracing` with two short slices, 30 ms apart.
fn slow_reply() {
    let span = tracing::info_span!("reply");
    span.in_scope(|| {});
    std::thread::sleep(Duration::from_millis(30));
    span.in_scope(|| {});
}

#[trace(name = "hot")]
fn hot(inside: impl FnOnce()) {
    inside();
}

#[trace(name = "outer")]
fn nested() {
    (0..2).for_each(|_| drop(span!("inner")));
}

fn main() {
    tracing_subscriber::registry().with(rocinstr::TracingLayer::new()).init();
    let _serve = span!("serve");
    for line in std::io::stdin().lines().map(Result::unwrap) {
        let (order, rest) = line.split_once(' ').unwrap_or((&line, ""));
        let times = || 0..rest.parse::<u64>().unwrap();
        match order {
            "requests" => times().for_each(|_| request()),
            "hot" => times().for_each(|_| hot(|| {})),
            "stall" => hot(|| std::thread::sleep(Duration::from_millis(times().end))),
            "inside" => hot(|| rocinstr::set("mode", rest).unwrap()),
            "nested" => times().for_each(|_| nested()),
            "names" => times().for_each(|number| drop(span!(&format!("name {number}")))),
            "name" => drop(span!(&serde_json::from_str::<String>(rest).unwrap())),
            "reply" => slow_reply(),
            "mode" => {
                if let Err(error) = rocinstr::set("mode", rest) {
                    println!("{error}");
                    continue;
                }
            }
            "fork" => rocinstr_tests::in_child(|| drop(span!("child"))),
            _ => panic!("{line}"),
        }
        println!("done");
    }
}
