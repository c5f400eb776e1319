//! What happens to each packet on its way from the program to the device.

use std::cell::Cell;
use std::ops::Range;
use std::slice;
use std::sync::{Mutex, OnceLock};

use rocinstr_core::Value::{Address, Text, Uint};
use rocinstr_core::format::{self, Definition, Id};
use rocinstr_core::recorder::{self, Launch, Work};

use super::code::{self, Kernel};
use super::pace::Pace;
use super::pool::Pool;
use super::sys::{self, Agent, Packet, PacketWriter, Signal, Times};
use super::{agents, collector, events, held, observe, watched};

/// With this many launches not yet looked at, the collector is starved and the launcher helps.
const BACKLOG: usize = 8192;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Setting {
    Plain,
    /// See `pace`.
    Paced,
    /// Another tool gets the packets after us, and may move a kernel's signal to a later packet.
    AboveTool,
    /// The SDK's client gets the packets after us, and times the kernels itself.
    AboveClient,
}

/// The definitions of destroyed queues, by device. Later queues take them, so that a program that
/// keeps making queues does not fill the journal.
static VACANT: Mutex<Vec<(Agent, Id)>> = Mutex::new(Vec::new());

/// For a runtime that is shutting down: the next one's agents may have the same handles.
pub(super) fn forget() {
    held(VACANT.lock()).clear();
}

thread_local! {
    static CURRENT: Cell<Option<Work>> = const { Cell::new(None) };
}

/// The kernel that this thread is passing down to the SDK, all but its times.
#[cfg(feature = "rocprofiler")]
pub(crate) fn current() -> Option<Work> {
    CURRENT.get()
}

/// Our signals for one kernel. Above a tool they are on barriers before and after it.
#[derive(Clone, Copy)]
struct Stamps {
    before: Option<Signal>,
    done: Signal,
}

/// A packet's index, and who reserved it.
type Reservation = (u64, Option<Launch>);

pub(super) struct Queue {
    /// The address of its `hsa_queue_t`.
    pub handle: usize,
    agent: Agent,
    number: u64,
    setting: Setting,
    id: OnceLock<Id>,
    /// The latest ones, by index.
    launchers: Box<[Mutex<Reservation>]>,
    pool: Pool<Stamps, Work>,
    pace: Option<Mutex<Pace>>,
}

/// The runtime calls this under the queue's lock, so for one queue one call at a time.
pub(super) unsafe extern "C" fn on_packets(
    packets: *const Packet,
    count: u64,
    first_index: u64,
    queue: &Queue,
    writer: PacketWriter,
) {
    // SAFETY: the runtime takes any packets, any number of times, until this function returns.
    let write = |packets: &[Packet]| unsafe { writer(packets.as_ptr(), packets.len() as u64) };
    // SAFETY: the runtime passes that many packets.
    let packets = unsafe { slice::from_raw_parts(packets, count as usize) };
    let send_on = || {
        // ROCm 5 allows one call of the writer, so what a packet becomes goes out together.
        let mut out = Vec::with_capacity(packets.len() + 3);
        for packet in packets {
            match super::is_hooked() {
                // Several packets come only from a tool above us, which made them out of one.
                true => queue.submit(packet, first_index, &mut out),
                false => out.push(*packet),
            }
        }
        if let Some(mark) = queue.pace.as_ref().and_then(|pace| held(pace.lock()).admit(out.len()))
        {
            out.insert(0, mark);
        }
        write(&out);
        CURRENT.set(None);
    };
    #[cfg(feature = "replay")]
    if let Some(listener) = super::listener::LISTENER.get().filter(|_| super::is_hooked()) {
        let launcher = || queue.launch_at(first_index);
        return (listener.around_packets)(queue.agent, packets, &launcher, &send_on);
    }
    send_on();
}

impl Queue {
    pub fn new(agent: Agent, queue: &sys::Queue, setting: Setting) -> Self {
        Self {
            handle: std::ptr::from_ref(queue).addr(),
            agent,
            number: queue.id,
            setting,
            id: OnceLock::new(),
            // Producers reserve first and then wait for room, so they run ahead of a full ring.
            launchers: (0..2 * queue.size.max(1)).map(|_| Mutex::new((u64::MAX, None))).collect(),
            pool: Pool::new(),
            pace: (setting == Setting::Paced).then(|| Mutex::new(Pace::new(queue.size))),
        }
    }

    pub fn reserve(&self, indices: Range<u64>, launch: Option<Launch>) {
        for index in indices.take(self.launchers.len()) {
            *held(self.launcher(index).lock()) = (index, launch);
        }
    }

    fn launcher(&self, index: u64) -> &Mutex<Reservation> {
        &self.launchers[index as usize & (self.launchers.len() - 1)]
    }

    fn launch_at(&self, index: u64) -> Option<Launch> {
        let (reserved, launch) = *held(self.launcher(index).lock());
        launch.filter(|_| reserved == index)
    }

