//! Which files of a crate use which others.
//!
//! It reads tokens, since a syntax tree leaves out what is inside macros. A name is followed through
//! re-exports to the file that defines it. Unit tests are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::UseTree;

/// A module's path from the crate's root, or a path as it is written.
pub type Names = Vec<String>;

/// The words after which an item's name comes.
const ITEMS: [&str; 8] = ["const", "enum", "fn", "mod", "static", "struct", "trait", "type"];

/// One file, with the modules that are written inside it.
#[derive(Default)]
struct File {
    defined: BTreeSet<String>,
    /// What each `use` calls a path. Under `cfg` one name may have two; a glob's name is `*`.
    imports: Vec<(String, Names)>,
    /// The paths in its code, and in its private imports: a trait may be named nowhere else.
    used: BTreeSet<Names>,
    /// Its modules that only tests compile.
    test_modules: Vec<String>,
}

/// What a path names.
enum Target {
    Module,
    ItemOf(Names),
}

pub struct Crate(BTreeMap<Names, File>);

impl Crate {
    pub fn read(source: &Path) -> Self {
        let mut files = Self(BTreeMap::new());
        files.add_folder(source, &[]);
        files
    }

    fn add_folder(&mut self, folder: &Path, module: &[String]) {
        let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|it| it.unwrap().path()));
        let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_owned();
        let is_root = |path: &Path| matches!(&*stem(path), "lib" | "main" | "mod");
        // The root first, since it says which of the others are tests.
        paths.sort_by_key(|path| !is_root(path));
        for path in paths {
            let own = [module, &Vec::from_iter((!is_root(&path)).then(|| stem(&path)))].concat();
            if self.0.get(module).is_some_and(|root| root.test_modules.contains(&stem(&path))) {
                continue;
            } else if path.is_dir() {
                self.add_folder(&path, &own);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let code = fs::read_to_string(&path).unwrap().parse().unwrap();
                self.0.entry(own).or_default().scan(code, 0);
            }
        }
    }

    /// Each pair of a file and another that it uses.
    pub fn uses(&self) -> BTreeSet<(Names, Names)> {
        let mut pairs = BTreeSet::new();
        for (user, file) in &self.0 {
            for target in file.used.iter().flat_map(|path| self.resolve(user, path, 0)) {
                if let Target::ItemOf(used) = target
                    && used != *user
                {
                    pairs.insert((user.clone(), used));
                }
            }
        }
        pairs
    }

    /// Whether a glob of this path may bring in names of this crate.
    fn is_module_of_ours(&self, module: &[String], path: &[String]) -> bool {
        let first = path.get(1).map_or("", String::as_str);
        matches!(first, "crate" | "self" | "super")
            || self.0.contains_key(&[module, &[first.into()]].concat())
    }

    /// Nothing for a local variable, or for another crate's item.
    fn resolve(&self, module: &[String], path: &[String], hops: usize) -> Vec<Target> {
        let Some((name, rest)) = path.split_first() else {
            return vec![Target::Module];
        };
        match &**name {
            "crate" => return self.resolve(&[], rest, hops),
            "self" => return self.resolve(module, rest, hops),
            "super" => return self.resolve(&module[..module.len().saturating_sub(1)], rest, hops),
            _ => {}
        }
        let child = [module, &path[..1]].concat();
        let mut found = Vec::new();
        if self.0.contains_key(&child) {
            found = self.resolve(&child, rest, hops);
        }
        // `use name::name` and globs would otherwise be followed for ever.
        let Some(file) =
            self.0.get(module).filter(|_| hops < 5 && (found.is_empty() || rest.is_empty()))
        else {
            return found;
        };
        if file.defined.contains(name) {
            return vec![Target::ItemOf(module.to_vec())];
        }
        for (alias, origin) in &file.imports {
            let is_glob = alias == "*" && self.is_module_of_ours(module, origin);
            if alias == name || is_glob {
                let rest = if is_glob { path } else { rest };
                found.extend(self.resolve(module, &[origin, rest].concat(), hops + 1));
            }
        }
        found
    }
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    match token {
        Some(TokenTree::Ident(word)) => word == text,
        Some(TokenTree::Punct(mark)) => text.chars().eq([mark.as_char()]),
        _ => false,
    }
}

