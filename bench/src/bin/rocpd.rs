//! The rocpd writer beside a plain prepared-statement loop on the same tables. Each event is a
//! region, which is two rows, and each time includes the sync to disk.

use rocinstr_backends::rocpd::{Event, Node, Process, Region, Thread, Writer};
use rocinstr_bench::{interleaved, median, rank, rank_by_limit};
use rusqlite::Connection;
use std::path::Path;
use std::time::Instant;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const EVENTS: u32 = 1_000_000;
const NAMES: [&str; 4] = ["decode", "attend", "sample", "emit"];

fn writer(mut db: Writer, events: u32) -> Result {
    let node = db.register_node(&Node::default())?;
    let process = db.register_process(&Process { node, ..Default::default() })?;
    let thread = db.register_thread(&Thread { process, ..Default::default() })?;
    let names = NAMES.map(|name| db.register_string(name).expect("a string is registered"));
    for index in 0..u64::from(events) {
        let (name, start) = (names[index as usize % 4], 1_000_000_000_000 + 100 * index);
        let event = Event {
            category: Some(name),
            stack_id: index,
            parent_stack_id: index / 4,
            ..Default::default()
        };
        db.insert_region(&Region { thread, name, start, end: start + 50, event })?;
    }
    Ok(db.finish()?)
}

fn plain_loop(path: &Path, foreign_keys: bool) -> Result {
    writer(Writer::create(path)?, 0)?;
    let db = Connection::open(path)?;
    db.pragma_update(None, "foreign_keys", foreign_keys)?;
    let suffix: String =
        db.query_row("SELECT value FROM rocpd_metadata WHERE tag = 'uuid'", [], |row| row.get(0))?;
    let mut event = db.prepare(&format!(
        "INSERT INTO rocpd_event{suffix} (category_id, stack_id, parent_stack_id, correlation_id) VALUES (?, ?, ?, 0)"))?;
    let mut region = db.prepare(&format!(
        "INSERT INTO rocpd_region{suffix} (nid, pid, tid, start, end, name_id, event_id) VALUES (1, 1, 1, ?, ?, ?, ?)"))?;
    db.execute_batch("BEGIN")?;
    for index in 0..i64::from(EVENTS) {
        let (name, start) = (2 + index % 4, 1_000_000_000_000 + 100 * index);
        event.execute((name, index, index / 4))?;
        region.execute((start, start + 50, name, index + 1))?;
    }
    Ok(db.execute_batch("COMMIT")?)
}

fn main() {
    type Contender = (&'static str, fn(&Path) -> Result);
    let contenders: [Contender; 4] = [
        ("`Writer::create`", |path| writer(Writer::create(path)?, EVENTS)),
        ("`Writer::in_memory`", |path| writer(Writer::in_memory(path)?, EVENTS)),
        ("plain loop, as AMD's schema sets it up", |path| plain_loop(path, true)),
        ("plain loop, foreign keys off", |path| plain_loop(path, false)),
    ];
    let rounds = interleaved(&contenders, 3, |(_, write)| {
        let folder = tempfile::tempdir().unwrap();
        let (path, start) = (folder.path().join("x.db"), Instant::now());
        write(&path).unwrap();
        let seconds = start.elapsed().as_secs_f64();
        let count = Connection::open(path).unwrap().query_row(
            "SELECT count(*) FROM rocpd_region",
            [],
            |row| row.get(0),
        );
        assert_eq!(count, Ok(EVENTS));
        f64::from(EVENTS) / 1e6 / seconds
    });
    let rates: Vec<_> = rounds.into_iter().map(median).collect();
    rank("the rocpd writer", rates[2] / rates[0], "a plain loop", Some(0.5));
    rank_by_limit("the rocpd writer", 1.0 / rates[0], 1.0, "µs an event");
    println!("| writer | million events a second | against the plain loop |\n|---|--:|--:|");
    for ((name, _), rate) in contenders.iter().zip(&rates) {
        println!("| {name} | {rate:.2} | {:.2} |", rate / rates[2]);
    }
}
