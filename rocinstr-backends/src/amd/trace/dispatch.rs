//! What happens to each packet on its way from the program to the device.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};

use rocinstr_core::Value::{Address, Text, Uint};
use rocinstr_core::format::Id;
use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Flight, Launch, Work};

use super::borrowed_signals::Watch;
use super::code::{self, Kernel};
use super::finished::Launched;
use super::graphs::run::Run;
use super::own_signals::Pool;
use super::pace::Pace;
use super::{agents, borrowed_signals, events, held, observe, original};
use crate::amd::sys::{self, Agent, Packet, Signal, Times};
use crate::gpu::ledger::Unfinished;
use crate::gpu::queues::{self, Use};
use crate::process::prefetch;

/// How far past a queue's oldest running kernel to look for ones that overtook it.
pub(super) const PATIENCE: usize = 64;
/// With this many launches not yet looked at, the collector is starved and the launcher helps.
const BACKLOG: usize = 8192;

/// Who made a queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Setting {
    Own,
    /// A tool that gets the packets before us.
    BelowTool,
    /// A tool that gets the packets after us, and may move a kernel's signal to a later packet.
    AboveTool,
}

/// Our signals for one kernel. Above a tool they are on barriers before and after it.
#[derive(Clone, Copy)]
struct Stamps {
    before: Option<Signal>,
    done: Signal,
}

thread_local!(pub(super) static UNSENT: Cell<Option<Unsent>> = const { Cell::new(None) });

/// The indices that a thread reserved last, until it has seen them handled.
#[derive(Clone, Copy)]
pub(super) struct Unsent {
    /// That of their queue.
    pub doorbell: Signal,
    pub first: u64,
    pub end: u64,
}

/// A packet's index, and who reserved it.
#[derive(Clone, Copy, Default)]
pub(super) struct Reservation {
    index: u64,
    pub launch: Option<Launch>,
    /// Set for a kernel that was entered in the ledger while it waited in the program's ring.
    flight: Option<Flight>,
}

#[derive(Default)]
struct Slot {
    reservation: Reservation,
    /// The launch of a graph that the packet is part of, until it has been matched with its node.
    graph: Option<Arc<Run>>,
    /// Whether its kernel has reached our handler.
    is_seen: bool,
}

pub(super) struct Queue {
    /// The address of its `hsa_queue_t`.
    pub handle: usize,
    pub agent: Agent,
    /// Its `id`.
    pub number: u64,
    pub doorbell: Signal,
    pub setting: Setting,
    /// Whether a handler may write only once, as before ROCm 6.
    #[cfg(feature = "replay")]
    pub is_written_once: bool,
    /// Whether another tool's handler comes before ours.
    pub has_tool_above: AtomicBool,
    /// The packets before this index have reached our handler.
    pub seen: AtomicU64,
    pub memory: Mutex<Memory>,
    pub pace: Option<Arc<Pace>>,
    /// Its definition in the journal, from its first kernel on.
    id: OnceLock<Option<(Id, Use)>>,
    /// The latest ones, by index.
    launchers: Box<[Mutex<Slot>]>,
    pool: Pool<Stamps, Launched>,
    /// Our signals on the barriers that wait for others, each with its index.
    gates: Pool<Signal, u64>,
}

impl Queue {
    pub fn new(agent: Agent, queue: &sys::Queue, setting: Setting, before_rocm_6: bool) -> Self {
        let doorbell = queue.doorbell_signal;
        Self {
            handle: std::ptr::from_ref(queue).expose_provenance(),
            agent,
            number: queue.id,
            doorbell,
            setting,
            #[cfg(feature = "replay")]
            is_written_once: before_rocm_6,
            has_tool_above: AtomicBool::new(false),
            seen: AtomicU64::new(0),
            memory: Mutex::default(),
            // Below us, a tool's own packets would not be counted.
            pace: (before_rocm_6 && setting != Setting::AboveTool)
                .then(|| Pace::new(queue.size, doorbell)),
            id: OnceLock::new(),
            // Producers reserve first and then wait for room, so they run ahead of a full ring.
            launchers: (0..2 * queue.size.max(1)).map(|_| Mutex::default()).collect(),
            pool: Pool::new(),
            gates: Pool::new(),
        }
    }

