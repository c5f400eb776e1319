//! The GPU-time scenarios on CUDA, and those that only CUPTI has.

mod graphs;

use std::ffi::CStr;
use std::sync::Arc;
use std::time::Duration;
use std::{env, mem, ptr};

use cudarc::cublas::{CudaBlas, sys::cublasSscal_v2};
use cudarc::driver::sys::{self, CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaGraph, CudaStream, DevicePtr, LaunchConfig, PushKernelArg,
};
use cudarc::nvrtc::Ptx;
use rocinstr_tests::gpu::stuck::{self, Faults};
use rocinstr_tests::gpu::{self, Gpu, programs};
use rocinstr_tests::in_child;

/// `spin` watches the device's own nanosecond timer, so its length is known without CUPTI.
const KERNELS: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry tick() { ret; }
.visible .entry bad() {
    .reg .u64 nowhere;
    mov.u64 nowhere, 16;
    st.global.u64 [nowhere], nowhere;
    ret;
}
.visible .entry spin(.param .u64 nanoseconds) {
    .reg .u64 now, end;
    .reg .pred early;
    ld.param.u64 end, [nanoseconds];
    mov.u64 now, %globaltimer;
    add.u64 end, end, now;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 early, now, end;
    @early bra again;
    ret;
}";
const ONE_THREAD: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };

struct Cuda;

struct Stream {
    stream: Arc<CudaStream>,
    spin: CudaFunction,
    tick: CudaFunction,
    bad: CudaFunction,
}

impl Gpu for Cuda {
    type Stream = Stream;
    type Graph = CudaGraph;

    fn devices(&self) -> usize {
        CudaContext::device_count().unwrap() as usize
    }

    fn stream(&self, device: usize) -> Stream {
        let context = CudaContext::new(device).unwrap();
        let module = context.load_module(Ptx::from_src(KERNELS)).unwrap();
        let [spin, tick, bad] =
            ["spin", "tick", "bad"].map(|name| module.load_function(name).unwrap());
        Stream { stream: context.new_stream().unwrap(), spin, tick, bad }
    }

    fn spin(&self, on: &Stream, time: Duration) {
        let nanoseconds = time.as_nanos() as u64;
        // SAFETY: the kernel takes one `u64`.
        unsafe { on.stream.launch_builder(&on.spin).arg(&nanoseconds).launch(ONE_THREAD) }.unwrap();
    }

    fn tick(&self, on: &Stream) {
        // SAFETY: the kernel takes nothing.
        unsafe { on.stream.launch_builder(&on.tick).launch(ONE_THREAD) }.unwrap();
    }

    fn call_library(&self, on: &Stream) {
        let blas = CudaBlas::new(on.stream.clone()).unwrap();
        let vector = on.stream.clone_htod(&[1.0f32; 64]).unwrap();
        let (address, _in_use) = vector.device_ptr(&on.stream);
        // SAFETY: the address holds 64 floats.
        unsafe { cublasSscal_v2(*blas.handle(), 64, &2.0, address as *mut f32, 1) }
            .result()
            .unwrap();
        assert_eq!(on.stream.clone_dtoh(&vector).unwrap(), [2.0; 64]);
    }

    fn round_trip(&self, on: &Stream, bytes: usize) {
        let sent = vec![7u8; bytes];
        let on_device = on.stream.clone_htod(&sent).unwrap();
        assert!(on.stream.clone_dtoh(&on_device).unwrap() == sent);
    }

    fn capture(&self, on: &Stream, launches: &dyn Fn()) -> CudaGraph {
        // The strictest mode, held across a flush: a forbidden call on any thread would break it.
        on.stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        launches();
        std::thread::sleep(Duration::from_millis(300));
        let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        on.stream.end_capture(flags).unwrap().unwrap()
    }

    fn launch_graph(&self, _: &Stream, graph: &CudaGraph) {
        graph.launch().unwrap();
    }

    fn sync(&self, on: &Stream) {
        on.stream.synchronize().unwrap();
    }
}

