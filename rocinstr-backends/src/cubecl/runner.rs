//! One device's two runners. Burn's fusion runs on the *upstream* one, and sends its kernels on to the
//! *downstream* one, which launches. Without fusion, threads send straight to the downstream one.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use cubecl_common::device::{DeviceId, DeviceService, DeviceServiceStage, ServerUtilitiesHandle};
use cubecl_common::device_handle::DeviceHandle;
use cubecl_common::stream_id::StreamId;
use rocinstr_core::recorder::{self, Origin};
use rustc_hash::FxHashMap;

/// The type of CUDA's and HIP's devices.
const GPU: u16 = 0;
/// A runner takes this many requests at a time, and a sender waits while that many more are queued.
const BATCH: u64 = 32;
/// Streams that are this far apart share a [`Stream`], which costs markers and misleads none.
const STREAMS: usize = 256;
const FILTER_WORDS: usize = 128;

/// Our place on a runner.
struct Service<const IS_UPSTREAM: bool>;

impl<const IS_UPSTREAM: bool> DeviceService for Service<IS_UPSTREAM> {
    fn init(_: DeviceId) -> Self {
        IS_RUNNER.set(true);
        Self
    }

    fn utilities(&self) -> ServerUtilitiesHandle {
        Arc::new(())
    }

    fn stage() -> DeviceServiceStage {
        if IS_UPSTREAM { DeviceServiceStage::Upstream } else { DeviceServiceStage::Downstream }
    }
}

/// What the downstream runner knows: the latest marker of each stream that has a span open.
struct Latest {
    device: &'static Device,
    markers: RefCell<FxHashMap<u64, Marker>>,
}

thread_local! {
    static IS_RUNNER: Cell<bool> = const { Cell::new(false) };
    static LATEST: Cell<Option<&'static Latest>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Marker {
    origin: Origin,
    /// Its stream's, when it was sent.
    lapses: u32,
}

/// What a sending thread and the runners tell each other. All the atomics here are counts and hints:
/// the markers themselves travel in CubeCL's queue.
#[derive(Default)]
struct Stream {
    /// Its launches and allocations so far.
    launches: AtomicU32,
    /// How often a marker could not be sent, which makes the earlier ones untrue.
    lapses: AtomicU32,
}

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Count(AtomicU64);

pub struct Device {
    upstream: DeviceHandle<Service<true>>,
    downstream: DeviceHandle<Service<false>>,
    /// The program has put something on the upstream runner.
    is_fused: AtomicBool,
    /// The downstream runner has been given all that was sent to it before then.
    was_flushed: AtomicBool,
    has_launched: AtomicBool,
    streams: Box<[Stream]>,
    /// A Bloom filter of the stacks that have launched, by their keys.
    launchers: [AtomicU64; FILTER_WORDS],
    /// The markers sent, and those that the first runner on their way has taken.
    sent: Count,
    taken: Count,
    /// One more than `taken` was when a thread last gave up waiting: a patient one, and a bystander.
    stuck_at: [AtomicU64; 2],
}

