//! What the kernel tells of the sampled processes, in order of time.

use std::io;
use std::path::PathBuf;

use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag};
use rocinstr_core::clock;

use crate::space::{Registers, STACK_BYTES, Stack};

/// The most that all processors' buffers take together, and the most and least of each.
const ALL_BUFFERS: usize = 256 << 20;
const LARGEST_BUFFER: usize = 8 << 20;
const SMALLEST_BUFFER: usize = 128 << 10;
const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

// From `linux/perf_event.h`.
const RECORD_SWITCH: u32 = 14;
const MISC_MODE: u16 = 7;
const MISC_KERNEL: u16 = 1;
const MISC_COMM_EXEC: u16 = 1 << 13;
const MISC_SWITCH_OUT: u16 = 1 << 13;
const MISC_SWITCH_OUT_PREEMPT: u16 = 1 << 14;

pub struct Event {
    /// On `CLOCK_MONOTONIC_RAW`.
    pub at: u64,
    pub pid: u32,
    pub tid: u32,
    pub kind: Kind,
}

pub enum Kind {
    Sample {
        stack: Stack,
        is_in_kernel: bool,
    },
    /// Code was mapped.
    Map {
        start: u64,
        length: u64,
        offset: u64,
        path: PathBuf,
    },
    /// The process replaced its program with one of this name.
    Exec(String),
    Rename(String),
    /// This thread or process was made by that one.
    Fork {
        parent_pid: u32,
        parent_tid: u32,
    },
    Exit,
    /// The thread left its processor to wait.
    Block,
    Resume,
    /// That many events found the buffer full.
    Lost(u64),
}

pub struct Events {
    /// One for each processor: the kernel lets descendants inherit no other kind.
    buffers: Vec<perf_event::Sampler>,
    /// Read, but later than others that may still come.
    pending: Vec<Event>,
    pub period_ns: u64,
    sees_kernel: bool,
}

impl Events {
    /// The events are off in the calling thread, and come on in a child when it calls `exec`.
    pub fn open(rate: u32) -> io::Result<Self> {
        let period_ns = 1_000_000_000 / u64::from(rate);
        let processors = processors();
        let share = (ALL_BUFFERS / processors.len()).next_power_of_two();
        let (mut bytes, mut sees_kernel) = (share.clamp(SMALLEST_BUFFER, LARGEST_BUFFER), true);
        loop {
            let open = |&cpu: &usize| builder(period_ns, sees_kernel).one_cpu(cpu).build();
            let counters = match processors.iter().map(open).collect::<io::Result<Vec<_>>>() {
                Err(error) if sees_kernel && error.kind() == io::ErrorKind::PermissionDenied => {
                    sees_kernel = false;
                    continue;
                }
                counters => counters?,
            };
            match counters.into_iter().map(|counter| counter.sampled(bytes)).collect() {
                Ok(buffers) => {
                    return Ok(Self { buffers, pending: Vec::new(), period_ns, sees_kernel });
                }
                // Buffers are locked in memory, of which a user may have little.
                Err(_) if bytes > SMALLEST_BUFFER => bytes /= 2,
                Err(error) => {
                    let fix = "raise the limit on locked memory with `ulimit -l`";
                    return Err(io::Error::other(format!(
                        "no room for its buffers ({error}); {fix}"
                    )));
                }
            }
        }
    }

    /// What the samples cannot show.
    pub fn limit(&self) -> Option<String> {
        let text = "Time that runs in the kernel is not in the samples; to have it, run \
                    `sudo sysctl kernel.perf_event_paranoid=1`.";
        (!self.sees_kernel).then(|| text.into())
    }

    /// Shows `visit` the events up to now.
    pub fn drain(&mut self, visit: impl FnMut(Event)) {
        let now = clock::raw_ns();
        for buffer in &mut self.buffers {
            while let Some(record) = buffer.next_record() {
                let event = parse(&record);
                let is_late = event.as_ref().is_some_and(|event| event.at > now);
                self.pending.extend(event);
                if is_late {
                    break;
                }
            }
        }
        self.pending.sort_by_key(|event| event.at);
        let ready = self.pending.partition_point(|event| event.at <= now);
        self.pending.drain(..ready).for_each(visit);
    }
}

