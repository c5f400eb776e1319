//! A process's timeline in bounded space.
//!
//! A short run is kept whole. A long one is looked at only at evenly spaced instants, its ticks, and
//! whatever lies between two ticks is dropped. Counting ticks then estimates any share of the time,
//! as a sampling profiler does, and everything longer than the spacing is still there.

use rocinstr_core::format::Id;
use rocinstr_core::reader::{Launch, PathId, Pause, Process, Work};

/// A run with up to this many spans and operations is kept whole.
const KEPT_WHOLE: u64 = 200_000;
/// The ticks of a longer one. A share is then within half a percent, 19 times in 20.
const TICKS: u64 = 32_768;
/// However many processes share those budgets, each gets a 64th.
const MOST_SHARERS: u64 = 64;
/// A sample of the pauses would not tell any one call's, so past this many all are given up.
const MOST_PAUSES: usize = 65_536;

/// A slice of a span, or a future's life.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub path: PathId,
    pub tid: u32,
    /// It is a call from start to finish.
    pub is_whole: bool,
}

/// A kernel, copy or fill.
#[derive(Clone, Copy)]
pub struct Operation {
    pub start: u64,
    pub end: u64,
    pub launch: Option<Launch>,
    pub id: Id,
    pub device: Id,
    /// A hash of its grid, block and size in bytes.
    pub shape: u32,
    /// Counters slowed it, or it is outside the cut. It only keeps the device from being idle.
    pub is_set_aside: bool,
}

pub struct Sketch {
    /// The nanoseconds between ticks; 1 if everything is kept.
    pub spacing: u64,
    /// Each thread's in the order they ended.
    pub spans: Vec<Span>,
    pub futures: Vec<Span>,
    pub operations: Vec<Operation>,
    /// With their threads' ids; `None` if there were too many.
    pub pauses: Option<Vec<(u32, Pause)>>,
    /// Past this many things, every other tick is given up.
    limit: usize,
    /// The time between two ticks that the latest span ended in, which saves most spans a division.
    latest: (u64, u64),
    /// The same for the start of the latest operation.
    latest_operation: (u64, u64),
}

impl Sketch {
    /// For one of a run's `processes`.
    pub fn new(process: &Process, processes: usize) -> Self {
        let sharers = (processes as u64).clamp(1, MOST_SHARERS);
        let counts = process.paths.iter().map(|path| path.calls);
        let work = process.work_totals.iter().filter(|total| !total.is_estimated());
        let events = counts.chain(work.map(|total| total.count));
        let spacing = match events.fold(0, u64::saturating_add) <= KEPT_WHOLE / sharers {
            true => 1,
            false => {
                prime_from((process.end.since(process.start) / (TICKS / sharers)).min(1 << 40))
            }
        };
        let limit = (KEPT_WHOLE / sharers) as usize * 5 / 4;
        Self { spacing, limit, ..Self::whole() }
    }

    /// One that keeps everything for as long as that fits.
    pub fn whole() -> Self {
        let (spans, futures, operations, latest, latest_operation) = Default::default();
        Self {
            spacing: 1,
            spans,
            futures,
            operations,
            pauses: Some(Vec::new()),
            limit: KEPT_WHOLE as usize,
            latest,
            latest_operation,
        }
    }

    pub fn is_exact(&self) -> bool {
        self.spacing == 1
    }

    /// Whether a span is known to lie between two ticks, so that it need not be added.
    #[inline(always)]
    pub fn skips(&self, start: u64, end: u64) -> bool {
        start >= self.latest.0 && end < self.latest.1
    }

    /// Passes the fields in registers: to copy a span that was just written to memory stalls the CPU.
    #[inline(always)]
    pub fn add_span(&mut self, Span { start, end, path, tid, is_whole }: Span) {
        self.add_span_by_fields(start, end, path, tid, is_whole);
    }

    #[inline(never)]
    fn add_span_by_fields(&mut self, start: u64, end: u64, path: PathId, tid: u32, is_whole: bool) {
        if self.keeps(start, end) {
            self.spans.push(Span { start, end, path, tid, is_whole });
            self.stay_in_bounds();
        }
    }

    #[inline(never)]
    pub fn add_future(&mut self, future: Span) {
        if self.keeps(future.start, future.end) {
            self.futures.push(future);
            self.stay_in_bounds();
        }
    }

