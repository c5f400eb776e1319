//! The call tree of a whole run: every process's, merged by name.

use super::estimated::Estimated;
use rocinstr_core::SiteKind;
use rocinstr_core::format::SiteDefinition;
use rocinstr_core::reader::{CallPath, Cut, Owner, PathId, Process};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::HashMap;

pub const OUTSIDE: &str = "(outside any annotation)";
pub const FOLDED: &str = "(folded)";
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
    pub device_estimated: Estimated,
    /// The time that it and its callees spent in calls that block.
    pub blocked_ns: u64,
    pub host_estimated: Estimated,
    pub finished: Lengths,
    /// The finished calls that were not inside another call of the same function.
    pub outer: Lengths,
}

impl Cost {
    /// Whether anything happened. A cut leaves functions and nodes where nothing did.
    pub fn is_used(&self) -> bool {
        self.calls | self.total_ns | self.device_ns > 0
    }
}

/// Some finished calls, and the sum of their lengths.
#[derive(Clone, Copy, Default)]
pub struct Lengths {
    pub calls: u64,
    ns: u64,
    is_unknown: bool,
}

impl Lengths {
    fn of(path: &CallPath) -> Self {
        // A journal of version 1 has only the total, which is their sum unless one is unfinished.
        let total = path.busy_ns.saturating_add(path.waiting_ns);
        let ns = path.finished_ns.or(Some(total).filter(|_| path.unfinished == 0));
        let calls = path.calls.saturating_sub(path.unfinished);
        Self { calls, ns: ns.unwrap_or(0), is_unknown: ns.is_none() }
    }

    fn add(&mut self, more: Self) {
        add(&mut self.calls, more.calls);
        add(&mut self.ns, more.ns);
        self.is_unknown |= more.is_unknown;
    }

    pub fn ns(&self) -> Option<u64> {
        (!self.is_unknown).then_some(self.ns)
    }
}

/// Calls that were past the budget of paths.
#[derive(Clone, Copy, Default)]
pub struct Folded {
    pub calls: u64,
    pub total_ns: u64,
    pub device_ns: u64,
    pub device_estimated: Estimated,
}

/// A line of the call tree.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub depth: usize,
    /// `None` for the calls that were folded.
    pub node: Option<usize>,
    pub name: &'a str,
    pub cost: Cost,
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
    /// It holds folded calls of its function, so it has no place in the tree.
    pub is_folded: bool,
    /// It is inside another call of its function.
    is_inner: bool,
    /// The part of its total that was not, on its own thread.
    outer_ns: u64,
    /// What was folded inside it.
    pub folded: Folded,
}

#[derive(Default)]
pub struct Calls {
    pub functions: Vec<Function>,
    /// A parent comes before its children.
    pub nodes: Vec<Node>,
    /// All device time. Work that overlaps counts in full; launches that counters slowed, not at all.
    pub device_ns: u64,
    pub estimated: Estimated,
    /// The part of it that was launched in no annotation.
    pub outside_device_ns: u64,
    /// The part whose launch was not seen.
    pub unknown_device_ns: u64,
    /// What was folded where no caller is known.
    pub folded: Folded,
    /// Whether a journal of version 1 is among them, which has no lengths of calls.
    pub lacks_lengths: bool,
    function_by_name: HashMap<(String, bool), usize>,
    node_by_step: FxHashMap<(Place, usize), usize>,
    /// How many nodes each function has.
    node_counts: Vec<u32>,
    /// For each path of the latest process: whether it is in no other call of its function.
    is_outer: Vec<bool>,
    /// For each path of the latest process: its node, or its nearest caller's if it is filtered out.
    node_of_path: Vec<(Option<usize>, bool)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Under(Option<usize>),
    Folded { is_inner: bool },
}

/// Adds without overflow, which only a damaged journal comes near.
pub fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