impl Device {
    /// Starts the runners of a device that has none.
    pub fn start(index: u16) -> &'static Self {
        let id = DeviceId::new(GPU, index);
        let device = &*Box::leak(Box::new(Self {
            upstream: DeviceHandle::new(id),
            downstream: DeviceHandle::new(id),
            is_fused: false.into(),
            was_flushed: false.into(),
            has_launched: false.into(),
            streams: (0..STREAMS).map(|_| Stream::default()).collect(),
            launchers: std::array::from_fn(|_| 0.into()),
            sent: Count::default(),
            taken: Count::default(),
            stuck_at: Default::default(),
        }));
        let latest = move || Box::leak(Box::new(Latest { device, markers: RefCell::default() }));
        let _ = device.downstream.exclusive(|| LATEST.set(Some(recorder::unobserved(latest))));
        // A runner starts on a batch only once that is full or flushed. So this stays in the queue until
        // the program sets up a service there, and has run by the time that returns.
        device.upstream.submit(move |_| device.is_fused.store(true, Relaxed));
        device
    }

    fn stream(&self, id: StreamId) -> &Stream {
        &self.streams[id.value as usize % STREAMS]
    }

    /// How much has been launched for a stream.
    pub fn launches(&self, stream: StreamId) -> u32 {
        self.stream(stream).launches.load(Relaxed)
    }

    /// Whether the stack with this key may ever have launched.
    pub fn is_launcher(&self, key: usize) -> bool {
        let (word, bit) = self.filter_bit(key);
        word.load(Relaxed) & bit != 0
    }

    fn filter_bit(&self, key: usize) -> (&AtomicU64, u64) {
        let hash = spread(key);
        (&self.launchers[hash / 64 % FILTER_WORDS], 1 << (hash % 64))
    }

    /// Sends a marker for this thread, whose stream is given. False if the runner is stuck.
    pub fn send(&'static self, stream: StreamId, origin: Origin) -> bool {
        let lapses = &self.stream(stream).lapses;
        if self.is_backed_up() && !self.wait_for_room(stream) {
            lapses.fetch_add(1, Relaxed);
            return false;
        }
        let marker = Marker { origin, lapses: lapses.load(Relaxed) };
        self.sent.0.fetch_add(1, Relaxed);
        if self.is_fused.load(Relaxed) {
            self.upstream.submit(move |_| {
                self.taken.0.fetch_add(1, Relaxed);
                self.downstream.submit(move |_| arrive(marker));
            });
        } else {
            self.downstream.submit(move |_| {
                self.taken.0.fetch_add(1, Relaxed);
                arrive(marker);
            });
        }
        true
    }

    /// Whether markers alone may have filled the queue, so that CubeCL would wait for as long as it takes.
    fn is_backed_up(&self) -> bool {
        self.sent.0.load(Relaxed).saturating_sub(self.taken.0.load(Relaxed)) >= BATCH
    }

    /// The runner may be waiting for this very thread, inside `ComputeClient::exclusive`, so this gives up.
    #[cold]
    fn wait_for_room(&self, stream: StreamId) -> bool {
        // A thread that launches would wait at its next launch anyway, as while kernels are compiled.
        let is_bystander = self.launches(stream) == 0 && self.has_launched.load(Relaxed);
        let patience = Duration::from_millis(if is_bystander { 250 } else { 30_000 });
        let (start, taken) = (Instant::now(), self.taken.0.load(Relaxed));
        let stuck_at = &self.stuck_at[usize::from(is_bystander)];
        if stuck_at.load(Relaxed) == taken + 1 {
            return false;
        }
        // Those that were sent before fusion began may lie in a batch that nothing else would fill.
        if self.is_fused.load(Relaxed) && !self.was_flushed.swap(true, Relaxed) {
            self.downstream.flush_queue();
        }
        while self.is_backed_up() && self.taken.0.load(Relaxed) == taken {
            match start.elapsed() {
                waited if waited > patience => {
                    stuck_at.store(taken + 1, Relaxed);
                    return false;
                }
                waited if waited > Duration::from_micros(500) => {
                    thread::sleep(Duration::from_micros(75))
                }
                _ => thread::yield_now(),
            }
        }
        true
    }
}

/// Runs on the downstream runner, under the sender's stream.
fn arrive(marker: Marker) {
    let Some(Latest { markers, .. }) = LATEST.get() else { return };
    let (Ok(mut markers), stream) = (markers.try_borrow_mut(), StreamId::current().value) else {
        return;
    };
    markers.remove(&stream);
    // With no memory, the stream's work is shown as the runner's own.
    if !marker.origin.is_empty() && recorder::unobserved(|| markers.try_reserve(1).is_ok()) {
        markers.insert(stream, marker);
    }
}

pub fn is_this_thread() -> bool {
    IS_RUNNER.get()
}

/// On a downstream runner, the spans of the thread whose request it is running.
pub fn current_sender() -> Option<Origin> {
    let (Latest { device, markers }, id) = (LATEST.get()?, StreamId::current());
    let Stream { launches, lapses } = device.stream(id);
    launches.store(launches.load(Relaxed).wrapping_add(1).max(1), Relaxed);
    if !device.has_launched.load(Relaxed) {
        device.has_launched.store(true, Relaxed);
    }
    let marker = markers.try_borrow().ok()?.get(&id.value).copied();
    let marker = marker.filter(|it| it.lapses == lapses.load(Relaxed));
    let origin = marker.map(|it| it.origin).unwrap_or_default();
    if !device.is_launcher(origin.key()) {
        let (word, bit) = device.filter_bit(origin.key());
        word.fetch_or(bit, Relaxed);
    }
    Some(origin)
}

/// A hash of a stack's key.
pub fn spread(key: usize) -> usize {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}
