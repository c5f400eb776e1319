//! HIP graphs, built node by node and captured. A kernel's length, in microseconds, says which it is.

use std::ffi::{CStr, CString};
use std::{env, thread};

use rocinstr::{kernel, span};
use rocinstr_tests::hip::{Runtime, with_kernel_node};
use rocinstr_tests::{c_call, out};

const BY_ADDRESS: usize = 4;
const PER_THREAD: usize = 2;
const RELAXED: usize = 2;

struct Program {
    hip: Runtime,
    stream: usize,
}

impl Program {
    fn with_spin<R>(&self, microseconds: u64, call: impl FnOnce(usize) -> R) -> R {
        with_kernel_node(self.hip.spin, 1000 * microseconds, call)
    }

    fn graph(&self) -> usize {
        self.hip.make("hipGraphCreate", &[0])
    }

    fn add(&self, function: &str, graph: usize, after: &[usize], what: usize) -> usize {
        let list = if after.is_empty() { 0 } else { after.as_ptr() as usize };
        self.hip.make(function, &[graph, list, after.len(), what])
    }

    fn add_spin(&self, name: &str, graph: usize, after: &[usize], microseconds: u64) -> usize {
        let _span = span!(name);
        self.with_spin(microseconds, |it| self.add("hipGraphAddKernelNode", graph, after, it))
    }

    /// A graph of kernels in a line, and its nodes.
    fn line(&self, kernels: &[(&str, u64)]) -> (usize, Vec<usize>) {
        let (graph, mut nodes) = (self.graph(), Vec::new());
        for (name, length) in kernels {
            nodes.push(self.add_spin(
                name,
                graph,
                &nodes[nodes.len().saturating_sub(1)..],
                *length,
            ));
        }
        (graph, nodes)
    }

    fn capture(&self, work: impl FnOnce()) -> usize {
        self.hip.call("hipStreamBeginCapture", &[self.stream, RELAXED]);
        work();
        out(|graph| self.hip.call("hipStreamEndCapture", &[self.stream, graph]))
    }

    fn instantiate(&self, graph: usize) -> usize {
        self.hip.make("hipGraphInstantiate", &[graph, 0, 0, 0])
    }

    fn run(&self, name: &str, instance: usize, times: usize) {
        let _span = span!(name);
        (0..times).for_each(|_| self.hip.call("hipGraphLaunch", &[instance, self.stream]));
        self.hip.call("hipStreamSynchronize", &[self.stream]);
    }

    fn spin(&self, name: &str, stream: usize, microseconds: u64) {
        let _span = span!(name);
        self.hip.launch(self.hip.spin, stream, 1000 * microseconds);
    }
}

/// Two branches of one kernel, between a first and a last node.
fn branches(it: &Program, lengths: [u64; 4]) {
    let graph = it.graph();
    let first = it.add_spin("first", graph, &[], 10);
    let branch = |name, [a, b]: [u64; 2]| {
        it.add_spin(name, graph, &[it.add_spin(name, graph, &[first], a)], b)
    };
    let ends =
        [branch("left", [lengths[0], lengths[1]]), branch("right", [lengths[2], lengths[3]])];
    it.add_spin("last", graph, &ends, 10);
    it.run("run", it.instantiate(graph), 2);
}

fn changes(it: &Program) {
    let (graph, nodes) = it.line(&[("a", 10), ("b", 20)]);
    let clone = it.hip.make("hipGraphClone", &[graph]);
    let (instance, cloned) = (it.instantiate(graph), it.instantiate(clone));
    it.hip.call("hipGraphDestroy", &[clone]);
    it.run("clone", cloned, 1);

    let (mut node, mut result) = (0_usize, 0_u32);
    let results = [&raw mut node as usize, &raw mut result as usize];
    let update =
        |graph| it.hip.status("hipGraphExecUpdate", &[instance, graph, results[0], results[1]]);
    assert_ne!(update(it.line(&[("refused", 1)]).0), 0);
    it.run("kept", instance, 1);
    assert_eq!(update(it.line(&[("c", 30), ("d", 40)]).0), 0);
    it.run("updated", instance, 1);
    it.with_spin(50, |new| {
        it.hip.call("hipGraphExecKernelNodeSetParams", &[instance, nodes[1], new])
    });
    it.run("set", instance, 1);
}

fn children(it: &Program) {
    let (inner, _) = it.line(&[("a", 10), ("b", 20)]);
    let (outer, nodes) = it.line(&[("before", 30)]);
    let adopt = |name: &str, after| {
        let _span = span!(name);
        it.add("hipGraphAddChildGraphNode", outer, &[after], inner)
    };
    it.add_spin("after", outer, &[adopt("again", adopt("child", nodes[0]))], 40);
    it.hip.call("hipGraphDestroy", &[inner]);
    it.run("run", it.instantiate(it.hip.make("hipGraphClone", &[outer])), 1);
}

/// What only ROCm 6 has.
fn switches(it: &Program) {
    let (graph, mut nodes) = it.line(&[("a", 10), ("b", 20), ("c", 30)]);
    nodes.push(it.add("hipGraphAddChildGraphNode", graph, &nodes[2..], it.line(&[("old", 40)]).0));
    let instance = it.instantiate(graph);
    it.hip.call("hipGraphNodeSetEnabled", &[instance, nodes[1], 0]);
    it.hip.call(
        "hipGraphExecChildGraphNodeSetParams",
        &[instance, nodes[3], it.line(&[("new", 50)]).0],
    );
    it.run("run", instance, 1);
}

