//! A benchmark runner for autotuners: every candidate kernel on every problem, timed on the
//! device, checked, and counted.
//!
//! ```no_run
//! # use rocinstr_backends::tune;
//! # fn launch_scale(_: usize, _: u32) {}
//! # fn synchronize() {}
//! use tune::{Benchmark, Failure, Tuner};
//!
//! struct Scale;
//!
//! impl Benchmark for Scale {
//!     type Problem = usize;
//!     type Candidate = u32;
//!
//!     fn launch(&mut self, length: &usize, block: &u32) -> Result<(), Failure> {
//!         Ok(launch_scale(*length, *block))
//!     }
//!
//!     fn synchronize(&mut self) -> Result<(), Failure> {
//!         Ok(synchronize())
//!     }
//! }
//!
//! let results = Tuner::new().run(&mut Scale, &[1 << 20, 1 << 24], &[64, 256, 1024])?;
//! println!("{results}");
//! let fastest_block = results.fastest(0).map(|outcome| outcome.candidate_index);
//! # Ok::<_, Failure>(())
//! ```

mod results;
mod stopwatch;

use std::fmt::Display;
use std::time::Duration;

use crate::counters::{Counted, Session};
pub use results::{Failed, Measured, Outcome, Results, Times};
pub use stopwatch::Failure;
use stopwatch::Stopwatch;

/// The longest wait for one kernel's counters.
const COUNTER_TIMEOUT: Duration = Duration::from_secs(60);

/// The program's side of tuning. An error fails the candidate at hand, and tuning goes on.
pub trait Benchmark {
    /// A size or shape to solve.
    type Problem: Display;
    /// A kernel, or one choice of its parameters.
    type Candidate: Display;

    /// Launches the candidate once, without waiting for it. The device time of all the kernels,
    /// copies and fills that are launched during the call is the candidate's.
    fn launch(
        &mut self,
        problem: &Self::Problem,
        candidate: &Self::Candidate,
    ) -> Result<(), Failure>;

    /// Waits until the device has finished what was launched.
    fn synchronize(&mut self) -> Result<(), Failure>;

    /// Checks the result of the candidate's first launch. One that fails is not timed.
    fn validate(
        &mut self,
        _problem: &Self::Problem,
        _candidate: &Self::Candidate,
    ) -> Result<(), Failure> {
        Ok(())
    }

    /// The place to allocate, to reset outputs or to flush a cache: its launches are not measured.
    /// An error before or after a problem ends the tuning.
    fn on(&mut self, _event: &Event<Self::Problem, Self::Candidate>) -> Result<(), Failure> {
        Ok(())
    }
}

/// A step of the tuning. Each `Before` that succeeded is followed by its `After`.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a, Problem, Candidate> {
    /// A problem is next.
    BeforeProblem(&'a Problem),
    /// A candidate is next.
    BeforeCandidate(&'a Problem, &'a Candidate),
    /// Launches up to one synchronisation are next.
    BeforeRun(&'a Problem, &'a Candidate, Purpose),
    /// They have ended.
    AfterRun(&'a Problem, &'a Candidate, Purpose),
    /// The candidate is done.
    AfterCandidate(&'a Problem, &'a Candidate, &'a Outcome),
    /// Every candidate is.
    AfterProblem(&'a Problem, &'a [Outcome]),
}

/// What a run is for, in the order that they come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// One launch, whose result is then checked.
    Validation,
    /// Launches that are not measured.
    WarmUp,
    /// Launches that are timed.
    Timing,
    /// One launch, for one pass of the counters.
    Counting,
}

type Listener<'a, B> =
    Box<dyn FnMut(&Event<<B as Benchmark>::Problem, <B as Benchmark>::Candidate>) + 'a>;

/// How to measure. The device should have no other work meanwhile.
pub struct Tuner<'a, B: Benchmark> {
    warm_ups: u32,
    runs: u32,
    launches_per_sync: u32,
    session: Option<Session>,
    listeners: Vec<Listener<'a, B>>,
}

impl<B: Benchmark> Default for Tuner<'_, B> {
    fn default() -> Self {
        Self { warm_ups: 3, runs: 5, launches_per_sync: 4, session: None, listeners: Vec::new() }
    }
}

impl<'a, B: Benchmark> Tuner<'a, B> {
    /// 3 warm-ups, then 5 runs of 4 launches, and no counters.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the launches before those that are timed.
    pub fn warm_ups(self, launches: u32) -> Self {
        Self { warm_ups: launches, ..self }
    }

    /// Sets the timed runs, at least 1.
    pub fn runs(self, runs: u32) -> Self {
        Self { runs: runs.max(1), ..self }
    }

    /// Sets the launches of each timed run, at least 1. Each is timed by itself.
    pub fn launches_per_sync(self, launches: u32) -> Self {
        Self { launches_per_sync: launches.max(1), ..self }
    }

