//! Hardware counters beside Nsight Compute, on one program and the same two metrics.
//!
//! `ncu` takes minutes over the 10,000 launches. An argument cuts that run short after so many
//! seconds, which makes its time a lower bound.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, ptr};

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, DevicePtr, sys};
use cudarc::nvrtc::compile_ptx;
use rocinstr::{profile_kernel, trace};
use rocinstr_bench::{has_nvidia_driver, interleaved, median, rank};
use rocinstr_core::reader::Run;

const KERNEL: &str =
    r#"extern "C" __global__ void add(float *x) { x[blockIdx.x * 256 + threadIdx.x] += 1; }"#;
const BLOCKS: u32 = 64;
const METRICS: &str = "smsp__inst_executed.sum,sm__warps_launched.sum";
const PROGRAM_LAUNCHES: u32 = 10_000;
/// Two whole passes of the profiler, so that reading the values is timed too.
const COUNTED_LAUNCHES: u32 = 64;
const ROUNDS: usize = 3;

struct Kernel {
    function: sys::CUfunction,
    stream: sys::CUstream,
    vector: u64,
}

impl Kernel {
    fn launch(&self) -> sys::CUresult {
        let mut arguments = [ptr::from_ref(&self.vector).cast_mut().cast()];
        let (arguments, extra) = (arguments.as_mut_ptr(), ptr::null_mut());
        // SAFETY: the handles are live, and the vector has an element for each thread.
        unsafe {
            sys::cuLaunchKernel(
                self.function,
                BLOCKS,
                1,
                1,
                256,
                1,
                1,
                0,
                self.stream,
                arguments,
                extra,
            )
        }
    }
}

#[profile_kernel]
fn selected(kernel: &Kernel) -> sys::CUresult {
    kernel.launch()
}

#[trace]
fn only_traced(kernel: &Kernel) -> sys::CUresult {
    kernel.launch()
}

/// Runs one task in a process of its own, and prints its result after `=`.
fn work(task: &str, ptx: &str, limit: Duration) -> Result<()> {
    let context = CudaContext::new(0)?;
    let (stream, started) = (context.new_stream()?, Instant::now());
    let function = context.load_module(cudarc::nvrtc::Ptx::from_file(ptx))?.load_function("add")?;
    let vector = stream.alloc_zeros::<f32>(256 * BLOCKS as usize)?;
    let kernel = Kernel {
        function: function.cu_function(),
        stream: stream.cu_stream(),
        vector: vector.device_ptr(&stream).0,
    };
    let seconds_each = |launch: fn(&Kernel) -> sys::CUresult, launches: u32| -> Result<f64> {
        let start = Instant::now();
        (0..launches).try_for_each(|_| launch(&kernel).result())?;
        stream.synchronize()?;
        Ok(start.elapsed().as_secs_f64() / f64::from(launches))
    };
    let steady = |launch| -> Result<f64> {
        Ok(median((0..9).map(|_| seconds_each(launch, 5_000)).collect::<Result<Vec<_>>>()?))
    };
    let result = match task {
        "counted" => {
            seconds_each(selected, 1).and_then(|_| seconds_each(selected, COUNTED_LAUNCHES))?
        }
        "unselected" => steady(only_traced)?.recip() * steady(selected)?,
        _ => {
            let in_time = (0..PROGRAM_LAUNCHES).take_while(|_| started.elapsed() < limit);
            in_time.map(|_| selected(&kernel).result().map(|()| 1.0)).sum::<Result<f64, _>>()?
        }
    };
    stream.synchronize()?;
    println!("={result}");
    Ok(())
}

#[derive(Clone, Copy)]
enum Tool<'a> {
    /// With these settings.
    Rocinstr(&'a [(&'a str, &'a str)]),
    /// With these further arguments.
    Ncu(&'a [&'a str]),
}

struct Outcome {
    result: f64,
    seconds: f64,
    counted: usize,
}

