//! What tracing adds to the launch of a CUDA kernel and of a graph, beside Nsight Systems.
//!
//! `NSYS` names `nsys` if it is not on the path. `BASELINE` names another build of this benchmark
//! to run beside it.

use std::env;
use std::process::Command;

use anyhow::Result;
use rocinstr_bench::launches::{Contender, Turn, compare, nsys, work};
use rocinstr_bench::{has_nvidia_driver, rank, rank_by_limit};

fn main() -> Result<()> {
    if let Some(socket) = env::args().nth(1) {
        return work(&socket, |launch| launch());
    }
    if !has_nvidia_driver() {
        return Ok(());
    }
    let program = env::current_exe()?;
    let in_mode = |mode| {
        let mut command = Command::new(&program);
        command.env("ROCINSTR_MODE", mode);
        command
    };
    let under_nsys = || {
        let mut nsys = nsys();
        nsys.args(["--sample=none", "--cpuctxsw=none", "--cuda-graph-trace=node"]).arg(&program);
        nsys
    };
    let mut contenders = vec![
        Contender::start("untraced", || in_mode("off"))?,
        Contender::start("rocinstr, timeline", || in_mode("timeline"))?,
        Contender::start("rocinstr, summary", || in_mode("summary"))?,
    ];
    if let Some(baseline) = env::var_os("BASELINE") {
        contenders.push(Contender::start("baseline, timeline", || Command::new(&baseline))?);
    }
    match Contender::start("nsys", under_nsys) {
        Ok(nsys) => contenders.push(nsys),
        Err(error) => println!("without nsys: {error}"),
    }
    for (turn, what) in [
        (Turn::Kernels, "added to a CUDA launch"),
        (Turn::Graphs, "added to a CUDA graph's launch"),
    ] {
        compare(&mut contenders, turn);
        let added = |contender: &Contender| contender.added(&contenders[0])[1];
        if turn == Turn::Kernels {
            rank_by_limit(what, added(&contenders[1]), 0.95, "µs");
        }
        if let Some(nsys) = contenders.iter().find(|contender| contender.name == "nsys") {
            rank(what, added(&contenders[1]) / added(nsys), "Nsight Systems", Some(1.1));
        }
    }
    Ok(())
}
