//! Programs that run beside a test, and end with it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rocinstr_tests::Sandbox;

pub struct Running(pub Child);

impl Running {
    pub fn new(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// The program `server`, once it has begun recording.
    pub fn server(sandbox: &Sandbox, mode: &str) -> Self {
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_server"));
        let mut server =
            Self::new(command.env("ROCINSTR_MODE", mode).env("ROCINSTR_EXPORT", "none"));
        server.order("hot 0");
        server
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        line.trim().to_owned()
    }

    pub fn answer(&mut self, order: &str) -> String {
        writeln!(self.0.stdin.as_mut().unwrap(), "{order}").unwrap();
        self.line()
    }

    #[track_caller]
    pub fn order(&mut self, order: &str) {
        assert_eq!(self.answer(order), "done", "{order}");
    }

    pub fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The first thing that `look` finds.
#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "it never came");
        std::thread::sleep(Duration::from_millis(50));
    }
}
