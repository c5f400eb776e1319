//! Loom models of the shipped protocols. Each also runs with one ordering weakened, and must
//! then fail.

use std::io;
use std::sync::{Arc, Mutex};

use loom::thread;

use super::space::{Sizes, Space, Storage};
use super::{Hints, Journal, Lane, Options, Registry, StartUp, Task, Thread};
use crate::format::block::Head;
use crate::format::cell::{self, Cell, node};
use crate::format::chunk::{self, Snapshot};
use crate::format::switch::Request;
use crate::format::{ALIGN, Definition, Id, Mode, ProcessInfo, Ticks, header};
use crate::sync::own::{AtomicPtr, AtomicU16, AtomicU64, Ordering::Relaxed, Publish, WEAKENED};
use crate::{Site, SiteInfo, SiteKind};

static SITE: Site = Site::new(SiteInfo::new(SiteKind::Span, "site"));

/// Stands for the file. Its own lock is not loom's, so it orders nothing for the model.
#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Parts>>);

#[derive(Default)]
struct Parts {
    tables: Vec<&'static [AtomicU64]>,
    chunks: &'static [AtomicU16],
    blocks: Vec<(Ticks, Vec<u8>)>,
    /// Where each block went.
    offsets: Vec<u64>,
}

impl Storage for Memory {
    fn map_table(&self, _: u64, words: usize) -> io::Result<&'static [AtomicU64]> {
        let table = Vec::leak((0..words).map(|_| AtomicU64::new(0)).collect());
        self.0.lock().unwrap().tables.push(table);
        Ok(table)
    }

    fn map_chunks(&self, _: u64, words: usize) -> io::Result<&'static [AtomicU16]> {
        let chunks = Vec::leak((0..words).map(|_| AtomicU16::new(0)).collect());
        self.0.lock().unwrap().chunks = chunks;
        Ok(chunks)
    }

    fn write_block(&self, offset: u64, head: Head, events: &[AtomicU16]) -> io::Result<()> {
        let bytes = events.iter().flat_map(|word| word.load(Relaxed).to_le_bytes()).collect();
        let mut parts = self.0.lock().unwrap();
        parts.blocks.push((head.start, bytes));
        parts.offsets.push(offset);
        Ok(())
    }
}

impl Memory {
    /// A journal with one table, and chunks that hold one span each.
    fn journal() -> (Self, &'static Journal) {
        let memory = Self::default();
        let sizes = Sizes { first_table: 16, chunks: [7; 3], chunk_region: 7, site_buckets: 1 };
        let storage = Box::new(memory.clone());
        let journal = Journal::on(storage, 0, ProcessInfo::default(), Options::default(), sizes);
        (memory, journal.unwrap())
    }

    fn entries(&self) -> impl Iterator<Item = (Id, cell::Tag, &'static [AtomicU64])> {
        let table = self.0.lock().unwrap().tables[1];
        cell::entries(table, Id(1))
    }

    fn snapshot(&self, lane: &Cell) -> Snapshot {
        let chunks = self.0.lock().unwrap().chunks;
        chunk::snapshot(lane, |_, used| chunks.get(..used))
    }

    fn blocks(&self) -> Vec<(Ticks, Vec<u8>)> {
        self.0.lock().unwrap().blocks.clone()
    }

    fn is_site(&self, id: Id) -> bool {
        let is_whole = |(at, tag, words)| {
            at == id
                && matches!(cell::definition(tag, words), Some(Definition::Site(site)) if site.name == "site")
        };
        self.entries().any(is_whole)
    }
}

fn span(lane: &mut Lane, start: u64, end: u64) {
    let frame = lane.enter(&SITE, Ticks(start)).unwrap();
    lane.leave(frame, Ticks(end));
}

