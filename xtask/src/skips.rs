//! Counting the tests that were skipped, by what they needed.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Error, Result};
use rocinstr_skip::{LOG, Need, REQUIRE};

use crate::shell::root;

pub struct Skips {
    log: PathBuf,
    required: Vec<Need>,
}

impl Skips {
    pub fn new() -> Result<Self> {
        let required = rocinstr_skip::parse(&env::var(REQUIRE).unwrap_or_default());
        let log = root().join("target/skips.txt");
        fs::write(&log, "")?;
        Ok(Self { log, required: required.map_err(Error::msg)? })
    }

    /// Has the tests that `command` runs report here.
    pub fn follow<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env(LOG, &self.log)
    }

    pub fn requires(&self, need: Need) -> bool {
        self.required.contains(&need)
    }

    pub fn print(&self) -> Result<()> {
        let log = fs::read_to_string(&self.log)?;
        eprintln!(
            "\n{} skips. Listing a key in {REQUIRE} makes its skips fail.",
            log.lines().count()
        );
        for (_, key, text) in Need::ALL {
            let count = log.lines().filter(|line| line == key).count();
            if count > 0 {
                eprintln!("{count:5}  {key:16} {text}");
            }
        }
        Ok(())
    }
}