fn builder(period_ns: u64, sees_kernel: bool) -> Builder<'static> {
    // Unlike a count of cycles, the clock is there in virtual machines too.
    let mut builder = Builder::new(Software::CPU_CLOCK);
    builder.inherit(true).enable_on_exec(true).exclude_kernel(!sees_kernel);
    builder.sample_period(period_ns).clockid(Clock::MONOTONIC_RAW).sample_id_all(true);
    builder.sample(SampleFlag::TID | SampleFlag::TIME);
    builder.sample(SampleFlag::REGS_USER).sample_regs_user(Registers::PERF_MASK);
    builder.sample(SampleFlag::STACK_USER).sample_stack_user(STACK_BYTES as u32);
    builder.mmap(true).mmap2(true).comm(true).comm_exec(true).task(true).context_switch(true);
    builder
}

/// The processors that are online, from a list such as `0-3,8`.
fn processors() -> Vec<usize> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let online: Vec<usize> = list.trim().split(',').filter_map(range).flatten().collect();
    let count = || std::thread::available_parallelism().map_or(1, usize::from);
    if online.is_empty() { (0..count()).collect() } else { online }
}

fn parse(record: &perf_event::Record) -> Option<Event> {
    let has = |flag: u16| record.misc() & flag != 0;
    let mut whose = None;
    let kind = match record.parse_record() {
        _ if record.ty() == RECORD_SWITCH => match has(MISC_SWITCH_OUT) {
            true if has(MISC_SWITCH_OUT_PREEMPT) => return None,
            true => Kind::Block,
            false => Kind::Resume,
        },
        Ok(Record::Sample(sample)) => {
            let registers = Registers::from_perf(&sample.regs_user()?.regs)?;
            let stack = Stack { registers, bytes: sample.stack_user()?.to_vec() };
            let kind =
                Kind::Sample { stack, is_in_kernel: record.misc() & MISC_MODE == MISC_KERNEL };
            return Some(Event {
                at: sample.time()?,
                pid: sample.pid()?,
                tid: sample.tid()?,
                kind,
            });
        }
        Ok(Record::Mmap2(map)) => {
            let path = map.filename_os().into();
            Kind::Map { start: map.addr, length: map.len, offset: map.pgoff, path }
        }
        Ok(Record::Comm(comm)) => {
            whose = Some((comm.pid, comm.tid));
            let name = String::from_utf8_lossy(&comm.comm).into_owned();
            if has(MISC_COMM_EXEC) { Kind::Exec(name) } else { Kind::Rename(name) }
        }
        Ok(Record::Fork(fork)) => {
            whose = Some((fork.pid, fork.tid));
            Kind::Fork { parent_pid: fork.ppid, parent_tid: fork.ptid }
        }
        Ok(Record::Exit(exit)) => {
            whose = Some((exit.pid, exit.tid));
            Kind::Exit
        }
        Ok(Record::Lost(lost)) => Kind::Lost(lost.lost),
        _ => return None,
    };
    // Every record but a sample ends with the process and thread that were running, and the time.
    let bytes = record.to_contiguous();
    let (rest, at) = bytes.split_last_chunk()?;
    let (rest, tid) = rest.split_last_chunk()?;
    let running = (u32::from_ne_bytes(*rest.last_chunk()?), u32::from_ne_bytes(*tid));
    let (pid, tid) = whose.unwrap_or(running);
    Some(Event { at: u64::from_ne_bytes(*at), pid, tid, kind })
}

/// Why there are no samples, and what to do about it.
pub fn advice(error: &io::Error) -> String {
    let paranoid = std::fs::read_to_string(PARANOID).ok().and_then(|it| it.trim().parse().ok());
    let cause = match (error.raw_os_error(), paranoid) {
        (Some(libc::EACCES | libc::EPERM), Some(level @ 3..=i32::MAX)) => format!(
            "kernel.perf_event_paranoid is {level}; run `sudo sysctl kernel.perf_event_paranoid=1`"
        ),
        (Some(libc::EACCES | libc::EPERM), _) => {
            "a security policy forbids perf_event_open; start \
            a container with `--cap-add PERFMON`, or allow the call in its seccomp profile"
                .into()
        }
        (Some(libc::ENOSYS | libc::ENODEV | libc::ENOENT), _) => {
            "this kernel or sandbox has no perf events; use a kernel with CONFIG_PERF_EVENTS".into()
        }
        _ => error.to_string(),
    };
    format!("There are no CPU samples: {cause}.")
}
