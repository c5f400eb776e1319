//! What was written is what is read, in every mode.

use rocinstr_core::format::{Memory, Mode, Ticks};
use rocinstr_core::reader::{self, Cut, Nanos, Run, Sink};
use rocinstr_core::writer::Thread;
use rocinstr_core::{Filter, Site, SiteInfo, SiteKind};

use crate::program::{self, Expected, SITES};
use crate::seen::{self, Seen};

fn written(mode: Mode, max_size: u64, seed: u64, steps: usize, cut: &Cut) -> (Expected, Seen, u64) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let expected = program::write(program::journal(&file, mode, max_size), seed, steps);
    (expected, seen::read(&file, cut).unwrap(), file.metadata().unwrap().len())
}

#[test]
fn a_timeline_holds_every_span_and_the_totals() {
    for seed in 0..12 {
        let (expected, seen, _) =
            written(Mode::Timeline, u64::MAX, seed, 10 << seed, &Cut::default());
        assert!(seen.spans == expected.spans, "seed {seed}");
        assert_eq!(
            (seen.totals(), seen.kernels),
            (expected.totals, expected.kernels),
            "seed {seed}"
        );
        assert!(seen.coverage.complete && seen.coverage.losses.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_summary_has_the_same_totals_in_bounded_space() {
    let (expected, seen, size) = written(Mode::Summary, u64::MAX, 1, 100_000, &Cut::default());
    assert_eq!(seen.totals(), expected.totals);
    assert!(seen.spans.is_empty() && seen.coverage.losses.is_empty());
    assert!(size < 4 << 20, "{size}");
}

#[test]
fn at_the_cap_the_timeline_ends_and_the_rest_is_counted() {
    let (expected, seen, size) = written(Mode::Timeline, 1 << 20, 2, 400_000, &Cut::default());
    assert_eq!(seen.totals(), expected.totals);
    assert!(size <= 1 << 20 && seen.spans.len() > 10_000 && !seen.coverage.complete);
    assert_eq!(seen.spans.len() as u64 + seen.lost("spans after"), expected.spans.len() as u64);
    assert_eq!(seen.kernels + seen.lost("device operations after"), expected.kernels);
    assert_eq!(seen.spans[0], expected.spans[0]);
}

#[test]
fn a_ring_holds_the_latest_spans_and_the_totals() {
    let (expected, seen, size) = written(Mode::Ring, 1 << 20, 3, 400_000, &Cut::default());
    assert_eq!(seen.totals(), expected.totals);
    assert!(size <= 1 << 20 && seen.lost("spans that the ring overwrote") > 0);
    let recent = expected.spans.iter().filter(|span| span.1 > expected.end / 20 * 19);
    assert!(recent.clone().count() > 1000);
    recent.for_each(|span| assert!(seen.spans.binary_search(span).is_ok(), "{span:?}"));
}

#[test]
fn a_cut_clips_to_its_times_and_keeps_its_names() {
    let end = written(Mode::Summary, u64::MAX, 4, 5000, &Cut::default()).0.end;
    let (from, to) = (end / 3, end / 2);
    let cut = Cut {
        from: Some(Nanos(from)),
        to: Some(Nanos(to)),
        filter: Filter::new("-b"),
        ..Cut::default()
    };
    let (expected, seen, _) = written(Mode::Timeline, u64::MAX, 4, 5000, &cut);
    let inside =
        expected.spans.iter().filter(|span| span.3 != "b" && span.1 <= to && span.2 >= from);
    let mut clipped: Vec<_> = inside.map(|s| (s.0, s.1.max(from), s.2.min(to), &s.3)).collect();
    clipped.sort();
    assert!(clipped.len() > 100);
    assert_eq!(seen.spans.iter().map(|s| (s.0, s.1, s.2, &s.3)).collect::<Vec<_>>(), clipped);
}

#[test]
fn spans_that_end_in_any_order_keep_their_own_times() {
    for (seed, most_open) in [(1, 2), (2, 8), (3, 30), (4, 200)] {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let file = folder.path().join("a.journal");
        let journal = program::journal(&file, Mode::Timeline, u64::MAX);
        let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
        let (mut open, mut calls, mut total) = (Vec::new(), [0; 4], [0; 4]);
        for now in 0.. {
            if now < 2000 && open.len() < most_open && random.u8(..3) > 0 {
                let site = random.usize(..4);
                open.push((site, lane.enter(&SITES[site], Ticks(now)).unwrap()));
                calls[site] += 1;
            } else if !open.is_empty() {
                lane.leave(open.remove(random.usize(..open.len())).1, Ticks(now));
            } else if now >= 2000 {
                break;
            }
            (0..4)
                .for_each(|site| total[site] += u64::from(open.iter().any(|open| open.0 == site)));
        }
        let seen = seen::read(&file, &Cut::default()).unwrap();
        let totals: Vec<_> = seen.totals().into_values().collect();
        assert_eq!(totals.iter().map(|totals| totals.calls).collect::<Vec<_>>(), calls);
        assert!(seen.process.paths.iter().all(|path| path.unfinished == 0), "seed {seed}");
        // Past 32 spans above it, one lasts until those end.
        let is_right = |(seen, real): (u64, u64)| seen == real || (most_open > 32 && seen > real);
        assert!(totals.iter().map(|totals| totals.total).zip(total).all(is_right), "seed {seed}");
    }
}

#[test]
fn a_long_queue_of_open_spans_keeps_ending_them() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let journal = program::journal(&file, Mode::Timeline, u64::MAX);
    let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
    let mut queue = std::collections::VecDeque::new();
    for now in 0..10_000 {
        queue.push_back(lane.enter(&SITES[0], Ticks(now)).unwrap());
        if queue.len() > 100 {
            lane.leave(queue.pop_front().unwrap(), Ticks(now));
        }
    }
    let seen = seen::read(&file, &Cut::default()).unwrap();
    let unfinished: u64 = seen.process.paths.iter().map(|path| path.unfinished).sum();
    assert!((100..=200).contains(&unfinished), "{unfinished}");
    assert_eq!(seen.totals().into_values().map(|totals| totals.calls).sum::<u64>(), 10_000);
    assert_eq!(seen.lost("exact ends"), 9_900);
    assert!(seen.spans.len() < 20_000, "{}", seen.spans.len());
}

#[test]
fn a_thread_may_have_more_call_paths_than_a_word_can_number() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let journal = program::journal(&file, Mode::Timeline, u64::MAX);
    let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
    for now in 0..40_000 {
        let site = Site::new(SiteInfo::new(SiteKind::Span, now.to_string().leak()));
        let frame = lane.enter(Box::leak(Box::new(site)), Ticks(now)).unwrap();
        lane.leave(frame, Ticks(now + 1));
    }
    let spans = seen::read(&file, &Cut::default()).unwrap().spans;
    assert!(spans.len() == 40_000 && spans.iter().all(|span| span.3 == span.1.to_string()));
}

#[test]
fn allocations_of_many_busy_threads_come_in_order_of_time() {
    struct Next(u64);
    impl Sink for Next {
        fn memory(&mut self, memory: &reader::Memory) {
            assert_eq!(memory.at.0, self.0);
            self.0 += 1;
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let journal = program::journal(&file, Mode::Timeline, u64::MAX);
    let mut lanes =
        Vec::from_iter((0..32).map(|tid| journal.lane(Thread::new(tid, ""), Ticks(0)).unwrap()));
    for now in 0..128_000 {
        let (at, launch, device) = (Ticks(now), None, None);
        let memory = Memory { freed: false, at, launch, device, address: 0, bytes: 1 };
        lanes[now as usize % 32].memory(&memory, at);
    }
    let (process, mut next) =
        (Run::open(&file).unwrap().processes().next().unwrap().unwrap(), Next(0));
    process.replay(&Cut::default(), &mut next).unwrap();
    assert_eq!(next.0, 128_000);
}

#[test]
fn a_glance_has_the_slices_and_work_of_a_replay() {
    use rocinstr_core::reader::{self, Nanos, Run, Sink, Slice, Work};

    #[derive(Default)]
    struct Times(Vec<(u32, u32, Nanos, Nanos)>);
    impl Sink for Times {
        fn end(&mut self, thread: &reader::Thread, slice: &Slice) {
            self.0.push((thread.tid, slice.path.0, slice.start, slice.end));
        }

        fn work(&mut self, work: &Work) {
            self.0.push((0, 0, work.start, work.end));
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let end = program::write(program::journal(&file, Mode::Timeline, u64::MAX), 7, 200_000).end;
    let process = Run::open(&file).unwrap().processes().next().unwrap().unwrap();
    for from in (0..8).map(|eighth| end / 8 * eighth) {
        let cut =
            Cut { from: Some(Nanos(from)), to: Some(Nanos(from + end / 50)), ..Cut::default() };
        let [mut replayed, mut glanced] = [(); 2].map(|()| Times::default());
        process.replay(&cut, &mut replayed).unwrap();
        process.glance(&cut, &mut glanced).unwrap();
        replayed.0.sort();
        glanced.0.sort();
        assert!(replayed.0.len() > 1000 && replayed.0 == glanced.0, "from {from}");
    }
}
