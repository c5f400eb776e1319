//! The histograms against the lengths that were written.

use rocinstr_core::format::{Lost, Mode, Ticks};
use rocinstr_core::reader::{Bin, Process};
use rocinstr_core::writer::{Journal, Lane, Task, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind};

use crate::program::{self, SITES};

/// The bins of all calls, in order, after `script` has written a summary.
fn bins(script: impl FnOnce(&'static Journal, &mut Lane)) -> Vec<Bin> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let journal = program::journal(&file, Mode::Summary, u64::MAX);
    script(journal, journal.lane(Thread::new(1, ""), Ticks(0)).unwrap());
    let process = Process::open_totals(&file).unwrap();
    assert!(process.losses.iter().all(|loss| loss.kind == Lost::LateEnd));
    let mut bins: Vec<_> = process.histograms().calls.into_values().flatten().collect();
    bins.sort_by_key(|bin| bin.least_ns);
    bins
}

fn of_lengths(lengths: &[u64]) -> Vec<Bin> {
    bins(|_, lane| {
        lengths.iter().fold(0, |now, length| {
            let frame = lane.enter(&SITES[0], Ticks(now)).unwrap();
            lane.leave(frame, Ticks(now + length));
            now + length
        });
    })
}

#[track_caller]
fn assert_holds(bins: &[Bin], mut lengths: Vec<u64>) {
    lengths.sort_unstable();
    let each: Vec<_> = bins.iter().flat_map(|bin| (0..bin.count).map(move |_| bin)).collect();
    assert_eq!(each.len(), lengths.len());
    for (bin, length) in each.into_iter().zip(lengths) {
        assert!((bin.least_ns..=bin.most_ns).contains(&length), "{length} {bin:?}");
    }
}

#[test]
fn every_long_call_is_in_a_narrow_bin() {
    let mut random = fastrand::Rng::with_seed(1);
    let lengths: Vec<_> =
        (0..20_000).map(|_| (4000.0 * 1e7f64.powf(random.f64())) as u64).collect();
    let bins = of_lengths(&lengths);
    assert!(bins.iter().all(|bin| bin.most_ns - bin.least_ns <= bin.least_ns / 16));
    assert_holds(&bins, lengths);
}

#[test]
fn the_sample_of_short_calls_has_their_shares() {
    // At random, and in a fixed rhythm.
    for is_random in [true, false] {
        let mut random = fastrand::Rng::with_seed(2);
        let mut length = |call: usize| {
            [30, 30, 30, 30, 30, 30, 201, 201, 1500, 50_000]
                [if is_random { random.usize(..10) } else { call % 10 }]
        };
        let bins = of_lengths(&Vec::from_iter((0..100_000).map(&mut length)));
        assert_eq!(bins.iter().map(|bin| bin.count).sum::<u64>(), 100_000);
        for (bin, share) in bins.iter().zip([0.6, 0.2, 0.1, 0.1]) {
            assert!((bin.count as f64 / 1e5 - share).abs() < 0.02, "{bins:?}");
        }
    }
    assert_holds(&of_lengths(&[90_000, 50, 700, 50, 20]), vec![90_000, 50, 700, 50, 20]);
}

#[test]
fn a_call_that_was_split_or_paused_has_its_whole_length() {
    for most_open in [2, 30, 200] {
        let (mut random, mut lengths) = (fastrand::Rng::with_seed(most_open as u64), Vec::new());
        let bins = bins(|_, lane| {
            let mut open = Vec::new();
            for now in (0..).map(|step| step * 5000) {
                if now < 5_000_000 && open.len() < most_open && random.u8(..3) > 0 {
                    open.push((now, lane.enter(&SITES[random.usize(..4)], Ticks(now)).unwrap()));
                } else if !open.is_empty() {
                    let job = lane.take_over(Default::default(), Ticks(now));
                    let (start, frame) = open.remove(random.usize(..open.len()));
                    let frames =
                        if random.bool() { [job, Some(frame)] } else { [Some(frame), job] };
                    frames.into_iter().flatten().for_each(|it| lane.leave(it, Ticks(now)));
                    lengths.push(now - start);
                } else if now >= 5_000_000 {
                    break;
                }
            }
        });
        assert_holds(&bins, lengths);
    }
}

#[test]
fn a_future_counts_from_its_first_poll_on_whichever_thread_it_ends() {
    static FUTURE: Site = Site::new(SiteInfo::new(SiteKind::Async, "future"));
    let bins = bins(|journal, lane| {
        let other = journal.lane(Thread::new(2, ""), Ticks(0)).unwrap();
        let [mut moved, mut stayed] = [0, 10].map(|start| {
            let mut task = Task::new();
            let frame = lane.resume(&mut task, &FUTURE, Ticks(start)).unwrap();
            lane.pause(&mut task, frame, Ticks(start + 5));
            task
        });
        other.finish(&mut moved, false, Ticks(70_000));
        lane.finish(&mut stayed, false, Ticks(900_010));
    });
    assert_holds(&bins, vec![70_000, 900_000]);
}

#[test]
fn under_a_small_cap_bins_get_wide_and_then_lengths_are_counted_as_lost() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let file = folder.path().join("a.journal");
    let journal = program::journal(&file, Mode::Summary, 64 << 10);
    let (lane, mut now) = (journal.lane(Thread::new(1, ""), Ticks(0)).unwrap(), 0);
    for call in 0..4000 {
        let frame = lane.enter(&SITES[call % 4], Ticks(now)).unwrap();
        now += (4000.0 * 1e7f64.powf(random.f64())) as u64;
        lane.leave(frame, Ticks(now));
    }
    let process = Process::open_totals(&file).unwrap();
    let bins: Vec<_> = process.histograms().calls.into_values().flatten().collect();
    let [lost] = &process.losses[..] else { panic!("{:?}", process.losses) };
    assert_eq!(
        (lost.kind, lost.count + bins.iter().map(|it| it.count).sum::<u64>()),
        (Lost::Lengths, 4000)
    );
    assert!(bins.iter().any(|bin| bin.most_ns - bin.least_ns > bin.least_ns / 4));
}

#[test]
fn the_sample_of_a_deep_recursion_has_its_count_and_median() {
    let bins = bins(|_, lane| {
        let mut clock = (0..).step_by(50).map(Ticks);
        for _ in 0..50 {
            let frames = [0; 2000].map(|_| lane.enter(&SITES[0], clock.next().unwrap()).unwrap());
            frames.into_iter().rev().for_each(|frame| lane.leave(frame, clock.next().unwrap()));
        }
    });
    let each = Vec::from_iter(bins.iter().flat_map(|bin| (0..bin.count).map(|_| bin.least_ns)));
    assert_eq!(each.len(), 100_000);
    assert!((85_000..110_000).contains(&each[50_000]), "{}", each[50_000]);
}
