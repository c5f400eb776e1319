//! What the threads of one process share.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicBool;
use std::{fmt, io};

use super::beat::Beat;
use super::bytes::Unencoded;
use super::fold::FoldedSites;
use super::histogram::Histograms;
use super::lane::{Lane, Thread};
use super::loss::Losses;
use super::path::Paths;
use super::registry::Registry;
use super::space::{Sizes, Space, Stop, Storage};
use super::switch::Switch;
use super::table::Tables;
use super::{bytes, heap};
use crate::clock::Reading;
use crate::format::Lost;
use crate::format::cell::{self, Cell};
use crate::format::{self, Definition, FieldNames, Id, ProcessInfo, Ticks, header};
use crate::sync::own::{AtomicU64, Mutex, Ordering};
use crate::{Filter, Site};

/// The longest definition, in bytes.
const MAX_DEFINITION: usize = 1 << 20;

/// How a journal is written.
pub struct Options {
    /// The size cap in bytes.
    pub max_size: u64,
    /// Sites that it does not keep are turned off.
    pub filter: Filter,
    /// The length of a tick in nanoseconds; `None` measures [`clock`](crate::clock)'s.
    pub tick_ns: Option<f64>,
    /// Told, once each, why the timeline ended early and that memory ran out.
    pub say: fn(fmt::Arguments),
}

impl Default for Options {
    /// No cap and no filter; times are nanoseconds.
    fn default() -> Self {
        Self { max_size: u64::MAX, filter: Filter::default(), tick_ns: Some(1.0), say: |_| {} }
    }
}

/// Why a definition is not in the journal.
enum Undefined {
    TooLong,
    NoMemory,
    NoRoom(Stop),
}

pub(super) struct KnownSite {
    site: &'static Site,
    /// The default if the filter drops it.
    id: Id,
    pub has_path: AtomicBool,
}

/// One process's recording. It is never closed: threads may write until the process ends.
pub struct Journal {
    pub(super) space: Space,
    pub(super) switch: Switch,
    pub(super) beat: Beat,
    tables: Tables,
    sites: Registry<KnownSite>,
    pub(super) paths: Paths,
    pub(super) folded: FoldedSites,
    pub(super) histograms: Histograms,
    losses: Losses,
    idle_lanes: Mutex<Option<&'static mut Lane>>,
    filter: Filter,
    say: fn(fmt::Arguments),
    said_no_memory: AtomicBool,
    start: Reading,
    /// When the tick length is next measured.
    calibrate_at: AtomicU64,
}