    /// The packets that the program has written from `index` on, with their indices.
    pub fn ready_from(&self, index: u64) -> impl Iterator<Item = (u64, Packet)> {
        // SAFETY: this is called only while the queue exists.
        let &sys::Queue { base_address, size, .. } =
            unsafe { &*(self.handle as *const sys::Queue) };
        (index..self.write_index()).take(size as usize).map_while(move |index| {
            let slot =
                base_address.cast::<Packet>().wrapping_add((index % u64::from(size)) as usize);
            // SAFETY: the slot is in the ring, and a valid header publishes the rest of it.
            unsafe {
                let header = AtomicU16::from_ptr(slot.cast()).load(Ordering::Acquire);
                (header & 0xff != sys::PACKET_TYPE_INVALID).then(|| (index, slot.read_volatile()))
            }
        })
    }

    fn write_index(&self) -> u64 {
        // SAFETY: this is called only while the queue exists.
        unsafe { original::hsa_queue_load_write_index_relaxed(self.handle as _) }
    }

    /// How many packets are reserved and have not reached our handler.
    pub fn unsent(&self) -> u64 {
        self.write_index().saturating_sub(self.seen.load(Ordering::Relaxed))
    }

    /// The packets that are reserved and have not reached our handler.
    pub fn unsent_indices(&self) -> Range<u64> {
        self.seen.load(Ordering::Relaxed)..self.write_index()
    }

    /// The handler has been given the packets before `end`.
    pub fn note_seen(&self, end: u64) {
        self.seen.store(end, Ordering::Relaxed);
        if UNSENT.get().is_some_and(|it| it.doorbell == self.doorbell && it.end <= end) {
            UNSENT.set(None);
        }
    }

    /// Enters in the ledger those of these packets that are kernels, and wait in the program's ring.
    pub fn enter_unsent(&self, indices: Range<u64>) {
        // SAFETY: this is called only while the queue exists.
        let read = unsafe { original::hsa_queue_load_read_index_scacquire(self.handle as _) };
        // A producer that waits for room has reserved a place which still holds an earlier packet.
        let end_of_room = read + self.launchers.len() as u64 / 2;
        for index in indices.take_while(|index| *index < end_of_room) {
            let mut slot = held(self.launcher(index).lock());
            if slot.reservation.index < index {
                // It was reserved past our wrappers, as by the device.
                *slot = Slot {
                    reservation: Reservation { index, ..Default::default() },
                    ..Slot::default()
                };
            }
            let is_waiting = slot.reservation.index == index
                && !slot.is_seen
                && slot.reservation.flight.is_none();
            let is_unsent = is_waiting && index >= self.seen.load(Ordering::Relaxed);
            // The runtime frees a kernel's place only after the handler has had this lock.
            if let Some((_, packet)) = is_unsent.then(|| self.ready_from(index).next()).flatten()
                && packet.is_kernel()
            {
                self.find_node(&mut slot, &packet);
                slot.reservation.flight =
                    Launched::new(self.work(&packet, slot.reservation)).flight;
            }
        }
    }

    /// Lets the program reuse the slots that the runtime is done with, while the handler waits.
    /// The runtime would say so only when its handler has been through every packet.
    pub fn release_slots_before(&self, index: u64) {
        // SAFETY: the handle is that of an `amd_queue_t`, whose read index the runtime writes only
        // under the lock that the handler runs under.
        let read = unsafe { AtomicU64::from_ptr((self.handle + sys::READ_INDEX_OFFSET) as _) };
        read.store(index, Ordering::Release);
    }

    pub fn reserve(&self, indices: Range<u64>, launch: Option<Launch>, graph: Option<Arc<Run>>) {
        UNSENT.set(Some(Unsent {
            doorbell: self.doorbell,
            first: indices.start,
            end: indices.end,
        }));
        prefetch::for_writing(self.launcher(indices.end));
        for index in indices.take(self.launchers.len()) {
            let reservation = Reservation { index, launch, flight: None };
            *held(self.launcher(index).lock()) =
                Slot { reservation, graph: graph.clone(), is_seen: false };
        }
    }

    fn launcher(&self, index: u64) -> &Mutex<Slot> {
        &self.launchers[index as usize & (self.launchers.len() - 1)]
    }

    /// The index, and for a kernel who is behind it.
    pub fn origin(&self, packet: &Packet, index: u64) -> Reservation {
        let mut slot = held(self.launcher(index).lock());
        if slot.reservation.index != index {
            return Reservation { index, ..Reservation::default() };
        }
        if !packet.is_kernel() {
            // A tool above us adds packets, and gives them the index of the program's.
            slot.graph.take_if(|_| !self.has_tool_above.load(Ordering::Relaxed));
            return Reservation { index, ..Reservation::default() };
        }
        self.find_node(&mut slot, packet);
        slot.is_seen = true;
        Reservation { flight: slot.reservation.flight.take(), ..slot.reservation }
    }

