//! Journals that are well formed, with true checksums, but whose numbers make no sense.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use rocinstr_core::format::*;
use rocinstr_core::writer::{BYTES, Estimate, FLOPS, Journal, Options, Task, Thread};
use rocinstr_core::{SiteKind, Value};
use rocinstr_tests::{Sandbox, VERSION_3_JOURNAL, in_child};

use crate::harness::{capped, cli, edge, fuzz, odd_float, pick, reading};
use crate::values::Values;

fn odd_symbol(random: &mut Rng) -> String {
    let pieces =
        ["1a", "I", "E", "N", "S_", "S0_", "T_", "P", "F", "X", "cv", "Dp", "Z", "L", "J", "9"];
    let mut part = || pick(random, &pieces).repeat(pick(random, &[1, 1, 1, 2, 40]));
    let parts = [(); 8].map(|()| part()).concat();
    format!("_Z1f{}", parts.repeat(pick(random, &[1, 3, 50])))
}

fn any_mode(random: &mut Rng) -> Mode {
    pick(random, &[Mode::Timeline, Mode::Ring, Mode::Summary, Mode::Light, Mode::Off])
}

fn process(v: &mut Values, rank: u32) -> ProcessInfo {
    let fork = Fork { pid: v.small(10), tid: v.small(10), raw_ns: v.number(5) };
    ProcessInfo {
        program: v.text("app"),
        host: v.text("node"),
        boot_id: v.text("boot"),
        pid: v.small(10 + rank),
        rank: Some(v.small(rank)),
        job: Some(Job { name: "job".into(), ranks: Some(v.small(2)) }),
        fork: (rank > 0).then_some(fork),
        mode: v.or(Mode::Timeline, any_mode),
        start: Ticks(v.number(0)),
        start_raw_ns: v.number(0),
        start_unix_ns: v.number(1 << 60),
        ..ProcessInfo::default()
    }
}

/// A program that does a little of everything, with one value in `one_in` wild.
pub fn write(file: &Path, random: &mut Rng, one_in: u32, rank: u32) {
    let mut v = Values { random: &mut random.fork(), one_in };
    // A journal's file is never closed or unmapped.
    in_child(|| {
        let (file, process) = (File::create_new(file).unwrap(), process(&mut v, rank));
        play(Journal::create(file, process, Options::default()).unwrap(), &mut v);
    });
}

