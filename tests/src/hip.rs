//! HIP by its functions' names, with the rig's kernels loaded.

use rocinstr_backends::amd::hip::{self, Function};

use crate::{c_call, out};

/// Calls the function of that name, and gives its status.
pub fn status(hip: &hip::Hip, function: &str, arguments: &[usize]) -> u32 {
    // SAFETY: each caller passes the arguments that HIP documents.
    unsafe { c_call(hip.symbol(function).unwrap(), arguments) as u32 }
}

/// The runtime, on the first GPU.
pub struct Runtime {
    hip: hip::Hip,
    /// The rig's kernel of that name.
    pub spin: Function,
}

impl Default for Runtime {
    fn default() -> Self {
        let hip = hip::Hip::open().unwrap();
        let image = std::fs::read(std::env::var_os("KERNELS").unwrap()).unwrap();
        let [spin] = hip.load(image.leak(), ["spin"]).unwrap();
        Self { hip, spin }
    }
}

impl Runtime {
    /// The status of a call.
    pub fn status(&self, function: &str, arguments: &[usize]) -> u32 {
        status(&self.hip, function, arguments)
    }

    /// A call that must succeed.
    #[track_caller]
    pub fn call(&self, function: &str, arguments: &[usize]) {
        assert_eq!(self.status(function, arguments), 0, "{function}");
    }

    /// What a call writes through its first argument, which comes before these.
    #[track_caller]
    pub fn make(&self, function: &str, arguments: &[usize]) -> usize {
        out(|made| self.call(function, &[&[made], arguments].concat()))
    }

    /// A new stream.
    pub fn stream(&self) -> usize {
        self.hip.stream(0).unwrap().0
    }

    /// Launches one work-item of a kernel that takes at most one word.
    pub fn launch(&self, kernel: Function, stream: usize, argument: u64) {
        // SAFETY: the kernels take no more, and the rig checks the address that one is given.
        unsafe { self.hip.launch(kernel, hip::Stream(stream), (1, 1), argument) }.unwrap();
    }

    /// Makes later work on `waiter` wait for what is on `first` now.
    pub fn follow(&self, waiter: usize, first: usize) {
        let event = self.make("hipEventCreate", &[]);
        self.call("hipEventRecord", &[event, first]);
        self.call("hipStreamWaitEvent", &[waiter, event, 0]);
    }
}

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

/// Gives `call` the address of the parameters of a graph's node, for one work-item of a kernel.
pub fn with_kernel_node<R>(kernel: Function, argument: u64, call: impl FnOnce(usize) -> R) -> R {
    let list = [&argument];
    let (function, arguments) = (kernel.0, list.as_ptr() as usize);
    let node =
        KernelNode { block: [1; 3], grid: [1; 3], function, arguments, ..Default::default() };
    call(&raw const node as usize)
}
