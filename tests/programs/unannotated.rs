//! A program that knows nothing of rocinstr, and whose use of time is known. The tests of sampling
//! compile it with `rustc` alone, optimised and without frame pointers.

use std::ffi::{CStr, CString, c_char, c_void};
use std::hint::black_box;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

const UNIT: Duration = Duration::from_millis(100);

unsafe extern "C" {
    fn clock_gettime(clock: i32, time: &mut [i64; 2]) -> i32;
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
}

fn cpu_time() -> Duration {
    const THREAD_CPU_TIME: i32 = 3;
    let mut time = [0; 2];
    // SAFETY: that is the layout of a `timespec`.
    unsafe { clock_gettime(THREAD_CPU_TIME, &mut time) };
    Duration::new(time[0] as u64, time[1] as u32)
}

/// Runs for that long, however busy the machine is.
#[inline(always)]
fn spin(time: Duration) {
    let end = cpu_time() + time;
    while cpu_time() < end {
        (0..200_000).for_each(|step| _ = black_box(step));
    }
}

#[inline(never)]
pub fn heavy() {
    spin(3 * UNIT);
}

#[inline(never)]
pub fn light() {
    spin(UNIT);
}

/// Its time is all in the C library.
#[inline(never)]
fn clear() {
    let mut buffer = vec![1u8; 1 << 20];
    for _ in 0..20_000 {
        black_box(&mut buffer).fill(0);
    }
}

#[inline(never)]
fn nap() {
    std::thread::sleep(3 * UNIT);
    black_box(());
}

#[inline(never)]
fn contend(lock: &Mutex<()>) {
    drop(black_box(lock.lock()));
}

fn on_cpu() {
    heavy();
    light();
    let (lock, (tell, told)) = (Mutex::new(()), mpsc::channel());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _held = lock.lock();
            tell.send(()).unwrap();
            nap();
        });
        told.recv().unwrap();
        contend(&lock);
    });
}

/// A function of HIP or CUDA. All their arguments are integers and pointers.
type Call = extern "C" fn(
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
) -> u32;

/// A kernel that runs for as many nanoseconds as it is told.
const PTX: &CStr = c".version 7.0\n.target sm_70\n.address_size 64\n\
    .visible .entry spin(.param .u64 ns) { .reg .u64 %n, %end, %now; .reg .pred %p;\n\
    ld.param.u64 %n, [ns]; mov.u64 %now, %globaltimer; add.u64 %end, %now, %n;\n\
    again: mov.u64 %now, %globaltimer; setp.lt.u64 %p, %now, %end; @%p bra again; ret; }";

struct Gpu {
    launch: Call,
    sync: Call,
    kernel: usize,
}

#[inline(always)]
fn call(function: Call, arguments: &[usize]) {
    let at = |index| arguments.get(index).copied().unwrap_or(0);
    assert_eq!(
        function(at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10)),
        0
    );
}

impl Gpu {
    /// Through HIP if `KERNELS` names a code object, and else through CUDA.
    fn open() -> Self {
        let code = std::env::var("KERNELS").ok().map(|path| CString::new(path).unwrap());
        let name = if code.is_some() { c"libamdhip64.so" } else { c"libcuda.so.1" };
        // SAFETY: the names are C strings, and a function may be given more integers than it takes.
        let find = |symbol: &CStr| unsafe {
            std::mem::transmute::<_, Option<Call>>(dlsym(dlopen(name.as_ptr(), 2), symbol.as_ptr()))
                .unwrap()
        };
        let (mut context, mut module, mut kernel) = (0usize, 0usize, 0usize);
        let (to_module, to_kernel) = (&raw mut module as usize, &raw mut kernel as usize);
        let spin = c"spin".as_ptr() as usize;
        if let Some(code) = code {
            call(find(c"hipModuleLoad"), &[to_module, code.as_ptr() as usize]);
            call(find(c"hipModuleGetFunction"), &[to_kernel, module, spin]);
            return Self {
                launch: find(c"hipModuleLaunchKernel"),
                sync: find(c"hipDeviceSynchronize"),
                kernel,
            };
        }
        call(find(c"cuInit"), &[]);
        call(find(c"cuDevicePrimaryCtxRetain"), &[&raw mut context as usize]);
        call(find(c"cuCtxSetCurrent"), &[context]);
        call(find(c"cuModuleLoadData"), &[to_module, PTX.as_ptr() as usize]);
        call(find(c"cuModuleGetFunction"), &[to_kernel, module, spin]);
        Self { launch: find(c"cuLaunchKernel"), sync: find(c"cuCtxSynchronize"), kernel }
    }

    #[inline(never)]
    fn run_for(&self, nanoseconds: u64) {
        let arguments = [&nanoseconds];
        call(self.launch, &[self.kernel, 1, 1, 1, 1, 1, 1, 0, 0, arguments.as_ptr() as usize]);
    }

    #[inline(never)]
    fn wait(&self) {
        call(self.sync, &[]);
    }
}

#[inline(never)]
fn attend(gpu: &Gpu) {
    gpu.run_for(3_000_000);
    black_box(());
}

#[inline(always)]
fn feed_forward(gpu: &Gpu) {
    gpu.run_for(1_000_000);
}

fn on_gpu() {
    let gpu = Gpu::open();
    for round in 0..10 {
        attend(&gpu);
        feed_forward(&gpu);
        gpu.wait();
        if round == 5 {
            light();
        }
    }
}

/// Prints the least time of a launch, in nanoseconds, that many frames further down.
#[inline(never)]
fn time_launches(gpu: &Gpu, depth: u32) {
    if depth > 0 {
        time_launches(gpu, black_box(depth - 1));
        return black_box(());
    }
    let round = |_| {
        gpu.wait();
        let start = Instant::now();
        (0..500).for_each(|_| gpu.run_for(0));
        start.elapsed().as_nanos() / 500
    };
    let mut times: Vec<_> = (0..101).map(round).collect();
    times.sort();
    println!("least {} median {}", times[0], times[50]);
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("gpu") => on_gpu(),
        Some("launches") => time_launches(&Gpu::open(), 32),
        Some("light") => light(),
        Some("clear") => clear(),
        _ => on_cpu(),
    }
}
