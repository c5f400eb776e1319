//! Merging the lanes' call trees into the process's.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::open::{LaneStack, OpenSpan, OpenStack, Pending};
use super::time::Clock;
use crate::SiteKind;
use crate::format::cell::{self, Tag, estimate, folded, node, tasks, total, unpair};
use crate::format::{Id, Interleaving, SiteDefinition, Ticks};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

/// An index into [`Process::sites`](super::Process::sites).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

/// An index into [`Process::paths`](super::Process::paths).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId(pub u32);

/// A site, as reached through one chain of callers, over all threads. A parent comes before its
/// children. Spans inside an entered context are children of where the context was taken. A site
/// that calls itself is its own child once, and the deeper calls have that child's parent too.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct CallPath {
    /// The caller.
    pub parent: Option<PathId>,
    /// What was called.
    pub site: SiteId,
    /// The site was already open on the thread. Its time is in that outer call's total too, so
    /// leave this one out of the site's. In version 1, what it calls are children of its parent.
    pub recursive: bool,
    /// It holds the site's calls that were past the budget of paths, whatever their callers. So it
    /// has no parent and no children; [`Process::folded`](super::Process::folded) has the rest.
    pub folded: bool,
    /// Its site was open when a graph was captured, and its callers lead to that graph's launch.
    /// So it has device work, and no calls or time on the host.
    pub in_graph: bool,
    /// Calls begun.
    pub calls: u64,
    /// Those that had not ended when the recording did. Their time so far is included.
    pub unfinished: u64,
    /// Time on a thread, with callees. For a future, the time in its polls.
    pub busy_ns: u64,
    /// Time on a thread, without callees.
    pub self_ns: u64,
    /// For a future, the time between its polls.
    pub waiting_ns: u64,
    /// The sum of the finished calls' lengths, waiting included, and each in full even if it was
    /// inside another. Version 1 does not say.
    pub finished_ns: Option<u64>,
    /// The calls that mode `light` did not time. The times above include an estimate of theirs.
    pub estimated_calls: u64,
    /// How far that may put those times off, 19 times in 20. Its caller's self time is off by as much.
    pub error_ns: u64,
    /// The part of that which is chance, and so grows as the root of the calls.
    pub chance_ns: u64,
}

impl CallPath {
    /// The part of `error_ns` for long calls that were not timed. Those that add up to this much
    /// all go unnoticed once in 20 times.
    pub const UNSEEN_NS: u64 = 3 * estimate::BEAT_NS;
}

/// Calls that were past the budget of paths. A path may have several of these, to be added up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Folded {
    /// The path that they were inside, unless they were in a context that was folded too.
    pub inside: Option<PathId>,
    /// How many.
    pub calls: u64,
    /// Their time, which that path's `busy_ns` includes.
    pub busy_ns: u64,
    /// The device time of what they launched.
    pub device_ns: u64,
}

/// Work that ran inside a path's spans without being called by them. A pair may have several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Interleaved {
    /// Why.
    pub cause: Interleaving,
    /// The spans.
    pub path: PathId,
    /// How often it was noticed.
    pub count: u64,
    /// For how long, as far as that was seen.
    pub total_ns: u64,
}

/// Whom something belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// The innermost span that was open.
    Path(PathId),
    /// No span was open.
    Outside,
    /// It cannot be told.
    Unknown,
}

/// All runs of one operation on one queue for one owner.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct WorkTotal {
    /// Who launched them.
    pub owner: Owner,
    /// As [`Launch::stack`](super::Launch::stack).
    pub stack: Option<Id>,
    /// What ran.
    pub operation: Id,
    /// Where.
    pub queue: Id,
    /// As [`Work::counted`](crate::format::Work::counted).
    pub counted: bool,
    /// How many.
    pub count: u64,
    /// Their device time.
    pub total_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The bytes copied or filled.
    pub bytes: u64,
    /// The launches that mode `light` did not time. `total_ns` includes an estimate of theirs, and
    /// the shortest and the longest are those of the rest.
    pub estimated_launches: u64,
    /// How far `total_ns` may be off, 19 times in 20. It is 0 unless `light` sampled this work,
    /// which then has no events.
    pub error_ns: u64,
    /// The part of that which is chance, and so grows as the root of the launches.
    pub chance_ns: u64,
}

impl WorkTotal {
    /// Whether mode `light` timed only a sample of it.
    pub fn is_estimated(&self) -> bool {
        self.error_ns > 0
    }
}

