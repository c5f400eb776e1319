//! Imports between a crate's top-level modules point one way, whichever features are on.
//!
//! It reads tokens, since a syntax tree leaves out what is inside macros. Unit tests are exempt.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::UseTree;

const CRATES: &[&str] = &[
    "cargo-rocinstr",
    "rocinstr",
    "rocinstr-analysis",
    "rocinstr-backends",
    "rocinstr-capi",
    "rocinstr-core",
    "rocinstr-formats",
    "rocinstr-macros",
    "xtask",
];

type Names = BTreeSet<String>;
/// For each top-level module, those that it imports and a file that does so.
type Imports = BTreeMap<String, BTreeMap<String, String>>;

fn read(file: &Path) -> TokenStream {
    fs::read_to_string(file).unwrap().parse().unwrap()
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    match token {
        Some(TokenTree::Ident(word)) => word == text,
        Some(TokenTree::Punct(mark)) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

/// The name of the module whose body would follow these tokens.
fn module_after(tokens: &[TokenTree]) -> Option<String> {
    let [.., keyword, name] = tokens else { return None };
    is(Some(keyword), "mod").then(|| name.to_string())
}

/// Follows a path from a module `depth` below the root, and notes what it names in the root.
fn follow(path: &[TokenTree], depth: usize, found: &mut Names) {
    let rest = (is(path.get(1), ":") && is(path.get(2), ":")).then(|| &path[3..]);
    match (path.first(), rest) {
        (Some(TokenTree::Group(list)), _) => {
            let list = Vec::from_iter(list.stream());
            list.split(|it| is(Some(it), ",")).for_each(|path| follow(path, depth, found));
        }
        (first, Some(rest)) if is(first, "crate") => follow(rest, 0, found),
        (first, Some(rest)) if is(first, "super") => follow(rest, depth - 1, found),
        // An exported macro may share a module's name.
        (Some(name), _) if depth == 0 && !is(path.get(1), "!") => {
            assert!(!is(Some(name), "*"), "a glob of the crate's root hides what it imports");
            found.insert(name.to_string());
        }
        _ => {}
    }
}

/// Notes the root's items that code `depth` modules below it names.
fn scan(code: TokenStream, depth: usize, found: &mut Names) {
    let tokens = Vec::from_iter(code);
    for (index, token) in tokens.iter().enumerate() {
        if let TokenTree::Group(group) = token {
            match module_after(&tokens[..index]).as_deref() {
                Some("tests") => {}
                module => scan(group.stream(), depth + usize::from(module.is_some()), found),
            }
        } else if is(Some(token), "crate") || is(Some(token), "super") {
            follow(&tokens[index..], depth, found);
        }
    }
}

/// Notes where each name that the root imports comes from. Under `cfg` it may have two origins.
fn find_aliases(root: TokenStream, aliases: &mut Vec<(String, String)>) {
    fn add(tree: &UseTree, origin: Option<String>, aliases: &mut Vec<(String, String)>) {
        let or = |first: &syn::Ident| origin.clone().unwrap_or_else(|| first.to_string());
        match tree {
            UseTree::Path(path) if path.ident == "crate" || path.ident == "self" => {
                add(&path.tree, None, aliases);
            }
            UseTree::Path(path) => add(&path.tree, Some(or(&path.ident)), aliases),
            UseTree::Name(name) => aliases.push((name.ident.to_string(), or(&name.ident))),
            UseTree::Rename(name) => aliases.push((name.rename.to_string(), or(&name.ident))),
            UseTree::Group(list) => {
                list.items.iter().for_each(|it| add(it, origin.clone(), aliases))
            }
            UseTree::Glob(_) => panic!("a glob in the crate's root hides what it imports"),
        }
    }
    let tokens = Vec::from_iter(root);
    for (index, token) in tokens.iter().enumerate() {
        if is(Some(token), "use") {
            let tree = tokens[index + 1..].iter().take_while(|it| !is(Some(it), ";"));
            add(&syn::parse2(tree.cloned().collect()).unwrap(), None, aliases);
        } else if let (TokenTree::Group(group), None) = (token, module_after(&tokens[..index])) {
            find_aliases(group.stream(), aliases);
        }
    }
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

/// Gives `visit` each file of the module at `path`, with the root's items that it names.
fn walk(path: &Path, depth: usize, visit: &mut impl FnMut(&Path, Names)) {
    if stem(path) == "tests" {
        return;
    }
    if path.is_dir() {
        for entry in path.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            walk(&entry, depth + usize::from(stem(&entry) != "mod"), visit);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let mut found = Names::new();
        scan(read(path), depth, &mut found);
        visit(path, found);
    }
}

fn imports(source: &Path) -> Imports {
    let entries = source.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let (roots, modules): (Vec<_>, Vec<_>) =
        entries.partition(|path| matches!(&*stem(path), "lib" | "main"));
    let mut aliases = Vec::from_iter(modules.iter().map(|path| (stem(path), stem(path))));
    roots.iter().for_each(|root| find_aliases(read(root), &mut aliases));
    let mut imports = Imports::new();
    for module in modules {
        let imported = imports.entry(stem(&module)).or_default();
        walk(&module, 1, &mut |file, names| {
            let file = file.strip_prefix(source).unwrap().display();
            let origins = aliases.iter().filter(|(alias, _)| names.contains(alias));
            imported.extend(origins.map(|(_, origin)| (origin.clone(), file.to_string())));
        });
        imported.remove(&stem(&module));
    }
    imports
}

/// One of the cycles, with the file that makes each step.
fn cycle(source: &Path) -> Option<String> {
    let mut left = imports(source);
    // Once the modules that import none of the others are peeled off, every walk ends in a cycle.
    while let Some((lowest, _)) =
        left.iter().find(|(_, imported)| !imported.keys().any(|it| left.contains_key(it)))
    {
        left.remove(&lowest.clone());
    }
    let (mut module, mut steps) = (left.keys().next()?, Vec::new());
    loop {
        if let Some(start) = steps.iter().position(|(from, _)| *from == module) {
            let steps = steps[start..].iter().map(|(from, file)| format!("{from} ({file}) → "));
            return Some(steps.collect::<String>() + module);
        }
        let (next, file) = left[module].iter().find(|(next, _)| left.contains_key(*next)).unwrap();
        steps.push((module, file));
        module = next;
    }
}

#[test]
fn no_crate_has_a_cycle_of_modules() {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let cycle_in = |name| Some(format!("{name}: {}", cycle(&workspace.join(name).join("src"))?));
    let cycles = Vec::from_iter(CRATES.iter().copied().filter_map(cycle_in));
    assert!(cycles.is_empty(), "modules import each other:\n{}", cycles.join("\n"));
}

#[test]
fn a_planted_cycle_is_named_however_it_is_spelt() {
    let cycle_with = |code| {
        let source = tempfile::tempdir().unwrap();
        fs::create_dir(source.path().join("low")).unwrap();
        for (file, code) in [
            ("lib.rs", "pub use high::Item; cfg_select! { _ => { use high as alias; } }"),
            ("above.rs", "use crate::high;"),
            ("high.rs", "use super::low::inner;"),
            ("low/mod.rs", "mod inner;"),
            ("low/inner.rs", code),
        ] {
            fs::write(source.path().join(file), code).unwrap();
        }
        cycle(source.path())
    };
    for code in [
        "use crate::high::Item;",
        "use crate::{low::{a, b}, high};",
        "use super::{sibling, super::high};",
        "use crate::Item;",
        "fn f() { crate::alias::g() }",
        "fn f() { assert!(super::super::high::g()) }",
        "mod deeper { use super::super::super::high; }",
    ] {
        let named = "high (high.rs) → low (low/inner.rs) → high";
        assert_eq!(cycle_with(code).as_deref(), Some(named), "{code}");
    }
    for code in [
        "use super::high;",
        "mod deeper { use super::super::high; }",
        "/// [`crate::high`]\npub(crate) fn high() { crate::high!() }",
        "mod tests { use crate::high; }",
    ] {
        assert_eq!(cycle_with(code), None, "{code}");
    }
}
