//! Follows processes and threads through the kernel's events, and turns those into samples.

use rocinstr_core::clock;
use rocinstr_core::format::samples::State;
use rustc_hash::FxHashMap;

use crate::events::{Event, Kind};
use crate::image::{Images, Location};
use crate::process::Process;
use crate::space::{Cache, Space};
use crate::{origin, waits};

const KERNEL: Location = Location::Named("[kernel]");
const UNSEEN: Location = Location::Named("[waits not seen]");
/// A wait this long is seen for certain, unless the sampler itself is kept waiting.
const LONG_WAIT_NS: u64 = 2 * waits::INTERVAL.as_nanos() as u64;
/// If this much time goes to waits and none is seen, the next that is says little about them.
const MOST_UNSEEN_NS: u64 = 10 * LONG_WAIT_NS;

/// Which of a command's processes are the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All of them.
    Everything,
    /// The command is cargo. Its own processes and the compiler's are left out.
    UnderCargo,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Program,
    /// What it starts is the program, unless that is part of a build.
    Cargo,
    /// It and all that it starts.
    Build,
}

impl Role {
    fn after_exec(self, name: &str) -> Self {
        // The kernel cuts names at 15 bytes.
        let is_build =
            ["rustc", "sccache", "git"].contains(&name) || name.starts_with("build-script-");
        match self {
            Self::Cargo if ["cargo", "rustup", "rustdoc"].contains(&name) => Self::Cargo,
            Self::Cargo if is_build => Self::Build,
            Self::Cargo => Self::Program,
            _ => self,
        }
    }
}

struct Live {
    role: Role,
    process: Process,
    space: Space,
    /// The first file that it maps is its executable.
    is_named: bool,
    threads: FxHashMap<u32, Thread>,
}

#[derive(Default)]
struct Thread {
    /// Its place in [`Process::threads`].
    index: u32,
    blocked_since: Option<u64>,
    /// When it was last looked at while blocked, and what was seen.
    look: Option<(u64, Option<(State, u32)>)>,
    /// The time in waits that came and went between looks.
    unseen_ns: u64,
}

/// Everything that was sampled.
#[derive(Default)]
pub struct Recorded {
    pub processes: Vec<Process>,
    pub images: Images,
    pub lost_events: u64,
}

pub struct Tracker {
    first_role: Role,
    period_ns: u64,
    live: FxHashMap<u32, Live>,
    recorded: Recorded,
    cache: Cache,
    frames: Vec<Location>,
}

impl Tracker {
    pub fn new(scope: Scope, period_ns: u64) -> Self {
        let first_role = if scope == Scope::UnderCargo { Role::Cargo } else { Role::Program };
        let (live, recorded, cache, frames) = Default::default();
        Self { first_role, period_ns, live, recorded, cache, frames }
    }

    pub fn apply(&mut self, Event { at, pid, tid, kind }: Event) {
        match kind {
            Kind::Lost(count) => return self.lose(count),
            Kind::Exec(name) => return self.exec(at, pid, name),
            Kind::Fork { parent_pid, parent_tid } => {
                return self.fork(at, (pid, tid), (parent_pid, parent_tid));
            }
            _ => {}
        }
        let Some(live) = self.live.get_mut(&pid) else { return };
        match kind {
            Kind::Exit => {
                if let Some(thread) = live.threads.remove(&tid) {
                    thread.end(&mut live.process, at);
                }
                if live.threads.is_empty() {
                    self.end(pid, at);
                }
            }
            _ if live.role != Role::Program => {}
            // Neither has tables, and any pointer into them would pass for a return address.
            Kind::Map { path, .. } if path == *"[stack]" || path == *"//anon" => {}
            Kind::Map { start, length, offset, path } => {
                let images = &mut self.recorded.images;
                let image = images.open(&path);
                live.space.map(images, image, start, length, offset);
                if !std::mem::replace(&mut live.is_named, true) {
                    live.process.program = images.get(image).name();
                }
            }
            Kind::Sample { stack, is_in_kernel } => {
                live.space.unwind(&stack, &mut self.cache, &mut self.frames);
                if is_in_kernel {
                    self.frames.insert(0, KERNEL);
                }
                let thread = live.thread(tid).index;
                // The command line is in place only some time after the event of `exec`.
                if live.process.running_ns == 2 * self.period_ns {
                    live.process.learn_from_proc();
                }
                let stack = live.process.stack(&self.frames);
                live.process.add(thread, at, self.period_ns, State::Running, stack);
            }
            Kind::Rename(name) => {
                let index = live.thread(tid).index;
                live.process.threads[index as usize].1 = name;
            }
            Kind::Block => {
                // A thread leaves its processor once more after its exit.
                live.threads.entry(tid).and_modify(|thread| thread.blocked_since = Some(at));
            }
            Kind::Resume => {
                if let Some(thread) = live.threads.get_mut(&tid) {
                    thread.resume(&mut live.process, at);
                }
            }
            Kind::Lost(_) | Kind::Exec(_) | Kind::Fork { .. } => {}
        }
    }

