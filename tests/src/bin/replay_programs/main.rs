//! Programs to capture from, on HIP or CUDA: `replay_programs VENDOR SCENARIO MODULE…`.
//!
//! Each checks its own results, since a capture must not change them.

mod runtime;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::{env, thread};

use rocinstr::replay::{Capture, Error, Options, Replay};
use rocinstr::{kernel, profile_kernel, trace};
use runtime::{Handle, Runtime, out};

const ONE_THREAD: [u64; 2] = [1, 1];
const FLOATS: u64 = 1 << 16;
/// Words in a mebibyte.
const MIB: u64 = 1 << 17;

struct Program {
    gpu: &'static Runtime,
    module: Handle,
}

impl Program {
    fn run(&self, name: &str, shape: [u64; 2], stream: Handle, arguments: &[u64]) {
        self.gpu.launch(self.gpu.kernel(self.module, name), shape, stream, arguments);
    }

    #[profile_kernel(name = "marked", record)]
    fn record(&self, name: &str, shape: [u64; 2], stream: Handle, arguments: &[u64]) {
        self.run(name, shape, stream, arguments);
    }

    fn scrambled(&self, words: u64, seed: u64) -> Handle {
        let data = self.gpu.allocate(words * 8);
        self.run("scramble", [64, 256], 0, &[data, words, seed]);
        data
    }

    fn affine_arguments(&self) -> [u64; 3] {
        let input: Vec<f32> = (0..FLOATS).map(|i| i as f32 / 4.0).collect();
        [self.gpu.holding(&input), self.gpu.holding(&vec![0f32; input.len()]), FLOATS]
    }

    #[trace(name = "forward")]
    fn affine(&self) {
        let arguments = self.affine_arguments();
        self.record("affine", [16, 256], 0, &arguments);
        assert_eq!(self.gpu.read(arguments[1]) as u32, 1f32.to_bits());
    }

    /// Two instances of a marked kernel, launched three times and once, and one that is unmarked.
    fn instances(&self) {
        let data = self.gpu.holding(&[0u64; 1024]);
        for shape in [[4, 256], [4, 256], [8, 128], [4, 256]] {
            self.record("bump_once", shape, 0, &[data, 1024]);
        }
        kernel!("unmarked", self.run("bump", [1, 64], 0, &[data, 1024]));
        assert_eq!(self.gpu.read(data), 5);
    }

    /// A list with a node in each kind of memory that `homes` gives, behind a struct argument.
    fn chase(&self, homes: &[Handle]) {
        let mut head = 0;
        for (value, home) in (1..).zip(homes) {
            self.gpu.write(*home, &[head, value]);
            head = *home;
        }
        let sum = self.gpu.holding(&[100u64]);
        self.record("chase", ONE_THREAD, 0, &[head, sum]);
        assert_eq!(self.gpu.read(sum), 100 + (1..=homes.len() as u64).sum::<u64>());
    }

    fn pointers(&self) {
        // Odd sizes, and one allocation that is freed again.
        let homes = [16, 4099, 3 << 20, 70_001].map(|bytes| self.gpu.allocate(bytes));
        self.gpu.call(["hipFree", "cuMemFree_v2"], &[self.gpu.allocate(8 << 20)]);
        self.chase(&[homes[0], homes[1] + 4080, homes[2] + (2 << 20), homes[3] + 69_984]);
    }

    fn pinned(&self) {
        let _unreachable = self.gpu.pinned(1 << 20);
        self.chase(&[self.gpu.allocate(16), self.gpu.pinned(4096), self.gpu.allocate(16)]);
    }

    fn pool(&self) {
        let stream = self.gpu.stream();
        let take = |bytes| self.gpu.make(["hipMallocAsync", "cuMemAllocAsync"], &[bytes, stream]);
        self.gpu.call(["hipFreeAsync", "cuMemFreeAsync"], &[take(4 << 20), stream]);
        let (near, far) = (take(1000), take(1 << 20));
        self.gpu.sync();
        self.chase(&[far, near]);
    }

    fn peer(&self) {
        self.gpu.use_device(1);
        let remote = self.gpu.allocate(16);
        self.gpu.use_device(0);
        self.chase(&[remote, self.gpu.allocate(16)]);
        self.affine();
    }

    /// Memory that another process may open, and then memory of the program's own, pinned.
    fn foreign(&self) {
        let (gpu, shared) = (self.gpu, self.gpu.allocate(4096));
        gpu.call(["hipIpcGetMemHandle", ""], &[out(&mut [0u64; 8]), shared]);
        self.chase(&[shared, gpu.allocate(16)]);
        let own = out(Box::leak(Box::new([0u64; 1024])));
        gpu.call(["hipHostRegister", ""], &[own, 8192, 0]);
        self.record(
            "bump",
            ONE_THREAD,
            0,
            &[gpu.make(["hipHostGetDevicePointer", ""], &[own, 0]), 1],
        );
        self.affine();
    }

