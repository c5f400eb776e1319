//! The work that an instantiated graph will give the device, and which node each piece is from.
//!
//! The order in which HIP submits a graph's branches changes from release to release. All that we
//! rely on is that it submits a node after those that the node depends on. So among nodes that
//! launch one kernel and depend on each other in a line, the nth packet is the nth node's. Nodes
//! side by side are told apart by their geometry and arguments.

use std::collections::HashMap;

use rocinstr_core::format::OperationKind;

use crate::amd::trace::code::Layout;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Task {
    Kernel {
        name: String,
        detail: Option<Detail>,
    },
    /// A copy or a fill, which HIP may make in several pieces.
    Transfer {
        kind: OperationKind,
        bytes: Option<u64>,
    },
    Nothing,
}

/// What tells apart two launches of one kernel.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Detail {
    /// Without it the digest is of the geometry alone.
    pub layout: Option<Layout>,
    pub digest: u64,
}

/// Steps and their dependencies. A step is a node, or the end of a child graph.
#[derive(Default)]
pub(super) struct Order {
    next: Vec<Vec<usize>>,
    /// Each step's place in one order that the dependencies allow.
    places: Vec<usize>,
}

impl Order {
    pub fn new(steps: usize, edges: &[(usize, usize)]) -> Self {
        let (mut next, mut waits) = (vec![Vec::new(); steps], vec![0_usize; steps]);
        for &(from, to) in edges {
            next[from].push(to);
            waits[to] += 1;
        }
        let mut sorted: Vec<_> = (0..steps).filter(|step| waits[*step] == 0).collect();
        let mut places = vec![steps; steps];
        for place in 0..steps {
            let Some(&step) = sorted.get(place) else { break };
            places[step] = place;
            for &later in &next[step] {
                waits[later] -= 1;
                sorted.extend((waits[later] == 0).then_some(later));
            }
        }
        Self { next, places }
    }

    /// Whether each of these sorted steps depends on the one before it.
    fn is_line(&self, steps: &[usize]) -> bool {
        let mut is_seen = vec![false; self.next.len()];
        steps.windows(2).all(|pair| {
            let mut open = vec![pair[0]];
            while let Some(step) = open.pop() {
                for &later in &self.next[step] {
                    if self.places[later] <= self.places[pair[1]] && !is_seen[later] {
                        is_seen[later] = true;
                        open.push(later);
                    }
                }
            }
            is_seen[pair[1]]
        })
    }
}

/// Steps whose work looks the same, in the order in which they are taken.
struct Group {
    steps: Vec<usize>,
    /// They run in that order, or it makes no difference which is which.
    is_certain: bool,
}

enum Kernels {
    Group(usize),
    ByDigest(Option<Layout>, HashMap<u64, usize>),
}

pub(super) struct Plan {
    groups: Vec<Group>,
    kernels: HashMap<String, Kernels>,
    /// The copies, then the fills.
    transfers: [Transfers; 2],
}

#[derive(Default)]
struct Transfers {
    /// Each step and its bytes.
    steps: Vec<(usize, Option<u64>)>,
    is_line: bool,
    are_alike: bool,
    /// The sizes that steps of different callers share.
    shared_sizes: Vec<u64>,
}

/// The steps of a graph, as a plan needs them.
pub(super) trait Steps {
    fn order(&self) -> &Order;
    fn task(&self, step: usize) -> &Task;
    /// Whether two steps' work goes to the same callers.
    fn are_alike(&self, first: usize, second: usize) -> bool;

    fn sorted(&self) -> Vec<usize> {
        let mut steps = Vec::from_iter(0..self.order().places.len());
        steps.sort_by_key(|step| self.order().places[*step]);
        steps
    }

    fn are_all_alike(&self, steps: &[usize]) -> bool {
        steps.iter().all(|step| self.are_alike(steps[0], *step))
    }

    fn are_certain(&self, steps: &[usize]) -> bool {
        self.are_all_alike(steps) || self.order().is_line(steps)
    }

    fn by_kernel(&self) -> HashMap<&str, Vec<usize>> {
        let mut kernels = HashMap::<_, Vec<_>>::new();
        for step in self.sorted() {
            if let Task::Kernel { name, .. } = self.task(step) {
                kernels.entry(name.as_str()).or_default().push(step);
            }
        }
        kernels
    }

    /// The kernels that only their [`Detail`] can tell from others.
    fn rivals(&self) -> Vec<usize> {
        self.by_kernel().into_values().filter(|steps| !self.are_certain(steps)).flatten().collect()
    }
}

