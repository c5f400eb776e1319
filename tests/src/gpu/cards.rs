//! What the tests of both vendors' sensors share.

use rocinstr_core::format::{Definition, Device};
use serde_json::Value;

use super::Recording;

/// The run's report, as JSON.
pub fn report(run: &Recording) -> Value {
    serde_json::from_str(&run.sandbox.cli_text(&["report", "--format", "json"])).unwrap()
}

/// That an object has these values, and its numbers within a thousandth.
#[track_caller]
pub fn assert_has(row: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        let is_near = |(a, b): (f64, f64)| (a - b).abs() < 1e-3;
        let is_equal = row[key].as_f64().zip(value.as_f64()).map_or(row[key] == *value, is_near);
        assert!(is_equal, "{key} is not {value} in {row:#}");
    }
}

/// The definition of `GPU 0`.
pub fn first_device(run: &Recording) -> &Device {
    let mut devices = run.process.definitions.values().filter_map(|it| match it {
        Definition::Device(device) => Some(device),
        _ => None,
    });
    devices.next().unwrap()
}