fn play(journal: &'static Journal, v: &mut Values) {
    let define = |definition| journal.define(&definition).unwrap_or_default();
    let mut peak = || Some(v.or(1e12, odd_float));
    let peaks = card::Peaks { bytes_per_second: peak(), flops_per_second: [peak(); _] };
    let (index, name, properties) = (v.small(0), v.text("GPU"), peaks.properties().collect());
    let gpu = Device { index, name, properties, ..Device::default() };
    let device = define(Definition::Device(gpu));
    let queue = Queue { device: v.id(device), number: v.number(1), name: v.text("stream") };
    let queue = define(Definition::Queue(queue));
    let (base, size, delta) = (v.number(0), v.number(64), v.number(0) as i64);
    let object = CodeObject { device: Some(v.id(device)), uri: v.text("file"), base, size, delta };
    let object = define(Definition::CodeObject(object));
    let operations = [OperationKind::Kernel, OperationKind::Copy].map(|kind| {
        let (name, code_object) = (v.or("_Z3addPfi".into(), odd_symbol), Some(v.id(object)));
        define(Definition::Operation(Operation { kind, name, code_object, properties: vec![] }))
    });
    let axis = |size| Dimension { name: "die".into(), size: v.number(size) as usize };
    let dimensions = [2, 1, 1].map(axis).into();
    let counter = Counter { name: v.text("waves"), dimensions, ..Counter::default() };
    let counter = define(Definition::HardwareCounter(counter));
    let (name, value) = (v.text("cpu_time"), v.or(9.0, odd_float));
    define(Definition::Usage(Usage { name, unit: "ns".into(), value }));
    for at in [0, 1000] {
        let [raw_ns, job_ns, error_ns] = [at, at + (1 << 60), 5].map(|it| v.number(it));
        define(Definition::ClockMatch(ClockMatch { raw_ns, job_ns, error_ns }));
    }
    journal.lose("things", v.number(0));
    let error = v.text("illegal address").into();
    let fault = define(Definition::Fault { device: Some(v.id(device)), error });
    if v.random.u8(..4) == 0 {
        let until = Some((Ticks(v.number(5000)), any_mode(v.random)));
        let (at, mode) = (Ticks(v.number(3000)), any_mode(v.random));
        define(Definition::ModeSwitch(ModeSwitch { at, mode, until }));
    }

    use SiteKind::{Async, Kernel, Mark, Span, Wait};
    let kinds = [(Span, "a", ""), (Span, "b", "mpi"), (Kernel, "k", ""), (Wait, "w", "")];
    let spans = kinds.map(|(kind, name, category)| v.site(kind, name, category));
    let [future, level, mark] =
        [Async, SiteKind::Counter, Mark].map(|kind| v.site(kind, "value", ""));
    let sensors = card::Sensor::ALL.map(|(sensor, ..)| {
        v.site(SiteKind::Counter, &sensor.counter_name("GPU 0"), card::SENSOR_CATEGORY)
    });
    let stand_ins = [SiteKind::Inferred, SiteKind::Thread].map(|kind| v.site(kind, "(t)", ""));
    let lane = |tid| (journal.lane(Thread::new(v.small(tid), "t"), Ticks(0)).unwrap(), vec![]);
    let (mut lanes, mut task, mut clock) = ([1, 2].map(lane), Task::new(), 0);
    let mut graph = lanes[0].0.launch(Ticks(0)).into();
    for step in 0..200 {
        clock += v.random.u64(..100);
        let now = Ticks(if v.random.u8(..20) == 0 { v.number(clock) } else { clock });
        let origin = lanes[0].0.origin();
        let (lane, open) = &mut lanes[v.random.usize(..2)];
        let mut launch = lane.launch(now);
        match v.random.u8(..12) {
            0 => graph = lane.capture(launch),
            1 | 2 => {
                let node = lane.join(launch, &graph);
                lane.count_stated(&node, now);
                launch = node.launch();
            }
            3 => lane.reassign(&mut launch, origin, pick(v.random, &stand_ins)),
            _ => {}
        }
        let launch = Some(launch);
        match v.random.u8(..19) {
            0..4 => open.extend(lane.enter(pick(v.random, &spans), now)),
            4..8 => open.pop().into_iter().for_each(|frame| lane.leave(frame, now)),
            8 => open.extend(lane.enter_origin(origin, now)),
            9 => {
                let values = [Value::Uint(v.number(1)), Value::Float(v.or(0.5, odd_float))];
                lane.fields(v.small(0) as usize, &values);
                lane.mark(mark, &values, now);
            }
            10 => lane.measure(None, pick(v.random, &[&BYTES, &FLOPS]), v.or(64.0, odd_float)),
            11 => lane.counter(level, v.or(2.0, odd_float), now),
            12 => {
                lane.resume(&mut task, future, now).inspect(|it| lane.pause(&mut task, *it, now));
                if v.random.bool() {
                    lane.finish(&mut std::mem::replace(&mut task, Task::new()), false, now);
                }
            }
            13 => {
                let (freed, device) = (v.random.bool(), Some(v.id(device)));
                let (at, address, bytes) =
                    (Ticks(v.number(clock)), v.number(step % 3), v.number(9));
                lane.memory(&Memory { freed, at, launch, device, address, bytes }, now);
            }
            14 => lane.counter(pick(v.random, &sensors), v.or(300.0, odd_float), now),
            15 => {
                let Some(flight) = lane.take_off(launch, v.id(operations[0]), v.id(queue)) else {
                    continue;
                };
                match v.random.u8(..6) {
                    0 => flight.seen_running(Ticks(v.number(clock)), Ticks(v.number(clock + 9))),
                    1 => flight.seen_faulting(v.id(fault)),
                    2 => {}
                    _ => flight.land(),
                }
            }
            16 if v.random.u8(..20) == 0 => {
                let length = v.random.bool().then(|| Duration::from_nanos(v.number(900)));
                journal.switch(any_mode(v.random), length, now);
                lane.follow(now);
            }
            kind => {
                let work = Work {
                    operation: v.id(operations[usize::from(kind % 2)]),
                    queue: v.id(queue),
                    start: Ticks(v.number(clock)),
                    end: Ticks(v.number(clock + 70)),
                    launch,
                    correlation: v.number(step),
                    bytes: v.number(4096),
                    grid: [4, 1, 1].map(|side| v.small(side)),
                    block: [64, 1, 1].map(|side| v.small(side)),
                    counted: step % 3 == 0,
                    ..Work::default()
                };
                if step % 3 == 1 {
                    let [length, share, doubt] = [70, 75, 5].map(|it| v.number(it));
                    let (is_timed, variance) = (v.random.bool(), v.or(9.0, odd_float));
                    lane.estimated_work(
                        &work,
                        &Estimate { length, share, is_timed, variance, doubt },
                    );
                    continue;
                }
                lane.device_work(&work, now);
                if work.counted {
                    let values = vec![v.or(3.0, odd_float); v.small(2) as usize % 4];
                    let launches = vec![v.number(step)];
                    define(Definition::Counted(Box::new(CountedRecord {
                        work: work.with(work.start, work.end, launch.map(|it| it.record())),
                        number: v.number(step),
                        pass: v.small(0),
                        passes: v.small(1),
                        readings: vec![ReadingRecord { counter: v.id(counter), values, launches }],
                    })));
                }
            }
        }
    }
    if v.or(true, |_| false) {
        journal.mark_exit(Ticks(v.number(clock)));
    }
}

