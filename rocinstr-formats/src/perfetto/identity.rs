//! The numbers that must be unique across the processes of a trace.

use std::collections::HashMap;

use rocinstr_core::reader::Process;

/// Linux's process and thread ids stay below this.
const ID_SPACE: u32 = 1 << 22;

#[derive(Default)]
pub struct Identities {
    last_sequence: u64,
    last_track: u64,
    hosts: HashMap<String, u32>,
    /// How many journals have had each id so far.
    uses: HashMap<u32, u32>,
    /// By host and process id, the offset of the latest journal.
    latest: HashMap<(u32, u32), u32>,
}

impl Identities {
    pub fn sequence(&mut self) -> u64 {
        self.last_sequence += 1;
        // Perfetto's service keeps 1 for itself.
        self.last_sequence + 1
    }

    pub fn track(&mut self) -> u64 {
        self.last_track += 1;
        self.last_track
    }

    /// What to add to a process's ids. Perfetto would merge equal ids, which two hosts, two
    /// containers or a process and its `exec` can have.
    pub fn id_offset(&mut self, process: &Process) -> u32 {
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
