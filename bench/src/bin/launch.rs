//! What tracing adds to a CUDA kernel launch, beside Nsight Systems.
//!
//! Processes that stay alive take turns, on one processor, at launching an empty kernel. A turn
//! ends when the last kernel has run. `NSYS` names `nsys` if it is not on the path.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, mem, ptr, thread};

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, sys};
use cudarc::nvrtc::Ptx;
use rocinstr_bench::{has_nvidia_driver, rank, rank_by_limit};
use tempfile::TempDir;

const KERNEL: &str = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry e() { ret; }";
const LAUNCHES: u32 = 10_000;
/// Two processes of one contender differ by more than two turns of one process.
const PROCESSES: usize = 6;
const WARM_UP_ROUNDS: usize = 3;
const ROUNDS: usize = 7;

#[rocinstr::profile_kernel]
fn launch(kernel: sys::CUfunction, stream: sys::CUstream) -> sys::CUresult {
    let none = ptr::null_mut();
    // SAFETY: both handles are live, and the kernel takes nothing.
    unsafe { sys::cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, none, none) }
}

/// Answers each byte from the socket with one turn's microseconds a launch.
fn work(socket: &str) -> Result<()> {
    let context = CudaContext::new(0)?;
    let stream = context.new_stream()?;
    let kernel = context.load_module(Ptx::from_src(KERNEL))?.load_function("e")?;
    launch(kernel.cu_function(), stream.cu_stream()).result()?;
    // Only now, so that the driver's and the profilers' own threads stay free to move.
    pin_to_last_processor();
    let mut socket = UnixStream::connect(socket)?;
    while socket.read(&mut [0])? == 1 {
        let start = Instant::now();
        for _ in 0..LAUNCHES {
            launch(kernel.cu_function(), stream.cu_stream()).result()?;
        }
        stream.synchronize()?;
        let each = start.elapsed().as_secs_f64() * 1e6 / f64::from(LAUNCHES);
        socket.write_all(&each.to_ne_bytes())?;
    }
    Ok(())
}

fn pin_to_last_processor() {
    let last = thread::available_parallelism().map_or(0, |count| count.get() - 1);
    // SAFETY: all zeros is the empty set, and the size is the set's own.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        libc::CPU_SET(last, &mut set);
        libc::sched_setaffinity(0, size_of_val(&set), &set);
    }
}

struct Worker {
    process: Child,
    socket: UnixStream,
    _folder: TempDir,
}

impl Worker {
    fn start(mut command: Command) -> Result<Self> {
        let folder = TempDir::new()?;
        let listener = UnixListener::bind(folder.path().join("socket"))?;
        listener.set_nonblocking(true)?;
        command.current_dir(&folder).arg("socket").env("ROCINSTR_EXPORT", "none");
        let mut process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        loop {
            if let Ok((socket, _)) = listener.accept() {
                return Ok(Self { process, socket, _folder: folder });
            }
            ensure!(process.try_wait()?.is_none(), "{command:?} ended before its first turn");
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn take_turn(&mut self) -> Result<f64> {
        let mut answer = [0; 8];
        self.socket.write_all(&[0])?;
        self.socket.read_exact(&mut answer)?;
        Ok(f64::from_ne_bytes(answer))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
        let _ = self.process.wait();
    }
}

struct Contender {
    name: &'static str,
    workers: Vec<Worker>,
    turns: Vec<f64>,
}

impl Contender {
    fn start(name: &'static str, command: impl Fn() -> Command) -> Result<Self> {
        let workers = (0..PROCESSES).map(|_| Worker::start(command())).collect::<Result<_>>()?;
        Ok(Self { name, workers, turns: Vec::new() })
    }

    /// The quartiles of what each turn took more than the same turn of `bare`.
    fn added(&self, bare: &Self) -> [f64; 3] {
        quartiles(self.turns.iter().zip(&bare.turns).map(|(us, bare)| us - bare))
    }
}

fn quartiles(turns: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut turns: Vec<_> = turns.skip(WARM_UP_ROUNDS * PROCESSES).collect();
    turns.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| turns[turns.len() * quarter / 4])
}

fn print(contenders: &[Contender]) {
    let [bare, timeline, ..] = contenders else { return };
    println!("{:<20}{:>12}{:>10}  quartiles", "", "µs a launch", "added");
    for contender in contenders {
        let [_, total, _] = quartiles(contender.turns.iter().copied());
        let [low, added, high] = contender.added(bare);
        println!("{:<20}{total:>12.2}{added:>10.2}  {low:.2} to {high:.2}", contender.name);
    }
    let (what, ours) = ("added to a CUDA launch", timeline.added(bare)[1]);
    rank_by_limit(what, ours, 0.95, "µs");
    if let Some(nsys) = contenders.iter().find(|contender| contender.name == "nsys") {
        rank(what, ours / nsys.added(bare)[1], "Nsight Systems", Some(1.1));
    }
}

fn main() -> Result<()> {
    if let Some(socket) = env::args().nth(1) {
        return work(&socket);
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
        let mut nsys = Command::new(env::var_os("NSYS").unwrap_or("nsys".into()));
        nsys.args(["profile", "--trace=cuda", "--sample=none", "--cpuctxsw=none"]);
        nsys.arg(&program).env("ROCINSTR_MODE", "off");
        nsys
    };
    let mut contenders = vec![
        Contender::start("untraced", || in_mode("off"))?,
        Contender::start("rocinstr, timeline", || in_mode("timeline"))?,
        Contender::start("rocinstr, summary", || in_mode("summary"))?,
    ];
    match Contender::start("nsys", under_nsys) {
        Ok(nsys) => contenders.push(nsys),
        Err(error) => println!("without nsys: {error}"),
    }
    for turn in 0..(WARM_UP_ROUNDS + ROUNDS) * PROCESSES {
        for contender in &mut contenders {
            contender.turns.push(contender.workers[turn % PROCESSES].take_turn()?);
        }
    }
    print(&contenders);
    Ok(())
}
