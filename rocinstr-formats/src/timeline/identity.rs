//! Keeping the ids of processes and threads apart across a trace.

use std::collections::HashMap;

use rocinstr_core::reader::Process;

/// Linux's process and thread ids stay below this.
const ID_SPACE: u32 = 1 << 22;

#[derive(Default)]
pub struct IdOffsets {
    /// A number for each host, from 0.
    hosts: HashMap<String, u32>,
    /// How many journals have had each id so far.
    uses: HashMap<u32, u32>,
    /// By host and process id, the offset of the latest journal.
    latest: HashMap<(u32, u32), u32>,
}

impl IdOffsets {
    /// What to add to a process's ids. Perfetto would merge equal ids, which two hosts, two
    /// containers or a process and its `exec` can have.
    pub fn of(&mut self, process: &Process) -> u32 {
        let (is_further_copy, process) = (process.is_further_copy(), &process.info);
        let count = self.hosts.len() as u32;
        let host = *self.hosts.entry(process.host.clone()).or_insert(count);
        if let Some(&offset) = self.latest.get(&(host, process.pid)).filter(|_| is_further_copy) {
            return offset;
        }
        let offsets = (host..host + 512).map(|space| space % 512 * ID_SPACE);
        let least_used = |offset: &u32| self.uses.get(&offset.wrapping_add(process.pid)).copied();
        let offset = offsets.min_by_key(least_used).unwrap_or(0);
        *self.uses.entry(offset.wrapping_add(process.pid)).or_default() += 1;
        self.latest.insert((host, process.pid), offset);
        offset
    }
}
