//! Imports point one way, whichever features are on: between the top-level modules of every crate,
//! and in the back ends between all files and between the modules of each folder.

mod source;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use source::{Crate, Names};

/// For each file or folder, those that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The shortest way from `start` back to itself.
fn way_back<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut ways, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in graph.get(way[way.len() - 1]).into_iter().flatten() {
            if next == start {
                return Some(way);
            } else if seen.insert(next) {
                ways.push_back([&way[..], &[&**next]].concat());
            }
        }
    }
    None
}

/// Those between top-level modules, and `with_files` all others too.
fn cycles(source: &Path, with_files: bool) -> BTreeSet<String> {
    let (mut files, mut siblings) = (Graph::new(), Graph::new());
    let name = |module: &[String]| if module.is_empty() { "lib".into() } else { module.join("/") };
    for (user, used) in Crate::read(source).uses() {
        if with_files {
            files.entry(name(&user)).or_default().insert(name(&used));
        }
        let fork = user.iter().zip(&used).position(|(a, b)| a != b);
        if let Some(fork) = fork.filter(|&depth| with_files || depth == 0) {
            let branch = |module: &Names| name(&module[..=fork]);
            siblings.entry(branch(&user)).or_default().insert(branch(&used));
        }
    }
    let mut cycles = BTreeSet::new();
    for graph in [&files, &siblings] {
        for mut way in graph.keys().filter_map(|start| way_back(graph, start)) {
            let first = (0..way.len()).min_by_key(|&step| way[step]).unwrap();
            way.rotate_left(first);
            cycles.insert(format!("{} → {}", way.join(" → "), way[0]));
        }
    }
    cycles
}

#[test]
fn no_crate_has_a_cycle() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut found = Vec::new();
    for folder in workspace.read_dir().unwrap().map(|entry| entry.unwrap()) {
        let name = folder.file_name().into_string().unwrap();
        let source = folder.path().join("src");
        if (name.contains("rocinstr") || name == "xtask") && source.is_dir() {
            found.extend(
                cycles(&source, name == "rocinstr-backends")
                    .iter()
                    .map(|cycle| format!("{name}: {cycle}")),
            );
        }
    }
    assert!(found.is_empty(), "these use each other:\n{}", found.join("\n"));
}

/// The cycles of a small crate whose `low/inner.rs` has this code too.
fn cycles_with(code: &str) -> Vec<String> {
    let source = tempfile::tempdir().unwrap();
    fs::create_dir(source.path().join("low")).unwrap();
    for (file, code) in [
        ("lib.rs", "pub use high::Item; cfg_select! { _ => { use high as alias; } }"),
        ("above.rs", "pub use crate::high::*;"),
        ("high.rs", "use super::low::Inner; pub struct Item; pub fn g() {}"),
        ("low/mod.rs", "pub use inner::Inner; pub fn parent() { inner::Inner }"),
        ("low/sibling.rs", "pub fn s(_: super::Inner) {}"),
        ("low/inner.rs", &format!("pub struct Inner; {code}")),
    ] {
        fs::write(source.path().join(file), code).unwrap();
    }
    cycles(source.path(), true).into_iter().collect()
}

#[test]
fn a_planted_cycle_is_named_however_it_is_spelt() {
    for code in [
        "use crate::high::Item;",
        "use crate::{low::{a, b}, high}; fn f() { high::g() }",
        "use super::{sibling, super::high::g};",
        "use crate::Item;",
        "use crate::above::Item;",
        "fn f() { crate::alias::g() }",
        "fn f() { assert!(super::super::high::g()) }",
        "mod deeper { use super::super::super::high::g; }",
    ] {
        assert_eq!(cycles_with(code), ["high → low → high", "high → low/inner → high"], "{code}");
    }
    assert_eq!(cycles_with("use super::sibling::s;"), ["low/inner → low/sibling → low/inner"]);
    assert_eq!(cycles_with("use super::parent;"), ["low → low/inner → low"]);
}

#[test]
fn what_only_looks_like_a_cycle_passes() {
    for code in [
        "use super::high::g;",
        "mod deeper { use super::super::high::g; }",
        "/// [`crate::high::g`]\npub(crate) fn high() { crate::high!() }",
        "#[cfg(test)] mod tests { use crate::high::g; }",
    ] {
        assert_eq!(cycles_with(code), [""; 0], "{code}");
    }
}
