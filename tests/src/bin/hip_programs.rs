//! The GPU-time scenarios on HIP, and those that only HIP has.

use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, mem, process};

use rocinstr::{kernel, span};
use rocinstr_backends::amd::hip::{self, Function};
use rocinstr_tests::gpu::{Gpu, programs};
use rocinstr_tests::{c_call, in_child, out};

struct Hip(hip::Hip);

struct Stream {
    device: usize,
    stream: hip::Stream,
    spin: Function,
    tick: Function,
    /// The graph being built, and its last node. HIP 5.2 cannot capture a module's kernels.
    building: Mutex<Option<(usize, Option<usize>)>>,
}

/// `hipModuleLaunchKernel`.
type Launch =
    extern "C" fn(usize, u32, u32, u32, u32, u32, u32, u32, usize, *const &usize, usize) -> u32;

/// `hipKernelNodeParams`.
#[repr(C)]
#[derive(Default)]
struct KernelNode {
    block: [u32; 3],
    extra: usize,
    function: usize,
    grid: [u32; 3],
    arguments: usize,
    shared_bytes: u32,
}

impl Hip {
    #[track_caller]
    fn call(&self, function: &str, arguments: &[usize]) {
        // SAFETY: each caller passes the arguments that HIP documents.
        let status = unsafe { c_call(self.0.symbol(function).unwrap(), arguments) };
        assert_eq!(status as u32, 0, "{function}");
    }

    /// Launches one work-item through a function that starts as `hipModuleLaunchKernel` does.
    fn launch_with(&self, function: &str, kernel: Function, on: &Stream, arguments: &[&usize]) {
        // SAFETY: that is the function's type, and callers pass the kernel's arguments.
        let status = unsafe {
            let launch: Launch = mem::transmute(self.0.symbol(function).unwrap());
            launch(kernel.0, 1, 1, 1, 1, 1, 1, 0, on.stream.0, arguments.as_ptr(), 0)
        };
        assert_eq!(status, 0, "{function}");
    }

    fn launch(&self, kernel: Function, on: &Stream, argument: u64) {
        // SAFETY: both kernels take one number or nothing, and touch no memory.
        unsafe { self.0.launch(kernel, on.stream, (1, 1), argument) }.unwrap();
    }
}

impl Gpu for Hip {
    type Stream = Stream;
    type Graph = usize;

    fn devices(&self) -> usize {
        self.0.devices().unwrap()
    }

    fn stream(&self, device: usize) -> Stream {
        let stream = self.0.stream(device).unwrap();
        let image = fs::read(env::var_os("KERNELS").unwrap()).unwrap();
        let [spin, tick] = self.0.load(image.leak(), ["spin", "tick"]).unwrap();
        Stream { device, stream, spin, tick, building: Mutex::new(None) }
    }

    fn spin(&self, on: &Stream, time: Duration) {
        self.call("hipSetDevice", &[on.device]);
        self.launch(on.spin, on, time.as_nanos() as u64);
    }

    fn tick(&self, on: &Stream) {
        if let Some((graph, last)) = &mut *on.building.lock().unwrap() {
            let (function, arguments) = (on.tick.0, &[0usize] as *const _ as usize);
            let node = KernelNode {
                block: [1; 3],
                grid: [1; 3],
                function,
                arguments,
                ..Default::default()
            };
            let after = last.as_slice();
            let rest = [*graph, after.as_ptr() as usize, after.len(), &raw const node as usize];
            *last =
                Some(out(|new| self.call("hipGraphAddKernelNode", &[&[new], &rest[..]].concat())));
            return;
        }
        self.launch(on.tick, on, 0);
    }

    /// As a library does: from a module of its own, and with no annotation.
    fn call_library(&self, on: &Stream) {
        let image = fs::read(env::var_os("KERNELS").unwrap()).unwrap();
        let [add] = self.0.load(image.leak(), ["vector_add"]).unwrap();
        // No elements, so the three arrays may be null.
        self.launch_with("hipModuleLaunchKernel", add, on, &[&0; 4]);
        self.sync(on);
    }

    fn round_trip(&self, _: &Stream, bytes: usize) {
        let sent: Vec<u8> = (0..bytes).map(|index| (index % 251) as u8).collect();
        assert!(self.0.round_trip(&sent).unwrap() == sent);
    }

    fn capture(&self, on: &Stream, launches: &dyn Fn()) -> usize {
        let graph = out(|graph| self.call("hipGraphCreate", &[graph, 0]));
        *on.building.lock().unwrap() = Some((graph, None));
        launches();
        *on.building.lock().unwrap() = None;
        out(|ready| self.call("hipGraphInstantiate", &[ready, graph, 0, 0, 0]))
    }

    fn launch_graph(&self, on: &Stream, graph: &usize) {
        self.call("hipGraphLaunch", &[*graph, on.stream.0]);
    }

    fn sync(&self, on: &Stream) {
        self.0.sync(on.stream).unwrap();
    }
}

