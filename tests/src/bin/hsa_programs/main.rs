//! Programs that use HSA directly, to reach what HIP does not do on demand.

mod callbacks;
mod newer;
mod runtime;

use std::sync::OnceLock;
use std::{env, process, thread};

use rocinstr::{kernel, span};
use runtime::{Hsa, ask, barrier, call, make, signal, wait};

/// One doorbell for kernels and barriers, the first of which holds the rest back.
fn batch(hsa: &Hsa) {
    let (gate, halfway) = (signal(1), signal(1));
    let packets = [
        barrier(gate, 0),
        hsa.spin(100, 0),
        hsa.spin(200, 0),
        barrier(0, halfway),
        hsa.spin(300, 0),
    ];
    kernel!("batch", hsa.submit(&packets));
    kernel!("open", ask("hsa_signal_store_screlease", &[gate, 0]));
    wait(halfway);
}

/// One thread's doorbell also sends the packet that another has written.
fn rung_by_another(hsa: &Hsa) {
    thread::scope(|scope| {
        scope.spawn(|| kernel!("writer", hsa.write(&[hsa.spin(100, 0)])));
    });
    kernel!("ringer", hsa.submit(&[hsa.spin(200, 0)]));
}

/// Far more packets than the queue holds, from threads whose kernels each last their number.
fn flood(hsa: &Hsa) {
    hsa.submit(&[hsa.spin(200_000, 0)]);
    thread::scope(|scope| {
        for number in 1..=4 {
            scope.spawn(move || {
                let _span = span!(number.to_string());
                (0..500).for_each(|_| hsa.submit(&[hsa.spin(number, 0), barrier(0, 0)]));
            });
        }
    });
}

/// Fills the queue that was asked for behind a gate, with kernels that each become two packets.
fn gated(hsa: &Hsa) {
    let (gate, done) = (signal(1), signal(63));
    hsa.submit(&[barrier(gate, 0)]);
    kernel!("gated", (0..63).for_each(|_| hsa.submit(&[hsa.spin(10, done)])));
    ask("hsa_signal_store_screlease", &[gate, 0]);
    wait(done);
}

/// Several times over, fills all that the queue says it holds behind a gate, which comes after
/// more kernels than the device's ring has room for.
fn gated_to_the_brim(hsa: &Hsa) {
    let size = hsa.size();
    for before in [0, size / 2, size - 1] {
        let (gate, done) = (signal(1), signal(before + size - 1));
        let _span = span!("gated");
        hsa.submit(&[hsa.spin(5000, 0)]);
        (0..before).for_each(|_| hsa.submit(&[hsa.spin(10, done)]));
        hsa.submit(&[barrier(gate, 0)]);
        (1..size).for_each(|_| hsa.submit(&[hsa.spin(10, done)]));
        ask("hsa_signal_store_screlease", &[gate, 0]);
        wait(done);
    }
    println!("{size}");
}

/// A queue with 63 kernels behind a gate that never opens, each of which becomes two packets.
fn stuck_queue(hsa: &Hsa) -> usize {
    let (hsa, done) = (hsa.on(make("hsa_queue_create", &[hsa.gpu, 64, 0, 0, 0, 0, 0])), signal(99));
    hsa.submit(&[barrier(signal(1), 0)]);
    (0..63).for_each(|_| hsa.submit(&[hsa.spin(10, done)]));
    hsa.queue
}

/// Destroys one such queue, and exits with another.
fn abandon(hsa: &Hsa) {
    call("hsa_queue_destroy", &[stuck_queue(hsa)]);
    stuck_queue(hsa);
    process::exit(0);
}

/// Two users of the GPU's one cooperative queue, and a third after both have let it go.
fn cooperative(hsa: &Hsa) {
    let acquire = || hsa.on(make("hsa_queue_create", &[hsa.gpu, 64, 2, 0, 0, 0, 0]));
    let launch_and_release = |user: Hsa, microseconds| {
        kernel!("cooperative", user.submit(&[user.spin(microseconds, 0)]));
        user.sync();
        call("hsa_queue_destroy", &[user.queue]);
    };
    let (first, second) = (acquire(), acquire());
    assert_eq!(first.queue, second.queue);
    launch_and_release(first, 100);
    launch_and_release(second, 200);
    launch_and_release(acquire(), 300);
}

/// An exit handler that runs after rocinstr's gives the cooperative queue back, as HIP's does.
fn cooperative_until_exit() {
    static HELD: OnceLock<Hsa> = OnceLock::new();
    extern "C" fn late() {
        HELD.get().unwrap().clone().stop();
        println!("stopped");
    }
    // The runtime's own destructors must come later still, so it is loaded first.
    ask("hsa_status_string", &[0, 0]);
    // SAFETY: the handler is a plain function.
    unsafe { libc::atexit(late) };
    let hsa = Hsa::start();
    call("hsa_queue_destroy", &[hsa.queue]);
    let hsa = HELD.get_or_init(|| hsa.on(make("hsa_queue_create", &[hsa.gpu, 64, 2, 0, 0, 0, 0])));
    one(hsa);
}

