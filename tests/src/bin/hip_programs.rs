//! The GPU-time scenarios on HIP, and those that only HIP has.

use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, mem, process};

use rocinstr::{kernel, span};
use rocinstr_backends::amd::hip::{self, Function};
use rocinstr_rig::Rig;
use rocinstr_tests::gpu::graphs::{self, Graphs};
use rocinstr_tests::gpu::stuck::{self, Faults};
use rocinstr_tests::gpu::{Gpu, programs};
use rocinstr_tests::hip::{status, with_kernel_node};
use rocinstr_tests::{in_child, out};

struct Hip(hip::Hip);

struct Stream {
    device: usize,
    stream: hip::Stream,
    spin: Function,
    tick: Function,
    bad: Function,
    trap: Function,
    /// The graph being built. HIP 5.2 cannot capture a module's kernels.
    building: Mutex<Option<Template>>,
}

/// A graph or an instance of one, and the function that destroys it.
struct Owned(usize, &'static str);

impl Drop for Owned {
    fn drop(&mut self) {
        Hip(hip::Hip::open().unwrap()).call(self.1, &[self.0]);
    }
}

struct Template {
    graph: Owned,
    last: Option<usize>,
}

impl Template {
    fn new(graph: usize) -> Self {
        Self { graph: Owned(graph, "hipGraphDestroy"), last: None }
    }
}

/// `hipModuleLaunchKernel`.
type Launch =
    extern "C" fn(usize, u32, u32, u32, u32, u32, u32, u32, usize, *const &usize, usize) -> u32;

impl Hip {
    #[track_caller]
    fn call(&self, function: &str, arguments: &[usize]) {
        assert_eq!(status(&self.0, function, arguments), 0, "{function}");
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

    /// Adds a node after the last one.
    fn add(&self, function: &str, to: &mut Template, what: usize) {
        let after = to.last.as_slice();
        let rest =
            [to.graph.0, after.first().map_or(0, |_| after.as_ptr() as usize), after.len(), what];
        to.last = Some(out(|new| self.call(function, &[&[new], &rest[..]].concat())));
    }

    fn add_kernel(&self, to: &mut Template, kernel: Function, argument: u64) {
        with_kernel_node(kernel, argument, |node| self.add("hipGraphAddKernelNode", to, node));
    }

    fn launch(&self, kernel: Function, on: &Stream, argument: u64) {
        if let Some(graph) = &mut *on.building.lock().unwrap() {
            return self.add_kernel(graph, kernel, argument);
        }
        // SAFETY: the kernels take one word or nothing, and the rig checks the address that one has.
        unsafe { self.0.launch(kernel, on.stream, (1, 1), argument) }.unwrap();
    }
}

impl Gpu for Hip {
    type Stream = Stream;
    type Graph = Owned;

    fn devices(&self) -> usize {
        self.0.devices().unwrap()
    }

    fn stream(&self, device: usize) -> Stream {
        let stream = self.0.stream(device).unwrap();
        let image = fs::read(env::var_os("KERNELS").unwrap()).unwrap();
        let [spin, tick, bad, trap] =
            self.0.load(image.leak(), ["spin", "tick", "bad", "trap"]).unwrap();
        Stream { device, stream, spin, tick, bad, trap, building: Mutex::new(None) }
    }

    fn spin(&self, on: &Stream, time: Duration) {
        self.call("hipSetDevice", &[on.device]);
        self.launch(on.spin, on, time.as_nanos() as u64);
    }

    fn tick(&self, on: &Stream) {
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

    fn capture(&self, on: &Stream, launches: &dyn Fn()) -> Owned {
        self.instantiate(&self.record(on, launches))
    }

    fn launch_graph(&self, on: &Stream, graph: &Owned) {
        self.call("hipGraphLaunch", &[graph.0, on.stream.0]);
    }

    fn sync(&self, on: &Stream) {
        self.0.sync(on.stream).unwrap();
    }
}

impl Graphs for Hip {
    type Template = Template;
    type Executable = Owned;

    fn record(&self, on: &Stream, launches: &dyn Fn()) -> Template {
        const RELAXED: usize = 2;
        if Rig::from_env().is_rocm_5() {
            *on.building.lock().unwrap() = Some(self.empty());
            launches();
            return on.building.lock().unwrap().take().unwrap();
        }
        self.call("hipStreamBeginCapture", &[on.stream.0, RELAXED]);
        launches();
        Template::new(out(|graph| self.call("hipStreamEndCapture", &[on.stream.0, graph])))
    }

    fn empty(&self) -> Template {
        Template::new(out(|graph| self.call("hipGraphCreate", &[graph, 0])))
    }

    fn add_spin(&self, graph: &mut Template, on: &Stream, time: Duration) {
        self.add_kernel(graph, on.spin, time.as_nanos() as u64);
    }

    fn add_child(&self, graph: &mut Template, child: &Template) {
        self.add("hipGraphAddChildGraphNode", graph, child.graph.0);
    }

    fn duplicate(&self, original: &Template) -> Template {
        Template::new(out(|clone| self.call("hipGraphClone", &[clone, original.graph.0])))
    }

    fn instantiate(&self, from: &Template) -> Owned {
        let instantiate = |ready| self.call("hipGraphInstantiate", &[ready, from.graph.0, 0, 0, 0]);
        Owned(out(instantiate), "hipGraphExecDestroy")
    }

    fn update(&self, executable: &Owned, from: &Template) {
        let update = |node, result| {
            self.call("hipGraphExecUpdate", &[executable.0, from.graph.0, node, result])
        };
        out(|node| _ = out(|result| update(node, result)));
    }

    fn run(&self, on: &Stream, executable: &Owned) {
        self.launch_graph(on, executable);
    }
}

impl Faults for Hip {
    fn fault(&self, on: &Stream) {
        self.launch(on.bad, on, 0x1000);
    }

    fn await_fault(&self, on: &Stream) {
        // HSA's own thread spins if another waited first for a signal that it watches, as a sync
        // may. It then never asks the driver, and misses a memory fault, with or without us.
        const NOT_READY: u32 = 600;
        while status(&self.0, "hipStreamQuery", &[on.stream.0]) == NOT_READY {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn try_sync(&self, on: &Stream) {
        let _ = self.0.sync(on.stream);
    }
}

/// A kernel that fails, with another stream's kernel and a copy waiting for it.
fn with_waiters(gpu: &Hip, fail: impl Fn(&Stream)) {
    const BYTES: usize = 1 << 20;
    const BY_ADDRESS: usize = 4;
    let (on, waiter) = (gpu.stream(0), gpu.stream(0));
    let [device, pinned] = ["hipMalloc", "hipHostMalloc"]
        .map(|function| out(|address| gpu.call(function, &[address, BYTES, 0])));
    let fetch = || gpu.call("hipMemcpyAsync", &[pinned, device, BYTES, BY_ADDRESS, on.stream.0]);
    let event = out(|event| gpu.call("hipEventCreate", &[event]));
    fetch();
    gpu.tick(&waiter);
    gpu.sync(&waiter);
    gpu.spin(&on, Duration::from_millis(500));
    kernel!("culprit", fail(&on));
    gpu.call("hipEventRecord", &[event, on.stream.0]);
    gpu.call("hipStreamWaitEvent", &[waiter.stream.0, event, 0]);
    kernel!("waiter", gpu.tick(&waiter));
    kernel!("fetch", fetch());
    gpu.await_fault(&on);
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
        if bytes == 5000 {
            // As any later mapping may.
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
            // SAFETY: it replaces nothing.
            unsafe { libc::mmap(address as _, bytes, libc::PROT_READ, flags, -1, 0) };
        }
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
        "trap" => with_waiters(gpu, |on| gpu.launch(on.trap, on, 0)),
        "fault" => with_waiters(gpu, |on| gpu.fault(on)),
        _ if graphs::run(gpu, &scenario) => {}
        _ => {
            stuck::run(gpu, &scenario);
            programs::run(gpu);
        }
    }
}
