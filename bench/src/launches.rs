//! Timing CUDA launches under several tools.
//!
//! Processes that stay alive take turns, on one processor, at launching an empty kernel. A turn
//! ends when the last kernel has run.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, mem, ptr, thread};

use anyhow::{Context, Result, ensure};
use cudarc::driver::{CudaContext, CudaFunction, CudaGraph, CudaStream, sys};
use cudarc::nvrtc::Ptx;
use tempfile::TempDir;

const KERNEL: &str = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry e() { ret; }";
const LAUNCHES: u32 = 10_000;
/// Two processes of one contender differ by more than two turns of one process.
const PROCESSES: usize = 6;
const WARM_UP_ROUNDS: usize = 3;
const ROUNDS: usize = 7;
const GRAPH_KERNELS: u32 = 300;

/// What a turn launches.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Kernels,
    /// The same with no annotation around each.
    BareKernels,
    Graphs,
}

/// An empty kernel, with a module and a stream of its own.
pub struct Empty {
    kernel: CudaFunction,
    pub stream: Arc<CudaStream>,
}

impl Empty {
    pub fn load(context: &Arc<CudaContext>) -> Result<Self> {
        let stream = context.new_stream()?;
        let kernel = context.load_module(Ptx::from_src(KERNEL))?.load_function("e")?;
        Ok(Self { kernel, stream })
    }

    #[rocinstr::profile_kernel]
    pub fn launch(&self) -> sys::CUresult {
        self.launch_bare()
    }

    fn launch_bare(&self) -> sys::CUresult {
        let (kernel, stream) = (self.kernel.cu_function(), self.stream.cu_stream());
        let none = ptr::null_mut();
        // SAFETY: both handles are live, and the kernel takes nothing.
        unsafe { sys::cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, none, none) }
    }

    /// A graph of that many launches.
    pub fn capture(&self, count: u32) -> Result<CudaGraph> {
        self.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL)?;
        (0..count).try_for_each(|_| self.launch().result())?;
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        self.stream.end_capture(flags)?.context("the graph is empty")
    }
}

/// Launches one kernel.
pub type Launch<'a> = &'a dyn Fn() -> sys::CUresult;

/// Answers each byte from the socket with one turn's microseconds a launch. `caller` makes each.
pub fn work(socket: &str, caller: impl Fn(Launch) -> sys::CUresult) -> Result<()> {
    let empty = Empty::load(&CudaContext::new(0)?)?;
    let launch = || empty.launch();
    launch().result()?;
    let graph = empty.capture(GRAPH_KERNELS)?;
    // Only now, so that the driver's and the profilers' own threads stay free to move.
    pin_to_last_processor();
    let (mut socket, mut turn) = (UnixStream::connect(socket)?, [0]);
    while socket.read(&mut turn)? == 1 {
        let (start, is_graph) = (Instant::now(), turn == [Turn::Graphs as u8]);
        let count = if is_graph { LAUNCHES / GRAPH_KERNELS } else { LAUNCHES };
        let launch: Launch =
            if turn == [Turn::BareKernels as u8] { &|| empty.launch_bare() } else { &launch };
        for _ in 0..count {
            if is_graph { graph.launch() } else { caller(launch).result() }?;
        }
        empty.stream.synchronize()?;
        let each = start.elapsed().as_secs_f64() * 1e6 / f64::from(count);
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

    fn take_turn(&mut self, turn: Turn) -> Result<f64> {
        let mut answer = [0; 8];
        self.socket.write_all(&[turn as u8])?;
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

pub struct Contender {
    pub name: &'static str,
    workers: Vec<Worker>,
    turns: Vec<f64>,
}

impl Contender {
    /// `command` gives a program that calls [`work`] with its last argument.
    pub fn start(name: &'static str, command: impl Fn() -> Command) -> Result<Self> {
        let starting =
            [(); PROCESSES].map(|()| command()).map(|it| thread::spawn(|| Worker::start(it)));
        let workers =
            starting.into_iter().map(|it| it.join().expect("no panic")).collect::<Result<_>>()?;
        Ok(Self { name, workers, turns: Vec::new() })
    }

    /// The quartiles of what each turn took more than the same turn of `bare`.
    pub fn added(&self, bare: &Self) -> [f64; 3] {
        quartiles(self.turns.iter().zip(&bare.turns).map(|(us, bare)| us - bare))
    }
}

fn quartiles(turns: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut turns: Vec<_> = turns.skip(WARM_UP_ROUNDS * PROCESSES).collect();
    turns.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| turns[turns.len() * quarter / 4])
}

/// `nsys profile`, from `NSYS` if it is not on the path.
pub fn nsys() -> Command {
    let mut nsys = Command::new(env::var_os("NSYS").unwrap_or("nsys".into()));
    nsys.args(["profile", "--trace=cuda"]).env("ROCINSTR_MODE", "off");
    nsys
}

/// Runs every turn, and prints what each contender adds to the first.
pub fn compare(contenders: &mut [Contender], kind: Turn) {
    contenders.iter_mut().for_each(|contender| contender.turns.clear());
    for turn in 0..(WARM_UP_ROUNDS + ROUNDS) * PROCESSES {
        for contender in &mut *contenders {
            let each = contender.workers[turn % PROCESSES].take_turn(kind);
            contender.turns.push(each.expect("a worker answers"));
        }
    }
    let each = match kind {
        Turn::Kernels => "µs a launch",
        Turn::BareKernels => "with no span",
        Turn::Graphs => "µs a graph",
    };
    println!("{:<28}{each:>12}{:>10}  quartiles", "", "added");
    for contender in &*contenders {
        let [_, total, _] = quartiles(contender.turns.iter().copied());
        let [low, added, high] = contender.added(&contenders[0]);
        println!("{:<28}{total:>12.2}{added:>10.2}  {low:.2} to {high:.2}", contender.name);
    }
}
