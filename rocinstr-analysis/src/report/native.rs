//! Native stacks as people are shown them: without the runtime's frames, and beneath their spans.

use super::calls::{OUTSIDE, UNKNOWN, add};
use super::stacks::summed;
use crate::document::Frame;
use rocinstr_core::SiteKind;
use rocinstr_core::format::SiteDefinition;
use rocinstr_core::format::samples::{FrameId, Function, Origin, State};
use rocinstr_core::reader::{Cut, Error, Owner, Process, Samples};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Stands for a thread on whose stack every frame is hidden, such as an idle worker.
pub const NO_FUNCTION: &str = "(outside the program)";

#[derive(Clone, Copy, Default)]
pub struct Times {
    pub running_ns: u64,
    pub blocked_ns: u64,
    pub device_ns: u64,
}

impl Times {
    pub fn add(&mut self, other: Self) {
        add(&mut self.running_ns, other.running_ns);
        add(&mut self.blocked_ns, other.blocked_ns);
        add(&mut self.device_ns, other.device_ns);
    }
}

/// What some time was spent on.
#[derive(Clone, Copy)]
pub enum Activity<'a> {
    Thread(State),
    /// A kernel or a copy, by its name.
    Device(&'a str),
}

/// A function on a stack.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: &'a Function,
    pub line: u32,
    pub is_inlined: bool,
    /// It is on the stack only because it was the one running.
    pub is_hidden: bool,
}

/// The time that one stack spent on one thing.
pub struct Stack<'a> {
    /// The open annotations, outermost first.
    pub spans: Vec<&'a SiteDefinition<'static>>,
    pub owner: Owner,
    /// Outermost first.
    pub calls: Vec<Call<'a>>,
    /// The first of `calls` that a test harness called.
    pub test: Option<usize>,
    pub activity: Activity<'a>,
    pub ns: u64,
}

impl<'a> Stack<'a> {
    /// `None` if the cut's filter drops it.
    pub fn new(
        (process, samples, cut): (&'a Process, &'a Samples, &Cut),
        (owner, frame): (Owner, Option<FrameId>),
        activity: Activity<'a>,
        ns: u64,
    ) -> Option<Self> {
        let (mut calls, mut under_harness, filter) = (Vec::new(), None, &cut.filter);
        // The function whose code was running is shown whoever wrote it, as `memcpy` must be.
        let mut wants_leaf = matches!(activity, Activity::Thread(State::Running));
        let mut is_criterions = false;
        for frame in frame.into_iter().flat_map(|frame| samples.callers(frame)) {
            let (function, is_inlined) = (samples.function(frame), frame.is_inlined);
            let is_hidden = function.origin.is_hidden() && !filter.asks_for(&function.name, "");
            // A test is the outermost function that a harness calls, since benchmarks share helpers.
            // But one function registers many of criterion's, each of which is a closure.
            if function.origin == Origin::Harness && !is_criterions {
                under_harness = calls.iter().rposition(|call: &Call| is_of_program(call.function));
                is_criterions = under_harness.is_some() && function.name.contains("criterion::");
            }
            if !is_hidden || wants_leaf && !is_inlined {
                calls.push(Call { function, line: frame.line, is_inlined, is_hidden });
            }
            wants_leaf &= is_inlined;
        }
        calls.reverse();
        let path = if let Owner::Path(path) = owner { Some(path) } else { None };
        let sites = path.into_iter().flat_map(|path| process.callers(path));
        let sites = sites.map(|path| process.site(path.site));
        let mut spans: Vec<_> = sites
            .filter(|site| !matches!(site.kind, SiteKind::Api | SiteKind::Wait | SiteKind::Thread))
            .collect();
        spans.reverse();

        let names = || {
            let operation = if let Activity::Device(name) = activity { Some(name) } else { None };
            let functions = calls.iter().map(|call| &*call.function.name).chain(operation);
            spans.iter().map(|it| (&*it.name, &*it.category)).chain(functions.map(|it| (it, "")))
        };
        let is_kept = filter.is_empty()
            || names().any(|(name, category)| filter.keeps(name, category))
                && !names().any(|(name, category)| filter.drops(name, category));
        let is_within = cut.within.is_empty()
            || names().any(|(name, category)| cut.within.keeps(name, category));
        let test = under_harness.map(|from_end| calls.len() - 1 - from_end);
        (is_kept && is_within).then_some(Self { spans, owner, calls, test, activity, ns })
    }

    pub fn times(&self) -> Times {
        match self.activity {
            Activity::Thread(State::Running) => Times { running_ns: self.ns, ..Times::default() },
            Activity::Thread(_) => Times { blocked_ns: self.ns, ..Times::default() },
            Activity::Device(_) => Times { device_ns: self.ns, ..Times::default() },
        }
    }

    /// The innermost function that is not hidden.
    pub fn innermost(&self) -> Option<&'a Function> {
        self.calls.iter().rfind(|call| !call.is_hidden).map(|call| call.function)
    }

    /// The function whose code was running, with all that is inlined into it.
    pub fn leaf(&self) -> Option<&'a Function> {
        let is_running = matches!(self.activity, Activity::Thread(State::Running));
        self.calls.iter().rfind(|call| is_running && !call.is_inlined).map(|call| call.function)
    }

    /// The calls made inside the innermost span. That was opened by the call of its name, or else by
    /// the one whose line is the nearest at or after the annotation's.
    pub fn calls_in_span(&self) -> &[Call<'a>] {
        let Some(span) = self.spans.last() else { return &self.calls };
        let distance = |(index, call): (usize, &Call)| {
            let is_in_file = !span.file.is_empty() && call.function.file.ends_with(&*span.file);
            let lines = call.line.checked_sub(span.line).filter(|_| is_in_file);
            Some((if call.function.name == span.name { 0 } else { lines? }, Reverse(index)))
        };
        let nearest = self.calls.iter().enumerate().filter_map(distance).min();
        &self.calls[nearest.map_or(0, |(_, Reverse(index))| index + 1)..]
    }
}

