//! What is gathered of one process, from its start or its `exec` to its end or its next.

use std::io::{self, BufWriter, Write};

use rocinstr_core::format::samples::{self, State, StoredSample};
use rustc_hash::FxHashMap;
use tempfile::SpooledTempFile;

use crate::image::Location;

/// Samples past this many bytes go to a temporary file.
const BYTES_IN_MEMORY: usize = 1 << 20;
/// The variables in which launchers give a process its rank, the innermost launcher's first.
const RANK_VARIABLES: [&str; 7] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PALS_RANKID",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];

pub struct Process {
    pub pid: u32,
    pub parent_pid: u32,
    pub program: String,
    pub command: Vec<String>,
    pub rank: Option<u32>,
    pub has_children: bool,
    pub start: u64,
    pub end: u64,
    /// Each thread's id and name.
    pub threads: Vec<(u32, String)>,
    /// A tree of stacks: each place with the index of its caller, which comes before it.
    pub places: Vec<(Option<u32>, Location)>,
    known: FxHashMap<(Option<u32>, Location), u32>,
    pub running_ns: u64,
    /// Not counting waits for children, which have their own samples.
    pub blocked_ns: u64,
    samples: io::Result<BufWriter<SpooledTempFile>>,
    last_us: u64,
    scratch: Vec<u8>,
}

impl Process {
    pub fn new(pid: u32, parent_pid: u32, program: String, start: u64) -> Self {
        Self {
            pid,
            parent_pid,
            command: vec![program.clone()],
            program,
            rank: None,
            has_children: false,
            start,
            end: start,
            threads: Vec::new(),
            places: Vec::new(),
            known: FxHashMap::default(),
            running_ns: 0,
            blocked_ns: 0,
            samples: Ok(BufWriter::with_capacity(512, SpooledTempFile::new(BYTES_IN_MEMORY))),
            last_us: 0,
            scratch: Vec::new(),
        }
    }

    /// Reads its command line and its rank, if it is still there.
    pub fn learn_from_proc(&mut self) {
        let list = |name| {
            let bytes = std::fs::read(format!("/proc/{}/{name}", self.pid)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
        };
        let (command, environment): (Vec<_>, Vec<_>) = (list("cmdline"), list("environ"));
        let number = |name: &&str| {
            environment.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
        };
        // Other programs have a `RANK` too.
        let is_torchrun = environment.iter().any(|it| it.starts_with("TORCHELASTIC_RUN_ID="));
        self.rank = RANK_VARIABLES[usize::from(!is_torchrun)..].iter().find_map(number);
        if !command.is_empty() {
            self.command = command;
        }
    }

    /// The number of the stack with these frames, innermost first.
    pub fn stack(&mut self, frames: &[Location]) -> u32 {
        let add = |caller, location: &Location| {
            Some(*self.known.entry((caller, *location)).or_insert_with(|| {
                self.places.push((caller, *location));
                self.places.len() as u32 - 1
            }))
        };
        frames.iter().rev().fold(None, add).unwrap_or_default()
    }

    pub fn add(&mut self, thread: u32, at: u64, length_ns: u64, state: State, stack: u32) {
        match state {
            State::Running => self.running_ns += length_ns,
            State::Child => {}
            _ => self.blocked_ns += length_ns,
        }
        let at_us = at.saturating_sub(self.start) / 1000;
        let after_us = at_us as i64 - std::mem::replace(&mut self.last_us, at_us) as i64;
        let length_us = (length_ns + 500) / 1000;
        self.scratch.clear();
        samples::encode(
            &StoredSample { thread, after_us, length_us, state, stack },
            &mut self.scratch,
        );
        if let Ok(file) = &mut self.samples
            && let Err(error) = file.write_all(&self.scratch)
        {
            self.samples = Err(error);
        }
    }

    /// Writes the samples as the file stores them.
    pub fn copy_samples(self, to: &mut impl Write) -> io::Result<()> {
        let mut file = self.samples?.into_inner()?;
        io::Seek::rewind(&mut file)?;
        io::copy(&mut file, to).map(drop)
    }
}