/// Values of one counter, mark or metric for one owner. A pair may have several, to be added up.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ValueTotal {
    /// The span they were recorded in; counters are always outside.
    pub owner: Owner,
    /// The counter, mark or metric.
    pub site: SiteId,
    /// How many values.
    pub count: u64,
    /// The sum of the finite ones.
    pub sum: f64,
    /// The least of those.
    pub min: f64,
    /// The greatest.
    pub max: f64,
}

/// What a node's number means in its lane's events.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub node: Id,
    /// `None` for an entered context, which is not a slice.
    pub path: Option<PathId>,
    pub site: SiteId,
}

#[derive(Default)]
struct Node {
    /// The node above on its thread, as an index of `nodes`.
    parent: Option<usize>,
    /// Its own path; for a context, the path it was taken at.
    path: Option<PathId>,
    is_context: bool,
    /// It is a deeper call of its parent's site, whose time that has on the same path.
    is_nested: bool,
    /// It is a folded call, or a context inside one.
    is_folded: bool,
    self_ticks: u64,
    /// The time of the folded calls inside it.
    folded_ticks: u64,
    /// The lengths of its slices that have ended, and of those that have not.
    slice_ticks: u64,
    open_ticks: u64,
}

/// The sums over one path's futures.
#[derive(Default)]
struct Futures {
    starts: u64,
    lengths: u64,
    /// The time in all the polls on this path.
    polled: u64,
}

#[derive(Default)]
pub(super) struct Tree {
    pub is_version_1: bool,
    pub sites: Vec<SiteDefinition<'static>>,
    pub paths: Vec<CallPath>,
    pub folded: Vec<Folded>,
    pub interleaved: Vec<Interleaved>,
    pub ids: Ids,
    nodes: Vec<Node>,
    futures: FxHashMap<PathId, Futures>,
    /// By the hash of its definition, which saves a copy of that. If two collide, the later one
    /// takes the next free key.
    site_by_hash: FxHashMap<u64, SiteId>,
    path_by_step: FxHashMap<(Option<PathId>, SiteId, u32), PathId>,
    node_by_id: FxHashMap<Id, usize>,
    /// How many more numbers the lanes may skip, which they do only where a table is lost.
    skipped_numbers: usize,
}

pub(super) fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

/// What events need of the tree.
#[derive(Default)]
pub(super) struct Ids {
    sites: FxHashMap<Id, SiteId>,
    owners: FxHashMap<Id, Owner>,
    /// The node that each native stack of launches stands for.
    pub launch_stacks: FxHashMap<Id, Id>,
    pub steps: FxHashMap<Id, Vec<Step>>,
}

impl Ids {
    pub fn site(&self, id: Id) -> Option<SiteId> {
        self.sites.get(&id).copied()
    }

    /// The native stack that a launch names in place of its node, if it does.
    pub fn stack(&self, node: Id) -> Option<Id> {
        self.launch_stacks.contains_key(&node).then_some(node)
    }

    #[inline]
    pub fn owner(&self, node: Id) -> Owner {
        match self.launch_stacks.get(&node).copied().unwrap_or(node) {
            Id(0) => Owner::Outside,
            node => self.owners.get(&node).copied().unwrap_or(Owner::Unknown),
        }
    }
}

impl Tree {
    pub fn add_site(&mut self, id: Id, site: SiteDefinition<'static>) {
        let (mut key, new) = (FxBuildHasher.hash_one(&site), SiteId(self.sites.len() as u32));
        let index = loop {
            let index = *self.site_by_hash.entry(key).or_insert(new);
            if index == new || self.sites[index.0 as usize] == site {
                break index;
            }
            key = key.wrapping_add(1);
        };
        self.sites.extend((index == new).then_some(site));
        self.ids.sites.insert(id, index);
    }

