//! Sampling at 1 kHz beside `perf` and samply: the program's slowdown, the bytes kept, and the time
//! from its exit to a report. Arguments name another program to sample, and its own arguments.
//!
//! A peer that is missing or refuses is left out. samply needs `kernel.perf_event_paranoid` of 1 or less.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hint::black_box;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::sync_channel;
use std::{env, fs, thread};

use rocinstr_bench::{
    folder_bytes, interleaved, measure, median, rank, rank_by_limit, this_program,
};
use rocinstr_core::clock::raw_ns;

const ROUNDS: usize = 9;
const WORK: &str = "--work";
/// Runs the rest as a command, and writes its start and end to a file.
const TIME: &str = "--time";
const WORKLOADS: [(&str, fn()); 3] = [
    ("one thread", || compute(32)),
    ("every other core", in_parallel),
    ("two threads that hand over", hand_over),
];

/// Sorts, formats and allocates at the end of a chain of calls.
#[inline(never)]
fn compute(depth: u32) {
    if depth > 0 {
        compute(black_box(depth - 1));
        return black_box(());
    }
    (0..600).for_each(step);
}

#[inline(never)]
fn step(seed: u64) {
    let scrambled = |index: u64| (index + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
    let mut numbers = Vec::from_iter((0..20_000).map(scrambled));
    numbers.sort();
    black_box(BTreeMap::from_iter(numbers.iter().step_by(4).map(|it| (it.to_string(), it))));
}

/// The tools get cores of their own, as on a machine that is not full.
fn in_parallel() {
    let threads = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(|| compute(32))));
}

/// Each thread blocks while the other works.
fn hand_over() {
    let ((ask, asked), (answer, answered)) = (sync_channel(0), sync_channel(0));
    let work = |seed: u64| (0..20_000).fold(seed, |sum, _| black_box(sum.rotate_left(7) ^ seed));
    thread::spawn(move || asked.into_iter().try_for_each(|seed| answer.send(work(seed))));
    for seed in 0..5000 {
        ask.send(work(seed)).unwrap();
        answered.recv().unwrap();
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tool {
    None,
    Rocinstr,
    Perf,
    Samply,
}

struct Cost {
    program_ms: f64,
    /// Of the program and the tool together.
    cpu_ms: f64,
    kilobytes: f64,
    report_ms: f64,
}

impl Tool {
    /// With what it keeps in `out`.
    fn command(self, out: &Path) -> Command {
        let peer = |name: &str, arguments: &str| {
            let mut peer = Command::new(name);
            peer.args(arguments.split(' ')).arg(out.join("profile")).arg("--");
            peer
        };
        match self {
            Self::None => Command::new("env"),
            Self::Rocinstr => {
                let mut record = this_program(out);
                record.args(["record", "--"]);
                record
            }
            // Without the last two options, it spends a second or more after each program's exit.
            Self::Perf => peer(
                "perf",
                "record -e cpu-clock -F 999 --call-graph dwarf --no-buildid-cache --no-bpf-event -o",
            ),
            Self::Samply => peer("samply", "record --rate 999 --save-only -o"),
        }
    }

    fn works(self) -> bool {
        let out = tempfile::tempdir().unwrap();
        let cause = match self.command(out.path()).arg("true").output() {
            Ok(output) if output.status.success() => return true,
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) => error.to_string(),
        };
        println!("without {self:?}: {}", cause.lines().next().unwrap_or_default());
        false
    }

    fn cost(self, program: &[OsString]) -> Cost {
        let (out, times) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let mut command = self.command(out.path());
        command.arg(env::current_exe().unwrap()).arg(TIME).arg(times.path()).args(program);
        let mut cpu = measure(command.stderr(Stdio::null())).cpu;
        if self == Self::Perf {
            // With inlined functions, as ours has, it starts `addr2line` and takes far longer.
            let mut report = Command::new("perf");
            report.args(["report", "--stdio", "--no-inline", "-i"]).arg(out.path().join("profile"));
            cpu += measure(report.stderr(Stdio::null())).cpu;
        }
        let (reported, times) = (raw_ns() as f64, fs::read_to_string(times).unwrap());
        let (start, end) = times.split_once(' ').unwrap();
        let [start, end] = [start, end].map(|time| time.parse::<f64>().unwrap());
        Cost {
            program_ms: (end - start) / 1e6,
            cpu_ms: cpu.as_secs_f64() * 1e3,
            kilobytes: folder_bytes(out.path()) as f64 / 1e3,
            report_ms: (reported - end) / 1e6,
        }
    }
}

fn table(name: &str, program: &[OsString], tools: &[Tool]) {
    let rounds = interleaved(tools, ROUNDS, |tool| tool.cost(program));
    let typical = |tool: usize, part: fn(&Cost) -> f64| median(rounds[tool].iter().map(part));
    let slowdown = |tool: usize| {
        let pairs = rounds[tool].iter().zip(&rounds[0]);
        median(pairs.map(|(with, without)| 100.0 * (with.program_ms / without.program_ms - 1.0)))
    };
    println!("\n| {name} | program, ms | slower | CPU in all, ms | kB | exit to report, ms |");
    println!("|---|--:|--:|--:|--:|--:|");
    for (index, tool) in tools.iter().enumerate() {
        let parts: [fn(&Cost) -> f64; 4] =
            [|it| it.program_ms, |it| it.cpu_ms, |it| it.kilobytes, |it| it.report_ms];
        let ([program, cpu, disk, report], slower) =
            (parts.map(|it| typical(index, it)), slowdown(index));
        println!("| {tool:?} | {program:.0} | {slower:.1}% | {cpu:.0} | {disk:.0} | {report:.0} |");
    }
    rank_by_limit(&format!("sampling's slowdown, {name}"), slowdown(1), 2.0, "%");
    if let Some(perf) = tools.iter().position(|tool| *tool == Tool::Perf) {
        let ratio = |part| typical(1, part) / typical(perf, part);
        rank(&format!("samples on disk, {name}"), ratio(|it| it.kilobytes), "perf", Some(0.1));
        rank(&format!("exit to report, {name}"), ratio(|it| it.report_ms), "perf", Some(0.5));
    }
}

fn benchmark(given: &[OsString]) {
    let mut tools = vec![Tool::None, Tool::Rocinstr];
    tools.extend([Tool::Perf, Tool::Samply].into_iter().filter(|peer| peer.works()));
    if let Some(program) = given.first() {
        let name = Path::new(program).file_name().unwrap_or(program);
        return table(&name.to_string_lossy(), given, &tools);
    }
    for (name, _) in WORKLOADS {
        table(name, &[env::current_exe().unwrap().into(), WORK.into(), name.into()], &tools);
    }
}

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    match &arguments[..] {
        [first, ..] if first == "record" => return cargo_rocinstr::main(),
        [first, name] if first == WORK => WORKLOADS.iter().find(|it| name == it.0).unwrap().1(),
        [first, times, program, arguments @ ..] if first == TIME => {
            let start = raw_ns();
            assert!(Command::new(program).args(arguments).status().unwrap().success());
            fs::write(times, format!("{start} {}", raw_ns())).unwrap();
        }
        given => benchmark(given),
    }
    ExitCode::SUCCESS
}