fn measure(tool: Tool, task: &str, ptx: &Path, limit: &str) -> Result<Outcome> {
    let (worker, out) = (env::current_exe()?, tempfile::tempdir()?);
    let mut command =
        Command::new(if let Tool::Ncu(_) = tool { "ncu".as_ref() } else { worker.as_os_str() });
    match tool {
        Tool::Rocinstr(settings) => command.envs(settings.iter().copied()),
        Tool::Ncu(arguments) => command
            .args(["--metrics", METRICS])
            .args(arguments)
            .arg(worker)
            .env("ROCINSTR_MODE", "off"),
    };
    command.args([limit, task]).arg(ptx).env("ROCINSTR_OUT", out.path());
    let start = Instant::now();
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let (seconds, text) = (start.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stdout));
    ensure!(output.status.success(), "{output:?}");
    let result =
        text.lines().find_map(|line| line.strip_prefix('=')?.parse().ok()).context("no result")?;
    let counted = match Run::open(out.path()) {
        Ok(run) => run.processes().flatten().map(|process| process.counted().count()).sum(),
        Err(_) => text.matches("smsp__inst_executed.sum").count(),
    };
    Ok(Outcome { result, seconds, counted })
}

fn typical(outcomes: Vec<Outcome>) -> Outcome {
    Outcome {
        result: median(outcomes.iter().map(|outcome| outcome.result)),
        seconds: median(outcomes.iter().map(|outcome| outcome.seconds)),
        counted: outcomes[0].counted,
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().collect();
    let limit = arguments.get(1).map_or("3600", String::as_str);
    let limit_seconds = limit.parse().context("the argument is a number of seconds")?;
    if let [_, _, task, ptx] = &arguments[..] {
        return work(task, ptx, Duration::from_secs(limit_seconds));
    }
    rocinstr_core::settings::set("MODE", "off")?;
    if !has_nvidia_driver() {
        return Ok(());
    }
    let ptx = tempfile::NamedTempFile::new()?;
    std::fs::write(&ptx, compile_ptx(KERNEL)?.to_src())?;
    let compare = |task, tools: &[Tool], rounds| -> Result<Vec<Outcome>> {
        let outcomes = interleaved(tools, rounds, |tool| measure(*tool, task, ptx.path(), limit));
        outcomes
            .into_iter()
            .map(|own| own.into_iter().collect::<Result<Vec<_>>>().map(typical))
            .collect()
    };
    let counters = ("ROCINSTR_COUNTERS", METRICS);
    let (counting, tracing) = (Tool::Rocinstr(&[counters]), Tool::Rocinstr(&[]));

    // Within one process, as processes differ by more than is measured here.
    let rest = compare("unselected", &[counting, tracing], ROUNDS)?;
    println!("a launch after the sample, against one before counting began");
    println!(
        "  {:<44}{:>8.3}\n  {:<44}{:>8.3}",
        "rocinstr", rest[0].result, "control: tracing alone", rest[1].result
    );
    rank("a launch that is not counted", rest[0].result, "tracing alone", Some(1.1));

    let every_launch = Tool::Rocinstr(&[counters, ("ROCINSTR_COUNTER_SAMPLES", "all")]);
    let lean_ncu = Tool::Ncu(&["--clock-control=none", "--cache-control=none"]);
    let each = compare("counted", &[every_launch, Tool::Ncu(&[]), lean_ncu], ROUNDS)?;
    println!("{:<46}{:>8}{:>9}{:>7}", "a counted launch", "ms", "counted", "ratio");
    for (name, one) in ["rocinstr", "ncu", "ncu, without clock and cache control"].iter().zip(&each)
    {
        println!(
            "  {name:<44}{:>8.2}{:>9}{:>7.1}",
            one.result * 1e3,
            one.counted,
            one.result / each[0].result
        );
    }
    rank("a counted launch", each[0].result / each[1].result, "Nsight Compute", Some(0.2));

    let whole = compare("program", &[counting, tracing, Tool::Ncu(&["--launch-count=4"])], ROUNDS)?;
    println!(
        "{:<46}{:>8}{:>9}{:>7}{:>10}",
        "the whole program", "s", "counted", "ratio", "launched"
    );
    let row = |(name, Outcome { result, seconds, counted }): (&str, &Outcome)| {
        let ratio = seconds / whole[0].seconds;
        println!("  {name:<44}{seconds:>8.2}{counted:>9}{ratio:>7.1}{result:>10}");
    };
    ["rocinstr", "rocinstr, tracing alone", "ncu --launch-count=4"]
        .into_iter()
        .zip(&whole)
        .for_each(row);
    let ncu = measure(Tool::Ncu(&[]), "program", ptx.path(), limit)?;
    row(("ncu", &ncu));
    rank("counting 10,000 launches", whole[0].seconds / ncu.seconds, "Nsight Compute", Some(0.02));
    Ok(())
}
