//! What tracing adds to the launch of a CUDA kernel and of a graph, beside Nsight Systems.
//!
//! `NSYS` names `nsys` if it is not on the path. `BASELINE` names another build of this benchmark
//! to run beside it.

use std::env;
use std::process::Command;

use anyhow::Result;
use rocinstr_bench::launches::{Contender, Turn, compare, nsys, work};
use rocinstr_bench::{has_nvidia_driver, rank, rank_by_limit};

/// Has a worker start with a timeline.
const BRIEF_TIMELINE: &str = "BRIEF_TIMELINE";

fn main() -> Result<()> {
    if let Some(socket) = env::args().nth(1) {
        if env::var_os(BRIEF_TIMELINE).is_some() {
            rocinstr::set("mode", "timeline for 10s")?;
        }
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
    let after_timeline = || {
        let mut command = in_mode("light");
        command.env(BRIEF_TIMELINE, "1");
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
        Contender::start("rocinstr, light", || in_mode("light"))?,
        Contender::start("light, after a timeline", after_timeline)?,
    ];
    if let Some(baseline) = env::var_os("BASELINE") {
        contenders.push(Contender::start("baseline, timeline", || Command::new(&baseline))?);
    }
    match Contender::start("nsys", under_nsys) {
        Ok(nsys) => contenders.push(nsys),
        Err(error) => println!("without nsys: {error}"),
    }
    // Until those timelines have ended.
    std::thread::sleep(std::time::Duration::from_secs(10));
    for (turn, what) in [
        (Turn::Kernels, "added to a CUDA launch"),
        (Turn::BareKernels, "added to a CUDA launch with no span"),
        (Turn::Graphs, "added to a CUDA graph's launch"),
    ] {
        compare(&mut contenders, turn);
        let added = |contender: &Contender| contender.added(&contenders[0])[1];
        if turn == Turn::Kernels {
            rank_by_limit(what, added(&contenders[1]), 0.95, "µs");
        }
        if turn != Turn::Graphs {
            rank_by_limit(&format!("{what}, in light"), added(&contenders[2]), 0.1, "µs");
        }
        if let Some(nsys) = contenders.iter().find(|contender| contender.name == "nsys") {
            rank(what, added(&contenders[1]) / added(nsys), "Nsight Systems", Some(1.1));
        }
    }
    Ok(())
}
