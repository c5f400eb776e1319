//! Each command and format that reads a recording, on small and large ones of several shapes.
//! Arguments choose shapes by part of their name.

mod shapes;

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};

use rocinstr_bench::{
    folder_bytes, interleaved, measure, median, rank, rank_by_limit, this_program,
};
use rocinstr_core::reader::{Cut, Run, Sink, Slice, Thread, Work};
use shapes::Shape;

const ROUNDS: usize = 3;
/// Reads every event and does nothing with it, then writes as many bytes as a command did.
const FLOOR: &str = "--floor";
const FLOOR_OUTPUT: &str = "out.floor";
const REPORT: &str = "report run";
const PERFETTO: &str = "convert run -o out.pftrace";
/// With the spans of the large recording. The last reads what the one before it wrote.
const GROUPS: [(u64, &[&str]); 2] = [
    (
        10_000_000,
        &[
            REPORT,
            "report run --format json",
            "report run --format csv",
            "report run --format html",
            "diff run run",
            "convert run -o out.folded",
            PERFETTO,
        ],
    ),
    (400_000, &["convert run -o out.json", "convert run -o out.db", "report out.db"]),
];

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--record", name, spans] => {
            let mut shapes = shapes::ALL.iter().chain([&shapes::ONE_SPAN]);
            shapes.find(|shape| shape.0 == *name).unwrap().1(spans.parse().unwrap());
        }
        [FLOOR, passes, bytes] => floor(passes.parse().unwrap(), bytes.parse().unwrap()).unwrap(),
        ["report" | "convert" | "diff", ..] => return cargo_rocinstr::main(),
        parts => {
            let is_asked =
                |name: &str| parts.is_empty() || parts.iter().any(|it| name.contains(it));
            if is_asked(shapes::ONE_SPAN.0) {
                one_span();
            }
            shapes::ALL.into_iter().filter(|shape| is_asked(shape.0)).for_each(table);
            if is_asked("huge") {
                huge();
            }
        }
    }
    ExitCode::SUCCESS
}

fn floor(passes: u32, bytes: u64) -> io::Result<()> {
    struct Look;
    impl Sink for Look {
        fn end(&mut self, _: &Thread, slice: &Slice) {
            black_box(slice);
        }

        fn work(&mut self, work: &Work) {
            black_box(work);
        }
    }
    for _ in 0..passes {
        for process in Run::open("run").unwrap().processes() {
            process.unwrap().replay(&Cut::default(), &mut Look).unwrap();
        }
    }
    let (mut file, block) = (File::create(FLOOR_OUTPUT)?, [1; 1 << 16]);
    (0..bytes.div_ceil(block.len() as u64)).try_for_each(|_| file.write_all(&block))
}

/// Makes the recording `run` in `folder`.
fn record(folder: &Path, shape: Shape, spans: u64) -> Command {
    let mut command = this_program(&folder.join("run"));
    command.args(["--record", shape.0, &spans.to_string()]);
    command
}

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    floor_seconds: f64,
    peak_mib: f64,
}

/// Times are of the CPU, as each command uses one thread and `.db` also waits for the disk.
fn costs(shape: Shape, spans: u64, lines: &[&str]) -> Vec<Cost> {
    let folder = tempfile::tempdir().unwrap();
    measure(&mut record(folder.path(), shape, spans));
    let run = |line: &str| {
        measure(this_program(folder.path()).args(line.split(' ')).current_dir(&folder))
    };
    let results = interleaved(lines, ROUNDS, |line| {
        let ours = run(line);
        let output = line.split_once("-o ").map(|(_, name)| folder.path().join(name));
        let written = output.as_ref().map_or(0, |output| fs::metadata(output).unwrap().len());
        // At once, so that each writer finds the same pages free.
        output
            .filter(|_| !line.ends_with(".db"))
            .inspect(|output| fs::remove_file(output).unwrap());
        let passes = if line.starts_with("diff") { 2 } else { 1 };
        let floor = run(&format!("{FLOOR} {passes} {written}"));
        fs::remove_file(folder.path().join(FLOOR_OUTPUT)).unwrap();
        [ours.cpu.as_secs_f64(), floor.cpu.as_secs_f64(), ours.peak_mib]
    });
    let cost = |rounds: &Vec<[f64; 3]>| {
        let [seconds, floor_seconds, peak_mib] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[column])));
        Cost { seconds, floor_seconds, peak_mib }
    };
    results.iter().map(cost).collect()
}

