//! A program whose allocator calls CUDA, as one for pinned or managed memory does. With the argument
//! `locked`, the allocator holds a lock meanwhile, and is what starts CUDA.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, CString, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, Once};

const THREADS: usize = 4;
const KERNELS: usize = 25;

static DRIVER: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
static CALLS_CUDA: AtomicBool = AtomicBool::new(false);
static IS_LOCKED: AtomicBool = AtomicBool::new(false);

/// Calls a function of the driver's that takes only integers and pointers.
fn call(name: &CStr, given: &[usize]) {
    type Word = usize;
    type Function =
        extern "C" fn(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word) -> u32;
    let [a, b, c, d, e, f, g, h, i, j, k] = std::array::from_fn(|at| *given.get(at).unwrap_or(&0));
    // SAFETY: each such argument takes one register or stack slot, and further ones are ignored.
    let function = unsafe {
        std::mem::transmute::<*mut c_void, Function>(libc::dlsym(
            DRIVER.load(SeqCst),
            name.as_ptr(),
        ))
    };
    assert_eq!(function(a, b, c, d, e, f, g, h, i, j, k), 0, "{name:?}");
}

/// As [`call`], for a function that gives a handle through its first argument.
fn make<const COUNT: usize>(name: &CStr, given: [usize; COUNT]) -> usize {
    let (mut made, mut all) = (0usize, [0; 3]);
    all[0] = (&raw mut made).expose_provenance();
    all[1..=COUNT].copy_from_slice(&given);
    call(name, &all);
    made
}

fn use_context() {
    static START: Once = Once::new();
    static CONTEXT: AtomicUsize = AtomicUsize::new(0);
    START.call_once(|| {
        call(c"cuInit", &[0]);
        CONTEXT.store(make(c"cuDevicePrimaryCtxRetain", [0]), SeqCst);
    });
    call(c"cuCtxSetCurrent", &[CONTEXT.load(SeqCst)]);
}

fn call_cuda(bytes: usize) {
    static LOCK: Mutex<()> = Mutex::new(());
    if CALLS_CUDA.load(SeqCst) {
        let _held = IS_LOCKED.load(SeqCst).then(|| LOCK.lock());
        use_context();
        call(c"cuMemFree_v2", &[make(c"cuMemAlloc_v2", [bytes])]);
    }
}

struct CallsCuda;

// SAFETY: the memory is the system allocator's.
unsafe impl GlobalAlloc for CallsCuda {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        call_cuda(layout.size());
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        call_cuda(1);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CallsCuda = CallsCuda;

/// Each kernel has a name of its own, and the allocations between them a size that no other has.
#[rocinstr::trace]
fn work(thread: usize) {
    for kernel in 0..KERNELS {
        let name = CString::new(format!("kernel_{thread}_{kernel}")).unwrap();
        let code = format!(
            ".version 7.0\n.target sm_50\n.address_size 64\n.visible .entry {}() {{ ret; }}\0",
            name.to_str().unwrap()
        );
        let module = make(c"cuModuleLoadData", [code.as_ptr().expose_provenance()]);
        let function = make(c"cuModuleGetFunction", [module, name.as_ptr().expose_provenance()]);
        call(c"cuLaunchKernel", &[function, 1, 1, 1, 1, 1, 1]);
        std::hint::black_box(Vec::<u8>::with_capacity(77_777));
        // The stand-in driver reads the name when the work is reported.
        std::mem::forget(name);
    }
    call(c"cuCtxSynchronize", &[]);
}

fn main() {
    IS_LOCKED.store(std::env::args().any(|it| it == "locked"), SeqCst);
    // SAFETY: the name is a C string. The alarm ends a program that hangs.
    unsafe {
        libc::alarm(60);
        DRIVER.store(libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW), SeqCst);
    }
    if !IS_LOCKED.load(SeqCst) {
        use_context();
    }
    CALLS_CUDA.store(true, SeqCst);
    std::thread::scope(|scope| (0..THREADS).for_each(|at| _ = scope.spawn(move || work(at))));
    // Long enough for the last records to come while the allocator still calls CUDA.
    std::thread::sleep(std::time::Duration::from_millis(600));
    CALLS_CUDA.store(false, SeqCst);
}