    /// `module` has a kernel `tick` that takes an address.
    fn other_module(&self, module: &str) {
        let other = Program { gpu: self.gpu, module: self.gpu.load(module) };
        other.record("tick", ONE_THREAD, 0, &[self.gpu.allocate(8)]);
        self.affine();
    }

    fn global(&self) {
        let [counter, stride] =
            ["counter", "stride"].map(|name| self.gpu.global(self.module, name));
        self.gpu.write(counter, &[40u64]);
        self.gpu.write(stride, &[2u64]);
        let result = self.gpu.holding(&[0u64]);
        self.record("count_up", ONE_THREAD, 0, &[result, counter]);
        assert_eq!(self.gpu.read(result), 42);
    }

    fn pointer_to_global(&self) {
        self.chase(&[self.gpu.allocate(16)]);
        let holder = self.gpu.holding(&[0, self.gpu.global(self.module, "counter")]);
        self.record("bump", ONE_THREAD, 0, &[holder, 1]);
    }

    /// Weights that never change, and `instances` launches that each change one chunk.
    fn weights(&self, words: u64, instances: u64) {
        let (_weights, data) = (self.scrambled(words, 1), self.scrambled(MIB / 8, 2));
        (1..=instances).for_each(|grid| self.record("bump", [grid, 32], 0, &[data, 1024]));
        self.gpu.sync();
    }

    /// The kernel reads 256 KiB out of the middle of a large allocation.
    fn arena(&self) {
        let (_unrelated, arena) = (self.scrambled(4 * MIB, 1), self.scrambled(8 * MIB, 2));
        let input = arena + (5 << 20);
        self.gpu.write(input, &(0..FLOATS).map(|i| i as f32).collect::<Vec<_>>());
        self.record("affine", [16, 256], 0, &[input, arena + (1 << 20), FLOATS]);
        self.gpu.sync();
    }

    /// Another thread keeps changing and allocating memory, on a stream of its own.
    fn racing(&self) {
        let (gpu, done, rounds) = (self.gpu, AtomicBool::new(false), AtomicU64::new(0));
        let (theirs, ours) = (gpu.holding(&vec![0u64; MIB as usize]), self.scrambled(1024, 1));
        thread::scope(|scope| {
            scope.spawn(|| {
                gpu.use_device(0);
                let stream = gpu.stream();
                while !done.load(SeqCst) {
                    self.run("bump", [64, 256], stream, &[theirs, MIB]);
                    gpu.call(
                        ["hipMemsetD8Async", "cuMemsetD8Async"],
                        &[theirs + 4096, rounds.load(SeqCst) & 255, 4096, stream],
                    );
                    if rounds.fetch_add(1, SeqCst) % 4 == 3 {
                        gpu.call(["hipFree", "cuMemFree_v2"], &[gpu.allocate(2 << 20)]);
                    }
                }
            });
            let stream = gpu.stream();
            for grid in 1..=3 {
                let seen = rounds.load(SeqCst);
                while rounds.load(SeqCst) < seen + 2 {
                    thread::sleep(std::time::Duration::from_micros(100));
                }
                self.record("bump", [grid, 64], stream, &[ours, 1024]);
            }
            done.store(true, SeqCst);
        });
        assert_eq!(gpu.read(theirs), rounds.load(SeqCst));
    }

    /// A kernel on another stream runs until the host lets it go, after the selected launch.
    fn never_at_rest(&self) {
        let (flag, data) = (self.gpu.pinned(8), self.gpu.holding(&[0u64]));
        // SAFETY: pinned memory is the host's to use, and nothing else refers to it yet.
        let raised = unsafe { AtomicU64::from_ptr(flag as *mut u64) };
        raised.store(0, SeqCst);
        let (waiting, working) = (self.gpu.stream(), self.gpu.stream());
        // Loading a kernel waits for the device.
        self.run("bump", ONE_THREAD, working, &[data, 1]);
        self.run("await_flag", ONE_THREAD, waiting, &[flag]);
        self.record("bump", ONE_THREAD, working, &[data, 1]);
        raised.store(1, SeqCst);
        assert_eq!(self.gpu.read(data), 2);
    }

    /// The first launch goes into a graph, and the second is an ordinary one.
    fn graph(&self) {
        let (gpu, stream, data) = (self.gpu, self.gpu.stream(), self.gpu.holding(&[0u64]));
        let mut graph = 0;
        gpu.call(["hipStreamBeginCapture", "cuStreamBeginCapture_v2"], &[stream, 0]);
        self.record("bump", ONE_THREAD, stream, &[data, 1]);
        gpu.call(["hipStreamEndCapture", "cuStreamEndCapture"], &[stream, out(&mut graph)]);
        let runnable = gpu.make(["hipGraphInstantiate", "cuGraphInstantiateWithFlags"], &[graph]);
        gpu.call(["hipGraphLaunch", "cuGraphLaunch"], &[runnable, stream]);
        self.record("bump", ONE_THREAD, stream, &[data, 1]);
        assert_eq!(gpu.read(data), 2);
    }

