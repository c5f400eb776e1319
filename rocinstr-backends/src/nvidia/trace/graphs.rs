//! Follows each node of a graph from the call that captured or added it, through clones, child
//! graphs and instantiation, to the id that its records will have.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use rocinstr_core::recorder::{self, Captured, Launch};
use rocinstr_core::sync::lock;

use super::pending_launches::Outcome;
use super::subscriber::{self, Call, Listener};
use super::{activity, graph_nodes, tracer};
use crate::nvidia::libraries;
use crate::nvidia::sys::{self, GraphData, Handle, ResourceData};
use crate::process::Error;
use crate::process::system_heap::{self, List, Map};

/// The graph call that a thread is in.
#[derive(Clone, Copy)]
enum Step {
    /// With the last node that the call has made, which is the one that it adds.
    Adding(Launch, Handle),
    Instantiating,
}

struct Nodes {
    /// Every node that gives the device work, and its id if its graph is executable.
    by_handle: Map<Handle, (Captured, Option<u64>)>,
    /// The copies that each thread's instantiation has made so far.
    copies: List<(libc::pthread_t, Handle)>,
}

/// Whether the program has conditional nodes, with which a graph's launch may do nothing.
static HAS_CONDITIONS: AtomicBool = AtomicBool::new(false);

thread_local! {
    static STEP: Cell<Option<Step>> = const { Cell::new(None) };
}

/// CUPTI and the driver have locks of their own, so neither is called with this one held.
fn nodes() -> MutexGuard<'static, Nodes> {
    static NODES: Mutex<Nodes> =
        Mutex::new(Nodes { by_handle: system_heap::map(), copies: system_heap::list() });
    lock(&NODES)
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

fn adds_node(name: &str) -> bool {
    name.starts_with("cuGraphAdd") && name.ends_with("Node")
}

/// Call it after the tracer's.
pub(crate) fn attach() -> Result<(), Error> {
    subscriber::listen(&Graphs)
}

struct Graphs;

impl Listener for Graphs {
    fn wants(&self, name: &str) -> bool {
        adds_node(name)
            || name.starts_with("cuGraphInstantiate")
            || matches!(
                name,
                "cuGraphLaunch" | "cuGraphExecDestroy" | "cuGraphConditionalHandleCreate"
            )
    }

    fn enter(&self, call: &Call) {
        // SAFETY: it is called only for functions that take an executable graph first.
        let executable = || unsafe { call.parameter(0) } as Handle;
        match call.name {
            _ if !activity::is_running() => {}
            "cuGraphExecDestroy" => graph_nodes::remove_executable(executable()),
            "cuGraphConditionalHandleCreate" => HAS_CONDITIONS.store(true, Relaxed),
            "cuGraphLaunch" => {
                let launch = tracer::current_launch();
                let has_work = launch.is_some_and(|it| graph_nodes::note_launch(executable(), it));
                if !has_work || HAS_CONDITIONS.load(Relaxed) {
                    tracer::expect(Outcome::MayBeEmpty);
                }
            }
            name if adds_node(name) => STEP.set(Some(Step::Adding(recorder::launch(), 0))),
            _ => STEP.set(Some(Step::Instantiating)),
        }
    }

    fn exit(&self, call: &Call) {
        let has_succeeded = call.status() == sys::SUCCESS;
        match STEP.take() {
            Some(Step::Adding(launch, node)) if has_succeeded && gives_work(node) => {
                remember(node, recorder::capture(launch));
            }
            Some(Step::Instantiating) => {
                // SAFETY: each of these calls has written its result through its first argument.
                let executable = || unsafe { *(call.parameter(0) as *const Handle) };
                number_copies(has_succeeded.then(executable));
            }
            _ => {}
        }
    }

    fn resource(&self, id: u32, data: &ResourceData) {
        if !sys::GRAPH_NODE_EVENTS.contains(&id) || !activity::is_running() {
            return;
        }
        // SAFETY: these events' descriptor is a graph's.
        let Some(data) = (unsafe { data.resource_descriptor.cast::<GraphData>().as_ref() }) else {
            return;
        };
        let known = |node| nodes().by_handle.get(&node).map(|(captured, _)| *captured);
        match (id, STEP.get()) {
            (sys::CBID_RESOURCE_GRAPHNODE_CREATED, Some(Step::Adding(launch, _))) => {
                STEP.set(Some(Step::Adding(launch, data.node)));
            }
            (sys::CBID_RESOURCE_GRAPHNODE_CREATED, None) => {
                if let Some(launch) = tracer::plain_launch() {
                    tracer::expect(Outcome::Diverted);
                    remember(data.node, recorder::capture(launch));
                }
            }
            (sys::CBID_RESOURCE_GRAPHNODE_CLONED, step) => {
                let Some(original) = known(data.original_node) else { return };
                match (step, tracer::current_launch()) {
                    (Some(Step::Instantiating), _) => {
                        remember(data.node, original);
                        nodes().copies.push((this_thread(), data.node));
                    }
                    (Some(Step::Adding(adder, _)), _) => remember(data.node, original.under(adder)),
                    // A graph is launched into a stream that is being captured.
                    (None, Some(launcher)) => {
                        tracer::expect(Outcome::MayBeEmpty);
                        remember(data.node, original.under(launcher));
                    }
                    (None, None) => remember(data.node, original),
                }
            }
            (sys::CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, _) => {
                let id = nodes().by_handle.remove(&data.node).and_then(|(_, id)| id);
                id.into_iter().for_each(graph_nodes::remove);
            }
            // The executable graph's node is the original.
            (sys::CBID_RESOURCE_GRAPH_NODE_UPDATED, _) => {
                if let Some((id, captured)) = id_of(data.original_node).zip(known(data.node)) {
                    graph_nodes::update(id, captured);
                }
            }
            _ => {}
        }
    }
}

fn remember(node: Handle, captured: Captured) {
    nodes().by_handle.insert(node, (captured, None));
}

/// Instantiation moves the nodes of child graphs into their parent and gives them new ids, with no
/// callback. So the ids are asked for only when it is over.
fn number_copies(executable: Option<Handle>) {
    let (mut copies, thread) = (system_heap::list(), this_thread());
    nodes().copies.retain(|&(by, node)| {
        copies.extend((by == thread).then_some(node));
        by != thread
    });
    let Some(executable) = executable else { return };
    for node in copies {
        // A copy that was destroyed again is no longer known.
        let captured = nodes().by_handle.get(&node).map(|(captured, _)| *captured);
        if let Some((captured, id)) = captured.and_then(|it| Some((it, id_of(node)?))) {
            nodes().by_handle.insert(node, (captured, Some(id)));
            graph_nodes::add(executable, id, captured);
        }
    }
}

fn id_of(node: Handle) -> Option<u64> {
    let (cupti, mut id) = (&libraries::cupti().ok()?.functions, 0);
    // SAFETY: the node exists, and the pointer is valid.
    (unsafe { cupti.cuptiGetGraphNodeId(node, &mut id) } == sys::SUCCESS).then_some(id)
}

fn gives_work(node: Handle) -> bool {
    let (Ok(driver), mut kind) = (libraries::driver(), u32::MAX) else { return false };
    // SAFETY: the node exists or is null, and the pointer is valid.
    unsafe { driver.functions.cuGraphNodeGetType(node, &mut kind) };
    [sys::GRAPH_NODE_TYPE_KERNEL, sys::GRAPH_NODE_TYPE_MEMCPY, sys::GRAPH_NODE_TYPE_MEMSET]
        .contains(&kind)
}
