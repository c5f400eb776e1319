//! Who made each node of the program's graphs, for as long as the graph lives.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use rocinstr_core::format::OperationKind;
use rocinstr_core::recorder::{Captured, Launch};

use super::plan::{Order, Plan, Steps, Task};
use super::queries::{Handle, Kind, Queries};
use super::run::Prepared;

#[derive(Clone, Copy)]
pub(super) enum Node {
    /// A kernel, a fill, or a copy with its bytes.
    Work(Captured, Option<u64>),
    /// Who added a child graph, and the node's own copy of that.
    Child(Launch, Handle),
}

pub(super) struct Book {
    graphs: BTreeMap<Handle, HashMap<Handle, Node>>,
    instances: BTreeMap<Handle, Instance>,
}

/// An instantiated graph, with its child graphs laid out in it.
#[derive(Default)]
pub(super) struct Instance {
    steps: Vec<Step>,
    order: Order,
    /// By the nodes of the graph that it was made from, as the program names them.
    by_node: HashMap<Handle, usize>,
    /// Made at the first launch after a change.
    prepared: Option<Arc<Prepared>>,
}

struct Step {
    node: Handle,
    task: Task,
    origin: Option<Captured>,
    is_enabled: bool,
    /// For a child graph: who added it and those around it, outermost first, and its steps.
    child: Option<(Vec<Launch>, Range<usize>)>,
}

impl Book {
    pub const fn new() -> Self {
        Self { graphs: BTreeMap::new(), instances: BTreeMap::new() }
    }

    /// A new graph, whose address may be that of one which HIP has freed by itself.
    pub fn create(&mut self, graph: Handle) {
        self.destroy(graph);
        self.graphs.insert(graph, HashMap::new());
    }

    pub fn destroy(&mut self, graph: Handle) {
        self.graphs.remove(&graph).into_iter().flatten().for_each(|(_, node)| self.release(node));
    }

    pub fn destroy_node(&mut self, node: Handle) {
        if let Some(node) = self.graphs.values_mut().find_map(|nodes| nodes.remove(&node)) {
            self.release(node);
        }
    }

    fn release(&mut self, node: Node) {
        if let Node::Child(_, child) = node {
            self.destroy(child);
        }
    }

    pub fn knows(&self, graph: Handle, node: Handle) -> bool {
        self.graphs.get(&graph).is_some_and(|nodes| nodes.contains_key(&node))
    }

    pub fn add(&mut self, graph: Handle, handle: Handle, node: Node) {
        self.graphs.entry(graph).or_default().entry(handle).or_insert(node);
    }

    pub fn set_bytes(&mut self, node: Handle, bytes: Option<u64>) {
        if let Some(Node::Work(_, old)) = self.graphs.values_mut().find_map(|it| it.get_mut(&node))
        {
            *old = bytes;
        }
    }

    pub fn clone_graph(&mut self, hip: &Queries, original: Handle, clone: Handle) {
        self.create(clone);
        if !self.graphs.contains_key(&original) {
            return;
        }
        for (old, new) in hip.nodes(original).into_iter().zip(hip.nodes(clone)) {
            let node = match self.graphs.get(&original).and_then(|nodes| nodes.get(&old)) {
                Some(&Node::Child(adder, child)) => {
                    let Some(copy) = hip.child(new) else { continue };
                    self.clone_graph(hip, child, copy);
                    Node::Child(adder, copy)
                }
                Some(work) => *work,
                None => continue,
            };
            self.add(clone, new, node);
        }
    }

    pub fn instantiate(&mut self, hip: &Queries, instance: Handle, graph: Handle) {
        match self.lay_out(hip, graph, &[]) {
            Some(made) => self.instances.insert(instance, made),
            None => self.instances.remove(&instance),
        };
    }

    /// The instance's nodes take on those of `graph`, but keep their handles and their switches.
    pub fn update(&mut self, hip: &Queries, instance: Handle, graph: Handle) {
        let old = self.instances.remove(&instance);
        self.instantiate(hip, instance, graph);
        if let Some((old, new)) = old.zip(self.instances.get_mut(&instance))
            && old.steps.len() == new.steps.len()
        {
            new.steps
                .iter_mut()
                .zip(old.steps)
                .for_each(|(new, old)| new.is_enabled = old.is_enabled);
            new.by_node = old.by_node;
        }
    }

    /// A child graph in an instance takes on the nodes of `graph`.
    pub fn update_child(&mut self, hip: &Queries, instance: Handle, node: Handle, graph: Handle) {
        let child = |it: &Instance| it.steps[*it.by_node.get(&node)?].child.clone();
        let Some((adders, inner)) = self.instances.get(&instance).and_then(child) else { return };
        let new = self.lay_out(hip, graph, &adders).filter(|it| it.steps.len() == inner.len());
        let Some(instance) = self.instances.get_mut(&instance) else { return };
        instance.prepared = None;
        let mut new = new.into_iter().flat_map(|it| it.steps);
        for step in &mut instance.steps[inner] {
            let had_detail = step.has_detail();
            (step.task, step.origin) =
                new.next().map_or((Task::Nothing, None), |new| match new.task {
                    Task::Kernel { .. } if had_detail => (hip.kernel(new.node, true), new.origin),
                    task => (task, new.origin),
                });
        }
    }