/// A copy taken while the chunk is written, handed over and reused is the start of that chunk,
/// and every earlier chunk is in the file.
fn chunk_hand_over() {
    let (memory, journal) = Memory::journal();
    let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
    let (cell, file) = (lane.cell, memory.clone());
    let frame = lane.enter(&SITE, Ticks(1)).unwrap();
    let reader = thread::spawn(move || (file.snapshot(cell), file.blocks().len()));
    lane.leave(frame, Ticks(3));
    lane.enter(&SITE, Ticks(3));
    let (copy, blocks_then) = reader.join().unwrap();

    let last = memory.snapshot(cell);
    let chunks = [memory.blocks(), vec![(last.start, last.events)]].concat();
    assert_eq!(chunks.len(), 2, "the second span should need a hand-over");
    let (start, events) = &chunks[copy.sequence as usize];
    let is_start =
        copy.events.is_empty() || (copy.start == *start && events.starts_with(&copy.events));
    assert!(is_start && blocks_then as u64 >= copy.sequence, "violation: {copy:?}");
}

/// Threads that meet a site at once agree on its id, and can each see its definition.
fn site_registration() {
    let (memory, journal) = Memory::journal();
    let register = move || {
        let id = journal.site(&SITE).unwrap();
        assert!(memory.is_site(id), "violation: {id:?} is not defined");
        id
    };
    let other = thread::spawn(register.clone());
    assert_eq!(register(), other.join().unwrap());
}

/// A launch that stays in flight is seen, while another is made and lands.
fn ledger() {
    let (memory, journal) = Memory::journal();
    let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
    lane.take_off(None, Id(1), Id(1)).unwrap();
    let (.., words) = memory.entries().find(|(_, tag, _)| tag.kind == cell::FLIGHTS).unwrap();
    let other = thread::spawn(move || lane.take_off(None, Id(1), Id(1)).unwrap().land());
    assert!(cell::flights::count(words) >= 1, "violation: a launch is hidden");
    other.join().unwrap();
}

/// A thread that finds a hint sees all of its value.
fn hint() {
    let hints = &*Box::leak(Box::new(Hints::<AtomicU64, 2>::new()));
    let value = &*Box::leak(Box::new(AtomicU64::new(0)));
    let other = thread::spawn(move || {
        value.store(1, Relaxed);
        hints.set(7, value);
    });
    assert!(hints.get(7).is_none_or(|seen| seen.load(Relaxed) == 1), "violation: half a value");
    other.join().unwrap();
}

/// One thread starts, and the other waits and sees all that it did.
fn start_up() {
    let start_up = &*Box::leak(Box::new(StartUp::new()));
    let starts = &*Box::leak(Box::new(AtomicU64::new(0)));
    let first_span = move || {
        let start =
            || Some(starts).inspect(|starts| starts.store(starts.load(Relaxed) + 1, Relaxed));
        let seen = start_up.get_or_start(start).unwrap().load(Relaxed);
        assert!(seen == 1, "violation: saw {seen} starts");
    };
    let other = thread::spawn(first_span);
    first_span();
    other.join().unwrap();
}

/// The exiting thread reads while another makes its first span: each node that it finds is
/// whole, and an event that it finds has its node.
fn exit_racing_with_a_writer() {
    let (memory, journal) = Memory::journal();
    let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
    let (cell, id) = (lane.cell, lane.id);
    let before = memory.snapshot(cell).events.len();
    let exiting = thread::spawn(move || {
        journal.mark_exit(Ticks(2));
        let has_span = memory.snapshot(cell).events.len() > before;
        let node = memory.entries().find(|(_, tag, _)| tag.kind == cell::NODE);
        assert!(node.is_some() || !has_span, "violation: an event without its node");
        if let Some((_, tag, words)) = node {
            let is_whole = words[node::PLACE].load(Relaxed) == cell::pair(id.0, 0);
            assert!(is_whole && memory.is_site(Id(tag.subject)), "violation: half a node");
        }
    });
    span(lane, 1, 3);
    exiting.join().unwrap();
    assert_eq!(journal.space.header[header::EXITED_AT].load(Relaxed), 2);
}

/// Threads that first need the registry of names at once get the same one, whole.
fn shared_registry() {
    let slot = &*Box::leak(Box::new(AtomicPtr::new(std::ptr::null_mut())));
    let intern = move || {
        let registry = Registry::<u8>::shared(slot, 1).unwrap();
        std::ptr::from_ref(registry.get_or_insert(7, |_| true, || Some(7)).unwrap()).addr()
    };
    let other = thread::spawn(intern);
    assert_eq!(intern(), other.join().unwrap(), "violation: two registries");
}

