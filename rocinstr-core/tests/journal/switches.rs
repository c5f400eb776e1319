//! Switching the mode while spans are open.

use std::time::Duration;

use rocinstr_core::format::{Definition, Lost, Mode, Operation, Ticks, Work};
use rocinstr_core::reader::{Cut, request_mode};
use rocinstr_core::writer::{Journal, Lane, Thread};

use crate::program::{self, SITES};
use crate::seen::{self, Seen};

const MS: u64 = 1_000_000;

fn written(
    mode: Mode,
    max_size: u64,
    script: impl FnOnce(&'static Journal, &mut Lane) -> u64,
) -> Seen {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let journal = program::journal(&file, mode, max_size);
    let end = script(journal, journal.lane(Thread::new(1, ""), Ticks(0)).unwrap());
    journal.mark_exit(Ticks(end));
    seen::read(&file, &Cut::default()).unwrap()
}

fn span(lane: &mut Lane, site: usize, start: u64, end: u64) {
    lane.enter(&SITES[site], Ticks(start)).into_iter().for_each(|it| lane.leave(it, Ticks(end)));
}

fn in_ms(seen: &Seen) -> [Vec<String>; 2] {
    let spans = seen.spans.iter().map(|it| format!("{} {}-{}", it.3, it.1 / MS, it.2 / MS));
    let stretches = seen.process.stretches().into_iter();
    let stretches =
        stretches.map(|it| format!("{} {}-{}", it.mode.name(), it.from.0 / MS, it.to.0 / MS));
    [spans.collect(), stretches.collect()]
}

#[test]
fn a_span_that_is_open_throughout_is_shown_in_each_timeline_and_counted_once() {
    let seen = written(Mode::Summary, u64::MAX, |journal, lane| {
        let outer = lane.enter(&SITES[0], Ticks(0)).unwrap();
        for at in (1..100).step_by(10).map(|ms| ms * MS) {
            match at / MS {
                11 => {
                    journal.switch(Mode::Timeline, Some(Duration::from_millis(20)), Ticks(10 * MS))
                }
                51 => journal.switch(Mode::Off, None, Ticks(50 * MS)),
                71 => journal.switch(Mode::Ring, Some(Duration::from_millis(5)), Ticks(70 * MS)),
                _ => {}
            }
            span(lane, 1, at, at + MS);
        }
        lane.leave(outer, Ticks(100 * MS));
        100 * MS
    });
    let [spans, stretches] = in_ms(&seen);
    assert_eq!(spans, ["a 10-30", "b 11-12", "b 21-22", "a 70-75", "b 71-72"]);
    assert_eq!(
        stretches,
        [
            "summary 0-10",
            "timeline 10-30",
            "summary 30-50",
            "off 50-70",
            "ring 70-75",
            "off 75-100"
        ]
    );
    let totals = seen.totals();
    assert_eq!((totals["a"].calls, totals["a"].total, totals["b"].calls), (1, 100 * MS, 6));
    assert!(!seen.coverage.complete && seen.coverage.losses.is_empty());
}

#[test]
fn device_work_has_the_mode_of_its_launch_however_late_it_comes() {
    let seen = written(Mode::Summary, u64::MAX, |journal, lane| {
        let operation = journal.define(&Definition::Operation(Operation::default())).unwrap();
        let collector = journal.lane(Thread::new(2, ""), Ticks(0)).unwrap();
        let mut launches = Vec::new();
        for (at, mode, count) in [
            (1, Mode::Summary, 1),
            (2, Mode::Timeline, 200),
            (3, Mode::Off, 4000),
            (4, Mode::Summary, 10),
        ] {
            journal.switch(mode, None, Ticks(at * MS));
            launches.extend((0..count).map(|_| lane.launch(Ticks(at * MS + 10))));
        }
        for (launch, now) in launches.into_iter().zip((5..).map(|ms| Ticks(ms * MS))) {
            collector
                .device_work(&Work { operation, launch: Some(launch), ..Work::default() }, now);
        }
        5000 * MS
    });
    let counted: u64 = seen.process.work_totals.iter().map(|it| it.count).sum();
    assert_eq!((seen.kernels, counted), (200, 211));
}

#[test]
fn switches_at_any_moment_leave_the_totals_exact_and_the_timeline_true() {
    for seed in 0..3 {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("a.journal");
        let modes = [Mode::Summary, Mode::Timeline, Mode::Ring];
        let journal = program::journal(&file, modes[seed % 3], 64 << 20);
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let expected = program::write_with(journal, seed as u64, 30_000, || {
            if random.u16(..500) == 0 {
                let length = random.bool().then(|| Duration::from_millis(random.u64(1..9000)));
                request_mode(&file, modes[random.usize(..3)], length).unwrap();
            }
        });
        let seen = seen::read(&file, &Cut::default()).unwrap();
        assert_eq!((seen.totals(), &seen.coverage.losses[..]), (expected.totals, &[][..]));
        for it in &seen.spans {
            let mut earlier = expected.spans
                [..expected.spans.partition_point(|real| (real.0, real.1) <= (it.0, it.1))]
                .iter()
                .rev();
            assert!(
                earlier.any(|real| real.0 == it.0 && real.3 == it.3 && it.2 <= real.2),
                "{it:?}"
            );
        }
        // A thread that is not idle takes some microseconds to notice.
        let kept = seen.process.stretches().into_iter().filter(|it| it.mode.keeps_events());
        let inside = |it: rocinstr_core::reader::Stretch| {
            expected.spans.iter().filter(move |real| it.from.0 + MS < real.1 && real.2 < it.to.0)
        };
        let found = kept
            .flat_map(inside)
            .inspect(|real| assert!(seen.spans.binary_search(real).is_ok(), "{real:?}"));
        assert!(found.count() > 1000, "seed {seed}");
    }
}

#[test]
fn a_timeline_that_reached_the_cap_says_so_and_a_ring_may_follow() {
    let seen = written(Mode::Summary, 256 << 10, |journal, lane| {
        for (start, mode, site) in [(0, Mode::Timeline, 0), (10 * MS, Mode::Ring, 1)] {
            journal.switch(mode, None, Ticks(start + 8));
            (0..100_000)
                .map(|call| start + 10 + 10 * call)
                .for_each(|at| span(lane, site, at, at + 5));
        }
        20 * MS
    });
    assert_eq!((seen.lost(Lost::StretchCut.text()), seen.coverage.losses.len()), (1, 1));
    assert_eq!(seen.spans.last().map(|it| (&*it.3, it.1)), Some(("b", 11 * MS)));
    assert!(seen.spans.iter().filter(|it| it.3 == "a").count() > 10_000);
}
