//! The call tree of a whole run: every process's, merged by name.

use rocinstr_core::format::SiteDefinition;
use rocinstr_core::reader::{Owner, Process};
use rocinstr_core::{Filter, SiteKind};
use std::cmp::Reverse;
use std::collections::HashMap;

pub const OUTSIDE: &str = "(outside any annotation)";
pub const UNKNOWN: &str = "(unknown caller)";

/// All the sites of one name.
pub struct Function {
    pub name: String,
    pub category: String,
    /// `file:line`, or empty.
    pub source: String,
    pub kind: SiteKind,
    pub cost: Cost,
}

impl Function {
    pub fn is_annotation(&self) -> bool {
        self.kind.is_annotation()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub calls: u64,
    pub unfinished: u64,
    pub total_ns: u64,
    pub self_ns: u64,
    /// A future's time between polls.
    pub waiting_ns: u64,
    /// The device time of what it and its callees launched.
    pub device_ns: u64,
    /// The time that it and its callees spent in calls that block.
    pub blocked_ns: u64,
}

/// A function, as reached through one chain of callers.
pub struct Node {
    pub parent: Option<usize>,
    pub function: usize,
    /// The innermost annotated node among this one and its callers.
    pub annotation: Option<usize>,
    /// Whether it or a callee did anything. A cut leaves nodes that did not.
    pub is_used: bool,
    pub cost: Cost,
    /// The device time of what it launched itself.
    own_device_ns: u64,
}

#[derive(Default)]
pub struct Calls {
    pub functions: Vec<Function>,
    /// A parent comes before its children.
    pub nodes: Vec<Node>,
    /// All device time. Work that overlaps counts in full; launches that counters slowed, not at all.
    pub device_ns: u64,
    /// The part of it that was launched in no annotation.
    pub outside_device_ns: u64,
    /// The part whose launch was not seen.
    pub unknown_device_ns: u64,
    function_by_name: HashMap<(String, bool), usize>,
    node_by_step: HashMap<(Option<usize>, usize), usize>,
    /// For each path of the latest process: its node, or its nearest caller's if it is filtered out.
    node_of_path: Vec<(Option<usize>, bool)>,
}

/// Adds without overflow, which only a damaged journal comes near.
pub fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

impl Calls {
    pub fn add_process(&mut self, process: &Process, filter: &Filter) {
        self.node_of_path.clear();
        let mut function_of_site = vec![None; process.sites.len()];
        for path in &process.paths {
            let parent = path.parent.and_then(|parent| self.node_of_path[parent.0 as usize].0);
            let function = *function_of_site[path.site.0 as usize].get_or_insert_with(|| {
                let site = process.site(path.site);
                filter.keeps(&site.name, &site.category).then(|| self.function(site))
            });
            let Some(function) = function else {
                self.node_of_path.push((parent, false));
                continue;
            };
            let node = self.node(parent, function);
            self.node_of_path.push((Some(node), true));
            let cost = &mut self.nodes[node].cost;
            add(&mut cost.calls, path.calls);
            add(&mut cost.unfinished, path.unfinished);
            add(&mut cost.total_ns, path.busy_ns);
            add(&mut cost.self_ns, path.self_ns);
            add(&mut cost.waiting_ns, path.waiting_ns);
        }
        for work in process.work_totals.iter().filter(|work| !work.counted) {
            add(&mut self.device_ns, work.total_ns);
            if let Some(node) = self.node_of(work.owner) {
                add(&mut self.nodes[node].own_device_ns, work.total_ns);
            }
            if work.owner == Owner::Unknown {
                add(&mut self.unknown_device_ns, work.total_ns);
            } else if self.annotation_of(work.owner).is_none() {
                add(&mut self.outside_device_ns, work.total_ns);
            }
        }
    }

    fn function(&mut self, site: &SiteDefinition) -> usize {
        let SiteDefinition { name, category, file, line, kind, .. } = site;
        *self.function_by_name.entry((name.to_string(), kind.is_annotation())).or_insert_with(
            || {
                self.functions.push(Function {
                    name: name.to_string(),
                    category: category.to_string(),
                    source: if file.is_empty() { String::new() } else { format!("{file}:{line}") },
                    kind: *kind,
                    cost: Cost::default(),
                });
                self.functions.len() - 1
            },
        )
    }

