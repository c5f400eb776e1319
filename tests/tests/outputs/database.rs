//! Asks a SQLite database questions.

use rusqlite::Connection;
use rusqlite::types::Value;

/// The rows of a query, each as its values joined by `|`.
pub fn rows(db: &Connection, sql: &str) -> Vec<String> {
    let mut statement = db.prepare(sql).unwrap_or_else(|error| panic!("{sql}: {error}"));
    let width = statement.column_count();
    let show = |value| match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(value) => value.to_string(),
        Value::Real(value) => format!("{value:.4}"),
        Value::Text(value) => value,
        Value::Blob(value) => format!("{value:?}"),
    };
    let row = |row: &rusqlite::Row| {
        Ok((0..width).map(|index| show(row.get_unwrap(index))).collect::<Vec<_>>().join("|"))
    };
    statement.query_map([], row).unwrap().map(Result::unwrap).collect()
}

pub fn names(db: &Connection, kind: &str) -> Vec<String> {
    let filter = format!("type = '{kind}' AND name NOT LIKE 'sqlite%'");
    rows(db, &format!("SELECT name FROM sqlite_master WHERE {filter} ORDER BY name"))
}

pub fn assert_sound(db: &Connection) {
    assert_eq!(rows(db, "PRAGMA integrity_check"), ["ok"]);
    assert_eq!(rows(db, "PRAGMA foreign_key_check"), [""; 0]);
}
