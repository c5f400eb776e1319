//! `report` in every format and `convert`, on runs of two sizes. An argument sets the larger one's
//! count of spans, in millions.

use rocinstr_bench::{Measured, interleaved, measure, median, this_program};
use rocinstr_core::format::{Definition, Device, Operation, ProcessInfo, Queue, Ticks, Work};
use rocinstr_core::writer::{Journal, Options, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind};
use std::path::Path;
use std::process::ExitCode;

const fn span(name: &'static str) -> Site {
    Site::new(SiteInfo::new(SiteKind::Span, name))
}

static STEP: Site = span("step");
static PARTS: [Site; 4] = [span("attend"), span("project"), span("sample"), span("emit")];

/// Spans of varied lengths, with a kernel for every 50 and a gap after each, so that `report`
/// makes its second pass.
fn record(path: &Path, spans: u64) {
    let process = ProcessInfo { pid: 1, ..Default::default() };
    let journal =
        Journal::create(std::fs::File::create_new(path).unwrap(), process, Options::default())
            .unwrap();
    let define = |definition| journal.define(&definition).unwrap();
    let device = define(Definition::Device(Device::default()));
    let queue = define(Definition::Queue(Queue { device, ..Default::default() }));
    let operation =
        define(Definition::Operation(Operation { name: "gemm".into(), ..Default::default() }));
    let (lane, mut now) = (journal.lane(Thread::new(1, "main"), Ticks(0)).unwrap(), 0u64);
    for _ in 0..spans / 50 {
        let step = lane.enter(&STEP, Ticks(now)).unwrap();
        let (start, end, launch) =
            (Ticks(now + 100), Ticks(now + 9000), Some(lane.launch(Ticks(now))));
        lane.device_work(
            &Work { operation, queue, start, end, launch, ..Work::default() },
            Ticks(now),
        );
        for part in PARTS.iter().cycle().take(49) {
            let frame = lane.enter(part, Ticks(now)).unwrap();
            now += 200 + (now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 55);
            lane.leave(frame, Ticks(now));
        }
        lane.leave(step, Ticks(now));
    }
    journal.mark_exit(Ticks(now));
}

fn main() -> ExitCode {
    let millions = match std::env::args().nth(1).map_or(Ok(100), |word| word.parse()) {
        Ok(millions) => millions,
        Err(_) => return cargo_rocinstr::main(),
    };
    let reports =
        ["text", "json", "csv", "html"].map(|format| format!("report x.journal --format {format}"));
    let converts = ["convert x.journal -o x.db", "convert x.journal -o x.json", "report x.db"]
        .map(String::from);
    println!(
        "| command | million spans | seconds | of CPU | peak MiB | against a tenth of the spans |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    table(&reports, millions * 1_000_000);
    table(&converts, millions * 20_000);
    ExitCode::SUCCESS
}

fn table(commands: &[String], spans: u64) {
    let [small, large] = [spans / 10, spans].map(|spans| {
        let folder = tempfile::tempdir().unwrap();
        record(&folder.path().join("x.journal"), spans);
        interleaved(commands, 3, |line| {
            measure(this_program(folder.path()).args(line.split(' ')).current_dir(&folder))
        })
    });
    for ((command, small), large) in commands.iter().zip(small).zip(large) {
        let of =
            |rounds: &[Measured], figure: fn(&Measured) -> f64| median(rounds.iter().map(figure));
        let cpu = |rounds| of(rounds, |run| run.cpu.as_secs_f64());
        println!(
            "| `{command}` | {} | {:.2} | {:.2} | {:.0} | {:.1} |",
            spans as f64 / 1e6,
            of(&large, |run| run.wall.as_secs_f64()),
            cpu(&large),
            of(&large, |run| run.peak_mib),
            cpu(&large) / cpu(&small),
        );
    }
}
