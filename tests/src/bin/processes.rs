//! Programs of several processes, and ones that are read while they run. The first argument
//! names the program.

use std::io::{BufRead, stdin};
use std::process::{Command, exit};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::Duration;

use rocinstr::{mark, span};

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "fork_first" => fork_first(),
        "fork_from_thread" => fork_from_thread(),
        "orphan" => orphan(),
        "rank" => rank(),
        "rank_with_children" => rank_with_children(),
        "stuck" => stuck(),
        "busy_ring" => busy_ring(),
        "save" => save(),
        "step" => drop(span!("step")),
        other => panic!("no program {other}"),
    }
}

/// Runs `child` in a forked process, and returns its id.
fn fork(child: impl FnOnce()) -> libc::pid_t {
    // SAFETY: no other thread of these programs holds a lock when one forks.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        child();
        exit(0);
    }
    pid
}

fn wait(child: libc::pid_t) {
    let mut status = 0;
    // SAFETY: `status` is valid for writes.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
}

/// Tells the test that the program is ready, and goes on when the test answers or goes away.
fn pause() {
    println!("ready");
    stdin().lock().lines().next();
}

/// The children record before their parent does, and from another directory.
fn fork_first() {
    std::fs::create_dir("elsewhere").unwrap();
    wait(fork(|| {
        std::env::set_current_dir("elsewhere").unwrap();
        wait(fork(|| drop(span!("grandchild"))));
        drop(span!("child"));
    }));
    drop(span!("parent"));
}

fn fork_from_thread() {
    let _main = span!("parent");
    let forker = std::thread::Builder::new().name("forker".into()).spawn(|| {
        let _span = span!("forking");
        wait(fork(|| drop(span!("child"))));
        wait(fork(|| {}));
    });
    forker.unwrap().join().unwrap();
}

/// The parent dies, and its child lives on.
fn orphan() {
    let _span = span!("parent");
    fork(|| {
        let _span = span!("child");
        pause();
    });
    // SAFETY: it ends the process.
    unsafe { libc::_exit(0) };
}

fn rank() {
    let _span = span!("rank");
}

fn rank_with_children() {
    let _span = span!("rank");
    wait(fork(|| drop(span!("forked"))));
    let spawned = Command::new(std::env::current_exe().unwrap()).arg("step").status();
    assert!(spawned.unwrap().success());
}

fn stuck() {
    (0..1000).for_each(|_| drop(span!("step")));
    let _span = span!("stuck");
    pause();
}

/// Saves many times over, while another thread goes round the ring as fast as it can.
fn busy_ring() {
    static DONE: AtomicBool = AtomicBool::new(false);
    let (lapped, has_lapped) = std::sync::mpsc::channel();
    let busy = std::thread::spawn(move || {
        let mut rounds = 0u64;
        while !DONE.load(Relaxed) {
            let _round = span!("round");
            mark!("count", fields(rounds));
            rounds += 1;
            if rounds == 100_000 {
                lapped.send(()).unwrap();
            }
        }
        rounds
    });
    has_lapped.recv().unwrap();
    for _ in 0..5 {
        println!("{}", rocinstr::save_recent(Duration::MAX).unwrap().display());
    }
    DONE.store(true, Relaxed);
    println!("{}", busy.join().unwrap());
}

/// The saved part starts inside `gap`, however slow the machine is.
fn save() {
    let _all = span!("all");
    (0..50_000).for_each(|_| drop(span!("early")));
    let gap = span!("gap");
    sleep(Duration::from_millis(600));
    let start = std::time::Instant::now();
    drop(gap);
    (0..5_000).for_each(|_| drop(span!("late")));
    match rocinstr::save_recent(start.elapsed() + Duration::from_millis(500)) {
        Ok(folder) => print!("{}", folder.display()),
        Err(error) => print!("{:?}", error.kind()),
    }
    drop(span!("after"));
}
