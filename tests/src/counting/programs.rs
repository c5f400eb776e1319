//! What the scenarios do. The first argument names one, and the second gives the wave's size.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io, thread};

use rocinstr::counters::{Device, Error, Session};
use rocinstr::tune::{Benchmark, Event, Failure, Purpose, Tuner};
use rocinstr::{profile_kernel, trace};
use rocinstr_core::reader::Run;
use rocinstr_core::recorder;

use super::{BLOCK, Kernels, MOST_BLOCKS};

const PATIENCE: Duration = Duration::from_secs(60);

#[profile_kernel(name = "counted_add", counters("waves"))]
fn counted_add(gpu: &impl Kernels, blocks: u32) {
    gpu.add(blocks);
}

#[profile_kernel(name = "plain_add")]
fn plain_add(gpu: &impl Kernels) {
    gpu.add(64);
}

#[profile_kernel(name = "plain_multiply_add")]
fn plain_multiply_add(gpu: &impl Kernels) {
    gpu.multiply_add(32);
}

#[trace(name = "unannotated")]
fn unannotated(gpu: &impl Kernels) {
    gpu.multiply_add(8);
}

/// Runs the scenario that the arguments name.
pub fn run(gpu: &impl Kernels) {
    let arguments: Vec<_> = env::args().collect();
    let waves_per_block = f64::from(BLOCK) / arguments[2].parse::<f64>().unwrap();
    match arguments[1].as_str() {
        "sample" => {
            for _ in 0..20 {
                counted_add(gpu, 64);
                unannotated(gpu);
            }
            (0..3).for_each(|_| counted_add(gpu, 16));
        }
        "alternate" => (0..100).for_each(|_| {
            plain_add(gpu);
            plain_multiply_add(gpu);
        }),
        "unannotated" => unannotated(gpu),
        "killed" => {
            (0..3).for_each(|_| counted_add(gpu, 64));
            let process = || Run::open(recorder::run_dir()?).ok()?.processes().next()?.ok();
            let is_written = |_| process().is_some_and(|process| process.counted().count() == 3);
            (0..600).map(|_| thread::sleep(Duration::from_millis(50))).any(is_written);
            // SAFETY: no preconditions.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        "growing_then_exit" => {
            (1..=50).for_each(|blocks| counted_add(gpu, blocks));
            gpu.sync();
            std::process::exit(0);
        }
        "threads" => threads(gpu),
        "session" => {
            fetches_by_dispatch(gpu, waves_per_block);
            measures_every_pass_of_every_kernel(gpu, waves_per_block);
        }
        "tune" => tune(gpu),
        other => panic!("no scenario {other}"),
    }
    gpu.sync();
}

fn threads(gpu: &impl Kernels) {
    let done = AtomicBool::new(false);
    let noise = || {
        let launches = (1..2000).take_while(|_| !done.load(Relaxed)).inspect(|_| unannotated(gpu));
        launches.inspect(|_| thread::sleep(Duration::from_micros(200))).count()
    };
    thread::scope(|scope| {
        let noise = [scope.spawn(noise), scope.spawn(noise)];
        for _ in 0..10 {
            counted_add(gpu, 64);
            thread::sleep(Duration::from_millis(2));
        }
        done.store(true, Relaxed);
        println!("{}", noise.map(|thread| thread.join().unwrap()).iter().sum::<usize>());
    });
}

/// A session on the first device.
pub fn session(counters: &str) -> Session {
    Session::new(Device::open(0).unwrap(), counters).unwrap()
}

/// The counters of what `launch` launches.
pub fn measure(
    session: &mut Session,
    mut launch: impl FnMut(),
) -> Vec<rocinstr::counters::Counted> {
    let launch = || {
        launch();
        Ok::<_, Error>(())
    };
    session.measure(PATIENCE, launch).unwrap()
}

