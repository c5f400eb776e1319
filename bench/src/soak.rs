//! Whether anything grows in the modes that are left on.
//!
//! The soak is a billion spans and ten million launches, in requests that each have a thread, a
//! stream, a loaded module and a graph of their own.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use rocinstr::trace;
use rocinstr_core::reader::Run;

use crate::{folder_bytes, measure, rank_by_limit, this_program};

const REQUESTS: u64 = 10_000;
/// In each request.
pub const SPANS: u64 = 100_000;
pub const LAUNCHES: u64 = 1_000;

#[trace]
#[inline(never)]
pub fn token(_: u64) {}

/// The memory that this process has resident.
fn resident_mib() -> f64 {
    let pages = fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<f64>().unwrap() / 256.0
}

/// Prints the resident and the recorded MiB after each tenth. A request makes its [`LAUNCHES`],
/// one of them a graph's, and calls [`token`] for its [`SPANS`].
pub fn serve(request: impl Fn(u64) + Sync) {
    let out = env::var_os("ROCINSTR_OUT").unwrap();
    for id in 1..=REQUESTS {
        thread::scope(|scope| _ = scope.spawn(|| request(id)));
        if id % (REQUESTS / 10) == 0 {
            let recorded = folder_bytes(Path::new(&out)) as f64 / f64::from(1 << 20);
            println!("{} {recorded}", resident_mib());
        }
    }
}

/// The growth of resident memory over the last nine tenths, in MiB.
fn soak(mode: &str, prepare: impl Fn(&mut Command)) -> f64 {
    let out = tempfile::tempdir().unwrap();
    let mut command = this_program(out.path());
    prepare(&mut command);
    let run = measure(command.arg("serve").env("ROCINSTR_MODE", mode));
    let numbers = Vec::from_iter(run.stdout.split_whitespace().map(|it| it.parse().unwrap()));
    let [resident, recorded, .., last_resident, last_recorded]: [f64; 20] =
        numbers.try_into().unwrap();
    println!(
        "| {mode} | {resident:.1} | {last_resident:.1} | {recorded:.2} | {last_recorded:.2} |"
    );
    if mode != "off" {
        let process = Run::open(out.path()).unwrap().processes().next().unwrap().unwrap();
        let tokens =
            process.paths.iter().filter(|it| process.site(it.site).name.ends_with("token"));
        assert_eq!(tokens.map(|it| it.calls).sum::<u64>(), REQUESTS * SPANS);
        assert_eq!(process.work_totals.iter().map(|it| it.count).sum::<u64>(), REQUESTS * LAUNCHES);
        rank_by_limit(&format!("a journal's growth, {mode}"), last_recorded - recorded, 1.0, "MiB");
    }
    last_resident - resident
}

/// Runs this program with the argument `serve` in each mode, that many at once.
pub fn compare(at_once: usize, prepare: impl Fn(&mut Command) + Sync) {
    println!(
        "| MiB | resident, after a tenth | at the end | on disk, after a tenth | at the end |"
    );
    println!("|---|--:|--:|--:|--:|");
    let (modes, prepare) = (["off", "light", "summary", "ring"], &prepare);
    let growths = Vec::from_iter(modes.chunks(at_once).flat_map(|modes| {
        thread::scope(|scope| {
            let runs =
                Vec::from_iter(modes.iter().map(|it| scope.spawn(move || soak(it, prepare))));
            Vec::from_iter(runs.into_iter().map(|run| run.join().unwrap()))
        })
    }));
    for (mode, growth) in modes.iter().zip(&growths).skip(1) {
        rank_by_limit(&format!("memory's growth, {mode}"), growth - growths[0], 4.0, "MiB");
    }
}