    /// Gives a graph's kernel to the callers of its node.
    #[inline]
    fn find_node(&self, slot: &mut Slot, packet: &Packet) {
        if let Some(graph) = slot.graph.take()
            && let Some(launch) = &mut slot.reservation.launch
        {
            // SAFETY: the packet is on its way to the device, and names this kernel.
            let find =
                |kernel: &Arc<Kernel>| unsafe { graph.packet(*launch, packet, kernel, self.agent) };
            *launch = code::with_kernel(packet.kernel_object, find);
        }
    }

    #[inline]
    fn work(&self, packet: &Packet, Reservation { index, launch, .. }: Reservation) -> Work {
        let queue = self.id.get_or_init(|| self.define()).map_or_else(Id::default, |(id, _)| id);
        let work = Work { queue, launch, correlation: index, ..Work::default() };
        code::with_kernel(packet.kernel_object, |it| self.describe(packet, it, work))
    }

    /// Adds what a packet becomes to `out`.
    pub fn submit(&self, packet: &Packet, reservation: Reservation, out: &mut Vec<Packet>) {
        if observe::is_wanted(events::SUBMIT) {
            self.report(packet, reservation.index);
        }
        if !packet.is_kernel() {
            return out.push(if packet.is_gate() {
                self.watch_gate(packet, reservation.index)
            } else {
                *packet
            });
        }
        let work = self.work(packet, reservation);
        let launched = match reservation.flight {
            flight @ Some(_) => Launched { work, flight },
            None => Launched::new(work),
        };
        #[cfg(feature = "rocprofiler")]
        if let Some(router) = super::router::of(&work) {
            let kernel = code::kernel(packet.kernel_object);
            let dispatch = self.for_router(packet, &launched, &kernel);
            return (router.route)(&dispatch, out, &mut |out| self.time(packet, launched, out));
        }
        self.time(packet, launched, out);
    }

    /// Follows a barrier that waits for a signal. A kernel behind it has not hung, nor failed.
    fn watch_gate(&self, packet: &Packet, index: u64) -> Packet {
        if packet.completion_signal != Signal::default() {
            borrowed_signals::start(packet.completion_signal, self.watch(index, None));
            return *packet;
        }
        let ours = self.gates.lend(index, Signal::new).map(|(signal, _)| signal);
        Packet { completion_signal: ours.unwrap_or_default(), ..*packet }
    }

    fn watch(&self, index: u64, launched: Option<Launched>) -> Watch {
        Watch { agent: self.agent, queue: Some(self.number), index, launched, waits: false }
    }

    /// Shows the kernel that the queue is at, if it is at one. `watched` is the first unfinished
    /// packet that has a signal of the program's.
    pub fn with_running(
        &self,
        watched: Option<(u64, Option<Launched>)>,
        look: impl FnOnce(Unfinished),
    ) {
        #[cfg(feature = "rocprofiler")]
        if let Some(moved) = held(super::router::MOVED.lock()).get(&self.number) {
            moved.unfinished().map(look);
            return;
        }
        let gate = self.gates.with_oldest(|index| Some((*index?, None)));
        self.pool.with_oldest(|own| {
            let own = own.map(|launched| (launched.work.correlation, Some(*launched)));
            let first = [own, watched, gate].into_iter().flatten().min_by_key(|it| it.0);
            first.and_then(|(_, launched)| launched?.unfinished()).map(look)
        });
    }

    #[cold]
    fn report(&self, packet: &Packet, index: u64) {
        let kernel = packet.is_kernel().then(|| code::kernel(packet.kernel_object));
        let name = kernel.as_ref().map_or("", |kernel| &kernel.name);
        let (address, kind) = (std::ptr::from_ref(packet) as u64, packet.kind().into());
        let (queue, agent) = (Address(self.handle as u64), Address(self.agent.0));
        let values = [Address(address), Uint(kind), Text(name), queue, Uint(index), agent];
        observe::event(events::SUBMIT, &values);
    }