    /// Two modules each have a kernel `affine`, and give different results.
    fn twins(&self, other: &str) {
        let twin = Program { gpu: self.gpu, module: self.gpu.load(other) };
        for program in [self, &twin] {
            program.record("affine", [16, 256], 0, &self.affine_arguments());
        }
        self.gpu.sync();
    }

    fn texture(&self) {
        // `hipResourceDesc` or `CUDA_RESOURCE_DESC`: 256 bytes of linear memory, as floats.
        let format: &[u64] = if self.gpu.is_hip { &[32, 0, 2] } else { &[0x20 | 1 << 32] };
        let mut resource = [&[2, self.gpu.allocate(256)], format, &[256], &[0; 14]].concat();
        let mut sampling = [0u64; 13];
        let description = [out(&mut resource[0]), out(&mut sampling), 0];
        let texture = self.gpu.make(["hipCreateTextureObject", "cuTexObjectCreate"], &description);
        self.record("bump", ONE_THREAD, 0, &[self.gpu.holding(&[0u64]), 1]);
        self.gpu.call(["hipDestroyTextureObject", "cuTexObjectDestroy"], &[texture]);
        self.affine();
    }

    fn gemm(&self) {
        const SIDE: u64 = 1024;
        let library = Box::leak(Box::new(runtime::open("libcublas.so")));
        let mut blas = 0;
        runtime::call(library, "cublasCreate_v2", &[out(&mut blas)]);
        // Small whole numbers, in half precision and then in single.
        let halves: Vec<u16> = (0..SIDE * SIDE).map(|i| 0x3c00 + (i % 7 * 0x100) as u16).collect();
        let floats: Vec<f32> = (0..SIDE * SIDE).map(|i| (i % 7) as f32).collect();
        let multiply = |name, [a, b, c]: [Handle; 3], [one, zero]: [u64; 2]| {
            let arguments = [blas, 0, 0, SIDE, SIDE, SIDE, one, a, SIDE, b, SIDE, zero, c, SIDE];
            kernel!("gemm", runtime::call(library, name, &arguments));
            self.gpu.sync();
        };
        multiply(
            "cublasHgemm",
            [(); 3].map(|()| self.gpu.holding(&halves)),
            [out(&mut 0x3c00u16), out(&mut 0u16)],
        );
        multiply(
            "cublasSgemm_v2",
            [(); 3].map(|()| self.gpu.holding(&floats)),
            [out(&mut 1f32), out(&mut 0f32)],
        );
    }
}

/// Tries variants of a capture of `affine` through the library, as a tuner would.
fn tune(capture: &str, wrong_module: &str) -> Result<(), Error> {
    let capture = Capture::open(capture)?;
    // SAFETY: the kernels are the tests' own, and this program has one thread.
    let open = || unsafe { Replay::new(&capture, None) };
    let mut replay = open()?;
    let recorded = Options { repeat: 2, ..Options::default() };
    let variants = [
        Options { grid: Some([3, 1, 1]), block: Some([64, 1, 1]), ..recorded.clone() },
        Options { module: Some(std::fs::read(wrong_module).unwrap()), ..recorded.clone() },
        recorded,
    ];
    for options in &variants {
        let outcome = replay.run(options)?;
        println!("{} {} {}", outcome.verified(), outcome.times.len(), !outcome.median().is_zero());
    }
    println!("{}", open().err().expect("the first holds the addresses"));
    drop(replay);
    // SAFETY: as above.
    println!("{}", unsafe { capture.replay(&variants[2]) }?.verified());
    Ok(())
}

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let (scenario, files) = (arguments[1].as_str(), &arguments[2..]);
    if scenario == "tune" {
        return match tune(&files[0], &files[1]) {
            Err(Error::AddressTaken(_)) => println!("try again"),
            outcome => outcome.unwrap(),
        };
    }
    let gpu = Runtime::new(arguments[0] == "hip");
    let program = Program { gpu, module: gpu.load(&files[0]) };
    match scenario {
        "affine" => program.affine(),
        "arena" => program.arena(),
        "crash" => program.record("crash", ONE_THREAD, 0, &[gpu.holding(&[7u64])]),
        "foreign" => program.foreign(),
        "gemm" => program.gemm(),
        "global" => program.global(),
        "graph" => program.graph(),
        "instances" => program.instances(),
        "managed" => {
            program.chase(&[gpu.make(["hipMallocManaged", "cuMemAllocManaged"], &[4096, 1])])
        }
        "large_weights" => program.weights(48 * MIB, 1),
        "many_weights" => program.weights(MIB / 2, 30),
        "never_at_rest" => program.never_at_rest(),
        "other_module" => program.other_module(&files[2]),
        "peer" => program.peer(),
        "pinned" => program.pinned(),
        "pointer_to_global" => program.pointer_to_global(),
        "pointers" => program.pointers(),
        "pool" => program.pool(),
        "racing" => program.racing(),
        "texture" => program.texture(),
        "twins" => program.twins(&files[1]),
        "weights" => program.weights(5 * MIB, 3),
        _ => panic!("no scenario {scenario}"),
    }
}
