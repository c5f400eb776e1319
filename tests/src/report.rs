//! Finding things in a report's JSON.

use serde_json::Value;

/// The row of a table that has this name.
#[track_caller]
pub fn row<'a>(table: &'a Value, name: &str) -> &'a Value {
    let found = table.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {table}"))
}

/// The text of the finding of this kind.
pub fn finding<'a>(report: &'a Value, kind: &str) -> Option<&'a str> {
    report["findings"].as_array()?.iter().find(|it| it["kind"] == kind)?["text"].as_str()
}
