//! HIP's module interface and CUDA's driver interface, which differ only in their names.

use std::ffi::{CString, c_void};
use std::ptr::null_mut;

use libloading::Library;

pub struct Runtime {
    library: Library,
    pub is_hip: bool,
}

/// A module, a stream or an address.
pub type Handle = u64;

pub fn out<T>(place: &mut T) -> u64 {
    std::ptr::from_mut(place) as u64
}

/// Calls a C function whose arguments are all integers or pointers, and checks that it gave 0.
/// Such arguments each take one register or stack slot, and the caller clears surplus ones.
#[track_caller]
pub fn call(library: &Library, name: &str, arguments: &[u64]) {
    type Function = unsafe extern "C" fn(
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
        u64,
    ) -> u32;
    let mut all = [0; 14];
    all[..arguments.len()].copy_from_slice(arguments);
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = all;
    // SAFETY: the scenarios pass each function the arguments that its documentation asks for.
    let status = unsafe {
        library.get::<Function>(name.as_bytes()).unwrap()(a, b, c, d, e, f, g, h, i, j, k, l, m, n)
    };
    assert_eq!(status, 0, "{name}");
}

pub fn open(name: &str) -> Library {
    // SAFETY: vendor libraries ask nothing of those who open them.
    unsafe { Library::new(name) }.unwrap()
}

impl Runtime {
    pub fn new(is_hip: bool) -> &'static Self {
        let library = open(if is_hip { "libamdhip64.so" } else { "libcuda.so.1" });
        let runtime = Box::leak(Box::new(Self { library, is_hip }));
        runtime.call(["hipInit", "cuInit"], &[0]);
        runtime.use_device(0);
        runtime
    }

    #[track_caller]
    pub fn call(&self, [hip, cuda]: [&str; 2], arguments: &[u64]) {
        call(&self.library, if self.is_hip { hip } else { cuda }, arguments);
    }

    /// Calls a function that returns its result through its first argument.
    #[track_caller]
    pub fn make(&self, names: [&str; 2], arguments: &[u64]) -> Handle {
        let mut made = 0;
        self.call(names, &[&[out(&mut made)], arguments].concat());
        made
    }

    pub fn use_device(&self, device: u64) {
        let cuda_context = || self.make(["", "cuDevicePrimaryCtxRetain"], &[device]);
        self.call(
            ["hipSetDevice", "cuCtxSetCurrent"],
            &[if self.is_hip { device } else { cuda_context() }],
        );
    }

    pub fn load(&self, path: &str) -> Handle {
        let path = CString::new(path).unwrap();
        self.make(["hipModuleLoad", "cuModuleLoad"], &[path.as_ptr() as u64])
    }

    pub fn kernel(&self, module: Handle, name: &str) -> Handle {
        let name = CString::new(name).unwrap();
        self.make(["hipModuleGetFunction", "cuModuleGetFunction"], &[module, name.as_ptr() as u64])
    }

    pub fn global(&self, module: Handle, name: &str) -> Handle {
        let name = CString::new(name).unwrap();
        self.make(
            ["hipModuleGetGlobal", "cuModuleGetGlobal_v2"],
            &[out(&mut 0u64), module, name.as_ptr() as u64],
        )
    }

    /// One that does not wait for the null stream.
    pub fn stream(&self) -> Handle {
        self.make(["hipStreamCreateWithFlags", "cuStreamCreate"], &[1])
    }

    pub fn allocate(&self, bytes: u64) -> Handle {
        self.make(["hipMalloc", "cuMemAlloc_v2"], &[bytes])
    }

    pub fn pinned(&self, bytes: u64) -> Handle {
        self.make(["hipHostMalloc", "cuMemHostAlloc"], &[bytes, 0])
    }

    pub fn write<T>(&self, to: Handle, values: &[T]) {
        self.call(
            ["hipMemcpyHtoD", "cuMemcpyHtoD_v2"],
            &[to, values.as_ptr() as u64, size_of_val(values) as u64],
        );
        self.sync();
    }

    pub fn read(&self, from: Handle) -> u64 {
        self.sync();
        self.make(["hipMemcpyDtoH", "cuMemcpyDtoH_v2"], &[from, 8])
    }

    pub fn holding<T>(&self, values: &[T]) -> Handle {
        let address = self.allocate(size_of_val(values) as u64);
        self.write(address, values);
        address
    }

    /// Each argument starts at its own word; a struct takes several.
    pub fn launch(&self, kernel: Handle, [grid, block]: [u64; 2], stream: Handle, words: &[u64]) {
        let mut parameters = [null_mut::<c_void>(); 4];
        parameters
            .iter_mut()
            .zip(0..words.len())
            .for_each(|(at, i)| *at = words[i..].as_ptr() as _);
        let arguments = [kernel, grid, 1, 1, block, 1, 1, 0, stream, out(&mut parameters), 0];
        self.call(["hipModuleLaunchKernel", "cuLaunchKernel"], &arguments);
    }

    pub fn sync(&self) {
        self.call(["hipDeviceSynchronize", "cuCtxSynchronize"], &[]);
    }
}