    fn submit(&self, packet: &Packet, index: u64, out: &mut Vec<Packet>) {
        let is_kernel = packet.kind() == sys::PACKET_TYPE_KERNEL_DISPATCH;
        let kernel = is_kernel.then(|| code::kernel(packet.kernel_object));
        if observe::is_wanted(events::SUBMIT) {
            let name = kernel.as_ref().map_or("", |kernel| &kernel.name);
            let (address, kind) = (std::ptr::from_ref(packet) as u64, packet.kind().into());
            let (queue, agent) = (Address(self.handle as u64), Address(self.agent.0));
            observe::event(
                events::SUBMIT,
                &[Address(address), Uint(kind), Text(name), queue, Uint(index), agent],
            );
        }
        match kernel {
            Some(kernel) => self.time(packet, self.describe(packet, &kernel, index), out),
            None => out.push(*packet),
        }
    }

    fn describe(&self, packet: &Packet, kernel: &Kernel, index: u64) -> Work {
        let (grid, block) = packet.geometry();
        Work {
            operation: kernel.operation(),
            queue: *self.id.get_or_init(|| self.define()),
            launch: self.launch_at(index),
            correlation: index,
            grid,
            block,
            shared_bytes: packet.group_segment_size,
            scratch_bytes: packet.private_segment_size,
            ..Work::default()
        }
    }

    fn define(&self) -> Id {
        let vacant = held(VACANT.lock()).extract_if(.., |it| it.0 == self.agent).next();
        if let Some((_, id)) = vacant {
            return id;
        }
        if self.setting == Setting::AboveTool {
            recorder::note("hsa", "another tool intercepts kernels; their times include its work");
        }
        let device = agents::find(self.agent).and_then(|agent| agent.device).unwrap_or_default();
        let (number, name) = (self.number, format!("queue {}", self.number));
        recorder::define(&Definition::Queue(format::Queue { device, number, name }))
            .unwrap_or_default()
    }

    /// Writes the packets that run the kernel and leave its times in a signal.
    fn time(&self, packet: &Packet, work: Work, out: &mut Vec<Packet>) {
        if self.setting == Setting::AboveClient {
            CURRENT.set(Some(work));
            return out.push(*packet);
        }
        let (theirs, above_tool) = (packet.completion_signal, self.setting == Setting::AboveTool);
        let has_signal = theirs != Signal::default();
        if has_signal && !above_tool && watched::start(theirs, Some(self.agent), &work) {
            return out.push(*packet);
        }
        let create = || {
            let before = if above_tool { Some(Signal::new()?) } else { None };
            Some(Stamps { before, done: Signal::new()? })
        };
        let Some((ours, backlog)) = self.pool.lend(work, create) else {
            recorder::lose("kernels for which no signal could be made", 1);
            return out.push(*packet);
        };
        if let Some(before) = ours.before {
            let after = Packet::barrier(Packet::IN_ORDER, ours.done);
            out.extend([Packet::barrier(packet.header & Packet::IN_ORDER, before), *packet, after]);
        } else {
            out.push(Packet { completion_signal: ours.done, ..*packet });
            // The program's signal counts several packets, so it cannot hold this one's times.
            let bits = Packet::IN_ORDER | packet.header & Packet::RELEASE;
            out.extend(has_signal.then(|| Packet::barrier(bits, theirs)));
        }
        if backlog >= BACKLOG {
            self.collect(collector::PATIENCE);
        }
    }

    /// Records the kernels that have finished, and says how many have not.
    pub fn collect(&self, patience: usize) -> usize {
        self.pool.collect(patience, |ours, work| {
            let finished = ours.done.is_done() && ours.before.is_none_or(Signal::is_done);
            if finished {
                collector::record(work, self.times(ours));
                ours.signals().for_each(Signal::rearm);
            }
            finished
        })
    }

    fn times(&self, ours: Stamps) -> Option<Times> {
        let times = ours.done.packet_times(self.agent)?;
        let Some(before) = ours.before else { return Some(times) };
        Some(Times { start: before.packet_times(self.agent)?.end, end: times.end })
    }

    /// For a queue that has been destroyed.
    pub fn close(&self) {
        let unfinished = self.collect(usize::MAX);
        recorder::lose("kernels unfinished when their queue was destroyed", unfinished as u64);
        self.pool.empty().into_iter().flat_map(Stamps::signals).for_each(Signal::destroy);
        if let Some(pace) = &self.pace {
            held(pace.lock()).signals().for_each(Signal::destroy);
        }
        held(VACANT.lock()).extend(self.id.get().map(|&id| (self.agent, id)));
    }
}

impl Stamps {
    fn signals(self) -> impl Iterator<Item = Signal> {
        self.before.into_iter().chain([self.done])
    }
}