fn change_word(word: &mut [u8; 8], random: &mut Rng) {
    let old = u64::from_le_bytes(*word);
    let new = match random.u8(..5) {
        0 => old >> 32 << 32 | edge(random) & 0xffff_ffff,
        1 => old & 0xffff_ffff | edge(random) << 32,
        2 => odd_float(random).to_bits(),
        _ => edge(random),
    };
    *word = new.to_le_bytes();
}

/// Changes words of the header, its directory and the first table, as docs/journal.md has them.
fn change_words(file: &Path, random: &mut Rng) {
    let mut bytes = fs::read(file).unwrap();
    let words = bytes.as_chunks_mut::<8>().0;
    let cells = u64::from_le_bytes(words[6]).min(256) as usize;
    for _ in 0..random.usize(..8) {
        let at = match random.u8(..8) {
            0 => random.usize(2..16),
            1 => random.usize(16..18),
            _ => 512 + random.usize(16..8 * cells),
        };
        change_word(&mut words[at], random);
    }
    fs::write(file, bytes).unwrap();
}

#[test]
fn no_journal_crashes_a_command() {
    fuzz(100, |random, sandbox| {
        let one_in = pick(random, &[3, 20, 200]);
        for rank in 0..random.u32(1..3) {
            let file = sandbox.path().join(format!("{rank}.journal"));
            write(&file, random, one_in, rank);
            if random.bool() {
                change_words(&file, random);
            }
            if random.bool() {
                crate::samples::write(&file, &mut Values { random, one_in: 10 * one_in });
            }
        }
        reading(random, sandbox, ".")
    });
}

#[test]
fn with_no_wild_value_the_made_up_runs_reach_the_reports_tables() {
    let report = |seed| {
        let (sandbox, random) = (Sandbox::default(), &mut Rng::with_seed(seed));
        let file = sandbox.path().join("a.journal");
        write(&file, random, u32::MAX, 0);
        crate::samples::write(&file, &mut Values { random, one_in: u32::MAX });
        serde_json::from_str(&sandbox.cli_text(&["report", ".", "--format=json"])).unwrap()
    };
    let reports: Vec<serde_json::Value> = (0..10).map(report).collect();
    for table in ["samples", "in_flight", "stretches"] {
        assert!(reports.iter().any(|report| !report[table][0].is_null()), "{table}");
    }
    assert!(reports.iter().any(|report| report["estimated_launches"] != 0));
}

/// Only a real run has the steps, estimates and pauses that most findings start from.
#[test]
fn no_changed_recording_crashes_a_command() {
    fuzz(30, |random, sandbox| {
        let name = pick(random, &["capped", "graph-nodes", "network", "train-1"]);
        let recording = format!("{}/recordings/{name}.journal", env!("CARGO_MANIFEST_DIR"));
        let mut bytes = fs::read(pick(random, &[&recording, VERSION_3_JOURNAL])).unwrap();
        let words = bytes.as_chunks_mut::<8>().0.iter_mut().skip(2);
        // The rest are blocks, whose checksums would give a change away.
        let mut used = Vec::from_iter(words.take(8192).filter(|word| **word != [0; 8]));
        for _ in 0..pick(random, &[1, 3, 20]) {
            let at = random.usize(..used.len());
            change_word(used[at], random);
        }
        fs::write(sandbox.path().join("a.journal"), bytes).unwrap();
        reading(random, sandbox, ".")
    });
}