/// Whether the item that starts after these tokens has `#[cfg(test)]`, or `all(test, …)`.
fn is_for_tests(before: &[TokenTree]) -> bool {
    let attribute = before.last().map(|group| group.to_string().replace(' ', ""));
    attribute.is_some_and(|it| it == "[cfg(test)]" || it.starts_with("[cfg(all(test,"))
}

/// Whether these tokens end in `pub` or `pub(…)`.
fn is_public(before: &[TokenTree]) -> bool {
    before.iter().rev().take(2).any(|token| is(Some(token), "pub"))
}

impl File {
    /// `depth` counts the modules around the code, within the file.
    fn scan(&mut self, code: TokenStream, depth: usize) {
        let (tokens, mut at) = (Vec::from_iter(code), 0);
        while let Some(token) = tokens.get(at) {
            let (before, rest) = tokens.split_at(at);
            at += match token {
                TokenTree::Group(group) => {
                    self.scan(group.stream(), depth);
                    1
                }
                TokenTree::Ident(word) if word == "mod" => self.module(before, rest, depth),
                TokenTree::Ident(word) if word == "use" => self.import(before, rest, depth),
                TokenTree::Ident(_) => self.path(before, rest, depth),
                _ => 1,
            };
        }
    }

    // Each of these reads one thing from the start of `rest`, and says how many tokens it took.

    fn module(&mut self, before: &[TokenTree], rest: &[TokenTree], depth: usize) -> usize {
        match rest {
            [_, name, ..] if is_for_tests(before) => self.test_modules.push(name.to_string()),
            [_, name, TokenTree::Group(body), ..] => {
                self.defined.insert(name.to_string());
                self.scan(body.stream(), depth + 1);
            }
            _ => {}
        }
        3
    }

    fn import(&mut self, before: &[TokenTree], rest: &[TokenTree], depth: usize) -> usize {
        let tree = Vec::from_iter(rest[1..].iter().take_while(|it| !is(Some(it), ";")).cloned());
        // In a macro it may have variables. Its paths are then read like any others.
        let Ok(parsed) = syn::parse2(tree.iter().cloned().collect()) else { return 1 };
        for (alias, path) in flatten(&parsed, &[]) {
            let path = from_file(path, depth);
            if !is_public(before) && !is_for_tests(before) {
                self.used.insert(path.clone());
            }
            self.imports.push((alias, path));
        }
        1 + tree.len()
    }

    fn path(&mut self, before: &[TokenTree], rest: &[TokenTree], depth: usize) -> usize {
        let (mut path, mut taken) = (vec![rest[0].to_string()], 1);
        while let [first, second, TokenTree::Ident(next), ..] = &rest[taken..]
            && is(Some(first), ":")
            && is(Some(second), ":")
        {
            path.push(next.to_string());
            taken += 3;
        }
        let follows = |back, text| is(before.iter().rev().nth(back), text);
        let is_macro = follows(0, "!") && follows(1, "macro_rules");
        let is_item =
            ITEMS.iter().any(|item| follows(0, item)) && !follows(1, "'") && !follows(1, "*");
        if is_macro || is_item {
            self.defined.insert(path.swap_remove(0));
        } else if !follows(0, ".") || follows(1, ".") {
            self.used.insert(from_file(path, depth));
        }
        taken
    }
}

/// A path as it would be written at the top of its file.
fn from_file(path: Names, depth: usize) -> Names {
    let within = path.iter().take(depth).take_while(|name| *name == "super").count();
    std::iter::once("self".into()).chain(path.into_iter().skip(within)).collect()
}

/// The names that a `use` brings in, each with its path.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Names)> {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(&path.ident)),
        UseTree::Name(name) if name.ident == "self" => {
            vec![(prefix[prefix.len() - 1].clone(), prefix.to_vec())]
        }
        UseTree::Name(name) => vec![(name.ident.to_string(), with(&name.ident))],
        UseTree::Rename(name) => vec![(name.rename.to_string(), with(&name.ident))],
        UseTree::Group(list) => list.items.iter().flat_map(|it| flatten(it, prefix)).collect(),
        UseTree::Glob(_) => vec![("*".into(), prefix.to_vec())],
    }
}
