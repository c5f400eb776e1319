//! On random programs, every format gives the same totals.

use crate::amd_schema::AmdSchema;
use crate::database::{assert_sound, rows};
use crate::script::*;
use fastrand::Rng;
use rocinstr_core::SiteKind;
use rocinstr_core::format::{ClockMatch, Definition, ProcessInfo, Ticks};
use rocinstr_core::writer::Task;
use rocinstr_tests::{Sandbox, Trace};
use serde_json::Value;
use std::collections::BTreeMap;

/// With `plain`, no call is recursive and none is a future, so a name's slices add up to its total.
fn program(it: &mut Script, random: &mut Rng, depth: u32, plain: bool) {
    for _ in 0..random.u32(1..6) {
        it.now += random.u64(u64::from(plain)..3000);
        let name = format!("f{}", random.u32(..3) + if plain { 10 * depth } else { 0 });
        match random.u32(..if depth < 5 { 12 } else { 5 }) {
            0 | 1 => {
                it.kernel(random.usize(..2), &format!("k{}", random.u32(..3)), random.u64(1..9000))
            }
            2 => it.copy("copy device to host", random.u64(1..1 << 20), random.u64(1..9000)),
            3 => it.counter("depth", random.u32(..100).into()),
            4 => it.memory(false, random.u64(1..1 << 60), random.u64(1..1 << 20)),
            5 => it.on_thread(random.u32(200..1 << 22), |it| {
                it.call(&name, |it| program(it, random, depth + 1, plain))
            }),
            6 if !plain => {
                let (site, mut task) = (
                    it.site(
                        [SiteKind::Async, SiteKind::Kernel][depth as usize % 2],
                        &format!("async {depth}"),
                    ),
                    Task::new(),
                );
                for _ in 0..2 {
                    let frame = it.lane.resume(&mut task, site, Ticks(it.now)).unwrap();
                    program(it, random, depth + 1, plain);
                    it.lane.pause(&mut task, frame, Ticks(it.now));
                    it.now += random.u64(..3000);
                }
                it.lane.finish(&mut task, false, Ticks(it.now));
            }
            _ => it.call(&name, |it| program(it, random, depth + 1, plain)),
        }
    }
    it.now += u64::from(plain);
}

fn random_run(seed: u64, plain: bool) -> Sandbox {
    let (sandbox, mut random) = (Sandbox::default(), Rng::with_seed(seed));
    for rank in 0..=(seed % 2) as u32 {
        let info = ProcessInfo {
            rank: Some(rank),
            start_unix_ns: 1 << 50 | u64::from(rank) << 12,
            ..Default::default()
        };
        record(&sandbox.path().join("rocinstr-out/run"), info, |it| {
            (0..4).for_each(|_| program(it, &mut random, 0, plain))
        });
    }
    sandbox
}

/// `name|count|nanoseconds` of every function and kernel.
fn totals(report: &Value) -> Vec<String> {
    sorted(
        [
            columns(report, "functions", "name calls total_ns"),
            columns(report, "kernels", "name launches device_ns"),
        ]
        .concat(),
    )
}

fn summed(items: impl Iterator<Item = (String, u64)>) -> BTreeMap<String, (u64, u64)> {
    items.fold(BTreeMap::new(), |mut sums, (name, ns)| {
        let sum: &mut (u64, u64) = sums.entry(name).or_default();
        *sum = (sum.0 + 1, sum.1 + ns);
        sums
    })
}

const CUTS: [&[&str]; 3] =
    [&[], &["--from", "20000ns", "--to", "150001ns"], &["--filter", "-f11,-k1"]];