impl Journal {
    pub(super) fn on(
        storage: Box<dyn Storage>,
        salt: u32,
        process: ProcessInfo,
        options: Options,
        sizes: Sizes,
    ) -> io::Result<&'static Self> {
        let no_memory = || io::Error::from(io::ErrorKind::OutOfMemory);
        let start = Reading { ticks: process.start, raw_ns: process.start_raw_ns };
        let space = Space::new(storage, process.mode, options.max_size, sizes)?;
        let tick_ns = options.tick_ns.unwrap_or_else(|| Reading::now().tick_ns_since(start));
        let journal = Self {
            switch: Switch::new(process.mode, &space.header[header::MODE]),
            space,
            beat: Beat::new(),
            tables: Tables::new(),
            sites: Registry::new(sizes.site_buckets).ok_or_else(no_memory)?,
            paths: Paths::new(4 * sizes.site_buckets, options.max_size).ok_or_else(no_memory)?,
            folded: FoldedSites::new(sizes.site_buckets).ok_or_else(no_memory)?,
            histograms: Histograms::new(tick_ns, options.max_size),
            losses: Losses::new(),
            idle_lanes: Mutex::new(None),
            filter: options.filter,
            say: options.say,
            said_no_memory: AtomicBool::new(false),
            start,
            calibrate_at: AtomicU64::new(if options.tick_ns.is_some() { u64::MAX } else { 0 }),
        };
        journal.try_define(&Definition::Process(Box::new(process))).map_err(|why| match why {
            Undefined::TooLong => io::Error::other("the process's description is over 1 MiB"),
            Undefined::NoMemory => no_memory(),
            Undefined::NoRoom(Stop::Storage(error)) => error,
            Undefined::NoRoom(stop) => io::Error::other(stop),
        })?;
        let header = journal.space.header;
        header[header::TICK_NS].store(options.tick_ns.unwrap_or(1.0).to_bits(), Ordering::Relaxed);
        journal.calibrate(Ticks(1));
        header[header::SALT].store(salt.into(), Ordering::Relaxed);
        header[header::VERSION].store(format::VERSION, Ordering::Relaxed);
        header[header::MAGIC].store(header::SIGNATURE, Ordering::Release);
        Ok(heap::leak(journal).ok_or_else(no_memory)?)
    }

    /// Lets a ring's size cap rise to this, should it be switched to a timeline.
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub(crate) fn allow_timeline(&self, max_size: u64) {
        self.space.timeline_cap.store(max_size, Ordering::Relaxed);
    }

    /// A lane for a thread: that of one that has ended, or a new one.
    pub fn lane(&'static self, thread: Thread, now: Ticks) -> Option<&'static mut Lane> {
        let idle = self.idle_lanes.lock().ok().and_then(|mut idle| {
            let lane = idle.take()?;
            *idle = lane.next_idle.take();
            Some(lane)
        });
        let new = || Some(heap::Room::new()?.leak(Lane::new(self, now)?));
        let Some(lane) = idle.or_else(new) else {
            self.explain_loss();
            return None;
        };
        lane.begin_thread(thread, now);
        Some(lane)
    }

    /// Ends a thread's turn on its lane. Spans still open stay unfinished.
    pub fn release(&self, lane: &'static mut Lane, now: Ticks) {
        lane.end_thread(now);
        if let Ok(mut idle) = self.idle_lanes.lock() {
            lane.next_idle = idle.take();
            *idle = Some(lane);
        }
    }

    /// Describes something for events to refer to.
    pub fn define(&self, definition: &Definition) -> Option<Id> {
        match self.try_define(definition) {
            Ok(id) => Some(id),
            Err(Undefined::NoRoom(stop)) => self.checked(Err(stop)).or_else(|| self.lose_one()),
            Err(Undefined::NoMemory) => self.lose_one(),
            Err(Undefined::TooLong) => {
                self.lose(Lost::LongDefinition, 1);
                None
            }
        }
    }

    fn try_define(&self, definition: &Definition) -> Result<Id, Undefined> {
        let write = |bytes: &[u8]| {
            let cells = (1 + bytes.len().div_ceil(8)).div_ceil(cell::WORDS);
            let entry = self.tables.claim(&self.space, cells).map_err(Undefined::NoRoom)?;
            bytes::store(&entry.words[1..], bytes);
            entry.publish(cell::DEFINITION, bytes.len() as u32);
            Ok(entry.id)
        };
        bytes::with_encoding(definition, MAX_DEFINITION, write).map_err(|why| match why {
            Unencoded::TooLong => Undefined::TooLong,
            Unencoded::NoMemory => Undefined::NoMemory,
        })?
    }

    /// A site's id, defining it on first use. A site that the filter drops is turned off.
    pub fn site(&self, site: &'static Site) -> Option<Id> {
        self.known_site(site).map(|known| known.id)
    }

    pub(super) fn known_site(&self, site: &'static Site) -> Option<&'static KnownSite> {
        let (info, mut had_memory) = (site.info(), false);
        let known = |id| KnownSite { site, id, has_path: AtomicBool::new(false) };
        let define = || {
            had_memory = true;
            let name = site.name();
            if info.kind.is_filtered() && !self.filter.keeps(name, info.category) {
                site.turn_off();
                return Some(known(Id::default()));
            }
            let definition = Definition::Site(format::SiteDefinition {
                kind: info.kind,
                name: name.into(),
                category: info.category.into(),
                file: info.file.into(),
                line: info.line,
                unit: info.unit.into(),
                fields: FieldNames::Borrowed(info.fields),
            });
            Some(known(self.define(&definition)?))
        };
        let hash = rustc_hash::FxBuildHasher.hash_one(std::ptr::from_ref(site).addr());
        let known = self.sites.get_or_insert(hash, |known| std::ptr::eq(known.site, site), define);
        let known = known.or_else(|| if had_memory { None } else { self.lose_one() })?;
        Some(known).filter(|known| known.id != Id::default())
    }

    /// Every site met so far, kept or not.
    pub fn sites(&self) -> impl Iterator<Item = &'static Site> {
        self.sites.values().map(|known| known.site)
    }

    /// Counts things that were not recorded. `reason` names them in the plural.
    pub fn lose(&self, reason: impl AsRef<str>, count: u64) {
        if count > 0 {
            self.losses.add(self.space.header, reason.as_ref(), count);
        }
    }

    /// Marks a normal exit. Threads may go on writing.
    pub fn mark_exit(&self, now: Ticks) {
        if self.calibrate_at.load(Ordering::Relaxed) != u64::MAX {
            self.measure_tick();
        }
        self.space.header[header::EXITED_AT].store(now.0.max(1), Ordering::Release);
    }

    /// Measures the tick again each time the run has doubled in length.
    #[inline]
    pub(crate) fn calibrate(&self, now: Ticks) {
        if now.0 > self.calibrate_at.load(Ordering::Relaxed) {
            self.measure_tick();
        }
    }

    /// The length of a tick, as last measured.
    pub(super) fn tick_ns(&self) -> f64 {
        f64::from_bits(self.space.header[header::TICK_NS].load(Ordering::Relaxed))
    }

    pub(super) fn ns(&self, ticks: u64) -> u64 {
        (ticks as f64 * self.tick_ns()) as u64
    }

    #[cold]
    fn measure_tick(&self) {
        let now = Reading::now();
        let length = now.ticks.0.saturating_sub(self.start.ticks.0);
        self.calibrate_at.store(now.ticks.0 + length, Ordering::Relaxed);
        let tick_ns = now.tick_ns_since(self.start);
        self.space.header[header::TICK_NS].store(tick_ns.to_bits(), Ordering::Relaxed);
    }

    pub(super) fn add_cells(
        &self,
        tag: (u8, u32),
        cells: usize,
        fields: &[(usize, u64)],
    ) -> Option<(Id, &'static [Cell])> {
        self.checked(self.tables.add(&self.space, tag, cells, fields))
    }

    pub(super) fn lose_one<T>(&self) -> Option<T> {
        self.explain_loss();
        self.lose(Lost::NoRoom, 1);
        None
    }

    /// Counts one thing that there was no memory for. `reason` is as for [`Journal::lose`].
    pub fn lose_to_memory(&self, kind: Lost) {
        self.say_no_memory();
        self.lose(kind, 1);
    }

    /// What the file refuses has been explained by [`Journal::checked`], which leaves memory.
    fn explain_loss(&self) {
        if !self.space.has_stopped() {
            self.say_no_memory();
        }
    }

    fn say_no_memory(&self) {
        if !self.said_no_memory.swap(true, Ordering::Relaxed) {
            (self.say)(format_args!(
                "out of memory; the timeline may end here, and what is dropped is counted"
            ));
        }
    }

    /// Passes a success on; the first failure ends the timeline, and says so.
    pub(super) fn checked<T>(&self, result: Result<T, Stop>) -> Option<T> {
        let stop = |why: &Stop| {
            let is_first = self.space.stop();
            if is_first {
                self.note_stop();
            }
            match (is_first, why) {
                (false, _) => {}
                // An error's own text is allocated.
                (_, Stop::Storage(error)) if error.kind() == io::ErrorKind::OutOfMemory => {
                    self.say_no_memory();
                }
                _ => (self.say)(format_args!("{why}; the timeline ends here and the totals go on")),
            }
        };
        result.inspect_err(stop).ok()
    }
}
