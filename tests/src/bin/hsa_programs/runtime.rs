//! The HSA runtime, used as a program without HIP would. A failed call panics.

use std::ffi::CString;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread};

use rocinstr_tests::{c_call, out};

const IN_ORDER: u64 = 1 << 8;

pub type Packet = [u64; 8];

/// Calls a function that returns a number.
pub fn ask(function: &str, arguments: &[usize]) -> usize {
    let name = CString::new(function).unwrap();
    // SAFETY: the names are C strings, and callers pass the arguments that HSA documents.
    unsafe {
        let runtime = libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), libc::RTLD_LAZY);
        let address = libc::dlsym(runtime, name.as_ptr());
        assert!(!address.is_null(), "{function}");
        c_call(address, arguments)
    }
}

/// Calls a function that returns a status.
#[track_caller]
pub fn call(function: &str, arguments: &[usize]) {
    assert_eq!(ask(function, arguments) as u32, 0, "{function}");
}

/// Calls a function whose last argument is its result.
#[track_caller]
pub fn make(function: &str, arguments: &[usize]) -> usize {
    out(|result| call(function, &[arguments, &[result]].concat()))
}

fn list(function: &str, arguments: &[usize]) -> Vec<usize> {
    extern "C" fn push(handle: usize, all: &mut Vec<usize>) -> u32 {
        all.push(handle);
        0
    }
    let mut all = Vec::new();
    call(function, &[arguments, &[push as *const () as usize, &raw mut all as usize]].concat());
    all
}

pub fn signal(value: usize) -> usize {
    make("hsa_signal_create", &[value, 0, 0])
}

pub fn wait(signal: usize) {
    let (equal, blocked) = (0, 0);
    while ask("hsa_signal_wait_scacquire", &[signal, equal, 0, usize::MAX, blocked]) != 0 {}
}

pub fn barrier(after: usize, done: usize) -> Packet {
    [3 | IN_ORDER, after as u64, 0, 0, 0, 0, 0, done as u64]
}

/// A started runtime, with the rig's kernels and a small queue on the second GPU.
#[derive(Clone)]
pub struct Hsa {
    pub cpu: usize,
    pub gpu: usize,
    pub queue: usize,
    pub executable: usize,
    spin: u64,
}

impl Hsa {
    pub fn start() -> Self {
        call("hsa_init", &[]);
        let [cpu, _, gpu] = list("hsa_iterate_agents", &[])[..] else { panic!("three agents") };
        let queue = make("hsa_queue_create", &[gpu, 64, 0, 0, 0, 0, 0]);
        // The file is a bundle, in which the code object comes last.
        let bundle = fs::read(env::var_os("KERNELS").unwrap()).unwrap().leak();
        let image = &bundle[bundle.windows(4).position(|it| it == b"\x7fELF").unwrap()..];
        let reader = make(
            "hsa_code_object_reader_create_from_memory",
            &[image.as_ptr() as usize, image.len()],
        );
        let executable = make("hsa_executable_create_alt", &[0, 0, 0]);
        call("hsa_executable_load_agent_code_object", &[executable, gpu, reader, 0, 0]);
        call("hsa_executable_freeze", &[executable, 0]);
        let by_name = [executable, c"spin.kd".as_ptr() as usize, &raw const gpu as usize];
        let symbol = make("hsa_executable_get_symbol_by_name", &by_name);
        let spin = make("hsa_executable_symbol_get_info", &[symbol, 22]) as u64;
        Self { cpu, gpu, queue, executable, spin }
    }

    /// The same, with another queue in place of its own.
    pub fn on(&self, queue: usize) -> Self {
        Self { queue, ..self.clone() }
    }

    /// How many packets the queue says that it holds.
    pub fn size(&self) -> usize {
        // SAFETY: an `hsa_queue_t` has its size here.
        unsafe { *(self.queue as *const u32).add(6) as usize }
    }

    pub fn allocate(&self, agent: usize, bytes: usize) -> usize {
        make(
            "hsa_amd_memory_pool_allocate",
            &[list("hsa_amd_agent_iterate_memory_pools", &[agent])[0], bytes, 0],
        )
    }

    /// 1,000 by 6 work-items in workgroups of 64 by 2, with 512 bytes of LDS and 16 of scratch.
    pub fn spin(&self, microseconds: u64, done: usize) -> Packet {
        let argument = Box::into_raw(Box::new(microseconds * 1000)) as u64;
        let header = 2 | IN_ORDER | 2 << 16 | 64 << 32 | 2 << 48;
        [header, 1 | 1000 << 32, 6 | 1 << 32, 16 | 512 << 32, self.spin, argument, 0, done as u64]
    }

    /// Puts packets in the queue without ringing its doorbell, and returns the last one's index.
    pub fn write(&self, packets: &[Packet]) -> usize {
        // SAFETY: an `hsa_queue_t` has its ring in this word.
        let (ring, size) = (unsafe { *(self.queue as *const usize).add(1) }, self.size());
        let first = ask("hsa_queue_add_write_index_relaxed", &[self.queue, packets.len()]);
        for (index, packet) in (first..).zip(packets) {
            while index - ask("hsa_queue_load_read_index_scacquire", &[self.queue]) >= size {
                thread::yield_now();
            }
            let slot = (ring + index % size * 64) as *mut u32;
            // SAFETY: the slot is ours until its header is valid, which is written last.
            unsafe {
                slot.add(1).copy_from(packet.as_ptr().cast::<u32>().add(1), 15);
                AtomicU32::from_ptr(slot).store(packet[0] as u32, Ordering::Release);
            }
        }
        first + packets.len() - 1
    }

    pub fn ring(&self, index: usize) {
        // SAFETY: an `hsa_queue_t` has its doorbell in this word.
        ask(
            "hsa_signal_store_screlease",
            &[unsafe { *(self.queue as *const usize).add(2) }, index],
        );
    }

    pub fn submit(&self, packets: &[Packet]) {
        self.ring(self.write(packets));
    }

    pub fn sync(&self) {
        let done = signal(1);
        self.submit(&[barrier(0, done)]);
        wait(done);
    }

    pub fn stop(self) {
        self.sync();
        call("hsa_queue_destroy", &[self.queue]);
        call("hsa_executable_destroy", &[self.executable]);
        call("hsa_shut_down", &[]);
    }
}