    fn node(&mut self, parent: Option<usize>, function: usize) -> usize {
        *self.node_by_step.entry((parent, function)).or_insert_with(|| {
            let index = self.nodes.len();
            let annotation = match self.functions[function].is_annotation() {
                true => Some(index),
                false => parent.and_then(|parent| self.nodes[parent].annotation),
            };
            let cost = Cost::default();
            self.nodes.push(Node {
                parent,
                function,
                annotation,
                is_used: false,
                cost,
                own_device_ns: 0,
            });
            index
        })
    }

    /// Sums the nodes into their callers and their functions. Called once, after the last process.
    pub fn sum(&mut self) {
        for index in (0..self.nodes.len()).rev() {
            let node = &mut self.nodes[index];
            add(&mut node.cost.device_ns, node.own_device_ns);
            if self.functions[node.function].kind == SiteKind::Wait {
                node.cost.blocked_ns = node.cost.total_ns;
            }
            node.is_used |= node.cost.calls | node.cost.total_ns | node.cost.device_ns > 0;
            if let (Some(parent), true, cost) = (node.parent, node.is_used, node.cost) {
                self.nodes[parent].is_used = true;
                add(&mut self.nodes[parent].cost.device_ns, cost.device_ns);
                add(&mut self.nodes[parent].cost.blocked_ns, cost.blocked_ns);
            }
        }
        let (mut stack, mut open) = (Vec::new(), vec![0u32; self.functions.len()]);
        for (depth, index) in self.depth_first(|cost| cost.total_ns) {
            stack.drain(depth..).for_each(|function: usize| open[function] -= 1);
            let node = &mut self.nodes[index];
            let is_recursive = open[node.function] > 0;
            open[node.function] += 1;
            stack.push(node.function);

            let sum = &mut self.functions[node.function].cost;
            add(&mut sum.calls, node.cost.calls);
            add(&mut sum.unfinished, node.cost.unfinished);
            add(&mut sum.self_ns, node.cost.self_ns);
            if !is_recursive {
                add(&mut sum.total_ns, node.cost.total_ns);
                add(&mut sum.waiting_ns, node.cost.waiting_ns);
                add(&mut sum.device_ns, node.cost.device_ns);
                add(&mut sum.blocked_ns, node.cost.blocked_ns);
            }
            // A function that calls itself on other threads runs for longer than its outer call.
            sum.total_ns = sum.total_ns.max(sum.self_ns);
        }
    }

    /// Every node with its depth, each before its callees, and heavier callees first.
    pub fn depth_first(&self, weight: impl Fn(&Cost) -> u64) -> Vec<(usize, usize)> {
        let mut by_weight: Vec<_> = (0..self.nodes.len()).collect();
        by_weight.sort_by_key(|&index| Reverse(weight(&self.nodes[index].cost)));
        let (mut children, mut pending) = (vec![Vec::new(); self.nodes.len()], Vec::new());
        for &index in by_weight.iter().rev() {
            match self.nodes[index].parent {
                Some(parent) => children[parent].push(index),
                None => pending.push((0, index)),
            }
        }
        let mut order = Vec::with_capacity(self.nodes.len());
        while let Some((depth, index)) = pending.pop() {
            order.push((depth, index));
            pending.extend(children[index].iter().map(|&child| (depth + 1, child)));
        }
        order
    }

    /// The node of each path of the latest process, unless the filter drops it.
    pub fn nodes_of_process(&self) -> impl Iterator<Item = Option<&Node>> {
        self.node_of_path.iter().map(|&(node, kept)| Some(&self.nodes[node.filter(|_| kept)?]))
    }

    pub fn is_outermost_annotation(&self, node: &Node) -> bool {
        self.functions[node.function].is_annotation()
            && node.parent.is_none_or(|parent| self.nodes[parent].annotation.is_none())
    }

    /// The node of an owner in the latest process.
    pub fn node_of(&self, owner: Owner) -> Option<usize> {
        let Owner::Path(path) = owner else { return None };
        self.node_of_path[path.0 as usize].0
    }

    /// The innermost annotated node of an owner in the latest process.
    pub fn annotation_of(&self, owner: Owner) -> Option<usize> {
        self.nodes[self.node_of(owner)?].annotation
    }

    /// The name of the user's function that an owner in the latest process stands for.
    pub fn caller(&self, owner: Owner) -> &str {
        match self.annotation_of(owner) {
            Some(node) => self.name(node),
            None if owner == Owner::Unknown => UNKNOWN,
            None => OUTSIDE,
        }
    }

    pub fn name(&self, node: usize) -> &str {
        &self.functions[self.nodes[node].function].name
    }
}
