//! Time by call stack: what flame graphs and folded stacks are made of.

use super::calls::{Calls, OUTSIDE, UNKNOWN, add};
use crate::document::Frame;
use rocinstr_core::reader::{Owner, Process};
use std::collections::BTreeMap;

/// Device time by where it was launched, then by operation.
#[derive(Default)]
pub struct Stacks(BTreeMap<Place, BTreeMap<String, u64>>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Node(usize),
    Nowhere(&'static str),
}

impl Stacks {
    /// Adds the process that was last added to `calls`.
    pub fn add_process(&mut self, process: &Process, calls: &Calls) {
        let mut names = BTreeMap::new();
        for work in process.work_totals.iter().filter(|work| !work.counted) {
            let nowhere = if work.owner == Owner::Unknown { UNKNOWN } else { OUTSIDE };
            let node = match process.is_inferred(work.owner) {
                true => calls.node_of(work.owner),
                false => calls.annotation_of(work.owner),
            };
            let place = node.map_or(Place::Nowhere(nowhere), Place::Node);
            let name = names
                .entry(work.operation)
                .or_insert_with(|| process.operation_name(work.operation));
            add(self.0.entry(place).or_default().entry(name.clone()).or_default(), work.total_ns);
        }
    }

    /// Host time. A callee on another thread widens its caller, so that it fits under it.
    pub fn host(calls: &Calls) -> Vec<Frame> {
        summed(calls.rows(|cost| cost.total_ns).map(|row| (row.depth, row.name, row.cost.self_ns)))
    }

    /// Device time, with each kernel or copy under the stack that launched it.
    pub fn device(&self, calls: &Calls) -> Vec<Frame> {
        let rows = calls.rows(|cost| cost.device_ns).filter(|row| row.cost.device_ns > 0);
        let rows = rows.map(|row| match row.node {
            Some(node) => (row.depth, row.name, 0, Some(Place::Node(node))),
            None => (row.depth, row.name, row.cost.device_ns, None),
        });
        let nowhere = [OUTSIDE, UNKNOWN].map(|name| (0, name, 0, Some(Place::Nowhere(name))));
        summed(rows.chain(nowhere).flat_map(|(depth, name, own_ns, place)| {
            let operations = place.and_then(|place| self.0.get(&place)).into_iter().flatten();
            [(depth, name, own_ns)]
                .into_iter()
                .chain(operations.map(move |(name, &ns)| (depth + 1, name.as_str(), ns)))
        }))
    }
}

/// Frames from each one's depth, name and own time, less those with no time in or under them.
pub fn summed<'a>(own: impl Iterator<Item = (usize, &'a str, u64)>) -> Vec<Frame> {
    let own: Vec<_> = own.collect();
    let (mut frames, mut sum_at) = (Vec::new(), Vec::new());
    for &(depth, name, self_ns) in own.iter().rev() {
        sum_at.resize(sum_at.len().max(depth + 2), 0u64);
        let total_ns = self_ns.saturating_add(std::mem::take(&mut sum_at[depth + 1]));
        add(&mut sum_at[depth], total_ns);
        if total_ns > 0 {
            frames.push(Frame { depth, name: name.to_owned(), self_ns, total_ns });
        }
    }
    frames.reverse();
    frames
}