    #[cfg(feature = "rocprofiler")]
    #[cold]
    fn for_router<'a>(
        &self,
        packet: &'a Packet,
        launched: &'a Launched,
        kernel: &'a Kernel,
    ) -> super::router::Dispatch<'a> {
        let queue = self.handle as *mut sys::Queue;
        // SAFETY: the queue exists while its handler runs.
        let obstacle = match unsafe { (*queue).kind } {
            sys::QUEUE_TYPE_COOPERATIVE => Some("it is on a cooperative queue"),
            _ if packet.is_extended() => Some("it is launched in clusters"),
            _ => None,
        };
        let (name, is_kernel) = (&kernel.name, kernel.blit.is_none());
        let (agent, queue_id) = (self.agent, self.number);
        super::router::Dispatch {
            packet,
            launched,
            name,
            agent,
            queue,
            queue_id,
            is_kernel,
            obstacle,
        }
    }

    /// Adds to `work` what it is that runs.
    fn describe(&self, packet: &Packet, kernel: &Kernel, work: Work) -> Work {
        if let Some(blit) = kernel.blit
            // SAFETY: the packet is on its way to the device, and names this kernel.
            && let Some((_, operation, bytes)) = unsafe { blit.read(packet, kernel.argument_bytes, self.agent) }
        {
            return Work { operation, bytes, ..work };
        }
        let (grid, block) = packet.geometry();
        let (shared_bytes, scratch_bytes) =
            (packet.group_segment_size, packet.private_segment_size);
        Work { operation: kernel.operation(), grid, block, shared_bytes, scratch_bytes, ..work }
    }

    fn define(&self) -> Option<(Id, Use)> {
        if self.setting == Setting::AboveTool {
            static NOTED: Once = Once::new();
            let text = "another tool intercepts kernels; their times include its work";
            NOTED.call_once(|| recorder::note("hsa", text));
        }
        agents::define_queue(agents::device(self.agent).unwrap_or_default(), self.number)
    }

    /// Writes the packets that run the kernel and leave its times in a signal.
    fn time(&self, packet: &Packet, launched: Launched, out: &mut Vec<Packet>) {
        let (theirs, above_tool) = (packet.completion_signal, self.setting == Setting::AboveTool);
        let has_signal = theirs != Signal::default();
        if has_signal
            && !above_tool
            && borrowed_signals::start(
                theirs,
                self.watch(launched.work.correlation, Some(launched)),
            )
        {
            return out.push(*packet);
        }
        let create = || {
            let before = if above_tool { Some(Signal::new()?) } else { None };
            Some(Stamps { before, done: Signal::new()? })
        };
        let Some((ours, backlog)) = self.pool.lend(launched, create) else {
            launched.lose(Lost::NoSignal);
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
            self.collect(PATIENCE);
        }
    }

    /// Records the kernels that have finished, and says how many have not.
    pub fn collect(&self, patience: usize) -> usize {
        self.gates.collect(1, |gate, _| gate.is_done().then(|| gate.rearm()).is_some());
        self.pool.collect(patience, |ours, launched| {
            let finished = ours.done.is_done() && ours.before.is_none_or(Signal::is_done);
            if finished {
                launched.record(self.times(ours));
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

    /// For a queue that is about to be destroyed.
    pub fn stop_pacing(&self) {
        if let Some(pace) = &self.pace {
            pace.stop();
        }
    }

    /// For a queue that has been destroyed, after [`Queue::enter_unsent`].
    pub fn close(&self) {
        self.collect(usize::MAX);
        for (ours, unfinished) in self.pool.empty() {
            unfinished.inspect(|it| it.lose(Lost::QueueDestroyed));
            ours.signals().for_each(Signal::destroy);
        }
        for flight in
            self.launchers.iter().filter_map(|it| held(it.lock()).reservation.flight.take())
        {
            recorder::lose(Lost::QueueDestroyed, 1);
            recorder::land(Some(flight));
        }
        self.gates.empty().into_iter().for_each(|(gate, _)| gate.destroy());
        if let Some(pace) = &self.pace {
            pace.close();
        }
        if let Some(&Some(id)) = self.id.get() {
            queues::close(agents::device(self.agent).unwrap_or_default(), id);
        }
    }
}

impl Stamps {
    fn signals(self) -> impl Iterator<Item = Signal> {
        self.before.into_iter().chain([self.done])
    }
}

/// What a queue's handler keeps between calls.
#[derive(Default)]
pub(super) struct Memory {
    /// What the packets become.
    pub out: Vec<Packet>,
    /// Each packet's index in the program's ring, and a kernel's launcher.
    pub origins: Vec<Reservation>,
    /// The program's kernels before this index have been matched.
    pub unmatched: u64,
    /// The address of the device's own queue, once known.
    #[cfg(feature = "replay")]
    pub hardware: Option<usize>,
}