/// Two threads count one kind of loss in one slot, and a reader never finds a count without a name.
fn loss_slots() {
    let (_, journal) = Memory::journal();
    let slots = &journal.space.header[header::LOSSES];
    let reader = thread::spawn(move || {
        let is_counted = cell::load_acquire(&slots[0]) > 0;
        let is_named = cell::load_bytes(&slots[1..2]).starts_with(b"lost");
        assert!(is_named || !is_counted, "violation: a count without a name");
    });
    let other = thread::spawn(move || journal.lose("lost", 1));
    journal.lose("lost", 2);
    [reader, other].into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!([0, header::LOSS_WORDS].map(|at| slots[at].load(Relaxed)), [3, 0]);
}

/// While another process asks for two modes in turn, two threads look. Each request is obeyed once
/// at most and in order, and a thread that sees the second is in its mode.
fn mode_switch() {
    let (memory, journal) = Memory::journal();
    let word = &journal.space.header[header::MODE];
    Request::make(word, Mode::Ring, None);
    let look = move || {
        let asked = journal.lasting_mode();
        let mode = journal.stretch(Ticks(8)).mode();
        assert!(mode == asked || mode == Mode::Off, "violation: {mode:?} after {asked:?}");
    };
    let other = thread::spawn(look);
    Request::make(word, Mode::Off, None);
    look();
    other.join().unwrap();
    let obeyed =
        memory.entries().filter_map(|(_, tag, words)| match cell::definition(tag, words) {
            Some(Definition::ModeSwitch(switch)) => Some(switch.mode),
            _ => None,
        });
    let obeyed: Vec<_> = obeyed.collect();
    assert!(matches!(obeyed[..], [Mode::Off] | [Mode::Ring, Mode::Off]), "violation: {obeyed:?}");
}

/// A mode's time runs out for a thread that is past it, and one whose clock is behind does not
/// bring it back.
fn mode_running_out() {
    let (_, journal) = Memory::journal();
    journal.switch(Mode::Off, Some(std::time::Duration::from_millis(1)), Ticks(8));
    let late = move || {
        let mode = journal.stretch(Ticks(2_000_000)).mode();
        assert!(mode == Mode::Timeline, "violation: still {mode:?}");
    };
    let other = thread::spawn(late);
    late();
    assert_eq!(journal.stretch(Ticks(16)).mode(), Mode::Timeline);
    other.join().unwrap();
}

/// A copy taken while a lane's timeline begins again is of the frozen chunk or of the new one.
fn chunk_thawing() {
    let (memory, journal) = Memory::journal();
    let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
    journal.switch(Mode::Summary, None, Ticks(0));
    lane.follow(Ticks(0));
    span(lane, 0, 0);
    let (cell, file) = (lane.cell, memory.clone());
    let frozen = memory.snapshot(cell);
    journal.switch(Mode::Timeline, None, Ticks(0));
    let reader = thread::spawn(move || (file.snapshot(cell), file.blocks().len()));
    lane.follow(Ticks(0));
    let (copy, blocks_then) = reader.join().unwrap();
    let is_sound = match copy.sequence {
        0 => copy.frozen && copy.events == frozen.events,
        _ => {
            !copy.frozen
                && blocks_then == 1
                && memory.snapshot(cell).events.starts_with(&copy.events)
        }
    };
    assert!(is_sound, "violation: {copy:?}");
}

/// A beat that is wanted as its thread gives up has exactly one thread afterwards.
#[test]
fn loom_beat_stopping() {
    check(None, || {
        let beat = &*Box::leak(Box::new(super::beat::Beat::new()));
        assert!(beat.want() && beat.was_wanted());
        let lanes = [0; 2].map(|_| thread::spawn(|| beat.want()));
        let goes_on = !beat.stop();
        let started = lanes.map(|it| it.join().unwrap()).into_iter().filter(|it| *it).count();
        assert_eq!(started + usize::from(goes_on), 1);
    });
}

