//! What HIP says of a graph, asked from inside one of the program's calls to HIP.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::{slice, thread};

use rocinstr_core::format::OperationKind;
use rocinstr_core::os::signal_mask;

use super::plan::{Detail, Task};
use super::run;
use crate::amd::sys::Pointer;
use crate::amd::sys::hip_graphs::{self as hip, CopyNode, FillNode, Graphs, KernelNode};
use crate::amd::trace::code;
use crate::process::library;

/// A stream, a graph, a node or an instantiated graph.
pub(super) type Handle = usize;

/// In `extra`: the marks before the block of arguments, and before its size.
const BLOCK_AND_SIZE: [usize; 2] = [1, 2];

thread_local!(static IS_ASKING: Cell<bool> = const { Cell::new(false) });

/// Whether a call to HIP on this thread is ours.
pub(super) fn is_asking() -> bool {
    IS_ASKING.get()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Kernel,
    Copy,
    Fill,
    Child,
    Other,
}

/// Only [`Hip::ask`] gives one out. Its methods take handles that HIP has given out and that live.
pub(super) struct Queries<'a>(&'a Hip);

pub(super) struct Hip {
    pub api: Graphs,
    /// ROCm 5.2, which numbers the kinds of node from one, and checks few handles.
    pub is_oldest: bool,
    /// From ROCm 7 an error stays until it is read, so one does not mean that the last call failed.
    pub keeps_errors: bool,
}

impl Hip {
    /// Runs `work`, which also learns whether the thread has no error to report.
    ///
    /// Each call replaces the error that `hipGetLastError` will give the thread. So while the
    /// program has one, another thread does the asking.
    pub fn ask<R: Send>(&self, work: impl FnOnce(&Queries, bool) -> R + Send) -> Option<R> {
        struct Asking;
        impl Drop for Asking {
            fn drop(&mut self) {
                IS_ASKING.set(false);
            }
        }
        let _asking = (IS_ASKING.set(true), Asking);
        // SAFETY: these two take nothing.
        let (peek, clear) =
            unsafe { (|| self.api.hipPeekAtLastError(), || self.api.hipGetLastError()) };
        if peek() == 0 {
            let result = work(&Queries(self), true);
            clear();
            return Some(result);
        }
        let elsewhere = || {
            IS_ASKING.set(true);
            // A thread's first call sets it up, which the functions for names do not.
            peek();
            work(&Queries(self), false)
        };
        thread::scope(|scope| {
            let spawn = || thread::Builder::new().spawn_scoped(scope, elsewhere);
            signal_mask::blocked(spawn).ok()?.join().ok()
        })
    }

    pub fn kind(&self, number: c_int) -> Kind {
        match number - c_int::from(self.is_oldest) {
            0 => Kind::Kernel,
            1 => Kind::Copy,
            2 => Kind::Fill,
            4 => Kind::Child,
            // Copies of one dimension, and those from and to a symbol.
            8..=10 if self.is_oldest => Kind::Copy,
            12 | 13 => Kind::Copy,
            _ => Kind::Other,
        }
    }
}

fn get<T: Default>(ask: impl FnOnce(*mut T) -> c_int) -> Option<T> {
    let mut value = T::default();
    (ask(&mut value) == 0).then_some(value)
}