/// A capture that forks, and that another thread takes part in, while a third launches as usual.
fn captured(it: &Program) {
    let [side, unrelated] = [it.hip.stream(), it.hip.stream()];
    let graph = it.capture(|| {
        it.spin("forward", it.stream, 10);
        it.hip.follow(side, it.stream);
        it.spin("side", side, 20);
        it.spin("plain", unrelated, 5);
        thread::scope(|scope| drop(scope.spawn(|| it.spin("backward", it.stream, 30))));
        it.hip.follow(it.stream, side);
        it.spin("forward", it.stream, 10);
    });
    it.hip.call("hipStreamSynchronize", &[unrelated]);
    it.run("run", it.instantiate(graph), 2);
}

/// Two branches of a kernel that is compiled into a library, and so known to HIP by its stub.
fn compiled_in(it: &Program, library: String) {
    let open = |name: &CStr, flags| {
        // SAFETY: it is HIP, or the test's library.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags) }
    };
    // The library is not linked to any one release of HIP.
    for hip in [c"libamdhip64.so.5", c"libamdhip64.so.6", c"libamdhip64.so.7"] {
        open(hip, libc::RTLD_NOLOAD | libc::RTLD_GLOBAL);
    }
    let library = open(&CString::new(library).unwrap(), 0);
    assert!(!library.is_null());
    let launch = |name: &str, stream, microseconds: usize| {
        let _span = span!(name);
        // SAFETY: those are the function's arguments.
        unsafe { c_call(libc::dlsym(library, c"launch".as_ptr()), &[stream, 1000 * microseconds]) };
    };
    let side = it.hip.stream();
    let graph = it.capture(|| {
        launch("first", it.stream, 10);
        it.hip.follow(side, it.stream);
        launch("right", side, 30);
        launch("left", it.stream, 20);
        it.hip.follow(it.stream, side);
        launch("last", it.stream, 10);
    });
    it.run("run", it.instantiate(graph), 1);
}

fn transfers(it: &Program) {
    let [first, second] = [(); 2].map(|()| it.hip.make("hipMalloc", &[1 << 20]));
    let pinned = it.hip.make("hipHostMalloc", &[1 << 20, 0]);
    let enqueue = |name: &str, function, arguments: &[usize]| {
        let _span = span!(name);
        it.hip.call(function, &[arguments, &[it.stream]].concat());
    };
    let graph = it.capture(|| {
        enqueue("odd", "hipMemsetAsync", &[first + 3, 7, 1001]);
        enqueue("clear", "hipMemsetAsync", &[second, 0, 4096]);
        enqueue("send", "hipMemcpyAsync", &[first, pinned, 1 << 20, BY_ADDRESS]);
        enqueue("move", "hipMemcpyAsync", &[second, first, 1 << 20, BY_ADDRESS]);
        enqueue("rows", "hipMemcpy2DAsync", &[second, 256, first, 512, 96, 10, BY_ADDRESS]);
        enqueue("fetch", "hipMemcpyAsync", &[pinned, second, 1 << 20, BY_ADDRESS]);
    });
    it.run("run", it.instantiate(graph), 2);
}

/// Prints the error that the program gets after each of some calls that fail.
fn errors(it: &Program) {
    let (graph, _) = it.line(&[("a", 10)]);
    let failing = [
        ("hipGraphAddKernelNode", [0, graph, 0, 0, 0]),
        ("hipGraphInstantiate", [0, graph, 0, 0, 0]),
        ("hipGraphExecUpdate", [0; 5]),
        ("hipGraphExecKernelNodeSetParams", [0; 5]),
        ("hipStreamEndCapture", [it.stream, 0, 0, 0, 0]),
        ("hipGraphClone", [0; 5]),
        ("hipGraphLaunch", [0; 5]),
        ("hipGraphDestroy", [0; 5]),
    ];
    for (function, arguments) in failing {
        println!(
            "{} {}",
            it.hip.status(function, &arguments),
            it.hip.status("hipGetLastError", &[])
        );
    }
    let memory = it.hip.make("hipMalloc", &[64]);
    let captured = it.capture(|| {
        it.hip.status("hipSetDevice", &[99]);
        kernel!("fill", it.hip.call("hipMemsetAsync", &[memory, 0, 64, it.stream]));
        println!("{}", it.hip.status("hipGetLastError", &[]));
    });
    it.run("run", it.instantiate(captured), 1);
}

fn main() {
    let hip = Runtime::default();
    let it = &Program { stream: hip.stream(), hip };
    match env::args().nth(1).expect("a scenario").as_str() {
        "branches" => branches(it, [20, 30, 40, 50]),
        "twins" => branches(it, [20, 30, 20, 50]),
        "changes" => changes(it),
        "children" => children(it),
        "switches" => switches(it),
        "captured" => captured(it),
        "compiled_in" => compiled_in(it, env::args().nth(2).unwrap()),
        "per_thread" => {
            let it = Program { hip: Runtime::default(), stream: PER_THREAD };
            let graph =
                it.capture(|| ["a", "b"].iter().for_each(|name| it.spin(name, it.stream, 10)));
            it.run("run", it.instantiate(graph), 1);
        }
        "transfers" => transfers(it),
        "errors" => errors(it),
        "far_ahead" => {
            let graph = it.line(&[("a", 0), ("b", 0), ("b", 0)].repeat(100)).0;
            let instance = it.instantiate(graph);
            it.spin("long", it.stream, 300_000);
            it.run("run", instance, 80);
        }
        other => panic!("no scenario is named {other}"),
    }
}