    /// Adds a node, after its site and its parent. `None` if it is damaged.
    pub fn add_node(&mut self, id: Id, tag: Tag, words: &[AtomicU64], clock: &Clock) -> Option<()> {
        let word = |index: usize| words[index].load(Relaxed);
        let ((parent, origin_or_flags), (lane, number)) =
            (unpair(word(node::LINKS)), unpair(word(node::PLACE)));
        let parent = self.node_by_id.get(&Id(parent)).copied();
        let above = parent.map(|parent| &self.nodes[parent]);
        let mut node = Node {
            parent,
            is_context: tag.subject == 0,
            is_folded: above.is_some_and(|above| above.is_folded),
            self_ticks: word(node::SELF_TICKS),
            ..Node::default()
        };
        let mut step = Step { node: id, ..Step::default() };
        if node.is_context {
            node.path = self.node(Id(origin_or_flags)).and_then(|origin| origin.path);
        } else {
            let (flags, slice_ticks) = match self.is_version_1 {
                true => (u32::from(word(node::SLICE_TICKS) != 0), 0),
                false => (origin_or_flags, word(node::SLICE_TICKS)),
            };
            let mut caller = above.and_then(|above| above.path);
            if flags & node::REPEATS != 0 {
                caller = caller.and_then(|same| self.paths[same.0 as usize].parent);
                node.is_nested = above.is_some_and(|above| !above.is_context);
            }
            step.site = self.ids.site(Id(tag.subject))?;
            step.path = Some(self.add_calls(caller, step.site, flags, words, clock));
            (node.path, node.slice_ticks) = (step.path, slice_ticks);
            node.is_folded = flags & node::FOLDED != 0;
        }
        self.ids.owners.insert(id, node.path.map_or(Owner::Unknown, Owner::Path));
        self.node_by_id.insert(id, self.nodes.len());
        self.nodes.push(node);

        let steps = self.ids.steps.entry(Id(lane)).or_default();
        self.skipped_numbers += (number as usize).checked_sub(steps.len())?;
        (self.skipped_numbers < 1 << 20).then_some(())?;
        steps.resize(number as usize, Step::default());
        steps.push(step);
        Some(())
    }

    fn node(&mut self, id: Id) -> Option<&mut Node> {
        self.nodes.get_mut(*self.node_by_id.get(&id)?)
    }

    /// Adds a node's counts to its path.
    fn add_calls(
        &mut self,
        parent: Option<PathId>,
        site: SiteId,
        flags: u32,
        words: &[AtomicU64],
        clock: &Clock,
    ) -> PathId {
        let (recursive, folded) = (flags & node::RECURSIVE != 0, flags & node::FOLDED != 0);
        let step = (parent, site, flags & (node::RECURSIVE | node::FOLDED | node::JOINED));
        let id = *self.path_by_step.entry(step).or_insert_with(|| {
            let finished_ns = (!self.is_version_1).then_some(0);
            let path = CallPath { parent, site, recursive, folded, ..Default::default() };
            self.paths.push(CallPath { in_graph: flags & node::JOINED != 0, finished_ns, ..path });
            PathId(self.paths.len() as u32 - 1)
        });
        let (path, word) = (&mut self.paths[id.0 as usize], |at: usize| words[at].load(Relaxed));
        // A call that begins and ends between these loads must not look unfinished twice over.
        let (calls, ended) = (word(node::CALLS), word(node::ENDED));
        add(&mut path.calls, calls);
        add(&mut path.unfinished, calls.saturating_sub(ended));
        add(&mut path.waiting_ns, clock.length(word(node::WAITING_TICKS)));
        if words.len() > cell::WORDS {
            let futures = self.futures.entry(id).or_default();
            for first in [cell::WORDS, cell::WORDS + tasks::ELSEWHERE] {
                futures.starts = futures.starts.wrapping_add(word(first + tasks::STARTS));
                add(&mut futures.lengths, word(first + tasks::LENGTHS));
            }
        }
        id
    }

    /// Adds what was folded inside a node, after that node.
    pub fn add_folded(&mut self, words: &[AtomicU64], clock: &Clock) -> Option<()> {
        let word = |index: usize| words[index].load(Relaxed);
        let (node, ticks) = (self.node(Id(word(total::OWNER) as u32))?, word(folded::TICKS));
        add(&mut node.folded_ticks, ticks);
        let (inside, device_ns) = (node.path, clock.length(word(folded::DEVICE_TICKS)));
        let (calls, busy_ns) = (word(folded::CALLS), clock.length(ticks));
        self.folded.push(Folded { inside, calls, busy_ns, device_ns });
        Some(())
    }