/// As a service that makes a queue and loads its code for each request.
fn requests(_: &Hsa) {
    for _ in 0..20 {
        let hsa = Hsa::start();
        kernel!("request", hsa.submit(&[hsa.spin(10, 0)]));
        hsa.stop();
    }
}

/// Reuses one signal as soon as it fires, and reads the kernel's time from it.
fn own_signal(hsa: &Hsa) {
    let done = signal(0);
    call("hsa_amd_profiling_set_profiler_enabled", &[hsa.queue, 0]);
    for microseconds in 1..=200 {
        ask("hsa_signal_silent_store_relaxed", &[done, 1]);
        kernel!("own", hsa.submit(&[hsa.spin(microseconds, done)]));
        wait(done);
        let mut times = [0u64; 2];
        call("hsa_amd_profiling_get_dispatch_time", &[hsa.gpu, done, &raw mut times as usize]);
        assert!((times[1] - times[0]).abs_diff(microseconds * 1000) < 100, "{times:?}");
    }
    call("hsa_signal_destroy", &[done]);
}

fn shared_signal(hsa: &Hsa) {
    let done = signal(3);
    let _span = span!("shared");
    hsa.submit(&[1000, 2000, 3000].map(|microseconds| hsa.spin(microseconds, done)));
    wait(done);
}

/// To the device and back, the second copy waiting for the first. Then two on one signal.
fn copies(hsa: &Hsa) {
    const BYTES: usize = 5_000_000;
    let [sent, device, back] = [hsa.cpu, hsa.gpu, hsa.cpu].map(|agent| hsa.allocate(agent, BYTES));
    // SAFETY: the allocations are host memory of that size.
    let bytes = |address| unsafe { std::slice::from_raw_parts_mut(address as *mut u8, BYTES) };
    bytes(sent).fill(7);
    call("hsa_amd_profiling_async_copy_enable", &[0]);
    let send = |size, done| {
        call("hsa_amd_memory_async_copy", &[device, hsa.gpu, sent, hsa.cpu, size, 0, 0, done])
    };
    let (there, here, shared) = (signal(1), signal(1), signal(2));
    let _span = span!("copies");
    send(0, there);
    send(BYTES, there);
    call(
        "hsa_amd_memory_async_copy",
        &[back, hsa.cpu, device, hsa.gpu, BYTES, 1, &raw const there as usize, here],
    );
    wait(here);
    call("hsa_signal_destroy", &[here]);
    assert!(bytes(back) == bytes(sent));
    send(64, shared);
    wait_below(shared, 2);
    send(128, shared);
    wait(shared);
}

fn wait_below(signal: usize, value: usize) {
    while ask("hsa_signal_load_scacquire", &[signal]) >= value {
        thread::yield_now();
    }
}

fn one(hsa: &Hsa) {
    let done = signal(1);
    kernel!("one", hsa.submit(&[hsa.spin(5000, 0), hsa.spin(5000, done)]));
    wait(done);
}

/// Runs before rocinstr's own constructor, as that of a library which the program links would.
#[used]
// SAFETY: the section holds pointers to functions that the loader calls once.
#[unsafe(link_section = ".init_array.00200")]
static EARLY: extern "C" fn() = {
    extern "C" fn early() {
        if env::var_os("START_EARLY").is_some() {
            call("hsa_init", &[]);
        }
    }
    early
};

fn main() {
    if let Ok(tool) = env::var("LATER_TOOL") {
        // SAFETY: there is no other thread yet.
        unsafe { env::set_var("HSA_TOOLS_LIB", env::var("HSA_TOOLS_LIB").unwrap() + " " + &tool) };
    }
    for scenario in env::args().skip(1) {
        let scenario = match scenario.as_str() {
            "batch" => batch,
            "rung_by_another" => rung_by_another,
            "flood" => flood,
            "gated" => gated,
            "gated_to_the_brim" => gated_to_the_brim,
            "abandon" => abandon,
            "cooperative" => cooperative,
            "authors" => newer::authors,
            "shapes" => newer::shapes,
            "described" => newer::described,
            "counted" => newer::counted,
            "unseen" => newer::unseen,
            "clusters" => newer::clusters,
            "batch_copies" => newer::batch_copies,
            "copy_beside_a_kernel" => newer::copy_beside_a_kernel,
            "copy_behind_a_kernel" => newer::copy_behind_a_kernel,
            "exit" => |hsa: &Hsa| {
                one(hsa);
                process::exit(0)
            },
            "requests" => requests,
            "own_signal" => own_signal,
            "shared_signal" => shared_signal,
            "copies" => copies,
            "one" => one,
            "cooperative_until_exit" => return cooperative_until_exit(),
            "callbacks" => return callbacks::run(),
            other => panic!("no scenario is named {other}"),
        };
        let hsa = Hsa::start();
        scenario(&hsa);
        hsa.stop();
    }
}
