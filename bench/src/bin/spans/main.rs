//! The cost of a span, beside the floor and the peers. Each measurement is a fresh process, so
//! start-up, page faults and file growth are in it. Arguments choose rows by part of their name.

mod ours;
#[cfg(feature = "peers")]
mod peers;

use std::time::Instant;

use rocinstr_bench::{folder_bytes, interleaved, measure, median, this_program};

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
    threads: usize,
    spans: u64,
}

impl Case {
    const fn new(name: &'static str, work: fn(u64)) -> Self {
        Self { name, work, around: |timed| timed(), setting: None, threads: 1, spans: SPANS }
    }
}

fn cases() -> Vec<Case> {
    let cases = ours::cases();
    #[cfg(feature = "peers")]
    let cases = [cases, peers::cases()].concat();
    cases
}

fn main() {
    let (cases, arguments) = (cases(), std::env::args().skip(1).collect::<Vec<_>>());
    if let [flag, name] = &arguments[..]
        && flag == "--child"
    {
        return run(cases.iter().find(|case| case.name == name).unwrap());
    }
    let is_chosen = |case: &Case| {
        let name = case.name;
        name.starts_with(ours::FLOOR)
            || arguments.is_empty()
            || arguments.iter().any(|a| name.contains(a))
    };
    let cases: Vec<Case> = cases.into_iter().filter(is_chosen).collect();
    let results = interleaved(&cases, ROUNDS, |case| {
        let out = tempfile::tempdir().unwrap();
        let run = measure(this_program(out.path()).args(["--child", case.name]).envs(case.setting));
        let all = (case.spans * case.threads as u64) as f64;
        let each: f64 = run.stdout.trim().parse().unwrap();
        [each, run.cpu.as_nanos() as f64 / all, folder_bytes(out.path()) as f64 / all, run.peak_mib]
    });
    let medians = |rounds: &[[f64; 4]]| [0, 1, 2, 3].map(|at| median(rounds.iter().map(|r| r[at])));
    println!("| case | thread ns | × floor | process CPU ns | bytes | peak MiB |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (case, rounds) in cases.iter().zip(&results) {
        let is_floor =
            |floor: &Case| floor.name.starts_with(ours::FLOOR) && floor.threads == case.threads;
        let floor = medians(&results[cases.iter().position(is_floor).unwrap_or(0)])[0];
        let [each, cpu, bytes, peak] = medians(rounds);
        let ratio = each / floor;
        println!("| {} | {each:.1} | {ratio:.2} | {cpu:.1} | {bytes:.1} | {peak:.0} |", case.name);
    }
}

/// Prints the wall time of a span on its thread, in nanoseconds.
fn run(case: &Case) {
    (case.around)(&mut || {
        let start = Instant::now();
        std::thread::scope(|scope| {
            for _ in 0..case.threads {
                scope.spawn(|| (case.work)(case.spans));
            }
        });
        println!("{}", start.elapsed().as_nanos() as f64 / case.spans as f64);
    });
}