    /// Adds what was estimated of a node, after that node.
    pub fn add_estimate(&mut self, tag: Tag, words: &[AtomicU64], clock: &Clock) -> Option<()> {
        let word = |index: usize| words[index].load(Relaxed);
        let (path, skipped) = (self.node(Id(tag.subject))?.path?, word(estimate::SKIPPED));
        let path = &mut self.paths[path.0 as usize];
        if skipped > 0 {
            let unseen_ns = if path.estimated_calls == 0 { CallPath::UNSEEN_NS } else { 0 };
            let sampling = 2.0 * f64::from_bits(word(estimate::VARIANCE)).sqrt();
            // The CPU overlaps a call with its neighbours, by up to about three readings of the clock.
            let overlap = skipped.saturating_mul(word(estimate::CLOCK_TICKS)).saturating_mul(3);
            let chance_ns = clock.length(sampling as u64);
            for ns in [unseen_ns, word(estimate::DOUBT_NS), clock.length(overlap), chance_ns] {
                add(&mut path.error_ns, ns);
            }
            add(&mut path.chance_ns, chance_ns);
            add(&mut path.estimated_calls, skipped);
        }
        Some(())
    }

    pub fn add_interleaved(&mut self, tag: Tag, words: &[AtomicU64], clock: &Clock) -> Option<()> {
        let word = |index: usize| words[index].load(Relaxed);
        let cause = *Interleaving::ALL.get(tag.subject as usize)?;
        let (count, total_ns) = (word(total::COUNT), clock.length(word(total::SUM)));
        let path = self.node(Id(word(total::OWNER) as u32))?.path;
        self.interleaved.extend(path.map(|path| Interleaved { cause, path, count, total_ns }));
        Some(())
    }

    /// Gives a lane's open spans the time that they have run until `end`.
    pub fn extend(&mut self, lane: LaneStack, end: Ticks, clock: &Clock) -> Option<OpenStack> {
        let known = |&(id, start): &(Id, Ticks)| Some((*self.node_by_id.get(&id)?, Some(start)));
        let mut open: Vec<_> = lane.slots.iter().map_while(known).collect();
        let innermost = open.last()?.0;
        add(&mut self.nodes[innermost].self_ticks, end.0.saturating_sub(lane.last.0));
        if self.is_version_1 {
            let chain = std::iter::successors(Some(innermost), |node| self.nodes[*node].parent);
            open = chain.map(|node| (node, None)).collect();
            open.reverse();
        }
        let (mut spans, mut below) = (Vec::new(), None::<usize>);
        for (index, start) in open {
            let ticks = start.map_or(0, |start| end.0.saturating_sub(start.0));
            let node = &mut self.nodes[index];
            add(&mut node.open_ticks, ticks);
            let since = start.map(|start| clock.moment(start.min(end)));
            spans.extend(
                node.path.filter(|_| !node.is_context).map(|path| OpenSpan { path, since }),
            );
            if node.is_folded
                && let Some(below) = below.map(|it| &mut self.nodes[it]).filter(|it| !it.is_folded)
            {
                add(&mut below.folded_ticks, ticks);
                let (inside, busy_ns) = (below.path, clock.length(ticks));
                self.folded.push(Folded { inside, calls: 0, busy_ns, device_ns: 0 });
            }
            below = Some(index);
        }
        let LaneStack { tid, name, last, .. } = lane;
        let quiet_since = clock.moment(last.min(end));
        (!spans.is_empty()).then_some(OpenStack { tid, name, spans, quiet_since })
    }

