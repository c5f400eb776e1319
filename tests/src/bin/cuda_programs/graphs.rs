//! CUDA's graphs, for the scenarios that every vendor runs.

use std::time::Duration;
use std::{mem, ptr};

use cudarc::driver::sys;
use rocinstr_tests::gpu::graphs::Graphs;

use super::{Cuda, Stream};

/// With the last node that was added to it.
pub struct Template(sys::CUgraph, Option<sys::CUgraphNode>);
pub struct Executable(sys::CUgraphExec);

/// Gives what a call of the driver writes through its pointer.
fn made<T>(call: impl FnOnce(*mut *mut T) -> sys::CUresult) -> *mut T {
    let mut handle = ptr::null_mut();
    call(&mut handle).result().unwrap();
    handle
}

impl Drop for Template {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { sys::cuGraphDestroy(self.0) }.result().unwrap();
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and the driver lets launches in flight finish.
        unsafe { sys::cuGraphExecDestroy(self.0) }.result().unwrap();
    }
}

impl Graphs for Cuda {
    type Template = Template;
    type Executable = Executable;

    fn record(&self, on: &Stream, launches: &dyn Fn()) -> Template {
        on.stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        launches();
        // SAFETY: the stream is being captured.
        Template(
            made(|graph| unsafe { sys::cuStreamEndCapture(on.stream.cu_stream(), graph) }),
            None,
        )
    }

    fn empty(&self) -> Template {
        // SAFETY: the pointer is valid.
        Template(made(|graph| unsafe { sys::cuGraphCreate(graph, 0) }), None)
    }

    fn add_spin(&self, Template(graph, last): &mut Template, on: &Stream, time: Duration) {
        let mut nanoseconds = time.as_nanos() as u64;
        let (mut arguments, after) = ([(&raw mut nanoseconds).cast()], last.as_slice());
        // SAFETY: all zeros is a valid set of parameters, and the kernel takes one `u64`.
        *last = Some(made(|node| unsafe {
            let mut it: sys::CUDA_KERNEL_NODE_PARAMS = mem::zeroed();
            (it.func, it.kernelParams) = (on.spin.cu_function(), arguments.as_mut_ptr());
            [it.gridDimX, it.gridDimY, it.gridDimZ, it.blockDimX, it.blockDimY, it.blockDimZ] =
                [1; 6];
            sys::cuGraphAddKernelNode_v2(node, *graph, after.as_ptr(), after.len(), &it)
        }));
    }

    fn add_child(&self, Template(graph, last): &mut Template, child: &Template) {
        let after = last.as_slice();
        // SAFETY: the handles are live.
        *last = Some(made(|node| unsafe {
            sys::cuGraphAddChildGraphNode(node, *graph, after.as_ptr(), after.len(), child.0)
        }));
    }

    fn duplicate(&self, graph: &Template) -> Template {
        // SAFETY: the handle is live.
        Template(made(|copy| unsafe { sys::cuGraphClone(copy, graph.0) }), None)
    }

    fn instantiate(&self, graph: &Template) -> Executable {
        // SAFETY: the handle is live.
        Executable(made(|it| unsafe { sys::cuGraphInstantiateWithFlags(it, graph.0, 0) }))
    }

    fn update(&self, executable: &Executable, graph: &Template) {
        // SAFETY: the handles are live, and all zeros is a valid result.
        unsafe { sys::cuGraphExecUpdate_v2(executable.0, graph.0, &mut mem::zeroed()) }
            .result()
            .unwrap();
    }

    fn run(&self, on: &Stream, executable: &Executable) {
        // SAFETY: the handles are live.
        unsafe { sys::cuGraphLaunch(executable.0, on.stream.cu_stream()) }.result().unwrap();
    }
}
