//! The callers of the nodes of executable graphs, by the ids that CUPTI's records give them.
//!
//! A record may come after its graph was updated or destroyed. So what a node was is kept for as
//! long as a launch from before the change is waiting.

use std::sync::{Mutex, MutexGuard};

use rocinstr_core::clock::{self, Ticks};
use rocinstr_core::recorder::{Captured, Launch};
use rocinstr_core::sync::lock;

use crate::nvidia::sys::{Handle, Source};
use crate::process::system_heap::{self, List, Map};

#[derive(Clone, Copy)]
struct Node {
    captured: Captured,
    executable: Handle,
}

struct Nodes {
    current: Map<u64, Node>,
    /// What each was until some time, oldest first.
    former: Map<u64, List<(Ticks, Node)>>,
    /// Each executable graph that has work, and its latest launch.
    executables: Map<Handle, Option<Launch>>,
    /// When former nodes were last forgotten.
    swept: Ticks,
}

fn nodes() -> MutexGuard<'static, Nodes> {
    static NODES: Mutex<Nodes> = Mutex::new(Nodes {
        current: system_heap::map(),
        former: system_heap::map(),
        executables: system_heap::map(),
        swept: Ticks(0),
    });
    lock(&NODES)
}

impl Nodes {
    fn retire(&mut self, id: u64, node: Node) {
        self.former.entry(id).or_insert_with(system_heap::list).push((clock::now(), node));
    }
}

pub(super) fn add(executable: Handle, id: u64, captured: Captured) {
    let mut nodes = nodes();
    nodes.executables.entry(executable).or_default();
    nodes.current.insert(id, Node { captured, executable });
}

pub(super) fn update(id: u64, captured: Captured) {
    let mut nodes = nodes();
    if let Some(node) = nodes.current.get_mut(&id).filter(|it| !it.captured.is_like(&captured)) {
        let former = std::mem::replace(node, Node { captured, ..*node });
        nodes.retire(id, former);
    }
}

pub(super) fn remove(id: u64) {
    let mut nodes = nodes();
    if let Some(node) = nodes.current.remove(&id) {
        nodes.retire(id, node);
    }
}

pub(super) fn remove_executable(executable: Handle) {
    nodes().executables.remove(&executable);
}

/// Notes a graph's launch, and tells whether it is known to have work.
pub(super) fn note_launch(executable: Handle, launch: Launch) -> bool {
    nodes().executables.get_mut(&executable).map(|latest| *latest = Some(launch)).is_some()
}

/// A record's node as it was when `launcher` launched its graph, and that launch.
pub(super) fn find(source: &Source, launcher: Option<Launch>) -> Option<(Captured, Launch)> {
    let id = Some(source.graph_node_id).filter(|id| *id != 0)?;
    let (nodes, start) = (nodes(), Ticks(source.start));
    let at = launcher.map_or(start, |launch| launch.at);
    let former =
        nodes.former.get(&id).and_then(|all| all.get(all.partition_point(|it| it.0 <= at)));
    let node = former.map(|(_, node)| node).or_else(|| nodes.current.get(&id))?;
    // The records of a conditional node's body name no launch.
    let latest = || {
        let mut latest = nodes.executables.get(&node.executable).copied().flatten()?;
        latest.at = latest.at.min(start);
        Some(latest)
    };
    Some((node.captured, launcher.or_else(latest)?))
}

/// `oldest` is the time of the oldest graph launch that may still get records.
pub(super) fn forget_former(oldest: Option<Ticks>) {
    let mut nodes = nodes();
    // A launch since the last time may be in the inbox still.
    let swept = std::mem::replace(&mut nodes.swept, clock::now());
    let needed = oldest.map_or(swept, |oldest| oldest.min(swept));
    nodes.former.retain(|_, all| {
        all.retain(|(until, _)| *until >= needed);
        !all.is_empty()
    });
}