fn table(shape: Shape) {
    println!(
        "\n| {} | million spans a second | × floor | peak MiB | × a tenth of the spans |",
        shape.0
    );
    println!("|---|--:|--:|--:|--:|");
    for (spans, lines) in GROUPS {
        let [small, large] = [spans / 10, spans].map(|spans| costs(shape, spans, lines));
        for ((line, small), large) in lines.iter().zip(small).zip(large) {
            let Cost { seconds, floor_seconds, peak_mib } = large;
            let rate = spans as f64 / 1e6 / seconds;
            let (ratio, growth) = (seconds / floor_seconds, seconds / small.seconds);
            println!("| `{line}` | {rate:.1} | {ratio:.1} | {peak_mib:.0} | {growth:.1} |");
            let what = format!("`{line}`, {}", shape.0);
            // A database's peer is a plain loop over SQLite, which the benchmark `rocpd` has.
            if !line.ends_with(".db") {
                rank(&what, ratio, "reading and writing the bytes", None);
            }
            rank(&what, growth / 10.0, "ten runs of a tenth", Some(1.2));
        }
    }
}

fn one_span() {
    let results = interleaved(&["off", "timeline"], 101, |mode| {
        let folder = tempfile::tempdir().unwrap();
        let mut command = record(folder.path(), shapes::ONE_SPAN, 1);
        let run = measure(command.env("ROCINSTR_MODE", mode).env_remove("ROCINSTR_EXPORT"));
        (run.wall.as_secs_f64() * 1e3, folder_bytes(folder.path()))
    });
    let [off, on] = [0, 1].map(|mode| median(results[mode].iter().map(|run| run.0)));
    let (added, kib) = (on - off, results[1][0].1 / 1024);
    println!("A run with one span, exported at exit: {added:.2} ms added, {kib} KiB on disk");
    rank_by_limit("a run with one span", added, 2.0, "ms");
    rank_by_limit("a run with one span", kib as f64, 1024.0, "KiB");

    println!("\n| one span | ms | peak MiB |\n|---|--:|--:|");
    let lines = GROUPS.map(|(_, lines)| lines).concat();
    for (line, cost) in lines.iter().zip(costs(shapes::ONE_SPAN, 1, &lines)) {
        println!("| `{line}` | {:.1} | {:.0} |", cost.seconds * 1e3, cost.peak_mib);
    }
}

/// The sizes for which there are targets.
fn huge() {
    println!();
    for shape in [shapes::PLAIN, shapes::KERNELS] {
        let (spans, lines) = (20_000_000, [REPORT, PERFETTO]);
        for ((line, most_ns), cost) in
            lines.iter().zip([20.0, 100.0]).zip(costs(shape, spans, &lines))
        {
            let what = format!("`{line}` of 20 million spans, {}", shape.0);
            let each_ns = cost.seconds * 1e9 / spans as f64;
            println!("{what}: {:.0} million a second", 1e3 / each_ns);
            rank_by_limit(&what, each_ns, most_ns, "ns a span");
        }
    }
    let Cost { seconds, peak_mib, .. } = costs(shapes::KERNELS, 100_000_000, &[REPORT])[0];
    let what = "`report` of 100 million spans and 2 million kernels";
    println!("{what}: {seconds:.2} s, {peak_mib:.0} MiB at peak");
    rank_by_limit(what, seconds, 5.0, "s");
    rank_by_limit(what, peak_mib, 256.0, "MiB");
    for mode in ["timeline", "ring", "summary", "light"] {
        let folder = tempfile::tempdir().unwrap();
        let mut command = record(folder.path(), shapes::PLAIN, 1_000_000_000);
        let peak_mib = measure(command.env("ROCINSTR_MODE", mode)).peak_mib;
        let what = format!("recording a billion spans, {mode}");
        println!("{what}: {peak_mib:.1} MiB at peak");
        rank_by_limit(&what, peak_mib, 32.0, "MiB");
    }
}
