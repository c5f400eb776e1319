//! Programs on which counting could hang or abort. Each annotated launch is called `add`.

use std::time::Duration;
use std::{env, thread};

use rocinstr::counters::{Device, Error, Session};
use rocinstr::{kernel, span};
use rocinstr_tests::counting::{Kernels, programs};
use rocinstr_tests::out;

use crate::Gpu;

fn add(gpu: &Gpu) {
    kernel!("add", gpu.add(64));
}

/// The first counted launch comes behind others, on both streams.
pub fn in_flight(gpu: &Gpu, syncs_first: bool) {
    for _ in 0..20 {
        gpu.add(1);
        gpu.multiply_add(1);
    }
    if syncs_first {
        gpu.sync();
    }
    add(gpu);
}

/// The second stream has a long copy ahead of its kernel while counted launches come and go.
pub fn behind_copy(gpu: &Gpu) {
    const BYTES: usize = 32 << 20;
    const HOST_TO_DEVICE: usize = 1;
    let device = out(|it| gpu.call("hipMalloc", &[it, BYTES]));
    let pinned = out(|it| gpu.call("hipHostMalloc", &[it, BYTES, 0]));
    add(gpu);
    for _ in 0..3 {
        gpu.sync();
        gpu.call("hipMemcpyAsync", &[device, pinned, BYTES, HOST_TO_DEVICE, gpu.streams[1].0]);
        add(gpu);
        gpu.multiply_add(8);
        gpu.hip.sync(gpu.streams[0]).unwrap();
    }
}

/// Threads that each count on their own stream, and sync now and then.
pub fn crowd(gpu: &Gpu) {
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let own = Gpu::new(0);
                for launch in 0..25 {
                    add(&own);
                    gpu.multiply_add(8);
                    if launch % 7 == 0 {
                        own.sync();
                    }
                }
                own.sync();
            });
        }
    });
}

/// No counters are asked for until the device is busy.
pub fn late_session(gpu: &Gpu) {
    for round in 0..10 {
        (0..5).for_each(|_| (gpu.add(1), gpu.multiply_add(round + 1)).0);
        let counted = programs::measure(&mut programs::session("waves"), || add(gpu));
        println!("{}", counted[0].value("waves").unwrap());
    }
}

/// Pairs of kernels that must run at the same time, as a collective's do, between counted ones.
pub fn peers(gpu: &Gpu) {
    for round in 1..=4 {
        add(gpu);
        let _span = span!("peers");
        gpu.await_peer(0, round);
        gpu.release_peer(1, round);
    }
}

/// A counted launch comes between the two, on the stream of the second.
pub fn between_peers(gpu: &Gpu) {
    gpu.await_peer(1, 1);
    add(gpu);
    gpu.release_peer(0, 1);
    gpu.sync();
    add(gpu);
}

/// The kernel that waits is itself counted.
pub fn counted_peer(gpu: &Gpu) {
    kernel!("await", gpu.await_peer(1, 1));
    gpu.release_peer(0, 1);
    gpu.sync();
    add(gpu);
}

/// Leaves with counted launches queued behind a kernel that outlasts our patience.
pub fn exit_in_flight(gpu: &Gpu) -> ! {
    add(gpu);
    gpu.sync();
    gpu.spin(Duration::from_secs(1));
    (0..3).for_each(|_| add(gpu));
    std::process::exit(0)
}

/// Counts each list that the arguments give, and then random lists of all that is listed.
pub fn lists(gpu: &Gpu) {
    let device = Device::open(0).unwrap();
    let names: Vec<_> = device.counters().into_iter().map(|counter| counter.name).collect();
    let rounds: usize = env::var("FUZZ_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(12);
    let mut draw = |round: usize| {
        // Neighbours are of one block, and so compete for its slots.
        let (start, reach) = (random.usize(..names.len()), [20, 80, names.len()][round % 3]);
        let name = |_| &*names[(start + random.usize(..reach)) % names.len()];
        (0..2 + round % 19).map(name).collect::<Vec<_>>().join(" ")
    };
    for list in env::args().skip(3).chain((0..rounds).map(&mut draw)) {
        match Session::new(device, &list) {
            Ok(mut session) => {
                let counted = programs::measure(&mut session, || gpu.add(10));
                assert!(!counted[0].readings.is_empty(), "{list}");
                println!("{} of {}", counted[0].readings.len(), session.counters().count());
            }
            Err(Error::BadRequest(reason)) => println!("refused: {reason}"),
            Err(other) => panic!("{list}: {other}"),
        }
    }
}
