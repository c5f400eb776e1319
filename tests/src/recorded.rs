//! Running a program as a user would, and looking at what it left.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output};

use rocinstr_core::reader::{Process, Run};
use serde_json::Value;
use tempfile::TempDir;

use crate::Trace;
use crate::native::keep_build;

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A program of this package, beside the running test's `deps` folder.
pub fn sibling(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name)
}

/// Builds a program of `examples/` with these comma-separated features of that package, such as
/// `rocinstr/perfetto`, and returns a copy that later builds leave alone.
pub fn example(name: &str, features: &str) -> PathBuf {
    let arguments = format!("-p rocinstr-examples --bin {name} --features={features}");
    keep_build(&arguments, name, &format!("{name}-with-{}", features.replace(['/', ','], "-")))
}

/// An empty working folder, with no `ROCINSTR_*` setting inherited.
pub struct Sandbox(TempDir);

impl Default for Sandbox {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Sandbox {
    /// The folder.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A command that runs in the folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("ROCINSTR_")) {
            command.env_remove(name);
        }
        command.current_dir(self.path());
        command
    }

    /// Runs `cargo rocinstr` in the folder.
    pub fn cli(&self, arguments: &[&str]) -> Output {
        self.command(sibling("cli")).args(arguments).output().unwrap()
    }

    /// The standard output of `cargo rocinstr`, which must succeed.
    pub fn cli_text(&self, arguments: &[&str]) -> String {
        let output = self.cli(arguments);
        assert!(
            output.status.success(),
            "{arguments:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// The latest run in the default folder.
    pub fn run(&self) -> Run {
        Run::open(self.path().join("rocinstr-out")).unwrap()
    }

    /// That run's only process.
    pub fn process(&self) -> Process {
        let run = self.run();
        assert_eq!(run.journals.len(), 1);
        run.processes().next().unwrap().unwrap()
    }

    /// That run's report.
    pub fn report(&self) -> Value {
        serde_json::from_str(&self.cli_text(&["report", "--format", "json"])).unwrap()
    }

    /// That run, converted with these further arguments and loaded in Perfetto.
    pub fn trace(&self, arguments: &[&str]) -> Trace {
        self.cli_text(&[&["convert", "-o", "converted.pftrace"], arguments].concat());
        Trace::load(&self.path().join("converted.pftrace"))
    }
}

/// A program that has run in a [`Sandbox`].
pub struct Recorded {
    /// Where it ran.
    pub sandbox: Sandbox,
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Recorded {
    /// Runs `program`, after `prepare` has given it arguments and settings.
    pub fn new(
        program: impl AsRef<OsStr>,
        prepare: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let sandbox = Sandbox::default();
        let Output { status, stdout, stderr } =
            prepare(&mut sandbox.command(program)).output().unwrap();
        let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
        Self { sandbox, status, stdout: text(stdout), stderr: text(stderr) }
    }

    /// Panics unless it exited with status 0.
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}{}", self.status, self.stdout, self.stderr);
        self
    }
}

impl std::ops::Deref for Recorded {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