impl Faults for Cuda {
    fn fault(&self, on: &Stream) {
        // SAFETY: the kernel takes nothing, and harms only its context.
        unsafe { on.stream.launch_builder(&on.bad).launch(ONE_THREAD) }.unwrap();
    }

    fn try_sync(&self, on: &Stream) {
        let _ = on.stream.synchronize();
    }
}

fn one_tick(name: &str) {
    let stream = Cuda.stream(0);
    let _span = rocinstr::span!(name);
    Cuda.tick(&stream);
    Cuda.sync(&stream);
}

/// As a service with a stream for each request.
fn many_streams() {
    let mut on = Cuda.stream(0);
    let _span = rocinstr::span!("requests");
    for _ in 0..3000 {
        on.stream = on.stream.context().new_stream().unwrap();
        Cuda.tick(&on);
        Cuda.sync(&on);
    }
}

/// Kernels of many lengths, from an idle stream and from a busy one, and from threads that share it.
fn lengths() {
    let on = &Cuda.stream(0);
    let spin =
        |name: &str, micros| rocinstr::kernel!(name, Cuda.spin(on, Duration::from_micros(micros)));
    for step in 0..1000 {
        for _ in 0..10 {
            rocinstr::kernel!("tiny", Cuda.tick(on));
        }
        spin("short", 4);
        spin("varied", 20 + step * 37 % 61);
        spin("short", 4);
        if step % 100 == 0 {
            spin("long", 5000);
        }
        Cuda.sync(on);
    }
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..2000).for_each(|_| spin("shared", 10)));
        }
    });
    Cuda.sync(on);
}

/// Launches 100 kernels and a graph of 10 in each of five stretches, with a span for each.
fn timeline_on_request() {
    let on = &Cuda.stream(0);
    let ticks = |count| (0..count).for_each(|_| Cuda.tick(on));
    let graph = Cuda.capture(on, &|| ticks(10));
    for mode in ["light", "timeline", "light", "timeline", "light"] {
        rocinstr::set("mode", mode).unwrap();
        for half in [true, false] {
            let _span = rocinstr::span!(mode);
            if half {
                ticks(100)
            } else {
                Cuda.launch_graph(on, &graph)
            }
            // CUPTI is put to rest meanwhile.
            std::thread::sleep(Duration::from_millis(300));
        }
    }
    Cuda.sync(on);
}

