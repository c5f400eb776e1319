//! The public rocpd writer.

use crate::database::{assert_sound, names, rows};
use rocinstr_backends::rocpd::*;
use rusqlite::Connection;
use serde_json::json;
use std::path::Path;
use tempfile::TempDir;

const AWKWARD: &str = "'); DROP TABLE x; -- \"\n\0\u{1b}[31m";

fn a_thread(db: &mut Writer) -> Result<(ProcessId, ThreadId), Error> {
    let node =
        db.register_node(&Node { machine_id: "m", hostname: Some("h"), ..Default::default() })?;
    let process =
        Process { node, pid: 70, parent_pid: Some(1), start: Some(5), ..Default::default() };
    let process = db.register_process(&process)?;
    let thread = Thread { process, tid: 71, name: Some("main"), ..Default::default() };
    Ok((process, db.register_thread(&thread)?))
}

fn fill(db: &mut Writer) -> Result<(), Error> {
    let (process, thread) = a_thread(db)?;
    let cpu = Agent { process, processor: Processor::Cpu, name: Some("cpu"), ..Default::default() };
    let gpu =
        Agent { process, absolute_index: 4, logical_index: 3, type_index: 2, ..Default::default() };
    let (cpu, agent) = (db.register_agent(&cpu)?, db.register_agent(&gpu)?);
    let queue = db.register_queue(&Queue { process, name: Some("q"), extdata: None })?;
    let stream = db.register_stream(&Stream { process, name: Some("s"), extdata: None })?;
    let counter = Counter { process, agent: Some(agent), name: "SQ_WAVES", ..Default::default() };
    let counter = db.register_counter(&counter)?;
    let extdata =
        json!({"size": 9, "memory_base": 8, "kernel_id": 7, "kernel_address": {"handle": 6}});
    let code_object = db.register_code_object(&CodeObject {
        process,
        agent: Some(agent),
        uri: Some("file:///k"),
        storage: Some(Storage::File),
        load_base: Some(u64::MAX),
        extdata: Some(&extdata),
        ..Default::default()
    })?;
    let kernel = db.register_kernel_symbol(&KernelSymbol {
        code_object,
        name: "_Z3addv",
        display_name: Some("add()"),
        sgpr_count: Some(11),
        arch_vgpr_count: Some(12),
        accum_vgpr_count: Some(13),
        group_segment_size: Some(14),
        private_segment_size: Some(15),
        extdata: Some(&extdata),
        ..Default::default()
    })?;
    let name = db.register_string(AWKWARD)?;
    let track = db.register_track(&Track { process, thread: Some(thread), name, extdata: None })?;

    let arguments = &[Argument { name: "rows", type_name: "u64", value: AWKWARD }];
    let event = Event {
        category: Some(db.register_string("io")?),
        stack_id: 21,
        parent_stack_id: 22,
        correlation_id: 23,
        arguments,
        line_info: Some(&extdata),
        ..Default::default()
    };
    db.insert_region(&Region { thread, name, start: 10, end: 1010, event })?;
    db.insert_sample(&Sample { track, time: 15, event })?;
    for (start, end, region) in [(100, 400, None), (500, 601, Some(name))] {
        let dispatch = db.insert_kernel_dispatch(&KernelDispatch {
            thread,
            agent,
            kernel,
            queue,
            stream,
            start,
            end,
            workgroup: [2, 3, 4],
            grid: [20, 30, 40],
            private_segment_size: Some(16),
            group_segment_size: Some(17),
            region,
            event,
        })?;
        db.insert_counter_value(dispatch, counter, 1.5)?;
        db.insert_counter_value(dispatch, counter, 2.0)?;
    }
    for (start, source, destination) in [(20, cpu, agent), (700, agent, cpu)] {
        db.insert_memory_copy(&MemoryCopy {
            thread,
            name,
            start,
            end: start + 50,
            source,
            destination,
            source_address: Some(31),
            destination_address: Some(32),
            size: 4096,
            queue: Some(queue),
            stream: Some(stream),
            region: Some(name),
            event,
        })?;
    }
    for level in [MemoryLevel::Real, MemoryLevel::Scratch] {
        db.insert_memory_allocation(&MemoryAllocation {
            thread,
            agent: Some(agent),
            level,
            start: 11,
            end: 13,
            address: Some(32),
            size: 4096,
            queue: Some(queue),
            stream: Some(stream),
            event,
            ..Default::default()
        })?;
    }
    Ok(())
}