    fn lose(&mut self, count: u64) {
        self.recorded.lost_events += count;
        // A thread that no look has found waiting may have woken unheard.
        let threads = self.live.values_mut().flat_map(|live| live.threads.values_mut());
        threads
            .filter(|it| !matches!(it.look, Some((_, Some(_)))))
            .for_each(|it| it.blocked_since = None);
    }

    fn exec(&mut self, at: u64, pid: u32, name: String) {
        // A wait between `fork` and `exec` is no reason to list the process twice.
        self.live.entry(pid).and_modify(|before| before.process.blocked_ns = 0);
        let before = self.live.get(&pid).map(|it| (it.role, it.process.parent_pid));
        let (role, parent_pid) = before.unwrap_or((self.first_role, std::process::id()));
        let role = role.after_exec(&name);
        let mut process = Process::new(pid, parent_pid, name, at);
        if role == Role::Program {
            process.learn_from_proc();
        }
        self.begin(role, process, None);
    }

    fn fork(&mut self, at: u64, (pid, tid): (u32, u32), (parent_pid, parent_tid): (u32, u32)) {
        let Some(parent) = self.live.get_mut(&parent_pid) else { return };
        if pid == parent_pid {
            let [from, to] = [parent_tid, tid].map(|tid| parent.thread(tid).index as usize);
            parent.process.threads[to].1 = parent.process.threads[from].1.clone();
            return;
        }
        parent.process.has_children = true;
        let mut process = Process::new(pid, parent_pid, parent.process.program.clone(), at);
        (process.command, process.rank) = (parent.process.command.clone(), parent.process.rank);
        let (role, space) = (parent.role, parent.space.clone());
        self.begin(role, process, Some(space));
    }

    fn begin(&mut self, role: Role, process: Process, inherited: Option<Space>) {
        let pid = process.pid;
        self.end(pid, process.start);
        let (is_named, space) = (inherited.is_some(), inherited.unwrap_or_default());
        let mut live = Live { role, process, space, is_named, threads: FxHashMap::default() };
        live.thread(pid);
        self.live.insert(pid, live);
    }

    fn end(&mut self, pid: u32, at: u64) {
        let Some(Live { role, mut process, threads, .. }) = self.live.remove(&pid) else { return };
        threads.into_values().for_each(|thread| thread.end(&mut process, at));
        process.end = at;
        if role == Role::Program && !process.places.is_empty() {
            self.recorded.processes.push(process);
        }
    }

    /// Looks at each thread that has begun to wait since the last look.
    pub fn look_at_waits(&mut self) {
        for Live { process, space, threads, .. } in self.live.values_mut() {
            for (&tid, thread) in threads {
                let Some(since) = thread.blocked_since else { continue };
                if thread.look.is_some_and(|(at, _)| at >= since) {
                    continue;
                }
                let at = clock::raw_ns();
                let seen = waits::look(process.pid, tid).map(|(state, stack)| {
                    space.unwind(&stack, &mut self.cache, &mut self.frames);
                    let is_gpu = origin::waits_for_gpu(&self.frames, &self.recorded.images);
                    (if is_gpu { State::Gpu } else { state }, process.stack(&self.frames))
                });
                thread.look = Some((at, seen));
            }
        }
    }

    pub fn finish(mut self) -> Recorded {
        let now = clock::raw_ns();
        Vec::from_iter(self.live.keys().copied()).into_iter().for_each(|pid| self.end(pid, now));
        self.recorded
    }
}

impl Live {
    fn thread(&mut self, tid: u32) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| {
            self.process.threads.push((tid, self.process.program.clone()));
            Thread { index: self.process.threads.len() as u32 - 1, ..Thread::default() }
        })
    }
}

impl Thread {
    /// Every wait's length is known, but only some short ones are seen. Those stand for the others.
    fn resume(&mut self, process: &mut Process, at: u64) {
        let Some(since) = self.blocked_since.take() else { return };
        let mut length = at.saturating_sub(since);
        let look = self.look.take_if(|(looked_at, _)| *looked_at <= at);
        match look.and_then(|(looked_at, seen)| seen.filter(|_| looked_at >= since)) {
            Some((state, stack)) => {
                if length < LONG_WAIT_NS {
                    length += std::mem::take(&mut self.unseen_ns);
                }
                // The middle stays where it was, which is what places it in a span.
                let start = since.midpoint(at).saturating_sub(length / 2);
                process.add(self.index, start, length, state, stack);
            }
            None => self.unseen_ns += length,
        }
        if self.unseen_ns > MOST_UNSEEN_NS {
            self.write_off_unseen(process, at);
        }
    }

    fn write_off_unseen(&mut self, process: &mut Process, at: u64) {
        let (length, stack) = (std::mem::take(&mut self.unseen_ns), process.stack(&[UNSEEN]));
        process.add(self.index, at.saturating_sub(length), length, State::Other, stack);
    }

    fn end(mut self, process: &mut Process, at: u64) {
        self.resume(process, at);
        if self.unseen_ns > 0 {
            self.write_off_unseen(process, at);
        }
    }
}