impl Queries<'_> {
    /// The graph that a stream is being captured into, and with `wants_last` its latest nodes.
    /// Those change under any other thread that uses the stream.
    pub fn capture(&self, stream: Handle, wants_last: bool) -> Option<(Handle, Vec<Handle>)> {
        let (mut id, mut graph, mut last, mut count) = (0, null_mut(), std::ptr::null(), 0);
        // SAFETY: HIP checks the stream, and writes one value through each pointer.
        let status = get(|status| unsafe {
            let api = &self.0.api;
            api.hipStreamGetCaptureInfo_v2(
                stream as _,
                status,
                &mut id,
                &mut graph,
                &mut last,
                &mut count,
            )
        });
        let count = if wants_last && !last.is_null() { count } else { 0 };
        // SAFETY: the list lasts until the stream's next call.
        let last = || (0..count).map(|at| unsafe { *last.add(at) } as Handle).collect();
        (status == Some(hip::CAPTURE_ACTIVE)).then(|| (graph as Handle, last()))
    }

    /// A graph and its clones list their nodes in the same order.
    pub fn nodes(&self, graph: Handle) -> Vec<Handle> {
        // SAFETY: HIP writes no more than `count` nodes.
        let list = |nodes, count| unsafe { self.0.api.hipGraphGetNodes(graph as _, nodes, count) };
        let mut count = get(|count| list(null_mut(), count)).unwrap_or(0);
        let mut nodes = vec![0; count];
        if count > 0 && list(nodes.as_mut_ptr().cast(), &mut count) != 0 {
            nodes.clear();
        }
        nodes
    }

    pub fn edges(&self, graph: Handle) -> Vec<(Handle, Handle)> {
        // SAFETY: HIP writes no more than `count` nodes to each list.
        let list =
            |from, to, count| unsafe { self.0.api.hipGraphGetEdges(graph as _, from, to, count) };
        let mut count = get(|count| list(null_mut(), null_mut(), count)).unwrap_or(0);
        let (mut from, mut to) = (vec![0; count], vec![0; count]);
        if count > 0 && list(from.as_mut_ptr().cast(), to.as_mut_ptr().cast(), &mut count) != 0 {
            from.clear();
        }
        from.into_iter().zip(to).collect()
    }

    pub fn kind(&self, node: Handle) -> Kind {
        // SAFETY: HIP writes one number.
        let number = get(|kind| unsafe { self.0.api.hipGraphNodeGetType(node as _, kind) });
        number.map_or(Kind::Other, |number| self.0.kind(number))
    }

    /// The copy of a child graph that its node holds.
    pub fn child(&self, node: Handle) -> Option<Handle> {
        // SAFETY: HIP checks the node, and writes one graph.
        get(|graph: *mut Handle| unsafe {
            self.0.api.hipGraphChildGraphNodeGetGraph(node as _, graph.cast())
        })
    }

    /// For a copy that was made with rows. HIP has no answer for one of a single dimension.
    pub fn copied_bytes(&self, node: Handle) -> Option<u64> {
        // SAFETY: HIP writes one such struct.
        let copy = get(|it: *mut CopyNode| unsafe {
            self.0.api.hipGraphMemcpyNodeGetParams(node as _, it.cast())
        })?;
        copy.bytes()
    }

    pub fn fill(&self, node: Handle) -> Task {
        // SAFETY: HIP writes one such struct.
        let fill = get(|it: *mut FillNode| unsafe {
            self.0.api.hipGraphMemsetNodeGetParams(node as _, it.cast())
        });
        Task::Transfer { kind: OperationKind::Fill, bytes: fill.and_then(|it| it.bytes()) }
    }

    pub fn kernel(&self, node: Handle, with_detail: bool) -> Task {
        // SAFETY: HIP writes one such struct, whose pointers are to the node's own copies.
        unsafe {
            let get_params =
                |it: *mut KernelNode| self.0.api.hipGraphKernelNodeGetParams(node as _, it.cast());
            get(get_params).map_or(Task::Nothing, |kernel| self.describe(&kernel, with_detail))
        }
    }

    /// # Safety
    /// HIP has accepted these parameters, and what they point to is still there.
    pub unsafe fn describe(&self, kernel: &KernelNode, with_detail: bool) -> Task {
        let (api, function) = (&self.0.api, kernel.function as Pointer);
        // SAFETY: the function is a kernel's stub in the program, or else one of a module.
        let name = unsafe {
            let name = api.hipKernelNameRefByPtr(function, null_mut());
            library::text(if name.is_null() { api.hipKernelNameRef(function) } else { name })
        };
        // SAFETY: the caller's promise.
        let detail = with_detail.then(|| unsafe { detail(&name, kernel) });
        Task::Kernel { name, detail }
    }
}

/// # Safety
/// As for [`Queries::describe`].
unsafe fn detail(name: &str, kernel: &KernelNode) -> Detail {
    let layout = code::argument_layout(name);
    let (list, extra) = (kernel.arguments as *const *const u8, kernel.extra as *const usize);
    // SAFETY: the list has an address for each of the kernel's arguments. `extra` has five entries,
    // in the one order that HIP takes.
    let read = |(index, &(offset, size)): (usize, &(usize, usize))| unsafe {
        let start = match extra.cast::<[usize; 4]>().as_ref() {
            _ if !list.is_null() => *list.add(index),
            Some(&[first, block, second, bytes]) if [first, second] == BLOCK_AND_SIZE => {
                (offset + size <= *(bytes as *const usize))
                    .then_some((block + offset) as *const u8)?
            }
            _ => return None,
        };
        Some(slice::from_raw_parts(start, size))
    };
    let arguments =
        layout.as_ref().and_then(|it| it.iter().enumerate().map(read).collect::<Option<Vec<_>>>());
    let layout = layout.filter(|_| arguments.is_some());
    Detail {
        layout,
        digest: run::digest((kernel.grid, kernel.block), arguments.into_iter().flatten()),
    }
}