#[test]
fn in_json_csv_chrome_folded_and_rocpd() {
    let amd = AmdSchema::find();
    for seed in 0..12 {
        let (sandbox, cut) = (random_run(seed, true), CUTS[seed as usize % 3]);
        let report = report(&sandbox, cut);
        let mut expected = totals(&report);
        // A function that ended before the cut, and whose kernels ran in it.
        expected.retain(|row| !row.ends_with("|0|0"));
        let convert =
            |format| sandbox.cli_text(&[&["convert", "-o", "-", "--format", format], cut].concat());

        let csv = sandbox.cli_text(&[&["report", "--format", "csv"], cut].concat());
        let records: Vec<BTreeMap<String, String>> =
            csv::Reader::from_reader(csv.as_bytes()).deserialize().map(Result::unwrap).collect();
        for (table, rows) in report
            .as_object()
            .unwrap()
            .iter()
            .filter_map(|(key, rows)| Some((key, rows.as_array()?)))
        {
            let records: Vec<_> =
                records.iter().filter(|record| record["table"] == *table).collect();
            assert_eq!(records.len(), rows.len(), "{table}");
            for (record, row) in records.iter().zip(rows) {
                for (key, value) in
                    row.as_object().unwrap().iter().filter(|(_, value)| !value.is_string())
                {
                    let same = record[key].parse::<f64>().ok().map(|it| it as f32)
                        == value.as_f64().map(|it| it as f32);
                    assert!(same, "seed {seed}: {table}.{key}");
                }
            }
        }

        let chrome: Value = serde_json::from_str(&convert("json")).unwrap();
        let events = chrome["traceEvents"].as_array().unwrap().iter();
        let slices =
            events.filter(|it| it["ph"] == "X" && it["cat"] != "launch" && it["cat"] != "copy");
        let slices = slices.map(|it| {
            (
                it["name"].as_str().unwrap().into(),
                (it["dur"].as_f64().unwrap() * 1e3).round() as u64,
            )
        });
        let found =
            summed(slices).into_iter().map(|(name, (count, ns))| format!("{name}|{count}|{ns}"));
        assert_eq!(sorted(found.collect()), expected, "seed {seed}");

        let folded = convert("folded");
        let leaves = folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        let leaves =
            summed(leaves.map(|(stack, ns)| {
                (stack.rsplit(';').next().unwrap().into(), ns.parse().unwrap())
            }));
        let mut own = [
            ("functions", "name self_ns"),
            ("kernels", "name device_ns"),
            ("copies", "name device_ns"),
        ]
        .map(|(table, keys)| columns(&report, table, keys))
        .concat();
        own.retain(|row| !row.ends_with("|0"));
        assert_eq!(
            sorted(leaves.iter().map(|(name, (_, ns))| format!("{name}|{ns}")).collect()),
            sorted(own),
            "seed {seed}"
        );

        sandbox.cli_text(&[&["convert", "-o", "x.db"], cut].concat());
        let db = rusqlite::Connection::open(sandbox.path().join("x.db")).unwrap();
        assert_sound(&db);
        for views in [None, amd.as_ref()] {
            views.into_iter().for_each(|amd| amd.replace_views(&db));
            let top = "SELECT name, total_calls, CAST(round(total_duration * 1e3) AS INT) FROM top WHERE name NOT LIKE 'MEMORY%'";
            let each =
                "SELECT name, count(*), sum(duration) FROM (SELECT name, duration FROM regions
                UNION ALL SELECT name, duration FROM kernels) GROUP BY name";
            assert_eq!(sorted(rows(&db, top)), expected, "seed {seed}");
            assert_eq!(sorted(rows(&db, each)), expected, "seed {seed}");
            let copies =
                "SELECT count(*), sum(size), sum(duration) FROM memory_copies GROUP BY name";
            assert_eq!(rows(&db, copies), columns(&report, "copies", "count bytes device_ns"));
        }
        let misplaced = "SELECT count(*) FROM regions child LEFT JOIN regions parent ON parent.stack_id = child.parent_stack_id
            WHERE child.parent_stack_id != 0 AND (parent.start <= child.start AND child.end <= parent.end) IS NOT TRUE";
        assert_eq!(rows(&db, misplaced), ["0"]);
    }
}

