//! The arguments that are passed on to cargo.

use std::ffi::OsString;

pub struct Arguments {
    words: Vec<OsString>,
    /// Whether the first word that is no option starts the program's, and is not a filter of tests.
    is_run: bool,
}

impl Arguments {
    pub fn new(verb: &str, mut words: Vec<OsString>) -> Self {
        // Clap swallows a `--` that comes first, which here means that all the rest is the program's.
        if std::env::args_os().rev().nth(words.len()).is_some_and(|before| before == "--") {
            words.insert(0, "--".into());
        }
        Self { words, is_run: verb == "run" }
    }

    pub fn all(&self) -> &[OsString] {
        &self.words
    }

    /// Those before `--`, less any that `cargo run` would take as the program's all the same.
    pub fn for_cargo(&self) -> &[OsString] {
        /// Cargo's options that take a value.
        const VALUED: &str = "-p --package --exclude --bin --example --test --bench -F --features \
            -j --jobs --profile --target --target-dir --manifest-path --color --config -Z \
            --message-format --lockfile-path";
        let mut count = 0;
        while let Some(word) = self.words.get(count).map(|word| word.to_string_lossy()) {
            if word == "--" || !word.starts_with('-') && self.is_run {
                break;
            }
            count += 1 + usize::from(VALUED.split(' ').any(|option| option == word));
        }
        &self.words[..count.min(self.words.len())]
    }

    /// Whether one of these options is given, with or without a value.
    pub fn has(&self, names: &[&str]) -> bool {
        let words = self.for_cargo().iter().filter_map(|word| word.to_str()?.split('=').next());
        words.into_iter().any(|word| names.contains(&word))
    }

    /// The values of an option, each given as `--name value`, `--name=value` or `-nvalue`.
    pub fn values<'a>(&'a self, names: &[&str]) -> impl Iterator<Item = &'a str> {
        let words = self.for_cargo();
        words.iter().enumerate().filter_map(move |(at, word)| {
            let rest = names.iter().find_map(|name| word.to_str()?.strip_prefix(name))?;
            match rest {
                "" => words.get(at + 1)?.to_str(),
                _ => Some(rest.trim_start_matches('=')),
            }
        })
    }

    pub fn value(&self, names: &[&str]) -> Option<&str> {
        self.values(names).next()
    }
}