/// A database with rows in every table.
pub fn one_of_everything() -> (TempDir, Connection) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("x.db");
    let mut writer = Writer::create(&path).unwrap();
    fill(&mut writer).unwrap();
    writer.finish().unwrap();
    (folder, Connection::open(path).unwrap())
}

fn query(path: &Path, sql: &str) -> Vec<String> {
    rows(&Connection::open(path).unwrap(), sql)
}

#[test]
fn every_table_and_view_has_rows() {
    let (_folder, db) = one_of_everything();
    assert_sound(&db);
    assert_eq!(names(&db, "table").len(), 20);
    for view in names(&db, "view").iter().filter(|view| *view != "stream_args") {
        assert!(!rows(&db, &format!("SELECT * FROM {view}")).is_empty(), "{view}");
    }
    assert_eq!(rows(&db, "SELECT * FROM top_kernels"), ["add()|2|0.4010|0.2000|100.0000"]);
    assert_eq!(
        rows(&db, "SELECT dispatch_id, value FROM counters_collection"),
        ["1|3.5000", "2|3.5000"]
    );
    assert_eq!(
        rows(&db, "SELECT name, pid, tid, duration FROM regions"),
        [format!("{AWKWARD}|70|71|1000")]
    );
    assert_eq!(rows(&db, "SELECT value FROM region_args"), [AWKWARD]);
}

#[test]
fn rows_keep_their_order_and_values_across_batches() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("x.db");
    let mut db = Writer::create(&path).unwrap();
    let (_, thread) = a_thread(&mut db).unwrap();
    // The name is constant in some batches and changes in the last row of another.
    for index in 0..10_001 {
        let name = db.register_string(if index < 8191 { "a" } else { "b" }).unwrap();
        let event = Event { stack_id: index, ..Default::default() };
        db.insert_region(&Region { thread, name, start: index, end: 2 * index, event }).unwrap();
    }
    db.finish().unwrap();
    let sql = "SELECT name, count(*) FROM regions WHERE stack_id = duration GROUP BY name";
    assert_eq!(query(&path, sql), ["a|8191", "b|1810"]);
}

#[test]
fn a_refused_event_is_a_typed_error_and_leaves_no_row() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("x.db");
    let (mut db, mut other) =
        (Writer::create(&path).unwrap(), Writer::in_memory("unused").unwrap());
    let (_, thread) = a_thread(&mut db).unwrap();
    let (_, foreign) = a_thread(&mut other).unwrap();
    let good = Region { thread, name: db.register_string("a").unwrap(), ..Default::default() };

    let mut refusal = |region| db.insert_region(&region).unwrap_err();
    let unregistered = |error| match error {
        Error::Unregistered(kind) => kind,
        other => panic!("{other}"),
    };
    assert_eq!(unregistered(refusal(Region { thread: foreign, ..good })), EntityKind::Thread);
    assert_eq!(
        unregistered(refusal(Region { name: StringId::default(), ..good })),
        EntityKind::String
    );
    assert!(matches!(refusal(Region { start: 2, end: 1, ..good }), Error::TimeRange { .. }));
    assert!(matches!(refusal(Region { end: u64::MAX, ..good }), Error::TimeRange { .. }));
    db.insert_region(&good).unwrap();
    db.finish().unwrap();
    assert_eq!(
        query(&path, "SELECT id FROM rocpd_event UNION ALL SELECT id FROM regions"),
        ["1", "1"]
    );
}

#[test]
fn the_destination_changes_only_at_a_flush() {
    for start in [|path: &Path| Writer::create(path), |path: &Path| Writer::in_memory(path)] {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("x.db");
        std::fs::write(&path, "earlier").unwrap();
        let mut db = start(&path).unwrap();
        fill(&mut db).unwrap();
        // What a kill at this instant would leave.
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
        assert_eq!(std::fs::read(&path).unwrap(), b"earlier");

        db.flush().unwrap();
        assert_eq!(query(&path, "SELECT count(*) FROM kernels"), ["2"]);
        fill(&mut db).unwrap();
        db.flush().unwrap();
        fill(&mut db).unwrap();
        drop(db);
        assert_eq!(query(&path, "SELECT count(*) FROM kernels"), ["4"]);
        assert_sound(&Connection::open(&path).unwrap());
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    }
}
