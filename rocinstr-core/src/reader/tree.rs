//! Merging the lanes' call trees into the process's.

use rustc_hash::FxHashMap;

use super::time::Clock;
use crate::format::cell::{Tag, node, total, unpair};
use crate::format::{Id, SiteDefinition};
use crate::sync::own::{AtomicU64, Ordering::Relaxed};

/// An index into [`Process::sites`](super::Process::sites).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

/// An index into [`Process::paths`](super::Process::paths).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathId(pub u32);

/// A site, as reached through one chain of callers, over all threads. A parent comes before its
/// children. Spans inside an entered context are children of where the context was taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallPath {
    /// The caller.
    pub parent: Option<PathId>,
    /// What was called.
    pub site: SiteId,
    /// The site was already open on the thread. Its time is in that outer call's total too, so
    /// leave this one out of the site's; what it calls are children of its parent.
    pub recursive: bool,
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
pub struct WorkTotal {
    /// Who launched them.
    pub owner: Owner,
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
}

/// Values of one counter, mark or metric for one owner. A pair may have several, to be added up.
#[derive(Clone, Debug, PartialEq)]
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

struct Node {
    /// The node above on its thread, as an index of `nodes`.
    parent: Option<usize>,
    /// Its own path; for a context, the path it was taken at.
    path: Option<PathId>,
    is_context: bool,
    self_ticks: u64,
}

#[derive(Default)]
pub(super) struct Tree {
    pub sites: Vec<SiteDefinition<'static>>,
    pub paths: Vec<CallPath>,
    pub ids: Ids,
    nodes: Vec<Node>,
    site_by_definition: FxHashMap<SiteDefinition<'static>, SiteId>,
    path_by_step: FxHashMap<(Option<PathId>, SiteId, bool), PathId>,
    node_by_id: FxHashMap<Id, usize>,
    /// How many more numbers the lanes may skip, which they do only where a table is lost.
    skipped_numbers: usize,
}

/// What events need of the tree.
#[derive(Default)]
pub(super) struct Ids {
    sites: FxHashMap<Id, SiteId>,
    owners: FxHashMap<Id, Owner>,
    pub steps: FxHashMap<Id, Vec<Step>>,
}

impl Ids {
    pub fn site(&self, id: Id) -> Option<SiteId> {
        self.sites.get(&id).copied()
    }

    pub fn owner(&self, node: Id) -> Owner {
        match node {
            Id(0) => Owner::Outside,
            _ => self.owners.get(&node).copied().unwrap_or(Owner::Unknown),
        }
    }
}

impl Tree {
    pub fn add_site(&mut self, id: Id, site: SiteDefinition<'static>) {
        let index = *self.site_by_definition.entry(site).or_insert_with_key(|site| {
            self.sites.push(site.clone());
            SiteId(self.sites.len() as u32 - 1)
        });
        self.ids.sites.insert(id, index);
    }

    /// Adds a node, after its site and its parent. `None` if it is damaged.
    pub fn add_node(&mut self, id: Id, tag: Tag, words: &[AtomicU64], clock: &Clock) -> Option<()> {
        let word = |index: usize| words[index].load(Relaxed);
        let ((parent, origin), (lane, number)) =
            (unpair(word(node::LINKS)), unpair(word(node::PLACE)));
        let find = |id| self.node_by_id.get(&Id(id)).copied();
        let (parent, origin) = (find(parent), find(origin));
        let is_context = tag.subject == 0;
        let mut step = Step { node: id, ..Step::default() };
        if !is_context {
            step.site = self.ids.site(Id(tag.subject))?;
            let above = parent.and_then(|parent| self.nodes[parent].path);
            let path = self.path(above, step.site, word(node::RECURSIVE) != 0);
            // A call that begins and ends between these loads must not look unfinished twice over.
            let (calls, ended) = (word(node::CALLS), word(node::ENDED));
            let totals = &mut self.paths[path.0 as usize];
            totals.calls = totals.calls.saturating_add(calls);
            totals.unfinished = totals.unfinished.saturating_add(calls.saturating_sub(ended));
            totals.waiting_ns =
                totals.waiting_ns.saturating_add(clock.length(word(node::WAITING_TICKS)));
            step.path = Some(path);
        }
        let path = step.path.or_else(|| self.nodes[origin?].path);
        self.ids.owners.insert(id, path.map_or(Owner::Unknown, Owner::Path));
        self.node_by_id.insert(id, self.nodes.len());
        self.nodes.push(Node { parent, path, is_context, self_ticks: word(node::SELF_TICKS) });

        let steps = self.ids.steps.entry(Id(lane)).or_default();
        self.skipped_numbers += (number as usize).checked_sub(steps.len())?;
        (self.skipped_numbers < 1 << 20).then_some(())?;
        steps.resize(number as usize, Step::default());
        steps.push(step);
        Some(())
    }

    fn path(&mut self, parent: Option<PathId>, site: SiteId, recursive: bool) -> PathId {
        *self.path_by_step.entry((parent, site, recursive)).or_insert_with(|| {
            self.paths.push(CallPath { parent, site, recursive, ..CallPath::default() });
            PathId(self.paths.len() as u32 - 1)
        })
    }

    /// Gives a span that was still running the time it had run since its lane's last event.
    pub fn extend(&mut self, node: Id, ticks: u64) {
        if let Some(node) = self.node_by_id.get(&node).map(|index| &mut self.nodes[*index]) {
            node.self_ticks = node.self_ticks.saturating_add(ticks);
        }
    }

    /// Sums the self times up each thread's tree, into the paths.
    pub fn sum_times(&mut self, clock: &Clock) {
        let mut own: Vec<u64> =
            self.nodes.iter().map(|node| clock.length(node.self_ticks)).collect();
        let mut busy = own.clone();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            if let Some(parent) = node.parent {
                busy[parent] = busy[parent].saturating_add(busy[index]);
                if node.is_context {
                    own[parent] = own[parent].saturating_add(own[index]);
                }
            }
            if let Some(path) = node.path.filter(|_| !node.is_context) {
                let path = &mut self.paths[path.0 as usize];
                path.self_ns = path.self_ns.saturating_add(own[index]);
                path.busy_ns = path.busy_ns.saturating_add(busy[index]);
            }
        }
    }

    pub fn work_total(&self, tag: Tag, words: &[AtomicU64], clock: &Clock) -> WorkTotal {
        let word = |index: usize| words[index].load(Relaxed);
        let ((owner, queue), flags) = (unpair(word(total::OWNER)), word(total::FLAGS));
        let known = flags & total::UNATTRIBUTED == 0;
        WorkTotal {
            owner: if known { self.ids.owner(Id(owner)) } else { Owner::Unknown },
            operation: Id(tag.subject),
            queue: Id(queue),
            counted: flags & total::COUNTED != 0,
            count: word(total::COUNT),
            total_ns: clock.length(word(total::SUM)),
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