/// Whether the program's own crate has it, even if another crate's macro wrote it. Cargo names an
/// executable of tests `CRATE-HASH`.
pub fn is_of_program(function: &Function) -> bool {
    let own_crate = function.image.rsplit_once('-').map(|(name, _)| name);
    function.origin == Origin::Program
        || function.origin == Origin::Library && function.name.split("::").next() == own_crate
}

/// Shows `visit` each distinct stack of a process, whose totals must be the cut's.
pub fn each_stack(
    process: &Process,
    samples: &Samples,
    cut: &Cut,
    mut visit: impl FnMut(&Stack),
) -> Result<(), Error> {
    let mut sums: BTreeMap<_, u64> = BTreeMap::new();
    for (sample, owner) in samples.with_spans(process, cut)? {
        add(sums.entry((owner, sample.frame, sample.state)).or_default(), sample.length_ns);
    }
    let mut show = |place, activity: Activity, ns| {
        Stack::new((process, samples, cut), place, activity, ns).inspect(|stack| visit(stack));
    };
    for ((owner, frame, state), ns) in sums {
        show((owner, Some(frame)), Activity::Thread(state), ns);
    }
    let mut names = BTreeMap::new();
    for work in process.work_totals.iter().filter(|work| !work.counted) {
        let frame = work.stack.and_then(|stack| samples.launch_stack(stack));
        let name =
            names.entry(work.operation).or_insert_with(|| process.operation_name(work.operation));
        show((work.owner, frame), Activity::Device(name), work.total_ns);
    }
    Ok(())
}

/// Spans, the native functions beneath them, and at the tips the kernels and the kinds of wait.
#[derive(Default)]
pub struct Tree {
    nodes: Vec<Node>,
    roots: Vec<usize>,
    names: FxHashMap<String, usize>,
    known: FxHashMap<(Option<usize>, usize), usize>,
}

pub struct Node {
    pub name: String,
    pub kind: &'static str,
    pub own: Times,
    pub total: Times,
    children: Vec<usize>,
}

impl Tree {
    pub fn add(&mut self, stack: &Stack) {
        let (calls, wait) = (stack.calls_in_span(), |state: State| format!("[{}]", state.name()));
        let (tip, nowhere) = match stack.activity {
            Activity::Thread(State::Running) => (None, NO_FUNCTION),
            Activity::Thread(state) => (Some((wait(state), "wait")), NO_FUNCTION),
            Activity::Device(name) => {
                let nowhere = if stack.owner == Owner::Unknown { UNKNOWN } else { OUTSIDE };
                (Some((name.to_owned(), "operation")), nowhere)
            }
        };
        let is_nowhere = stack.spans.is_empty() && stack.innermost().is_none();
        let path = (is_nowhere.then_some((nowhere, "function")).into_iter())
            .chain(stack.spans.iter().map(|span| (&*span.name, "span")))
            .chain(calls.iter().map(|call| (&*call.function.name, "function")))
            .chain(tip.iter().map(|(name, kind)| (name.as_str(), *kind)));
        let mut parent = None;
        for (name, kind) in path {
            let node = self.child(parent, name, kind);
            self.nodes[node].total.add(stack.times());
            parent = Some(node);
        }
        parent.inspect(|&node| self.nodes[node].own.add(stack.times()));
    }

    fn child(&mut self, parent: Option<usize>, name: &str, kind: &'static str) -> usize {
        let number = self.names.get(name).copied().unwrap_or_else(|| {
            self.names.insert(name.to_owned(), self.names.len());
            self.names.len() - 1
        });
        *self.known.entry((parent, number)).or_insert_with(|| {
            let (node, (own, total, children)) = (self.nodes.len(), Default::default());
            self.nodes.push(Node { name: name.to_owned(), kind, own, total, children });
            parent.map_or(&mut self.roots, |parent| &mut self.nodes[parent].children).push(node);
            node
        })
    }

    /// Each node with its depth, before its children, which come heaviest first.
    pub fn depth_first(&self, weight: impl Fn(Times) -> u64) -> Vec<(usize, &Node)> {
        let lightest_first = |depth: usize, nodes: &[usize]| {
            let mut nodes: Vec<_> = nodes.iter().map(|&node| (depth, &self.nodes[node])).collect();
            nodes.sort_by_key(|(_, node)| weight(node.total));
            nodes
        };
        let (mut order, mut ahead) = (Vec::new(), lightest_first(0, &self.roots));
        while let Some((depth, node)) = ahead.pop() {
            order.push((depth, node));
            ahead.extend(lightest_first(depth + 1, &node.children));
        }
        order
    }

    /// A flame graph of one kind of time.
    pub fn frames(&self, time: fn(Times) -> u64) -> Vec<Frame> {
        let order = self.depth_first(time).into_iter();
        summed(order.map(|(depth, node)| (depth, node.name.as_str(), time(node.own))))
    }
}