    pub fn add_pause(&mut self, tid: u32, pause: &Pause) {
        self.pauses.take_if(|all| all.len() >= MOST_PAUSES);
        self.pauses.iter_mut().for_each(|all| all.push((tid, *pause)));
    }

    /// The first operation after each tick is kept too, since its launch says who ended a gap.
    #[inline(always)]
    pub fn add_operation(&mut self, work: &Work, device: Id, is_in_cut: bool) {
        if work.start.0 < self.latest_operation.0 || work.end.0 >= self.latest_operation.1 {
            self.keep_operation(work, device, is_in_cut);
        }
    }

    fn keep_operation(&mut self, work: &Work, device: Id, is_in_cut: bool) {
        let (start, end) = (work.start.0, work.end.0);
        if !self.is_exact() {
            self.latest_operation = around(self.spacing, start);
        }
        let sizes = work.grid.into_iter().chain(work.block).chain([work.bytes as u32]);
        let shape = sizes.fold(0u32, |hash, size| (hash ^ size).wrapping_mul(0x0100_0193));
        let (id, launch, is_set_aside) = (work.operation, work.launch, work.counted || !is_in_cut);
        self.operations.push(Operation { start, end, launch, id, device, shape, is_set_aside });
        self.stay_in_bounds();
    }

    /// How many things of the run a kept one stands for; 0 if no tick falls in it.
    pub fn stands_for(&self, start: u64, end: u64) -> f64 {
        match self.is_exact() || has_tick(self.spacing, start, end) {
            true => (self.spacing as f64 / end.saturating_sub(start).max(1) as f64).max(1.0),
            false => 0.0,
        }
    }

    /// Puts each thread's spans and pauses together, and each device's operations in order.
    pub fn sort(&mut self) {
        self.spans.sort_by_key(|span| span.tid);
        self.pauses.iter_mut().for_each(|all| all.sort_by_key(|it| it.0));
        self.operations.sort_by_key(|it| (it.device, it.start));
    }

    /// Once sorted: one device's operations.
    pub fn on_device(&self, device: Id) -> &[Operation] {
        let from = self.operations.partition_point(|it| it.device < device);
        &self.operations[from..self.operations.partition_point(|it| it.device <= device)]
    }

    fn keeps(&mut self, start: u64, end: u64) -> bool {
        if self.is_exact() {
            return start <= end;
        }
        crosses_tick(self.spacing, &mut self.latest, start, end)
    }

    #[inline]
    fn stay_in_bounds(&mut self) {
        while self.spans.len() + self.futures.len() + self.operations.len() > self.limit {
            std::hint::cold_path();
            // Futures that are polled many times can overflow a sketch that began whole. The first
            // spacing is a prime for the reason that `prime_from` gives.
            let spacing = if self.is_exact() { 101 } else { self.spacing.saturating_mul(2) };
            (self.spacing, self.latest) = (spacing, (0, 0));
            let mut latest = (0, 0);
            self.spans.retain(|it| crosses_tick(spacing, &mut latest, it.start, it.end));
            self.futures.retain(|it| crosses_tick(spacing, &mut latest, it.start, it.end));
            let mut previous = None;
            self.operations.retain(|it| {
                let is_first = previous.replace(it.start / spacing) != Some(it.start / spacing);
                is_first || has_tick(spacing, it.start, it.end)
            });
            // Only a damaged journal has so much at the very end of time.
            self.limit += if spacing == u64::MAX { self.limit } else { 0 };
        }
    }
}

/// The ticks on either side of a time.
fn around(spacing: u64, time: u64) -> (u64, u64) {
    let tick = time - time % spacing;
    (tick, tick.saturating_add(spacing))
}

/// As [`has_tick`], with no division if `end` lies between the same ticks as the `latest` did.
#[inline]
fn crosses_tick(spacing: u64, latest: &mut (u64, u64), start: u64, end: u64) -> bool {
    if !(latest.0..latest.1).contains(&end) {
        *latest = around(spacing, end);
    }
    start < latest.0
}

fn has_tick(spacing: u64, start: u64, end: u64) -> bool {
    start < around(spacing, end).0
}

/// Ticks that are a prime apart meet every phase of a loop, whatever its period.
fn prime_from(least: u64) -> u64 {
    let is_prime = |number: &u64| (2..=number.isqrt()).all(|factor| !number.is_multiple_of(factor));
    (least.max(2)..).find(is_prime).unwrap_or(least)
}
