//! What a capture costs on an NVIDIA GPU, beside writing all device memory before and after each
//! launch, as LLVM's offload recorder does. Needs `nvcc`.
//!
//! `cargo xtask bench replay [RESIDENT_MIB…]`

#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../../tests/src/bin/replay_programs/runtime.rs"]
mod runtime;

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs, slice};

use rocinstr_backends::vendors::{self, Vendor, Wanted};
use rocinstr_bench::{
    folder_bytes, has_nvidia_driver, interleaved, measure, median, rank, rank_by_limit,
    this_program,
};
use runtime::{Handle, Runtime};

const KERNELS: &str = include_str!("../../../tests/fake-kfd/kernels/replay.hip");
const MIB: u64 = 1 << 20;
const CHANGED: u64 = 8 * MIB;
const STAGING: u64 = 32 * MIB;
const ROUNDS: usize = 3;

/// The baseline is given a pinned buffer, which is far quicker than the fresh one LLVM takes.
fn write_everything(gpu: &Runtime, staging: Handle, allocations: &[(Handle, u64)], path: &Path) {
    gpu.sync();
    let mut file = fs::File::create(path).unwrap();
    for &(address, size) in allocations {
        for offset in (0..size).step_by(STAGING as usize) {
            let bytes = STAGING.min(size - offset);
            gpu.call(["", "cuMemcpyDtoH_v2"], &[staging, address + offset, bytes]);
            // SAFETY: the copy has just filled that much of the buffer.
            file.write_all(unsafe { slice::from_raw_parts(staging as _, bytes as usize) }).unwrap();
        }
    }
}

/// Launches an instance after another, and prints the seconds and bytes that each took.
fn captures(gpu: &Runtime, module: Handle, resident: u64, is_baseline: bool) {
    let out = env::var_os("ROCINSTR_OUT").unwrap();
    let weights = (0..resident / (64 * MIB)).map(|_| 64 * MIB);
    let allocations: Vec<_> =
        weights.chain([CHANGED]).map(|size| (gpu.allocate(size), size)).collect();
    for (seed, (address, size)) in (1..).zip(&allocations) {
        gpu.launch(gpu.kernel(module, "scramble"), [1024, 256], 0, &[*address, size / 8, seed]);
    }
    let (bump, data) = (gpu.kernel(module, "bump"), allocations.last().unwrap().0);
    let mut staging = None;
    for instance in 0..if is_baseline { 1 } else { 6 } {
        gpu.sync();
        let (bytes, start) = (folder_bytes(out.as_ref()), Instant::now());
        let mut snapshot = |name| {
            if is_baseline {
                let staging = *staging.get_or_insert_with(|| gpu.pinned(STAGING));
                write_everything(gpu, staging, &allocations, &Path::new(&out).join(name));
            }
        };
        snapshot("before");
        gpu.launch(bump, [1024 + instance, 256], 0, &[data, CHANGED / 8]);
        snapshot("after");
        gpu.sync();
        println!("{} {}", start.elapsed().as_secs_f64(), folder_bytes(out.as_ref()) - bytes);
    }
}

/// Prints the seconds that a launch takes when it is not selected.
fn launches(gpu: &Runtime, module: Handle) {
    const COUNT: u32 = 20_000;
    let kernel = gpu.kernel(module, "bump_once");
    let seconds = (0..5).map(|_| {
        let start = Instant::now();
        (0..COUNT).for_each(|_| gpu.launch(kernel, [1, 1], 0, &[0, 0]));
        gpu.sync();
        start.elapsed().as_secs_f64() / f64::from(COUNT)
    });
    println!("{}", median(seconds));
}

fn child(job: &str, contender: &str, module: &str, resident: u64) {
    // By hand, so that one build serves every contender. With every feature on, it has been done.
    if contender != "baseline" && !cfg!(feature = "everything") {
        let wanted = Wanted { capture: contender == "capture", ..Wanted::default() };
        vendors::attach_one(Vendor::Nvidia, wanted);
    }
    let _span = rocinstr::span!("benchmark");
    let gpu = Runtime::new(false);
    match job {
        "captures" => captures(gpu, gpu.load(module), resident, contender == "baseline"),
        _ => launches(gpu, gpu.load(module)),
    }
}

