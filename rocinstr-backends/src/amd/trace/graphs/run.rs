//! One launch of a graph, whose packets and copies go to the callers of their nodes.

use std::cell::RefCell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once};

use rocinstr_core::format::{Lost, OperationKind};
use rocinstr_core::recorder::{self, Captured, Launch};

use super::plan::{Match, Plan, Progress};
use crate::amd::sys::{Agent, Packet};
use crate::amd::trace::code::Kernel;
use crate::amd::trace::held;

/// What the kernels of HIP's own are called, which are no kernel nodes.
const HIPS_OWN: &str = "__amd_rocclr_";

/// Spares other programs a look at the thread's variable.
static IS_USED: AtomicBool = AtomicBool::new(false);

thread_local!(static CURRENT: RefCell<Option<Arc<Run>>> = const { RefCell::new(None) });

/// A plan, and who made each of its steps.
pub(super) struct Prepared {
    pub plan: Plan,
    pub origins: Vec<Option<Captured>>,
}

/// Empty for a graph that we did not see being made.
pub(crate) struct Run(Option<(Arc<Prepared>, Mutex<Progress>)>);

/// Until [`end`], what this thread submits is from this graph.
pub(super) fn begin(graph: Option<Arc<Prepared>>) {
    IS_USED.store(true, Relaxed);
    let run = Run(graph.map(|graph| (Arc::clone(&graph), Mutex::new(graph.plan.start()))));
    let _ = CURRENT.try_with(|current| current.replace(Some(Arc::new(run))));
}

pub(super) fn end() {
    let _ = CURRENT.try_with(RefCell::take);
}

/// The graph that this thread is launching.
#[inline]
pub(crate) fn current() -> Option<Arc<Run>> {
    IS_USED.load(Relaxed).then(|| CURRENT.try_with(|it| it.borrow().clone()).ok()?)?
}

/// What tells a launch from others of its kernel.
pub(super) fn digest<'a>(
    geometry: ([u32; 3], [u32; 3]),
    arguments: impl Iterator<Item = &'a [u8]>,
) -> u64 {
    let mut hasher = DefaultHasher::new();
    geometry.hash(&mut hasher);
    arguments.for_each(|bytes| hasher.write(bytes));
    hasher.finish()
}

impl Run {
    /// Who is behind the graph's next packet.
    ///
    /// # Safety
    /// The packet is on its way to `gpu`, and launches that kernel.
    pub unsafe fn packet(
        &self,
        launcher: Launch,
        packet: &Packet,
        kernel: &Kernel,
        gpu: Agent,
    ) -> Launch {
        if let Some(blit) = kernel.blit {
            // SAFETY: the caller's promise.
            return match unsafe { blit.read(packet, kernel.argument_bytes, gpu) } {
                Some((kind, _, bytes)) => self.transfer(launcher, kind, bytes),
                None => self.of(launcher, |_, _| None),
            };
        }
        if kernel.name.starts_with(HIPS_OWN) {
            return launcher;
        }
        let digest = |layout: Option<&[(usize, usize)]>| {
            let (layout, block) = (layout.unwrap_or_default(), packet.kernarg_address as *const u8);
            let fits = |(offset, size): &(_, _)| offset + size <= kernel.argument_bytes as usize;
            // SAFETY: the host wrote that many bytes there, and they stay until the kernel has run.
            let read =
                |&(offset, size)| unsafe { std::slice::from_raw_parts(block.add(offset), size) };
            let is_readable = layout.iter().all(|it| fits(it) && !block.is_null());
            is_readable.then(|| digest(packet.geometry(), layout.iter().map(read)))
        };
        self.of(launcher, |plan, progress| plan.kernel(progress, &kernel.name, digest))
    }

    /// Who is behind the graph's next piece of a copy or a fill.
    pub fn transfer(&self, launcher: Launch, kind: OperationKind, bytes: u64) -> Launch {
        self.of(launcher, |plan, progress| plan.transfer(progress, kind, bytes))
    }

    fn of(
        &self,
        launcher: Launch,
        find: impl FnOnce(&Plan, &mut Progress) -> Option<Match>,
    ) -> Launch {
        let matched = self.0.as_ref().and_then(|(graph, progress)| {
            let mut progress = held(progress.lock());
            let found = find(&graph.plan, &mut progress)?;
            Some((found, graph.origins[found.step].as_ref()?))
        });
        let Some((found, origin)) = matched else {
            recorder::lose(Lost::GraphNodeUnmatched, 1);
            return launcher;
        };
        if !found.is_certain {
            static NOTED: Once = Once::new();
            NOTED.call_once(|| recorder::note("hsa", LOOK_ALIKE));
        }
        if found.is_first_piece { origin.run_by(launcher) } else { origin.launched_by(launcher) }
    }
}

const LOOK_ALIKE: &str = "a graph has nodes of different callers whose work looks the same, so which \
    of them is which is inferred from their order";
