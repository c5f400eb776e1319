//! Programs that run out of memory: `starved WHEN SPARE_BYTES`. Each prints the count of its spans.
//!
//! The limit is the kernel's, so `malloc` and `mmap` both fail. The programs themselves allocate
//! nothing while it holds.

use std::ffi::c_void;
use std::hint::black_box;
use std::io::Write;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocinstr::span;

static SPANS: AtomicU64 = AtomicU64::new(0);

/// Counts a span, and checks that it leaves `errno` alone.
macro_rules! counted {
    ($($span:tt)*) => {{
        // SAFETY: it fails, and sets `errno`.
        unsafe { libc::close(-1) };
        let span = span!($($span)*);
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::EBADF));
        SPANS.fetch_add(1, Relaxed);
        span
    }};
}

fn limit_address_space(most: u64) {
    let limit = libc::rlimit { rlim_cur: most, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is valid.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

/// Takes all the memory there is, but for `spare` bytes.
fn starve(spare: usize) {
    // The main thread's stack could not grow either, which no recursion survives.
    black_box(&mut [0u8; 1 << 20]);
    // SAFETY: the one block that is freed is ours; the others are never used.
    unsafe {
        let kept: *mut c_void = black_box(libc::malloc(spare));
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: u64 = statm.split(' ').next().unwrap().parse().unwrap();
        drop(statm);
        limit_address_space(pages * libc::sysconf(libc::_SC_PAGESIZE) as u64);
        for size in (8..2048).step_by(16).rev() {
            while !black_box(libc::malloc(size)).is_null() {}
        }
        libc::free(kept);
    }
}

/// Each subset of six spans is a call path.
fn paths() {
    for path in 0..64 {
        let on = |bit: u32| path >> bit & 1 == 1;
        let _a = on(0).then(|| counted!("a"));
        let _b = on(1).then(|| counted!("Generic<T>::b"));
        let _c = on(2).then(|| counted!("c"));
        let _d = on(3).then(|| counted!("d"));
        let _e = on(4).then(|| counted!("e"));
        let _f = on(5).then(|| counted!("f", fields(debug = ?path)));
    }
}

fn names(count: u32) {
    for index in 0..count {
        let mut name = *b"name 000000";
        write!(&mut name[5..], "{index:06}").unwrap();
        drop(counted!(str::from_utf8(&name).unwrap()));
    }
}

/// Through the C library's calls, whose stack is ours to keep.
fn push_and_pop() {
    let calls = rocinstr::__private::c_calls::c_calls();
    let name = |depth: usize| [c"outer", c"not UTF-8: \xff"][depth % 2].as_ptr();
    SPANS.fetch_add(40, Relaxed);
    // SAFETY: the names are C strings, and null pops the innermost.
    unsafe {
        let pushed: [_; 40] = std::array::from_fn(|depth| (calls.push)(name(depth)));
        pushed.iter().rev().for_each(|status| assert_eq!((calls.pop)(std::ptr::null()), *status));
    }
}

fn recurse(depth: u32) {
    let _span = counted!("deep");
    if depth > 0 {
        recurse(depth - 1);
    }
}

/// Its threads start while there is memory, and record after `before` has run.
fn threads(count: usize, before: impl FnOnce(), work: fn()) {
    let (started, go) = (Barrier::new(count + 1), Barrier::new(count + 1));
    std::thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| (started.wait(), go.wait(), work()));
        }
        started.wait();
        before();
        go.wait();
    });
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (when, spare) = (arguments[0].as_str(), arguments[1].parse().unwrap());
    println!("started");
    if when != "start" {
        drop(counted!("first"));
    }
    let work: fn() = match when {
        "start" | "paths" => paths,
        "names" => || names(300),
        "depth" => || recurse(300),
        "pushed" => push_and_pop,
        "threads" => || {},
        "exit-names" => || names(5000),
        "exit-threads" => || threads(100, || {}, paths),
        "exit-depth" => || {
            let deep = std::thread::Builder::new().stack_size(256 << 20);
            deep.spawn(|| recurse(100_000)).unwrap().join().unwrap();
        },
        other => panic!("no scenario {other}"),
    };
    if when.starts_with("exit") {
        work();
        starve(spare);
    } else {
        match when {
            "threads" => threads(4, || starve(spare), paths),
            _ => (starve(spare), work()).1,
        }
        limit_address_space(libc::RLIM_INFINITY);
        work();
    }
    println!("{}", SPANS.load(Relaxed));
}