/// Does what a profiler does that wants CUPTI's records and needs no subscription, between three
/// hundreds of launches.
fn rival() {
    extern "C" fn give(buffer: &mut *mut libc::c_void, size: &mut usize, most: &mut usize) {
        // SAFETY: `calloc` has no preconditions.
        (*buffer, *size, *most) = (unsafe { libc::calloc(1, 1 << 20) }, 1 << 20, 0);
    }
    extern "C" fn take() {}
    const KERNELS: usize = 10;
    let on = Cuda.stream(0);
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let file = maps.split_whitespace().find(|word| word.contains("/libcupti.so")).unwrap();
    let file = std::ffi::CString::new(file).unwrap();
    // SAFETY: each function that is called takes these integers or pointers, or only the first.
    let call = |name: &CStr, first: usize, second: usize| unsafe {
        let cupti = libc::dlopen(file.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let function: extern "C" fn(usize, usize) -> u32 =
            mem::transmute(libc::dlsym(cupti, name.as_ptr()));
        assert_eq!(function(first, second), 0);
    };
    let ticks = || {
        (0..100).for_each(|_| Cuda.tick(&on));
        Cuda.sync(&on);
    };
    ticks();
    call(c"cuptiActivityRegisterCallbacks", (give as *const ()).addr(), (take as *const ()).addr());
    ticks();
    call(c"cuptiActivityDisable", KERNELS, 0);
    call(c"cuptiActivityFlushAll", 1, 0);
    ticks();
}

/// Each kind of allocation, all freed but the first, in sizes that tell them apart.
fn allocations() {
    let _context = Cuda.stream(0);
    let _span = rocinstr::span!("allocations");
    let (mut address, mut host, mut pitch, mut handle) = (0, ptr::null_mut(), 0, 0);
    let ok = |status: sys::CUresult| status.result().unwrap();
    // SAFETY: each call follows the driver's manual, and all zeros is a valid property struct.
    unsafe {
        ok(sys::cuMemAlloc_v2(&mut address, 1000));
        assert!(sys::cuMemAlloc_v2(&mut address, 1 << 60).result().is_err());
        ok(sys::cuMemAllocHost_v2(&mut host, 2000));
        ok(sys::cuMemFreeHost(host));
        ok(sys::cuMemAllocPitch_v2(&mut address, &mut pitch, 4000, 3, 4));
        ok(sys::cuMemFree_v2(address));
        let mut properties: sys::CUmemAllocationProp = mem::zeroed();
        properties.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        ok(sys::cuMemAddressReserve(&mut address, 4 << 20, 0, 0, 0));
        for offset in [0, 2 << 20] {
            ok(sys::cuMemCreate(&mut handle, 2 << 20, &properties, 0));
            ok(sys::cuMemMap(address + offset, 2 << 20, 0, handle, 0));
        }
        ok(sys::cuMemUnmap(address, 4 << 20));
    }
    println!("{pitch}");
}

fn has_gpu() -> bool {
    // SAFETY: this only opens the driver.
    let has_driver = unsafe { cudarc::driver::sys::is_culib_present() };
    has_driver && CudaContext::device_count().is_ok_and(|count| count > 0)
}

#[used]
// SAFETY: the section holds functions that the loader calls, those with a number first.
#[unsafe(link_section = ".init_array.00200")]
static BEFORE_ROCINSTR: extern "C" fn() = before_rocinstr;

/// Stands for a host program that loads the traced code late.
extern "C" fn before_rocinstr() {
    extern "C" fn ignore() {}
    match env::var("BEFORE_ROCINSTR").as_deref() {
        Ok("start_cuda") => mem::forget(Cuda.stream(0)),
        // SAFETY: this is `cuptiSubscribe`'s signature, and no callback is ever enabled.
        Ok("subscribe") => unsafe {
            let open = |name: &CStr| libc::dlopen(name.as_ptr(), libc::RTLD_LAZY).as_mut();
            let cupti = open(c"libcupti.so.13").or_else(|| open(c"libcupti.so.12"));
            let cupti = cupti.expect("CUPTI on the loader's path");
            let subscribe: extern "C" fn(&mut usize, extern "C" fn(), usize) -> u32 =
                mem::transmute(libc::dlsym(cupti, c"cuptiSubscribe".as_ptr()));
            assert_eq!(subscribe(&mut 0, ignore, 0), 0);
        },
        _ => {}
    }
}

fn main() {
    match env::args().nth(1).expect("a scenario").as_str() {
        "has_gpu" => println!("{}", has_gpu()),
        "host_only" => drop(rocinstr::span!("host")),
        "hide_devices" => {
            let _span = rocinstr::span!("host");
            // SAFETY: no other thread reads the environment before CUDA starts.
            unsafe { env::set_var("CUDA_VISIBLE_DEVICES", "") };
            println!("{}", has_gpu());
        }
        "allocations" => allocations(),
        "every_kind" => {
            let (stream, _span) = (Cuda.stream(0), rocinstr::span!("every kind"));
            Cuda.tick(&stream);
            Cuda.round_trip(&stream, 1000);
        }
        "lengths" => lengths(),
        "timeline_on_request" => timeline_on_request(),
        "rival" => rival(),
        "many_streams" => many_streams(),
        "contexts" => ["first", "second"].into_iter().for_each(one_tick),
        "fork_before_cuda" => {
            drop(rocinstr::span!("host"));
            in_child(|| one_tick("child"));
            one_tick("parent");
        }
        "fork_after_cuda" => {
            let _keeps_the_context = Cuda.stream(0);
            one_tick("parent");
            in_child(|| ());
            one_tick("parent");
        }
        scenario if gpu::graphs::run(&Cuda, scenario) => {}
        scenario => {
            stuck::run(&Cuda, scenario);
            programs::run(&Cuda);
        }
    }
}