#[test]
fn in_perfettos_trace_processor() {
    let sandbox = random_run(1, true);
    let report = sandbox.report();
    let launches: u64 = columns(&report, "devices", "operations")
        .iter()
        .map(|count| count.parse::<u64>().unwrap())
        .sum();
    for file in ["x.pftrace", "x.json"] {
        sandbox.cli_text(&["convert", "-o", file]);
        let mut trace = Trace::load(&sandbox.path().join(file));
        let sums = trace.rows(
            "select name, count(*), sum(dur) from slice where name glob '[fk][0-9]*' group by name",
        );
        assert_eq!(sorted(sums), totals(&report), "{file}");
        assert_eq!(trace.number("select count(*) from flow") as u64, launches, "{file}");
    }
}

#[test]
fn after_a_round_trip_through_rocpd() {
    for seed in 0..16 {
        let sandbox = random_run(seed, seed % 4 == 0);
        sandbox.cli_text(&["convert", "-o", "x.db"]);
        // The commands that a report suggests name its input.
        let before = sandbox.report().to_string().replace(" rocinstr-out/run", " x.db");
        let before: Value = serde_json::from_str(&before).unwrap();
        let after = report(&sandbox, &["x.db"]);
        for (key, value) in before.as_object().unwrap().iter().filter(|(key, _)| *key != "title") {
            let unordered = |value: &Value| {
                value.as_array().map(|rows| sorted(rows.iter().map(Value::to_string).collect()))
            };
            match unordered(value).zip(unordered(&after[key])) {
                Some((before, after)) => {
                    before.iter().zip(&after).for_each(|(before, after)| {
                        assert_eq!(before, after, "seed {seed}: {key}")
                    });
                    assert_eq!(before.len(), after.len(), "seed {seed}: {key}");
                }
                None => assert_eq!(*value, after[key], "seed {seed}: {key}"),
            }
        }
    }
}

/// The second host's wall clock is 3 s ahead, and its raw clock gains 100 parts in a million.
#[test]
fn measured_clocks_come_through_rocpd_whole_or_rank_by_rank() {
    const EPOCH: u64 = 1_800_000_000_000 * MS;
    let sandbox = Sandbox::default();
    for rank in 0..2u32 {
        let (ahead, gain) = (u64::from(rank) * 3000 * MS, u64::from(rank) * 100_000);
        let info = ProcessInfo {
            rank: Some(rank),
            boot_id: format!("boot {rank}"),
            start_raw_ns: ahead,
            start_unix_ns: EPOCH + ahead,
            ..Default::default()
        };
        record(&sandbox.path().join("job"), info, |it| {
            for (raw, job) in [(0, 0), (1000 * MS + gain, 1000 * MS)] {
                let (raw_ns, job_ns) = (ahead + raw, EPOCH + job);
                it.journal.define(&Definition::ClockMatch(ClockMatch {
                    raw_ns,
                    job_ns,
                    error_ns: 9,
                }));
            }
            it.now = 500 * MS + gain / 2;
            it.leaf("step", 500 * MS + gain / 2);
        });
    }
    std::fs::create_dir(sandbox.path().join("ranks")).unwrap();
    for (from, to) in
        [("job", "x.db"), ("job/0.journal", "ranks/0.db"), ("job/1.journal", "ranks/1.db")]
    {
        sandbox.cli_text(&["convert", from, "-o", to]);
    }
    let clocks = |path| {
        columns(
            &report(&sandbox, &[path]),
            "ranks",
            "clock_offset_ns clock_error_ns clock_drift_ppm",
        )
    };
    assert!(clocks("job")[1].starts_with("3000000000.0|9|"), "{:?}", clocks("job"));
    for path in ["job", "x.db", "ranks"] {
        let steps = "select (ts + 500) / 1000 as start, (dur + 500) / 1000 as length from slice";
        assert_eq!(sandbox.trace(&[path]).rows(steps), ["500000|500000"; 2], "{path}");
        assert_eq!(clocks(path), clocks("job"), "{path}");
    }
}