    pub fn instance(&mut self, instance: Handle) -> Option<&mut Instance> {
        self.instances.get_mut(&instance)
    }

    pub fn destroy_instance(&mut self, instance: Handle) {
        self.instances.remove(&instance);
    }

    fn lay_out(&self, hip: &Queries, graph: Handle, adders: &[Launch]) -> Option<Instance> {
        self.graphs.get(&graph)?;
        let (mut made, mut edges) = (Instance::default(), Vec::new());
        self.add_steps(hip, graph, adders, &mut made.steps, &mut edges);
        made.order = Order::new(made.steps.len(), &edges);
        made.by_node = made.steps.iter().enumerate().map(|(at, step)| (step.node, at)).collect();
        for rival in made.rivals() {
            made.steps[rival].task = hip.kernel(made.steps[rival].node, true);
        }
        Some(made)
    }

    fn add_steps(
        &self,
        hip: &Queries,
        graph: Handle,
        adders: &[Launch],
        steps: &mut Vec<Step>,
        edges: &mut Vec<(usize, usize)>,
    ) {
        let step = |node, task, origin| Step { node, task, origin, is_enabled: true, child: None };
        // Each node's first and last step.
        let mut ends = HashMap::new();
        for node in hip.nodes(graph) {
            let (first, known) =
                (steps.len(), self.graphs.get(&graph).and_then(|it| it.get(&node)));
            let (origin, bytes, adder) = match known {
                Some(&Node::Work(origin, bytes)) => (Some(origin), bytes, None),
                Some(&Node::Child(adder, _)) => (None, None, Some(adder)),
                None => (None, None, None),
            };
            let origin = origin.map(|it| adders.iter().rfold(it, |it, adder| it.under(*adder)));
            let kind = hip.kind(node);
            let task = match kind {
                Kind::Kernel => hip.kernel(node, false),
                Kind::Copy => Task::Transfer { kind: OperationKind::Copy, bytes },
                Kind::Fill => hip.fill(node),
                Kind::Child | Kind::Other => Task::Nothing,
            };
            steps.push(step(node, task, origin));
            if let Some(child) = (kind == Kind::Child).then(|| hip.child(node)).flatten() {
                let adders: Vec<_> = adders.iter().copied().chain(adder).collect();
                self.add_steps(hip, child, &adders, steps, edges);
                let last = steps.len();
                edges.extend((first + 1..last).flat_map(|inner| [(first, inner), (inner, last)]));
                edges.push((first, last));
                steps[first].child = Some((adders, first + 1..last));
                steps.push(step(0, Task::Nothing, None));
            }
            ends.insert(node, (first, steps.len() - 1));
        }
        let between = |(from, to)| Some((ends.get(&from)?.1, ends.get(&to)?.0));
        edges.extend(hip.edges(graph).into_iter().filter_map(between));
    }
}

impl Step {
    fn has_detail(&self) -> bool {
        matches!(self.task, Task::Kernel { detail: Some(_), .. })
    }
}

impl Instance {
    /// Gives a node other work. `task` is told whether a kernel needs its detail.
    pub fn set_task(&mut self, node: Handle, task: impl Fn(bool) -> Task) {
        let Some(&at) = self.by_node.get(&node) else { return };
        let step = &mut self.steps[at];
        let new = task(step.has_detail());
        if new != step.task {
            step.task = if step.has_detail() { new } else { task(true) };
            self.prepared = None;
        }
    }

    pub fn set_enabled(&mut self, node: Handle, is_enabled: bool) {
        if let Some(&at) = self.by_node.get(&node) {
            self.steps[at].is_enabled = is_enabled;
            self.prepared = None;
        }
    }

    pub fn prepared(&mut self) -> Arc<Prepared> {
        let prepared = self.prepared.take().unwrap_or_else(|| {
            let origins = self.steps.iter().map(|step| step.origin).collect();
            Arc::new(Prepared { plan: Plan::new(self), origins })
        });
        Arc::clone(self.prepared.insert(prepared))
    }
}

impl Steps for Instance {
    fn order(&self) -> &Order {
        &self.order
    }

    fn task(&self, step: usize) -> &Task {
        if self.steps[step].is_enabled { &self.steps[step].task } else { &Task::Nothing }
    }

    fn are_alike(&self, first: usize, second: usize) -> bool {
        match (&self.steps[first].origin, &self.steps[second].origin) {
            (Some(first), Some(second)) => first.is_like(second),
            (first, second) => first.is_none() && second.is_none(),
        }
    }
}