    /// Reads the session's counters too, in launches of their own after the timed ones.
    pub fn counters(self, mut session: Session) -> Self {
        session.disable();
        Self { session: Some(session), ..self }
    }

    /// Adds a listener, which hears of each event after [`Benchmark::on`].
    pub fn listener(mut self, listener: impl FnMut(&Event<B::Problem, B::Candidate>) + 'a) -> Self {
        self.listeners.push(Box::new(listener));
        self
    }

    /// Measures every candidate on every problem. The times come from the recorder, which must
    /// not be off.
    pub fn run(
        &mut self,
        benchmark: &mut B,
        problems: &[B::Problem],
        candidates: &[B::Candidate],
    ) -> Result<Results, Failure> {
        let mut stopwatch = Stopwatch::new()?;
        let counters = self.session.iter().flat_map(Session::counters).cloned().collect();
        let mut outcomes = Vec::new();
        let Self { warm_ups, runs, launches_per_sync, session, listeners } = self;
        let mut bench = Bench { benchmark, listeners };
        for (problem_index, problem) in problems.iter().enumerate() {
            bench.tell(&Event::BeforeProblem(problem))?;
            for (candidate_index, candidate) in candidates.iter().enumerate() {
                let prepared = bench.tell(&Event::BeforeCandidate(problem, candidate));
                let was_prepared = prepared.is_ok();
                let mut trial = Trial { bench: &mut bench, problem, candidate };
                let measured = prepared.and_then(|()| {
                    trial.validate_and_warm_up(*warm_ups)?;
                    let times = trial.time(&mut stopwatch, *runs, *launches_per_sync)?;
                    let kernels =
                        session.as_mut().map_or(Ok(Vec::new()), |session| trial.count(session))?;
                    Ok(Measured { times, kernels })
                });
                let mut outcome = Outcome {
                    problem_index,
                    candidate_index,
                    problem: problem.to_string(),
                    candidate: candidate.to_string(),
                    result: measured.map_err(Failed::from),
                };
                let after = was_prepared
                    .then(|| bench.tell(&Event::AfterCandidate(problem, candidate, &outcome)));
                if let (Some(Err(failure)), Ok(_)) = (after, &outcome.result) {
                    outcome.result = Err(failure.into());
                }
                outcomes.push(outcome);
            }
            bench.tell(&Event::AfterProblem(
                problem,
                &outcomes[problem_index * candidates.len()..],
            ))?;
        }
        Ok(Results { counters, outcomes })
    }
}

struct Bench<'b, 'a, B: Benchmark> {
    benchmark: &'b mut B,
    listeners: &'b mut [Listener<'a, B>],
}

impl<B: Benchmark> Bench<'_, '_, B> {
    fn tell(&mut self, event: &Event<B::Problem, B::Candidate>) -> Result<(), Failure> {
        self.benchmark.on(event)?;
        self.listeners.iter_mut().for_each(|listener| listener(event));
        Ok(())
    }
}

/// One candidate on one problem.
struct Trial<'t, 'b, 'a, B: Benchmark> {
    bench: &'t mut Bench<'b, 'a, B>,
    problem: &'t B::Problem,
    candidate: &'t B::Candidate,
}

type Launch<'l> = &'l mut dyn FnMut() -> Result<(), Failure>;

impl<B: Benchmark> Trial<'_, '_, '_, B> {
    /// Lends the launch to `launches`, between the run's events and before its synchronisation.
    fn run(
        &mut self,
        purpose: Purpose,
        launches: impl FnOnce(Launch) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Self { bench, problem, candidate } = self;
        bench.tell(&Event::BeforeRun(problem, candidate, purpose))?;
        let launched = launches(&mut || bench.benchmark.launch(problem, candidate));
        let ended = bench.benchmark.synchronize();
        launched.and(ended).and(bench.tell(&Event::AfterRun(problem, candidate, purpose)))
    }

    fn validate_and_warm_up(&mut self, warm_ups: u32) -> Result<(), Failure> {
        self.run(Purpose::Validation, |launch| launch())?;
        self.bench.benchmark.validate(self.problem, self.candidate)?;
        if warm_ups > 0 {
            self.run(Purpose::WarmUp, |launch| (0..warm_ups).try_for_each(|_| launch()))?;
        }
        Ok(())
    }

    fn time(
        &mut self,
        stopwatch: &mut Stopwatch,
        runs: u32,
        launches: u32,
    ) -> Result<Times, Failure> {
        stopwatch.reset();
        for _ in 0..runs {
            self.run(Purpose::Timing, |launch| {
                (0..launches).try_for_each(|_| stopwatch.lap(&mut *launch))
            })?;
        }
        Ok(Times::of(stopwatch.read()?))
    }

    fn count(&mut self, session: &mut Session) -> Result<Vec<Counted>, Failure> {
        session.measure_calls(COUNTER_TIMEOUT, |count| {
            self.run(Purpose::Counting, |launch| count(launch))
        })
    }
}
