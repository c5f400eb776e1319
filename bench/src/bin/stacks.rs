//! What a CUDA launch costs with its native stack, beside Nsight Systems with backtraces.

use std::hint::black_box;
use std::process::{Command, ExitCode};

use anyhow::Result;
use cudarc::driver::sys::CUresult;
use rocinstr_bench::launches::{Contender, Launch, Turn, compare, nsys, work};
use rocinstr_bench::{has_nvidia_driver, rank, rank_by_limit};

/// Of the program's own, above those of the runtime and the driver.
const FRAMES: u32 = 32;
const WORK: &str = "--work";

#[inline(never)]
fn descend(frames: u32, launch: Launch) -> CUresult {
    black_box(if frames == 1 { launch() } else { descend(frames - 1, launch) })
}

fn benchmark() -> Result<()> {
    let program = std::env::current_exe()?;
    let with = |variable, value| {
        let mut command = Command::new(&program);
        command.arg(WORK).env(variable, value);
        command
    };
    let under = |mut tool: Command| {
        tool.arg(&program).arg(WORK);
        tool
    };
    let recorded = || {
        let mut command = Command::new(&program);
        command.args(["record", "--"]);
        under(command)
    };
    let with_backtraces = || {
        let mut nsys = nsys();
        // It takes backtraces only while it samples.
        nsys.args(["--sample=process-tree", "--cudabacktrace=kernel:0"]);
        under(nsys)
    };
    let mut contenders = vec![
        Contender::start("untraced", || with("ROCINSTR_MODE", "off"))?,
        Contender::start("rocinstr, no stacks", || with("ROCINSTR_STACKS", "off"))?,
        Contender::start("rocinstr, stacks", || with("ROCINSTR_STACKS", "on"))?,
        Contender::start("record: stacks and samples", recorded)?,
    ];
    match Contender::start("nsys, backtraces", with_backtraces) {
        Ok(nsys) => contenders.push(nsys),
        Err(error) => println!("without nsys: {error}"),
    }
    compare(&mut contenders, Turn::Kernels);
    let added = |index| contenders.get(index).map(|it: &Contender| it.added(&contenders[0])[1]);
    let (what, ours) = ("added to a CUDA launch under `record`", added(3).unwrap());
    rank_by_limit(what, ours, 2.0, "µs");
    added(4).inspect(|nsys| rank(what, ours / nsys, "Nsight Systems with backtraces", Some(1.0)));
    Ok(())
}

fn main() -> Result<ExitCode> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [] if has_nvidia_driver() => benchmark()?,
        [] => {}
        [first, socket] if first == WORK => work(socket, |launch| descend(FRAMES, launch))?,
        _ => return Ok(cargo_rocinstr::main()),
    }
    Ok(ExitCode::SUCCESS)
}