/// A journal that `fill` has written to, as `a.journal`.
fn crafted(fill: impl FnOnce(&'static Journal)) -> Sandbox {
    let sandbox = Sandbox::default();
    let file = File::create_new(sandbox.path().join("a.journal")).unwrap();
    fill(Journal::create(file, ProcessInfo::default(), Options::default()).unwrap());
    sandbox
}

#[track_caller]
fn answer(sandbox: &Sandbox, arguments: &str) -> String {
    capped(&mut cli(sandbox, arguments)).unwrap().unwrap()
}

/// One launch of a kernel, as the last pass there can be.
fn launching(symbol: &str) -> Sandbox {
    crafted(|journal| {
        let kernel = Operation { name: symbol.into(), ..Operation::default() };
        let operation = journal.define(&Definition::Operation(kernel)).unwrap();
        let work = Work { operation, end: Ticks(9), counted: true, ..Work::default() };
        journal.lane(Thread::new(1, ""), Ticks(0)).unwrap().device_work(&work, Ticks(9));
        let (work, readings) = (work.with(work.start, work.end, None), Vec::new());
        let counted = CountedRecord { work, number: 0, pass: u32::MAX, passes: 1, readings };
        journal.define(&Definition::Counted(Box::new(counted)));
    })
}

#[test]
fn the_largest_counts_are_shown_as_they_are() {
    assert!(answer(&launching("k"), "convert . -o - --format json").contains("4294967296 of 1"));
    let diff = answer(&crafted(|journal| journal.lose("things", 1 << 63)), "diff . .");
    assert!(diff.contains("9223372036854775808 before"), "{diff}");
}

#[test]
fn a_symbol_that_doubles_at_each_level_stays_mangled() {
    // f(x, p<x, x>, p<p<x, x>, p<x, x>>, …)
    let level = |digit| format!("S0_IS{digit}_S{digit}_E");
    let levels: String = ('1'..='9').chain('A'..='Z').map(level).collect();
    let symbol = format!("_Z1f1x1pIS_S_E{levels}");
    assert!(answer(&launching(&symbol), "report . --format json").contains(&symbol));
}

#[test]
fn a_damaged_estimate_never_reads_as_exact() {
    let bound = |variance: f64, cells: u8| {
        let sandbox = crafted(|journal| {
            let estimate = Estimate { length: 70, share: 70, variance, ..Estimate::default() };
            let lane = journal.lane(Thread::new(1, ""), Ticks(0)).unwrap();
            lane.estimated_work(&Work::default(), &estimate);
        });
        let file = sandbox.path().join("a.journal");
        let mut bytes = fs::read(&file).unwrap();
        let total = bytes.chunks_mut(64).find(|cell| cell.starts_with(&[4, 2, 0, 0]));
        total.unwrap()[1] = cells;
        fs::write(file, bytes).unwrap();
        answer(&sandbox, "metrics .");
        answer(&sandbox, "diff . .");
        let report: serde_json::Value =
            serde_json::from_str(&answer(&sandbox, "report . --format json")).unwrap();
        report["device_error_ns"].as_u64().unwrap()
    };
    assert_eq!([bound(9.0, 2), bound(9.0, 1), bound(f64::NAN, 2), bound(-1.0, 2)], [6, 70, 70, 70]);
    assert!([f64::MAX, f64::INFINITY].into_iter().all(|it| bound(it, 2) > 1 << 62));
}

#[test]
fn lanes_that_all_claim_the_whole_file_are_not_each_given_a_copy() {
    let sandbox = crafted(|journal| {
        (0..2000).for_each(|tid| _ = journal.lane(Thread::new(tid, ""), Ticks(0)));
    });
    let file = sandbox.path().join("a.journal");
    let mut bytes = fs::read(&file).unwrap();
    let cells = bytes.as_chunks_mut::<8>().0.as_chunks_mut::<8>().0;
    for lane in cells.iter_mut().filter(|cell| cell[0] == [6, 6, 0, 0, 0, 0, 0, 0]) {
        (lane[2], lane[3]) = (u64::MAX.to_le_bytes(), [0; 8]);
    }
    fs::write(file, bytes).unwrap();
    assert!(answer(&sandbox, "report .").contains("damaged"));
}