impl Calls {
    pub fn add_process(&mut self, process: &Process, cut: &Cut) {
        self.node_of_path.clear();
        self.is_outer.clear();
        self.function_by_name.reserve(process.sites.len().saturating_sub(self.functions.len()));
        self.node_by_step.reserve(process.paths.len().saturating_sub(self.nodes.len()));
        let mut function_of_site = vec![None; process.sites.len()];
        for (path, is_within) in process.paths.iter().zip(cut.paths_within(process)) {
            let parent = path.parent.and_then(|parent| self.node_of_path[parent.0 as usize].0);
            let function = is_within.then(|| {
                *function_of_site[path.site.0 as usize].get_or_insert_with(|| {
                    let site = process.site(path.site);
                    cut.filter.keeps(&site.name, &site.category).then(|| self.function(site))
                })
            });
            let Some(function) = function.flatten() else {
                self.node_of_path.push((parent, false));
                self.is_outer.push(false);
                continue;
            };
            let folded = path.folded.then_some(Place::Folded { is_inner: path.recursive });
            let node = self.node(folded.unwrap_or(Place::Under(parent)), function);
            self.node_of_path.push((Some(node), true));
            self.lacks_lengths |= path.finished_ns.is_none();
            let Node { cost, is_inner, outer_ns, .. } = &mut self.nodes[node];
            let is_outer = !*is_inner && !path.recursive;
            self.is_outer.push(is_outer);
            cost.finished.add(Lengths::of(path));
            if is_outer {
                cost.outer.add(Lengths::of(path));
                add(outer_ns, path.busy_ns);
            }
            add(&mut cost.calls, path.calls);
            add(&mut cost.unfinished, path.unfinished);
            add(&mut cost.total_ns, path.busy_ns);
            add(&mut cost.self_ns, path.self_ns);
            cost.host_estimated += Estimated::of_calls(path);
            add(&mut cost.waiting_ns, path.waiting_ns);
        }
        let (mut folded_ns, mut folded_estimated) = (0, Estimated::default());
        for work in process.work_totals.iter().filter(|work| !work.counted) {
            add(&mut self.device_ns, work.total_ns);
            self.estimated += Estimated::of(work);
            if let Some(node) = self.node_of(work.owner) {
                add(&mut self.nodes[node].own_device_ns, work.total_ns);
                self.nodes[node].cost.device_estimated += Estimated::of(work);
            }
            if work.is_estimated()
                && matches!(work.owner, Owner::Path(it) if process.path(it).folded)
            {
                add(&mut folded_ns, work.total_ns);
                folded_estimated += Estimated::of(work);
            }
            if work.owner == Owner::Unknown {
                add(&mut self.unknown_device_ns, work.total_ns);
            } else if self.annotation_of(work.owner).is_none() {
                add(&mut self.outside_device_ns, work.total_ns);
            }
        }
        for folded in &process.folded {
            let node = folded.inside.and_then(|path| self.node_of(Owner::Path(path)));
            let sum = node.map_or(&mut self.folded, |node| &mut self.nodes[node].folded);
            add(&mut sum.calls, folded.calls);
            add(&mut sum.total_ns, folded.busy_ns);
            add(&mut sum.device_ns, folded.device_ns);
            // The journal has the bound of folded calls by function, and not by caller.
            let share = folded.device_ns as f64 / folded_ns.max(1) as f64;
            sum.device_estimated += folded_estimated.part(share);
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
                self.node_counts.push(0);
                self.functions.len() - 1
            },
        )
    }

    fn node(&mut self, place: Place, function: usize) -> usize {
        *self.node_by_step.entry((place, function)).or_insert_with(|| {
            let index = self.nodes.len();
            let (parent, is_inner) = match place {
                Place::Folded { is_inner } => (None, is_inner),
                Place::Under(parent) => {
                    let mut callers = std::iter::successors(parent, |it| self.nodes[*it].parent);
                    let is_same = |caller: usize| self.nodes[caller].function == function;
                    (parent, self.node_counts[function] > 0 && callers.any(is_same))
                }
            };
            self.node_counts[function] += 1;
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
                is_folded: matches!(place, Place::Folded { .. }),
                is_inner,
                outer_ns: 0,
                folded: Folded::default(),
            });
            index
        })
    }

    /// Sums the nodes into their callers and their functions. Called once, after the last process.
    pub fn sum(&mut self) {
        for index in (0..self.nodes.len()).rev() {
            let node = &mut self.nodes[index];
            add(&mut node.cost.device_ns, node.own_device_ns);
            add(&mut node.cost.device_ns, node.folded.device_ns);
            node.cost.device_estimated += node.folded.device_estimated;
            if self.functions[node.function].kind == SiteKind::Wait {
                node.cost.blocked_ns = node.cost.total_ns;
            }
            node.is_used |= node.cost.is_used();
            if let (Some(parent), true, cost) = (node.parent, node.is_used, node.cost) {
                self.nodes[parent].is_used = true;
                add(&mut self.nodes[parent].cost.device_ns, cost.device_ns);
                self.nodes[parent].cost.device_estimated += cost.device_estimated;
                add(&mut self.nodes[parent].cost.blocked_ns, cost.blocked_ns);
            }
        }
        for node in &self.nodes {
            let sum = &mut self.functions[node.function].cost;
            add(&mut sum.calls, node.cost.calls);
            add(&mut sum.unfinished, node.cost.unfinished);
            add(&mut sum.self_ns, node.cost.self_ns);
            sum.host_estimated += node.cost.host_estimated;
            add(&mut sum.total_ns, node.outer_ns);
            sum.finished.add(node.cost.finished);
            sum.outer.add(node.cost.outer);
            if !node.is_inner {
                add(&mut sum.waiting_ns, node.cost.waiting_ns);
                add(&mut sum.device_ns, node.cost.device_ns);
                sum.device_estimated += node.cost.device_estimated;
                add(&mut sum.blocked_ns, node.cost.blocked_ns);
            }
        }
        // A function that calls itself on other threads runs for longer than its outer call.
        for Function { cost, .. } in &mut self.functions {
            cost.total_ns = cost.total_ns.max(cost.self_ns);
        }
    }

    /// The call tree: each node that is used before its callees, heavier callees first, and what
    /// was folded last.
    pub fn rows(&self, weight: impl Fn(&Cost) -> u64) -> impl Iterator<Item = Row<'_>> {
        enum Next {
            Node(usize),
            Folded(Folded),
        }
        let is_shown = |index: &usize| self.nodes[*index].is_used && !self.nodes[*index].is_folded;
        let mut by_weight: Vec<_> = (0..self.nodes.len()).filter(is_shown).collect();
        by_weight.sort_by_key(|&index| Reverse(weight(&self.nodes[index].cost)));
        let folded = |depth, it: Folded| {
            (it.calls | it.total_ns | it.device_ns > 0).then_some((depth, Next::Folded(it)))
        };
        let mut children = vec![Vec::new(); self.nodes.len()];
        let mut pending = Vec::from_iter(folded(0, self.folded));
        for &index in by_weight.iter().rev() {
            match self.nodes[index].parent {
                Some(parent) => children[parent].push(index),
                None => pending.push((0, Next::Node(index))),
            }
        }
        std::iter::from_fn(move || match pending.pop()? {
            (depth, Next::Node(index)) => {
                pending.extend(folded(depth + 1, self.nodes[index].folded));
                pending.extend(children[index].iter().map(|&child| (depth + 1, Next::Node(child))));
                let (name, cost) = (self.name(index), self.nodes[index].cost);
                Some(Row { depth, node: Some(index), name, cost })
            }
            (depth, Next::Folded(Folded { calls, total_ns, device_ns, device_estimated })) => {
                let cost = Cost {
                    calls,
                    total_ns,
                    self_ns: total_ns,
                    device_ns,
                    device_estimated,
                    ..Cost::default()
                };
                Some(Row { depth, node: None, name: FOLDED, cost })
            }
        })
    }

    /// The node of each path of the latest process, unless the filter drops it.
    pub fn nodes_of_process(&self) -> impl Iterator<Item = Option<&Node>> {
        self.node_of_path.iter().map(|&(node, kept)| Some(&self.nodes[node.filter(|_| kept)?]))
    }

    /// For each path of the latest process, whether it is inside no other call of its function.
    pub fn outer_of_process(&self) -> impl Iterator<Item = bool> {
        self.is_outer.iter().copied()
    }

    pub fn is_outermost_annotation(&self, node: &Node) -> bool {
        self.functions[node.function].is_annotation()
            && !node.is_folded
            && node.parent.is_none_or(|parent| self.nodes[parent].annotation.is_none())
    }

    /// The node of a path in the latest process, unless the cut drops it.
    pub fn kept_node(&self, path: PathId) -> Option<usize> {
        let (node, is_kept) = self.node_of_path[path.0 as usize];
        node.filter(|_| is_kept)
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