/// Blocks that are appended at once take different places in the ring, though one of them wraps.
#[test]
fn loom_ring_slots() {
    check(None, || {
        let (memory, extent) = (Memory::default(), ALIGN.max(64));
        let cap = 8 * header::WORDS as u64;
        let space = Space::new(Box::new(memory.clone()), Mode::Ring, cap, Sizes::DEFAULT).unwrap();
        let (space, length) = (&*Box::leak(Box::new(space)), (cap / 4).next_multiple_of(ALIGN));
        let append = move || space.append(Mode::Ring, Id(1), 0, Ticks(0), &[]).unwrap();
        (1..length / extent).for_each(|_| append());
        let other = thread::spawn(append);
        append();
        other.join().unwrap();
        let offsets = memory.0.lock().unwrap().offsets.clone();
        let mut last: Vec<_> = offsets.iter().rev().take(2).map(|at| at - cap).collect();
        last.sort_unstable();
        assert_eq!(last, [0, length - extent]);
    });
}

/// A task ends on another thread while its first thread ends another task of the same node.
#[test]
fn loom_tasks_that_end_on_two_threads() {
    static ASYNC: Site = Site::new(SiteInfo::new(SiteKind::Async, "task"));
    check(None, || {
        let sizes = Sizes { first_table: 64, chunks: [128; 3], chunk_region: 256, site_buckets: 1 };
        let (memory, info) = (Memory::default(), ProcessInfo::default());
        let journal = Journal::on(Box::new(memory.clone()), 0, info, Options::default(), sizes);
        let journal = journal.unwrap();
        let [first, second] =
            [1, 2].map(|tid| journal.lane(Thread::new(tid, ""), Ticks(0)).unwrap());
        let [mut moved, mut stayed] = [1, 3].map(|start| {
            let mut task = Task::new();
            let frame = first.resume(&mut task, &ASYNC, Ticks(start)).unwrap();
            first.pause(&mut task, frame, Ticks(start + 1));
            task
        });
        let other = thread::spawn(move || second.finish(&mut moved, false, Ticks(12)));
        first.finish(&mut stayed, false, Ticks(24));
        other.join().unwrap();
        let (.., words) = memory.entries().find(|(_, tag, _)| tag.kind == cell::NODE).unwrap();
        assert_eq!([node::ENDED, node::WAITING_TICKS].map(|at| words[at].load(Relaxed)), [2, 30]);
    });
}

fn check(weakened: Option<Publish>, model: fn()) {
    WEAKENED.set(weakened);
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 10_000);
    builder.check(model);
}

macro_rules! models {
    ($($model:ident: $holds:ident, $($fails:ident = $weakened:ident),+;)+) => {$(
        #[test]
        fn $holds() {
            check(None, $model);
        }
        $(
            #[test]
            #[should_panic(expected = "violation")]
            fn $fails() {
                check(Some(Publish::$weakened), $model);
            }
        )+
    )+};
}

models! {
    chunk_hand_over: loom_chunk_hand_over,
        loom_hand_over_needs_its_release = Events, loom_hand_over_needs_its_fence = ChunkReuse;
    site_registration: loom_site_registration, loom_registration_needs_its_release = Registration;
    shared_registry: loom_shared_registry, loom_sharing_needs_its_release = Registration;
    loss_slots: loom_loss_slots, loom_a_loss_needs_its_release = Loss;
    ledger: loom_ledger, loom_a_landing_needs_its_release = Landing;
    mode_switch: loom_mode_switch, loom_a_switch_needs_its_release = Switch;
    mode_running_out: loom_mode_running_out, loom_running_out_needs_its_release = Switch;
    chunk_thawing: loom_chunk_thawing, loom_thawing_needs_its_fence = ChunkReuse;
    hint: loom_hint, loom_hint_needs_its_release = Hint;
    start_up: loom_start_up, loom_start_up_needs_its_release = StartUp;
    exit_racing_with_a_writer: loom_exit_racing_with_a_writer,
        loom_exit_needs_cells_released = Cell, loom_exit_needs_events_released = Events;
}