/// The numbers that a child printed, and its peak memory in MiB.
fn run(job: &str, contender: &str, module: &Path, resident: u64) -> (Vec<f64>, f64) {
    let out = tempfile::tempdir().unwrap();
    let mut command = this_program(out.path());
    command.args([job, contender]).arg(module).arg(resident.to_string());
    command.envs((contender == "baseline").then_some(("ROCINSTR_MODE", "off")));
    let measured =
        measure(command.envs((contender == "capture").then_some(("ROCINSTR_RECORD", "bump"))));
    (measured.stdout.split_whitespace().map(|it| it.parse().unwrap()).collect(), measured.peak_mib)
}

fn compare_captures(module: &Path, resident_mib: u64) {
    let contenders = ["baseline", "capture"];
    let results =
        interleaved(&contenders, ROUNDS, |it| run("captures", it, module, resident_mib * MIB));
    let of = |contender: usize, pick: &dyn Fn(&[f64]) -> f64| {
        median(results[contender].iter().map(|it| pick(&it.0)))
    };
    let first = |contender| [0, 1].map(|column| of(contender, &|numbers| numbers[column]));
    let further = [0, 1]
        .map(|column| of(1, &|numbers| median(numbers[2 + column..].iter().copied().step_by(2))));
    let baseline = first(0);
    println!("\n{resident_mib} MiB resident, {} MiB changed by the kernel", CHANGED / MIB);
    for (name, [seconds, bytes]) in
        [("write everything", baseline), ("first capture", first(1)), ("each further one", further)]
    {
        let (ms, mib) = (seconds * 1e3, bytes / MIB as f64);
        let (speed, share) = (baseline[0] / seconds, 100.0 * bytes / baseline[1]);
        println!(
            "{name:<18}{ms:>9.1} ms{speed:>8.1}x as fast{mib:>11.2} MiB{share:>8.2}% of the size"
        );
    }
    let peak = |contender: usize| results[contender].iter().map(|it| it.1).fold(0.0, f64::max);
    println!("peak host memory: {:.0} MiB, baseline {:.0} MiB", peak(1), peak(0));
    let (of, against) = (format!("capture of {resident_mib} MiB"), "writing everything");
    rank(&format!("first {of}, time"), first(1)[0] / baseline[0], against, Some(0.5));
    rank(&format!("first {of}, size"), first(1)[1] / baseline[1], against, Some(0.55));
    rank(&format!("further {of}, time"), further[0] / baseline[0], against, Some(0.05));
    rank_by_limit(&format!("{of}, host memory"), peak(1), 1024.0, "MiB");
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [job, contender, module, resident] = &arguments[..]
        && job.parse::<u64>().is_err()
    {
        return child(job, contender, module, resident.parse().unwrap());
    }
    if !has_nvidia_driver() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let [source, module] = ["kernels.cu", "kernels.cubin"].map(|name| folder.path().join(name));
    fs::write(&source, KERNELS).unwrap();
    measure(Command::new("nvcc").args(["-arch=native", "-cubin", "-o"]).args([&module, &source]));

    let sizes = arguments.iter().map(|size| size.parse().expect("a size in MiB"));
    let sizes = if arguments.is_empty() { vec![512, 8192] } else { sizes.collect() };
    sizes.into_iter().for_each(|size| compare_captures(&module, size));

    let results =
        interleaved(&["tracing", "capture"], ROUNDS, |it| run("launches", it, &module, 0).0[0]);
    let [traced, armed] = [0, 1].map(|contender| median(results[contender].clone()) * 1e6);
    rank("a launch that is not captured", armed / traced, "tracing alone", Some(1.1));
    let more = 100.0 * (armed / traced - 1.0);
    println!(
        "\na launch that is not selected: {armed:.2} µs, {more:+.1}% over tracing alone ({traced:.2} µs)"
    );
}