fn fetches_by_dispatch(gpu: &impl Kernels, waves_per_block: f64) {
    let (mut first, mut second) = (session("WAVES"), session("instructions"));
    gpu.add(1);
    first.enable().unwrap();
    assert_eq!(second.enable(), Err(Error::Busy));
    let dispatches = [3, 5, 3].map(|blocks| {
        let dispatch = first.next_dispatch();
        gpu.add(blocks);
        (dispatch, blocks)
    });
    first.disable();
    for (dispatch, blocks) in dispatches.into_iter().rev() {
        let counted = first.fetch(dispatch, PATIENCE).unwrap();
        assert_eq!((&*counted.kernel, counted.grid), ("add", [blocks, 1, 1]));
        assert_eq!(counted.value("waves"), Some(f64::from(blocks) * waves_per_block));
    }
    let (uncounted, brief) = (first.next_dispatch(), Duration::from_millis(20));
    gpu.add(1);
    assert_eq!(first.fetch(uncounted, brief), Err(Error::TimedOut(brief)));
    assert!(matches!(second.measure(PATIENCE, || Ok(())), Err(Error::NotCounted(_))));
    assert!(matches!(Session::new(Device::open(0).unwrap(), "wavs"), Err(Error::Unknown { .. })));
    assert!(Device::open(99).unwrap_err().to_string().contains("device 99"));
}

fn measures_every_pass_of_every_kernel(gpu: &impl Kernels, waves_per_block: f64) {
    let mut session = session("waves, roofline, memory");
    assert!(session.passes() > 1);
    let kernels = measure(&mut session, || {
        gpu.add(MOST_BLOCKS);
        gpu.multiply_add(10);
        gpu.add(MOST_BLOCKS);
    });
    let threads = f64::from(MOST_BLOCKS * BLOCK);
    let add = ("add", f64::from(MOST_BLOCKS) * waves_per_block, threads);
    let expected = [add, ("multiply_add", 10.0 * waves_per_block, f64::from(2 * 10 * BLOCK)), add];
    let seen = kernels
        .iter()
        .map(|one| (&*one.kernel, one.value("waves").unwrap(), one.value("fp32_flops").unwrap()));
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    assert!(
        kernels.iter().all(|kernel| kernel.readings.len() == session.counters().count()),
        "{kernels:?}"
    );
}

/// A problem is a number of blocks, and a candidate a number of launches.
struct Repeats<'a, Gpu>(&'a Gpu);

impl<Gpu: Kernels> Benchmark for Repeats<'_, Gpu> {
    type Problem = u32;
    type Candidate = u32;

    fn launch(&mut self, blocks: &u32, launches: &u32) -> Result<(), Failure> {
        (0..*launches).for_each(|_| self.0.add(*blocks));
        Ok(())
    }

    fn synchronize(&mut self) -> Result<(), Failure> {
        self.0.sync();
        Ok(())
    }

    fn validate(&mut self, _: &u32, launches: &u32) -> Result<(), Failure> {
        if *launches == 2 { Err("wrong result".into()) } else { Ok(()) }
    }

    /// Work that must show in neither the times nor the counters.
    fn on(&mut self, event: &Event<u32, u32>) -> Result<(), Failure> {
        if let Event::BeforeRun(..) = event {
            self.0.multiply_add(MOST_BLOCKS);
            self.0.sync();
        }
        Ok(())
    }
}

fn tune(gpu: &impl Kernels) {
    let mut events = String::new();
    let listener = |event: &Event<u32, u32>| {
        events.push(match event {
            Event::BeforeProblem(_) => '[',
            Event::BeforeCandidate(..) => '(',
            Event::BeforeRun(.., Purpose::Validation) => 'v',
            Event::BeforeRun(.., Purpose::WarmUp) => 'w',
            Event::BeforeRun(.., Purpose::Timing) => 't',
            Event::BeforeRun(.., Purpose::Counting) => 'c',
            Event::AfterRun(..) => '.',
            Event::AfterCandidate(..) => ')',
            _ => ']',
        });
    };
    let tuner = Tuner::new().warm_ups(1).runs(2).launches_per_sync(3).counters(session("waves"));
    let results =
        { tuner.listener(listener) }.run(&mut Repeats(gpu), &[8, 64], &[4, 2, 1]).unwrap();
    assert_eq!(events, "[(v.w.t.t.c.)(v.)(v.w.t.t.c.)]".repeat(2));
    results.write_csv(io::stdout()).unwrap();
}
