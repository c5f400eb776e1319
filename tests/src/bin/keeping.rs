//! Programs that put their recording at risk. The first argument chooses one.

use std::os::unix::process::CommandExt;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use rocinstr::{span, trace};
use rocinstr_core::recorder::{guard, unobserved};
use rocinstr_tests::refuse_call;

#[trace]
fn step() {}

fn steps(count: usize) {
    (0..count).for_each(|_| step());
}

/// 30,000 finished spans, and one open in `main`, in a parked thread and in a running one.
#[trace]
fn end_by(how: &str) {
    static OPEN: Barrier = Barrier::new(3);
    for (name, work) in [("parked", thread::park as fn()), ("running", || drop(span!("spin")))] {
        thread::spawn(move || {
            let _open = span!(name);
            OPEN.wait();
            loop {
                work();
                thread::sleep(Duration::from_micros(10));
            }
        });
    }
    OPEN.wait();
    steps(30_000);
    // SAFETY: ending the process is the point.
    unsafe {
        match how {
            "exit" => std::process::exit(3),
            "abort" => std::process::abort(),
            "segv" => std::ptr::without_provenance_mut::<u64>(8).write_volatile(1),
            signal => _ = libc::raise(signal.parse().unwrap()),
        }
    }
}

/// Keeps the count of its finished spans in a mapped file, until it is killed.
/// With `is_hot`, it has only one call path, so that mode `light` samples it.
fn until_killed(is_hot: bool) {
    let file = std::fs::File::create_new("finished").unwrap();
    file.set_len(8).unwrap();
    let (access, descriptor) =
        (libc::PROT_READ | libc::PROT_WRITE, std::os::fd::AsRawFd::as_raw_fd(&file));
    // SAFETY: the file holds one zeroed word, and stays mapped.
    let finished = unsafe {
        &*libc::mmap(std::ptr::null_mut(), 8, access, libc::MAP_SHARED, descriptor, 0)
            .cast::<AtomicU64>()
    };
    for count in 1u64.. {
        let _outer = (!is_hot).then(|| span!(format!("name {}", count / 64)));
        step();
        finished.store(count, Relaxed);
        if count == if is_hot { 400_000 } else { 1 } {
            println!("started");
        }
    }
}

fn threads(count: usize, at_once: usize) {
    let all_open = Barrier::new(at_once);
    for _ in 0..count / at_once {
        thread::scope(|scope| {
            for _ in 0..at_once {
                let work = || {
                    let _span = span!("thread");
                    all_open.wait();
                    step();
                };
                thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, work).unwrap();
            }
        });
    }
}

/// Forks 12 children while other threads record, start and end.
#[trace]
fn fork() {
    static DONE: AtomicBool = AtomicBool::new(false);
    let churn = thread::spawn(|| {
        while !DONE.load(Relaxed) {
            thread::spawn(|| (0..100).for_each(|_| drop(span!("churn")))).join().unwrap();
        }
    });
    for child in 0..12 {
        steps(100);
        let inherited = span!("across the fork");
        // SAFETY: the child only records, then ends.
        let pid = unsafe { libc::fork() };
        drop(inherited);
        if pid == 0 {
            (0..5000).for_each(|_| drop(span!("in the child")));
            match child % 3 {
                0 => std::process::exit(0),
                1 => panic!("{}", std::process::Command::new("true").exec()),
                // SAFETY: it takes a plain status.
                _ => unsafe { libc::_exit(0) },
            }
        }
        let mut status = -1;
        // SAFETY: `status` is valid for writes.
        unsafe { libc::waitpid(pid, &mut status, 0) };
        assert_eq!(status, 0);
    }
    DONE.store(true, Relaxed);
    churn.join().unwrap();
}

fn close_all() {
    // SAFETY: nothing in this program uses a descriptor above 2.
    (3..1024).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
}

/// Each needs room in the journal for its name and its call path.
fn new_jobs(count: usize) {
    for job in 0..count {
        let _job = span!(format!("job {job}"));
        step();
    }
}

/// Closes every descriptor and leaves its directory, as daemons do. Then it has a file of its own
/// under each number that the journal has had.
fn close_descriptors() {
    step();
    let own = std::fs::File::create("own").unwrap();
    let own = std::os::fd::IntoRawFd::into_raw_fd(own);
    // SAFETY: nothing else in this program uses a descriptor above 2.
    (3..1000).for_each(|descriptor| _ = unsafe { libc::dup2(own, descriptor) });
    std::env::set_current_dir("/").unwrap();
    new_jobs(500);
    steps(49_459);
    // SAFETY: as above, and the text is that long.
    assert!((3..1000).all(|it| unsafe { libc::write(it, b"m".as_ptr().cast(), 1) } == 1));
    close_all();
    threads(40, 40);
    steps(50_000);
}