impl Plan {
    pub fn new(graph: &impl Steps) -> Self {
        let mut groups = Vec::new();
        let mut add = |steps: Vec<usize>| {
            groups.push(Group { is_certain: graph.are_certain(&steps), steps });
            groups.len() - 1
        };
        let detail = |step: &usize| match graph.task(*step) {
            Task::Kernel { detail, .. } => detail.as_ref(),
            _ => None,
        };
        let mut kernels = HashMap::new();
        for (name, steps) in graph.by_kernel() {
            let details = steps.iter().map(detail).collect::<Option<Vec<_>>>();
            let details = details.filter(|all| all.iter().all(|it| it.layout == all[0].layout));
            let found = match details.filter(|_| !graph.are_certain(&steps)) {
                Some(details) => {
                    let mut parts = HashMap::<_, Vec<_>>::new();
                    for (step, detail) in steps.iter().zip(&details) {
                        parts.entry(detail.digest).or_default().push(*step);
                    }
                    let parts = parts.into_iter().map(|(digest, steps)| (digest, add(steps)));
                    Kernels::ByDigest(details[0].layout.clone(), parts.collect())
                }
                None => Kernels::Group(add(steps)),
            };
            kernels.insert(name.to_owned(), found);
        }
        let transfers =
            [OperationKind::Copy, OperationKind::Fill].map(|it| Transfers::new(graph, it));
        Self { groups, kernels, transfers }
    }

    pub fn start(&self) -> Progress {
        let taking =
            |of: &Transfers| Taking { taken: vec![false; of.steps.len()], first: 0, rest: None };
        Progress {
            taken: vec![0; self.groups.len()],
            transfers: self.transfers.each_ref().map(taking),
        }
    }

    /// The step of the next kernel. `digest` gives the packet's, as in [`Detail`].
    pub fn kernel(
        &self,
        progress: &mut Progress,
        name: &str,
        digest: impl FnOnce(Option<&[(usize, usize)]>) -> Option<u64>,
    ) -> Option<Match> {
        let index = *match self.kernels.get(name)? {
            Kernels::Group(index) => index,
            Kernels::ByDigest(layout, parts) => parts.get(&digest(layout.as_deref())?)?,
        };
        let Group { steps, is_certain } = &self.groups[index];
        let step = *steps.get(progress.taken[index])?;
        progress.taken[index] += 1;
        Some(Match { step, is_certain: *is_certain, is_first_piece: true })
    }

    /// The step of the next piece of a copy or a fill.
    pub fn transfer(
        &self,
        progress: &mut Progress,
        kind: OperationKind,
        bytes: u64,
    ) -> Option<Match> {
        let is_fill = kind == OperationKind::Fill;
        let (all, taking) =
            (&self.transfers[usize::from(is_fill)], &mut progress.transfers[usize::from(is_fill)]);
        if let Some((found, rest)) = &mut taking.rest
            && *rest >= bytes
        {
            *rest -= bytes;
            return Some(Match { is_first_piece: false, ..*found });
        }
        while taking.taken.get(taking.first) == Some(&true) {
            taking.first += 1;
        }
        let free = || (taking.first..all.steps.len()).filter(|at| !taking.taken[*at]);
        let fitting = free().find(|at| all.steps[*at].1.is_none_or(|size| size >= bytes))?;
        // A fill always gives work, so in a line it is the next. A copy that the host makes gives none.
        let is_next = all.is_line && is_fill;
        let exact = || free().find(|at| all.steps[*at].1 == Some(bytes));
        let at = if is_next || all.steps[fitting].1.is_none() {
            fitting
        } else {
            exact().unwrap_or(fitting)
        };
        let (step, size) = all.steps[at];
        let is_unique = size == Some(bytes) && !all.shared_sizes.contains(&bytes);
        let is_in_turn = all.is_line && at == fitting && size.is_some();
        let is_certain = all.are_alike || is_in_turn || !all.is_line && is_unique;
        let found = Match { step, is_certain, is_first_piece: true };
        taking.taken[at] = true;
        taking.first = if all.is_line { at } else { taking.first };
        taking.rest = size.map(|size| (found, size - bytes));
        Some(found)
    }
}