    /// Sums the self times up each thread's tree, into the paths.
    pub fn sum_times(&mut self, clock: &Clock) {
        let mut own: Vec<u64> =
            self.nodes.iter().map(|node| clock.length(node.self_ticks)).collect();
        let mut busy = own.clone();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            add(&mut busy[index], clock.length(node.folded_ticks));
            if let Some(parent) = node.parent {
                busy[parent] = busy[parent].saturating_add(busy[index]);
                if node.is_context {
                    own[parent] = own[parent].saturating_add(own[index]);
                }
            }
            let Some(id) = node.path.filter(|_| !node.is_context) else { continue };
            let (path, slices) =
                (&mut self.paths[id.0 as usize], node.slice_ticks.saturating_add(node.open_ticks));
            add(&mut path.self_ns, own[index]);
            if path.folded && !path.recursive {
                add(&mut path.busy_ns, clock.length(slices).max(own[index]));
            } else if !node.is_nested {
                add(&mut path.busy_ns, busy[index]);
            }
            if let Some(finished_ns) = &mut path.finished_ns {
                add(finished_ns, clock.length(node.slice_ticks));
            }
            self.futures.entry(id).and_modify(|futures| add(&mut futures.polled, slices));
        }
        // A caller that is timed has its exact total.
        for index in (0..self.paths.len()).rev() {
            let CallPath { parent, error_ns, chance_ns, .. } = self.paths[index];
            let caller = parent.map(|it| &mut self.paths[it.0 as usize]);
            if let Some(caller) = caller.filter(|it| it.estimated_calls > 0) {
                add(&mut caller.error_ns, error_ns);
                add(&mut caller.chance_ns, chance_ns);
            }
        }
    }

    /// Gives futures the lengths of their calls, in place of those of their polls, and lets those
    /// that are pending wait until `end`. Call it after [`Tree::sum_times`].
    pub fn sum_futures(&mut self, start: Ticks, end: Ticks, clock: &Clock) -> Vec<Pending> {
        let polled = self.futures.iter().filter(|(_, it)| it.starts | it.lengths != 0);
        let polled: FxHashSet<_> = polled.map(|(id, _)| self.paths[id.0 as usize].site).collect();
        let mut pending = Vec::new();
        for (id, path) in (0..).map(PathId).zip(&mut self.paths) {
            let is_async = self.sites[path.site.0 as usize].kind == SiteKind::Async;
            if !is_async && !polled.contains(&path.site) {
                continue;
            }
            let (futures, count) = (self.futures.get(&id), path.unfinished);
            path.finished_ns = futures.map(|it| clock.length(it.lengths));
            // A running process may have changed the count between the loads.
            let ages = futures.map(|it| count.wrapping_mul(end.0).wrapping_sub(it.starts));
            let ages =
                ages.filter(|ages| *ages <= count.saturating_mul(end.0.saturating_sub(start.0)));
            if let Some((futures, ages)) = futures.zip(ages).filter(|_| count > 0) {
                let finished_busy = clock.length(futures.lengths).saturating_sub(path.waiting_ns);
                let busy = clock.length(futures.polled).saturating_sub(finished_busy);
                add(&mut path.waiting_ns, clock.length(ages).saturating_sub(busy));
            }
            let since =
                ages.and_then(|ages| Some(clock.moment(Ticks(end.0 - ages.checked_div(count)?))));
            pending.extend((count > 0).then_some(Pending { path: id, count, since }));
        }
        pending
    }

    pub fn work_total(&self, tag: Tag, words: &[AtomicU64], clock: &Clock) -> WorkTotal {
        let word = |index: usize| words[index].load(Relaxed);
        let ((owner, queue), flags) = (unpair(word(total::OWNER)), word(total::FLAGS));
        let known = flags & total::UNATTRIBUTED == 0;
        let (count, sum) = (word(total::COUNT), word(total::SUM));
        let (untimed, chance, doubt) = match words.get(cell::WORDS..2 * cell::WORDS) {
            _ if flags & (total::ESTIMATED | total::COUNTED) != total::ESTIMATED => (0, 0, None),
            // What is damaged must not read as exact, so all of the time is in doubt.
            None => (count, 0, Some(sum)),
            Some(second) => {
                let word = |index: usize| second[index].load(Relaxed);
                let chance = 2.0 * f64::from_bits(word(total::VARIANCE)).sqrt();
                let chance = if chance.is_nan() { sum } else { chance as u64 };
                (word(total::UNTIMED), chance, Some(word(total::DOUBT)))
            }
        };
        let error = doubt.map(|doubt| clock.length_or_most(doubt.saturating_add(chance)).max(1));
        WorkTotal {
            estimated_launches: untimed.min(count),
            error_ns: error.unwrap_or(0),
            chance_ns: clock.length_or_most(chance),
            owner: if known { self.ids.owner(Id(owner)) } else { Owner::Unknown },
            stack: self.ids.stack(Id(owner)),
            operation: Id(tag.subject),
            queue: Id(queue),
            counted: flags & total::COUNTED != 0,
            count,
            total_ns: clock.length(sum),
            min_ns: clock.length(word(total::MIN)),
            max_ns: clock.length(word(total::MAX)),
            bytes: word(total::BYTES),
        }
    }

    pub fn value_total(&self, tag: Tag, words: &[AtomicU64]) -> Option<ValueTotal> {
        let word = |index: usize| words[index].load(Relaxed);
        Some(ValueTotal {
            owner: self.ids.owner(Id(word(total::OWNER) as u32)),
            site: self.ids.site(Id(tag.subject))?,
            count: word(total::COUNT),
            sum: f64::from_bits(word(total::SUM)),
            min: f64::from_bits(word(total::MIN)),
            max: f64::from_bits(word(total::MAX)),
        })
    }
}
