//! The cost of a span, beside the floor and the peers. Each measurement is a fresh process, so
//! start-up, page faults and file growth are in it. Arguments choose rows by part of their name.

mod floors;
mod ours;
mod peers;

use std::hint::black_box;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use rocinstr_bench::{
    folder_bytes, interleaved, measure, median, rank, rank_by_limit, this_program,
};

/// On each thread.
const SPANS: u64 = 20_000_000;
const ROUNDS: usize = 7;

#[derive(Clone, Copy)]
struct Case {
    name: &'static str,
    /// Makes that many spans on this thread.
    work: fn(u64),
    /// Runs the timed part, with whatever must be set up and finished around it.
    around: fn(&mut dyn FnMut()),
    setting: Option<(&'static str, &'static str)>,
    /// All are alive at once.
    threads: usize,
    spans: u64,
    /// The case that does the least that this one must, and how many times that it may cost.
    floor: (&'static str, Option<f64>),
    /// The same for the fastest peer.
    peer: Option<(&'static str, Option<f64>)>,
}

impl Case {
    const fn new(name: &'static str, work: fn(u64)) -> Self {
        let (setting, floor, peer) = (None, (floors::TWO_READS, None), None);
        Self { name, work, around: |timed| timed(), setting, threads: 1, spans: SPANS, floor, peer }
    }

    /// One of the many that make fewer spans, which the cost of each does not depend on.
    const fn short(name: &'static str, work: fn(u64)) -> Self {
        Self { spans: SPANS / 4, ..Self::new(name, work) }
    }

    fn references(&self) -> impl Iterator<Item = (&'static str, Option<f64>)> {
        [self.floor].into_iter().chain(self.peer)
    }
}

/// Calls a function that the optimiser cannot see into.
fn repeat(count: u64, function: fn(u64)) {
    (0..count).for_each(black_box(function));
}

/// Calls `span` with names taken in turn from `distinct` of that `length`.
fn named(count: u64, distinct: usize, length: usize, span: fn(&str)) {
    let names: Vec<_> = (0..distinct).map(|index| format!("{index:0length$}")).collect();
    names.iter().cycle().take(count as usize).for_each(|name| span(name));
}

/// Calls 10,000 copies of a function in turn.
macro_rules! many_sites {
    ($count:expr, $function:expr) => {{
        static COPIES: [[[[fn(); 10]; 10]; 10]; 10] =
        many_sites!(@ten many_sites!(@ten many_sites!(@ten many_sites!(@ten $function))));
        let copies = COPIES.as_flattened().as_flattened().as_flattened();
        copies.iter().cycle().take($count as usize).for_each(|function| function());
    }};
    (@ten $each:expr) => {
        [$each, $each, $each, $each, $each, $each, $each, $each, $each, $each]
    };
}
use many_sites;

fn main() {
    let (ours, arguments) = (ours::cases(), std::env::args().skip(1).collect::<Vec<_>>());
    let all = [floors::cases(), ours.clone(), peers::cases()].concat();
    if let [flag, name] = &arguments[..]
        && flag == "--child"
    {
        return run(all.iter().find(|case| case.name == name).unwrap());
    }
    let is_asked = |case: &&Case| {
        arguments.is_empty() || arguments.iter().any(|part| case.name.contains(part))
    };
    let is_needed = |case: &&Case| {
        let mut references = all.iter().filter(is_asked).flat_map(Case::references);
        is_asked(case) || references.any(|(name, _)| name == case.name)
    };
    let cases: Vec<&Case> = all.iter().filter(is_needed).collect();
    let results = interleaved(&cases, ROUNDS, |case| {
        let out = tempfile::tempdir().unwrap();
        let run = measure(this_program(out.path()).args(["--child", case.name]).envs(case.setting));
        let all = (case.spans * case.threads as u64) as f64;
        let each: f64 = run.stdout.trim().parse().unwrap();
        [each, run.cpu.as_nanos() as f64 / all, folder_bytes(out.path()) as f64 / all, run.peak_mib]
    });
    let medians = |name: &str| {
        let rounds = &results[cases.iter().position(|case| case.name == name)?];
        Some([0, 1, 2, 3].map(|column| median(rounds.iter().map(|round| round[column]))))
    };
    println!("| case | thread ns | × floor | process CPU ns | bytes | peak MiB |");
    println!("|---|--:|--:|--:|--:|--:|");
    for Case { name, floor, .. } in &cases {
        let [each, cpu, bytes, peak] = medians(name).unwrap();
        let ratio = medians(floor.0).map(|floor| format!("{:.2}", each / floor[0]));
        let ratio = ratio.unwrap_or_default();
        println!("| {name} | {each:.1} | {ratio} | {cpu:.1} | {bytes:.1} | {peak:.0} |");
    }
    for case in ours.iter().filter(is_asked) {
        let [each, _, bytes, peak] = medians(case.name).unwrap();
        for (against, target) in case.references() {
            rank(case.name, each / medians(against).unwrap()[0], against, target);
        }
        if case.name == ours::PLAIN {
            rank_by_limit(case.name, bytes, 8.0, "bytes a span");
            rank_by_limit(case.name, peak, 32.0, "MiB");
        }
    }
}

/// Prints the wall time of a span on its processor, in nanoseconds.
fn run(case: &Case) {
    let processors = thread::available_parallelism().unwrap().get().min(case.threads);
    (case.around)(&mut || {
        let (start, all_done) = (Instant::now(), Barrier::new(case.threads));
        thread::scope(|scope| {
            for _ in 0..case.threads {
                scope.spawn(|| ((case.work)(case.spans), all_done.wait()));
            }
        });
        let each = (case.spans as usize * case.threads / processors) as f64;
        println!("{}", start.elapsed().as_nanos() as f64 / each);
    });
}