impl Transfers {
    fn new(graph: &impl Steps, wanted: OperationKind) -> Self {
        let sized = |step| match *graph.task(step) {
            Task::Transfer { kind, bytes } if kind == wanted => Some((step, bytes)),
            _ => None,
        };
        let steps: Vec<_> = graph.sorted().into_iter().filter_map(sized).collect();
        let mut by_size = HashMap::<_, Vec<_>>::new();
        steps.iter().for_each(|(step, bytes)| by_size.entry(*bytes).or_default().push(*step));
        let shared = by_size.into_iter().filter(|(_, steps)| !graph.are_certain(steps));
        let all: Vec<_> = steps.iter().map(|it| it.0).collect();
        Self {
            is_line: graph.order().is_line(&all),
            are_alike: graph.are_all_alike(&all),
            shared_sizes: shared.filter_map(|(bytes, _)| bytes).collect(),
            steps,
        }
    }
}

/// How far one launch of a plan has got.
pub(super) struct Progress {
    /// How many steps of each group.
    taken: Vec<usize>,
    transfers: [Taking; 2],
}

struct Taking {
    taken: Vec<bool>,
    /// None before this one can still come.
    first: usize,
    /// The latest, and its bytes that have not come yet.
    rest: Option<(Match, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Match {
    pub step: usize,
    /// If not, it may be another caller's step whose work looks the same.
    pub is_certain: bool,
    pub is_first_piece: bool,
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use OperationKind::{Copy, Fill};

    /// Every step has a caller of its own.
    struct Graph(Order, Vec<Task>);

    impl Steps for Graph {
        fn order(&self) -> &Order {
            &self.0
        }

        fn task(&self, step: usize) -> &Task {
            &self.1[step]
        }

        fn are_alike(&self, first: usize, second: usize) -> bool {
            first == second
        }
    }

    fn graph<const N: usize>(tasks: [Task; N], edges: &[(usize, usize)]) -> Graph {
        Graph(Order::new(N, edges), tasks.into())
    }

    fn kernel(digest: u64) -> Task {
        Task::Kernel { name: "k".into(), detail: Some(Detail { layout: None, digest }) }
    }

    fn outcome(found: Option<Match>) -> String {
        found
            .map_or("-".into(), |it| format!("{}{}", it.step, if it.is_certain { "" } else { "?" }))
    }

    fn kernels(graph: &Graph, digests: &[u64]) -> Vec<String> {
        let plan = Plan::new(graph);
        let mut progress = plan.start();
        digests.iter().map(|it| outcome(plan.kernel(&mut progress, "k", |_| Some(*it)))).collect()
    }

    fn transfers(
        kind: OperationKind,
        sizes: [u64; 3],
        edges: &[(usize, usize)],
        pieces: &[u64],
    ) -> Vec<String> {
        let plan =
            Plan::new(&graph(sizes.map(|it| Task::Transfer { kind, bytes: Some(it) }), edges));
        let mut progress = plan.start();
        pieces.iter().map(|bytes| outcome(plan.transfer(&mut progress, kind, *bytes))).collect()
    }

    #[test]
    fn kernels_in_a_line_are_taken_in_its_order_whatever_their_numbers() {
        let line =
            graph([kernel(1), Task::Nothing, kernel(1), kernel(2)], &[(3, 1), (1, 0), (0, 2)]);
        assert!(line.rivals().is_empty());
        assert_eq!(kernels(&line, &[9; 4]), ["3", "0", "2", "-"]);
    }

    #[test]
    fn branches_are_matched_in_any_order_and_twins_are_not_certain() {
        let branches = graph([1, 1, 2, 3, 3].map(kernel), &[(0, 1), (1, 3), (2, 4)]);
        assert_eq!(branches.rivals().len(), 5);
        assert_eq!(kernels(&branches, &[1, 2, 1, 7]), ["0", "2", "1", "-"]);
        assert_eq!(kernels(&branches, &[2, 3, 1, 1, 3]), ["2", "4?", "0", "1", "3?"]);
    }

    #[test]
    fn the_pieces_of_a_transfer_go_to_its_node() {
        let line = &[(0, 1), (1, 2)];
        assert_eq!(
            transfers(Fill, [100, 4, 4], line, &[4, 96, 4, 4, 4]),
            ["0", "0", "1", "2", "-"]
        );
        assert_eq!(transfers(Copy, [8, 100, 50], line, &[60, 40, 50]), ["1", "1", "2"]);
        assert_eq!(transfers(Copy, [100, 4, 9], line, &[4, 9]), ["1?", "2"]);
        assert_eq!(transfers(Copy, [100, 4, 4], &[], &[4, 100, 4]), ["1?", "0", "2?"]);
    }
}
