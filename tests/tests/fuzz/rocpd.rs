//! Databases with missing rows, wrong types, cycles and hostile schemas.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use fastrand::Rng;
use rocinstr_tests::Sandbox;
use rusqlite::Connection;

use crate::harness::{capped, cli, edge, fuzz, mutate, odd_text, pick, reading};

const ENDLESS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
const HUGE: &str = "AS (hex(zeroblob(400000000)))";

fn texts(db: &Connection, sql: &str) -> Vec<String> {
    let mut statement = db.prepare(sql).unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

fn tables(db: &Connection) -> Vec<String> {
    texts(db, "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'rocpd%'")
}

/// A sound database whose tables have lost their constraints, and those tables' suffix.
fn unconstrained(file: &Path) -> (Connection, String) {
    static SOUND: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let sandbox = Sandbox::default();
        crate::journal::write(&sandbox.path().join("a.journal"), &mut Rng::with_seed(1), !0, 0);
        sandbox.cli_text(&["convert", "a.journal", "-o", "a.db"]);
        let [sound, bare] = ["a.db", "bare.db"].map(|name| sandbox.path().join(name));
        let db = Connection::open(sound).unwrap();
        db.execute("ATTACH ? AS bare", [bare.to_str()]).unwrap();
        db.execute_batch("PRAGMA bare.synchronous = OFF").unwrap();
        for table in tables(&db) {
            db.execute_batch(&format!("CREATE TABLE bare.{table} AS SELECT * FROM {table}"))
                .unwrap();
        }
        fs::read(bare).unwrap()
    });
    fs::write(file, &*SOUND).unwrap();
    let db = Connection::open(file).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF").unwrap();
    let suffix = tables(&db).iter().find_map(|it| Some(it.strip_prefix("rocpd_metadata")?.into()));
    (db, suffix.unwrap())
}

fn change(random: &mut Rng, db: &Connection) {
    let table = random.choice(tables(db)).unwrap();
    let columns = texts(db, &format!("SELECT name FROM pragma_table_info('{table}')"));
    let [column, other] = [(); 2].map(|()| format!("\"{}\"", random.choice(&columns).unwrap()));
    let value = match random.u8(..8) {
        0 => format!("'{}'", odd_text(random).replace('\'', "''")),
        1 => pick(random, &["NULL", "1e999", "-0.5", "x'ff00'", "zeroblob(20000)"]).into(),
        2 => other,
        3 => "rowid".into(),
        _ => (edge(random) as i64).to_string(),
    };
    let rows = format!("WHERE rowid % {} = 0", random.u8(1..5));
    let copy = format!("INSERT INTO {table} SELECT * FROM {table};");
    let renamed = format!("ALTER TABLE {table} RENAME TO old;");
    let sql = match random.u8(..100) {
        0 => format!("DROP TABLE {table}"),
        1 => format!("{renamed} CREATE VIEW {table} AS {ENDLESS} SELECT old.* FROM n, old"),
        2 => format!("ALTER TABLE {table} DROP {column}; ALTER TABLE {table} ADD {column} {HUGE}"),
        3..10 => copy.repeat(random.usize(1..5)),
        10..20 => format!("DELETE FROM {table} {rows}"),
        _ => format!("UPDATE {table} SET {column} = {value} {rows}"),
    };
    // An earlier change may have made this one impossible.
    let _ = db.execute_batch(&sql);
}

#[test]
fn no_database_crashes_a_command() {
    fuzz(60, |random, sandbox| {
        let file = sandbox.path().join("x.db");
        let (db, suffix) = unconstrained(&file);
        let process = format!("rocpd_info_process{suffix}");
        let ours = texts(&db, &format!("SELECT extdata FROM {process}")).remove(0);
        let mut ours = serde_json::from_str(&ours).unwrap();
        (0..random.u8(..4)).for_each(|_| mutate(random, &mut ours));
        // Without it, the file is read as one of AMD's.
        let ours = (random.u8(..3) > 0).then(|| ours.to_string());
        db.execute(&format!("UPDATE {process} SET extdata = ?"), [ours]).unwrap();
        (0..random.u8(..24)).for_each(|_| change(random, &db));
        drop(db);
        if random.u8(..10) == 0 {
            let mut bytes = fs::read(&file).unwrap();
            let length = bytes.len();
            (0..40).for_each(|_| bytes[random.usize(16..length)] = random.u8(..));
            fs::write(&file, bytes).unwrap();
        }
        reading(random, sandbox, "x.db")
    });
}

#[test]
fn a_database_that_would_never_end_is_refused_by_name() {
    let repeat = |table| format!("INSERT INTO rocpd_{table}$ SELECT * FROM rocpd_{table}$;");
    let view = format!("CREATE VIEW rocpd_string$ AS {ENDLESS} SELECT i id, 'a' string FROM n");
    let computed = format!("ALTER TABLE rocpd_string$ ADD string {HUGE}");
    for (change, message) in [
        (format!("DROP TABLE rocpd_string$; {view}"), "has no table \"rocpd_string"),
        (format!("ALTER TABLE rocpd_string$ DROP string; {computed}"), "is computed, not stored"),
        (
            format!(
                "{} UPDATE rocpd_event$ SET id = 1; UPDATE rocpd_region$ SET event_id = 1;",
                ["event", "region"].map(repeat).concat().repeat(5)
            ),
            "many share an id",
        ),
    ] {
        let sandbox = Sandbox::default();
        let (db, suffix) = unconstrained(&sandbox.path().join("x.db"));
        db.execute_batch(&change.replace('$', &suffix)).unwrap();
        let refusal = capped(&mut cli(&sandbox, "report x.db")).unwrap().unwrap_err();
        assert!(refusal.contains(message), "{refusal}");
    }
}
