//! `report` on a large job: 1,024 simulated ranks of 100,000 spans each, eight to a host.

use std::fs::File;
use std::path::Path;
use std::process::{Command, ExitCode};

use rocinstr_bench::{folder_bytes, measure, median, rank_by_limit, this_program};
use rocinstr_core::format::{ClockMatch, Definition, Job, MPI_CATEGORY, ProcessInfo, Ticks};
use rocinstr_core::writer::{Journal, Options, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind};

const RANKS: u32 = 1024;
const RANKS_A_HOST: u32 = 8;
const SPANS: u64 = 100_000;
const STRAGGLER: u32 = 717;
/// Each step is one span around these many functions and one reduction.
const FUNCTIONS: u64 = 48;
const STEP_NS: u64 = 1_000_000;

fn main() -> ExitCode {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [] => benchmark(),
        [flag, host, run] if flag == "--host" => {
            let first = host.parse::<u32>().unwrap() * RANKS_A_HOST;
            (first..first + RANKS_A_HOST).for_each(|rank| simulate(Path::new(run), rank));
        }
        _ => return cargo_rocinstr::main(),
    }
    ExitCode::SUCCESS
}

fn benchmark() {
    let run = tempfile::tempdir().unwrap();
    // A journal's writer is never closed, so each host gets a process.
    for host in 0..RANKS / RANKS_A_HOST {
        measure(this_program(run.path()).args(["--host", &host.to_string()]).arg(run.path()));
    }
    let mut report = Command::new("sh");
    report.args(["-c", "ulimit -n 1024 && exec \"$0\" report --format json \"$1\""]);
    report.arg(std::env::current_exe().unwrap()).arg(run.path());
    let rounds: Vec<_> = (0..3).map(|_| measure(&mut report)).collect();
    let spans = u64::from(RANKS) * SPANS;
    for fact in [format!("\"spans\": {spans},"), format!("\"straggler\": {STRAGGLER},")] {
        assert!(rounds[0].stdout.contains(&fact), "the report lacks {fact}");
    }
    let seconds = median(rounds.iter().map(|round| round.wall.as_secs_f64()));
    let peak = median(rounds.iter().map(|round| round.peak_mib));
    println!(
        "`report` on {RANKS} ranks of {SPANS} spans ({} MiB), with at most 1024 open files: \
         {seconds:.2} s, {:.2} s of CPU, {peak:.0} MiB at peak",
        folder_bytes(run.path()) >> 20,
        median(rounds.iter().map(|round| round.cpu.as_secs_f64())),
    );
    rank_by_limit("`report` on 1,024 ranks", seconds, 10.0, "s");
    rank_by_limit("`report` on 1,024 ranks", peak, 512.0, "MiB");
}

fn simulate(run: &Path, rank: u32) {
    let site = |info| &*Box::leak(Box::new(Site::new(info)));
    let span = |name: String| site(SiteInfo::new(SiteKind::Span, name.leak()));
    let step = span("step".into());
    let functions: Vec<_> = (0..FUNCTIONS).map(|number| span(format!("part_{number}"))).collect();
    let reduce =
        site(SiteInfo { category: MPI_CATEGORY, ..SiteInfo::new(SiteKind::Wait, "MPI_Allreduce") });

    let (host, pid) = (format!("node{}", rank / RANKS_A_HOST), 4000 + rank % RANKS_A_HOST);
    let file = File::create_new(run.join(format!("{host}-{pid}.journal"))).unwrap();
    let job = Some(Job { name: "slurm-1.0".into(), ranks: Some(RANKS) });
    let (program, boot_id, rank_of) = ("solver".into(), host.clone(), Some(rank));
    let info =
        ProcessInfo { program, host, boot_id, pid, rank: rank_of, job, ..Default::default() };
    let journal = Journal::create(file, info, Options::default()).unwrap();
    let lane = journal.lane(Thread::new(pid, "main"), Ticks(0)).unwrap();
    let (steps, mut noise) = (SPANS / (FUNCTIONS + 2), u64::from(rank));
    for start in (0..steps).map(|step| step * STEP_NS) {
        let (outer, mut now) = (lane.enter(step, Ticks(start)).unwrap(), start);
        for function in &functions {
            let frame = lane.enter(function, Ticks(now)).unwrap();
            noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            now += (noise >> 52) + if rank == STRAGGLER { 12_000 } else { 8_000 };
            lane.leave(frame, Ticks(now));
        }
        let wait = lane.enter(reduce, Ticks(now)).unwrap();
        [wait, outer].into_iter().for_each(|frame| lane.leave(frame, Ticks(start + STEP_NS)));
    }
    for raw_ns in [0, steps * STEP_NS] {
        let job_ns = raw_ns + raw_ns / 1_000_000 * u64::from(rank / RANKS_A_HOST);
        journal.define(&Definition::ClockMatch(ClockMatch { raw_ns, job_ns, error_ns: 900 }));
    }
    journal.mark_exit(Ticks(steps * STEP_NS));
}