fn one_tick(gpu: &Hip, name: &str) {
    let stream = gpu.stream(0);
    let _span = span!(name);
    gpu.tick(&stream);
    gpu.sync(&stream);
}

/// Prints what HIP's events say of a kernel.
fn events(gpu: &Hip) {
    let on = gpu.stream(0);
    let launch = || kernel!("timed", gpu.spin(&on, Duration::from_millis(20)));
    let around = gpu.0.time(on.stream, || {
        launch();
        Ok(())
    });
    println!("{}", around.unwrap());
}

/// Each kind of copy and fill in a span of its own. HIP makes most of them with kernels.
fn transfers(gpu: &Hip) {
    const BYTES: usize = 1 << 20;
    const BY_ADDRESS: usize = 4;
    let on = gpu.stream(0);
    let allocate = |function| out(|address| gpu.call(function, &[address, BYTES, 0]));
    let [first, second, pinned] = ["hipMalloc", "hipMalloc", "hipHostMalloc"].map(allocate);
    gpu.call("hipSetDevice", &[1]);
    let peer = allocate("hipMalloc");
    gpu.call("hipSetDevice", &[0]);
    gpu.call("hipDeviceEnablePeerAccess", &[1, 0]);
    let run = |name: &str, function, arguments: &[usize]| {
        let _span = span!(name);
        gpu.call(function, &[arguments, &[on.stream.0]].concat());
        gpu.sync(&on);
    };
    let copy = |name, to, from, bytes| run(name, "hipMemcpyAsync", &[to, from, bytes, BY_ADDRESS]);
    run("fill", "hipMemsetAsync", &[first, 7, BYTES]);
    run("odd fill", "hipMemsetAsync", &[first + 3, 7, 1001]);
    run("word fill", "hipMemsetD32Async", &[first, 0x0707_0707, 1000]);
    run("2D fill", "hipMemset2DAsync", &[first, 256, 7, 100, 10]);
    copy("copy", second, first, BYTES);
    copy("odd copy", second + 1, first + 2, 1001);
    run("2D copy", "hipMemcpy2DAsync", &[second, 256, first, 512, 96, 10, BY_ADDRESS]);
    copy("peer", peer, second, 4096);
    copy("fetch", pinned, second, 4096);
    copy("send", first, pinned, 4096);
    // SAFETY: the host allocation has that many bytes.
    assert_eq!(unsafe { *(pinned as *const [u8; 4096]) }, [7; 4096]);
}

/// Advice is no allocation, and an address that comes again is a new one.
fn managed(gpu: &Hip) {
    const ACCESSED_BY: usize = 5;
    const NOT_ACCESSED_BY: usize = 6;
    for bytes in [3 << 20, 3 << 20, 5000] {
        let allocate = |address| gpu.call("hipMallocManaged", &[address, bytes, 1]);
        let address = kernel!("managed", out(allocate));
        for advice in [ACCESSED_BY, NOT_ACCESSED_BY] {
            gpu.call("hipMemAdvise", &[address, bytes, advice, 0]);
        }
        gpu.call("hipFree", &[address]);
    }
}

/// A kernel on each device, in a span that is named by the device's PCI bus.
fn each_device(gpu: &Hip) {
    for device in 0..gpu.devices() {
        let mut name = [0u8; 16];
        gpu.call("hipDeviceGetPCIBusId", &[name.as_mut_ptr() as usize, name.len(), device]);
        let (on, bus) = (gpu.stream(device), String::from_utf8_lossy(&name[5..7]));
        println!("{bus}");
        let _span = span!(bus.to_string());
        gpu.tick(&on);
        gpu.sync(&on);
    }
}

fn main() {
    let scenario = env::args().nth(1).expect("a scenario");
    if scenario == "host_only" {
        return drop(span!("host"));
    }
    let gpu = &Hip(hip::Hip::open().unwrap());
    match scenario.as_str() {
        "one" => one_tick(gpu, "one"),
        "events" => events(gpu),
        "transfers" => transfers(gpu),
        "cooperative" => {
            let (on, function) = (gpu.stream(0), "hipModuleLaunchCooperativeKernel");
            kernel!("cooperative", gpu.launch_with(function, on.spin, &on, &[&300_000]));
            gpu.sync(&on);
        }
        "managed" => managed(gpu),
        "each_device" => each_device(gpu),
        "children" => {
            // With recording off it has no hook of its own, like any other HIP program.
            let mut command = process::Command::new(env::current_exe().unwrap());
            command.arg("one").env("ROCINSTR_MODE", "off");
            let mut child = || assert!(command.status().unwrap().success());
            child();
            one_tick(gpu, "parent");
            child();
            println!("tools: {:?}", env::var("HSA_TOOLS_LIB").unwrap_or_default());
        }
        "fork" => {
            in_child(|| one_tick(gpu, "child"));
            one_tick(gpu, "parent");
            in_child(|| ());
            one_tick(gpu, "parent");
        }
        _ => programs::run(gpu),
    }
}
