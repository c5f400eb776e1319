//! The ledger of launches, and the callers of graphs' nodes.

use rocinstr_core::format::{Definition, Id, Lost, Mode, Operation, Ticks, Work};
use rocinstr_core::reader::{Cut, Nanos, Owner, Process, Run};
use rocinstr_core::writer::{BYTES, Captured, Journal, Lane, Launch, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind};

use crate::program::{SITES, journal};

static KERNEL: Site = Site::new(SiteInfo::new(SiteKind::Kernel, "k"));
const NOW: Ticks = Ticks(10);

fn record(program: impl FnOnce(&'static Journal, &mut Lane, Id)) -> (Process, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.journal");
    let journal = journal(&file, Mode::Timeline, u64::MAX);
    let operation = journal.define(&Definition::Operation(Operation::default())).unwrap();
    program(journal, journal.lane(Thread::new(1, "main"), Ticks(1)).unwrap(), operation);
    (Run::open(&file).unwrap().processes().next().unwrap().unwrap(), folder)
}

fn inside<T>(lane: &mut Lane, sites: &[&'static Site], call: impl FnOnce(&mut Lane) -> T) -> T {
    let frames: Vec<_> = sites.iter().map(|site| lane.enter(site, NOW).unwrap()).collect();
    let result = call(lane);
    frames.into_iter().rev().for_each(|frame| lane.leave(frame, NOW));
    result
}

fn run(lane: &mut Lane, operation: Id, node: &Captured, launcher: Launch) {
    let joined = lane.join(launcher, node);
    lane.count_stated(&joined, NOW);
    let (start, end, launch) = (NOW, Ticks(NOW.0 + 5), Some(joined.launch()));
    lane.device_work(&Work { operation, start, end, launch, ..Work::default() }, NOW);
}

fn stack(process: &Process, owner: Owner) -> String {
    let Owner::Path(path) = owner else { return String::new() };
    let names: Vec<_> = process.callers(path).map(|it| &*process.site(it.site).name).collect();
    names.into_iter().rev().collect()
}

#[test]
fn a_node_is_under_its_launcher_and_its_amounts_count_once_a_launch() {
    let [a, b, c, _] = &SITES;
    let (process, _folder) = record(|_, lane, operation| {
        let nodes = inside(lane, &[a, b, &KERNEL], |lane| {
            lane.measure(None, &BYTES, 100.0);
            [(); 2].map(|()| lane.capture(lane.launch(NOW)))
        });
        for stack in [&[a, c][..], &[a, c], &[a], &[]] {
            let launcher = inside(lane, stack, |lane| lane.launch(NOW));
            nodes.iter().for_each(|node| run(lane, operation, node, launcher));
        }
    });
    let check = |process: &Process| {
        let work = process.work_totals.iter().map(|it| (stack(process, it.owner), it.count));
        let expected = [("acbk", 4), ("abk", 2), ("abk", 2)].map(|(it, n)| (it.to_owned(), n));
        assert_eq!(work.collect::<Vec<_>>(), expected);
        let is_in_graph = |owner| matches!(owner, Owner::Path(it) if process.path(it).in_graph);
        let bytes = process.value_totals.iter().map(|it| (is_in_graph(it.owner), it.sum));
        let expected = [(false, 100.0), (true, 200.0), (true, 100.0), (true, 100.0)];
        assert_eq!(bytes.collect::<Vec<_>>(), expected);
        assert_eq!(process.losses, []);
    };
    check(&process);
    let cut = Cut { from: Some(Nanos(0)), ..Cut::default() };
    check(&process.cut(&cut, |_| ()).unwrap());
}

#[test]
fn many_graphs_of_one_function_take_no_more_room_than_one() {
    let [a, b, ..] = &SITES;
    let cells = |graphs| {
        let (process, _folder) = record(|_, lane, operation| {
            for bytes in 0..graphs {
                let node = inside(lane, &[a, &KERNEL], |lane| {
                    lane.measure(None, &BYTES, f64::from(bytes + 1));
                    lane.capture(lane.launch(NOW))
                });
                let launcher = inside(lane, &[b], |lane| lane.launch(NOW));
                run(lane, operation, &node, launcher);
            }
        });
        (process.paths.len(), process.work_totals.len(), process.value_totals.len())
    };
    assert_eq!(cells(1000), cells(1));
}

/// Five launches, of which two land. The third is seen running for `ticks`.
fn launch_five(lane: &mut Lane, operation: Id, ticks: u64) {
    let launch = inside(lane, &[&SITES[0]], |lane| lane.launch(NOW));
    let flights = [(); 5].map(|()| lane.take_off(Some(launch), operation, Id(7)).unwrap());
    flights[0].seen_running(Ticks(1), NOW);
    flights[..2].iter().for_each(|flight| flight.land());
    flights[2].seen_running(NOW, NOW);
    flights[2].seen_running(Ticks(NOW.0 + 1), Ticks(NOW.0 + ticks));
}

#[test]
fn what_has_not_landed_is_in_flight() {
    let (process, _folder) = record(|_, lane, operation| launch_five(lane, operation, 30));
    let [left] = &process.in_flight[..] else { panic!("{:?}", process.in_flight) };
    assert_eq!((left.count, left.queue, left.running_ns()), (3, Id(7), Some(30)));
    assert_eq!(stack(&process, left.owner), "a");
}

#[test]
fn a_good_exit_drops_what_it_did_not_wait_for_unless_that_hung() {
    for (ticks, dropped, in_flight) in [(30, 3, 0), (2_000_000_000, 0, 3)] {
        let (process, _folder) = record(|journal, lane, operation| {
            launch_five(lane, operation, ticks);
            journal.mark_exit(Ticks(NOW.0 + ticks));
        });
        let losses = process.losses.iter().filter(|loss| loss.kind == Lost::WorkUnfinished);
        assert_eq!(losses.map(|loss| loss.count).sum::<u64>(), dropped);
        assert_eq!(process.in_flight.iter().map(|it| it.count).sum::<u64>(), in_flight);
    }
}

#[test]
fn an_inferred_launch_is_not_selected_by_its_callers_annotation() {
    static INFERRED: Site = Site::new(SiteInfo::new(SiteKind::Inferred, "(inferred)"));
    record(|_, lane, _| {
        let mut launch = lane.launch(NOW);
        let (waiter, own) = inside(lane, &[&KERNEL], |lane| (lane.origin(), lane.launch(NOW)));
        lane.reassign(&mut launch, waiter, &INFERRED);
        assert_eq!(Vec::from_iter(launch.stack().map(Site::name)), ["(inferred)", "k"]);
        assert!(own.kernel_site().is_some() && launch.kernel_site().is_none());
    });
}
