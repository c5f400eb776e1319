//! What a run with one span adds, and how fast the commands read small and large runs.

use std::path::Path;
use std::process::Command;

use rocinstr::trace;
use rocinstr_bench::{Measured, folder_bytes, interleaved, measure, median, this_program};

#[trace]
fn outer() {
    (0..3).for_each(|_| inner());
}

#[trace]
fn inner() {}

fn main() -> std::process::ExitCode {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => {
            one_span();
            commands();
        }
        [flag, count] if flag == "--spans" => {
            let count: u64 = count.parse().unwrap();
            (0..count / 4).for_each(|_| outer());
            (0..count % 4).for_each(|_| inner());
        }
        _ => return cargo_rocinstr::main(),
    }
    std::process::ExitCode::SUCCESS
}

fn record(out: &Path, spans: u64) -> Command {
    let mut command = this_program(out);
    command.args(["--spans", &spans.to_string()]);
    command
}

fn one_span() {
    let results = interleaved(&["off", "timeline"], 101, |mode| {
        let out = tempfile::tempdir().unwrap();
        let run =
            measure(record(out.path(), 1).env("ROCINSTR_MODE", mode).env_remove("ROCINSTR_EXPORT"));
        (run.wall.as_secs_f64() * 1e3, folder_bytes(out.path()))
    });
    let [off, on] = [0, 1].map(|mode| median(results[mode].iter().map(|run| run.0)));
    let kib = results[1][0].1 / 1024;
    println!(
        "A run with one span, exported at exit: {:.2} ms added, {kib} KiB on disk\n",
        on - off
    );
}

fn commands() {
    println!("| command | spans | million spans a second | peak MiB |\n|---|--:|--:|--:|");
    let commands = [&["convert", "-o", "trace.pftrace"][..], &["report"]];
    for spans in [2_000_000, 20_000_000] {
        let out = tempfile::tempdir().unwrap();
        measure(&mut record(out.path(), spans));
        let run = |arguments: &&[&str]| {
            let _ = std::fs::remove_file(out.path().join("trace.pftrace"));
            measure(this_program(out.path()).args(*arguments).current_dir(out.path()))
        };
        for (arguments, rounds) in commands.iter().zip(interleaved(&commands, 5, run)) {
            let of = |figure: fn(&Measured) -> f64| median(rounds.iter().map(figure));
            let rate = spans as f64 / 1e6 / of(|run| run.wall.as_secs_f64());
            println!(
                "| `{}` | {spans} | {rate:.0} | {:.0} |",
                arguments.join(" "),
                of(|run| run.peak_mib)
            );
        }
    }
}