/// Closes every descriptor over and over, while other threads record.
fn close_descriptors_meanwhile() {
    step();
    thread::scope(|scope| {
        let workers = [(); 2].map(|()| scope.spawn(|| (steps(150_000), new_jobs(2000))));
        while !workers.iter().all(|worker| worker.is_finished()) {
            close_all();
            let own = std::fs::File::options().create(true).append(true).open("own").unwrap();
            // The recorder may have had the lowest number for a moment.
            std::mem::forget(own);
            thread::sleep(Duration::from_micros(200));
        }
    });
}

/// Sets a limit on file size once the journal has begun.
fn limit_later(bytes: u64) {
    steps(50_000);
    // SAFETY: the limit is valid for reads.
    unsafe {
        libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: bytes, rlim_max: bytes })
    };
    steps(249_500);
    if bytes > 1 << 19 { new_jobs(500) } else { steps(500) }
}

/// On NFS, asking for a file's attributes waits until all of its pages are on the server.
fn without_waiting_for_attributes() {
    step();
    for call in [libc::SYS_fstat, libc::SYS_newfstatat] {
        refuse_call(call, 0, libc::EIO).unwrap();
    }
    refuse_call(libc::SYS_statx, libc::AT_STATX_DONT_SYNC as u32, libc::EIO).unwrap();
    new_jobs(500);
    steps(99_499);
}

/// Closes the standard streams before the first span, and then prints.
fn close_streams() {
    // SAFETY: the standard library takes a closed stream for one that discards.
    (0..3).for_each(|descriptor| _ = unsafe { libc::close(descriptor) });
    step();
    for _ in 0..1000 {
        println!("to nobody");
        eprintln!("to nobody");
    }
    step();
}

fn keeps_errno() {
    for _ in 0..100_000 {
        std::fs::File::open("/no/such/file").unwrap_err();
        step();
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
    }
}

/// Prints the nanoseconds just inside and just outside each span.
fn naps() {
    for milliseconds in [1, 3, 40, 300] {
        let outside = Instant::now();
        let span = span!("nap");
        let inside = Instant::now();
        thread::sleep(Duration::from_millis(milliseconds));
        let least = inside.elapsed();
        drop(span);
        println!("{}..{}", least.as_nanos(), outside.elapsed().as_nanos());
    }
}

fn set_from_code() {
    println!("{}", rocinstr::set("mode", "sumary").unwrap_err());
    rocinstr::set(" Mode", "Summary").unwrap();
    step();
    println!("{}", rocinstr::set("ROCINSTR_FILTER", "step").unwrap_err());
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |at: usize| arguments[at].parse().unwrap();
    match arguments[0].as_str() {
        "steps" => steps(number(1)),
        "end" => end_by(&arguments[1]),
        "until-killed" => until_killed(arguments[1] == "light"),
        "threads" => threads(number(1), number(2)),
        "fork" => fork(),
        "close-descriptors" => close_descriptors(),
        "close-descriptors-meanwhile" => close_descriptors_meanwhile(),
        "limit-later" => limit_later(number(1) as u64),
        "no-attributes" => without_waiting_for_attributes(),
        "wait" => {
            step();
            close_all();
            println!("started");
            std::io::stdin().lines().next();
        }
        "close-streams" => close_streams(),
        "errno" => keeps_errno(),
        "naps" => naps(),
        "set" => set_from_code(),
        "delete-folder" => {
            steps(50_000);
            std::fs::remove_dir_all("rocinstr-out").unwrap();
            steps(50_000);
        }
        "names" => {
            for name in &arguments[1..] {
                let _span = span!(name, fields(text = name.as_str()));
            }
        }
        "large" => {
            let text = "x".repeat(1000);
            (0..40_000).for_each(|_| drop(span!("large", fields(text = text.as_str()))));
        }
        "many-names" => (0..70_000).for_each(|index| drop(span!(index.to_string()))),
        "default-signals" => {
            // As in a C program, and in Rust ones that are meant for pipelines.
            // SAFETY: the default action needs no handler.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            step();
        }
        "panic-in-callbacks" => {
            extern "C" fn callback() {
                guard(|| unobserved(|| panic!("a fault of rocinstr's")));
            }
            callback();
            rocinstr::set("mode", "ring").unwrap();
            step();
            callback();
            step();
        }
        "nothing" => {}
        other => panic!("no scenario {other}"),
    }
    println!("ran on");
}
