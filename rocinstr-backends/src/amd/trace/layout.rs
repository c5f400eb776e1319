//! What the tests of `amd::sys` check of the order in which we take the tables' slots.

use super::functions::Domain;
use super::table::layout;
use crate::amd::sys::signatures;
use crate::process::headers::{is, offset};

/// The conditions that a table of `count` slots has our functions, with our signatures.
pub(crate) fn slots(domain: Domain, table: &str, count: usize) -> Vec<String> {
    let functions: Vec<_> = layout(domain, count).collect();
    assert_eq!(functions.len(), count);
    let mut conditions = vec![is(table, 16 + 8 * count)];
    for (slot, function) in functions.into_iter().enumerate() {
        let name = function.site.name();
        conditions.push(offset(table, &format!("{name}_fn"), 16 + 8 * slot));
        conditions.push(signatures::condition(name, &format!("decltype({table}::{name}_fn)")));
    }
    conditions
}
