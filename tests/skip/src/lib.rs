//! The one way for a test to say that this machine lacks what it needs.
//!
//! Rust's harness reports such a test as `ok`, and hides its output. So a skip is written straight
//! to standard error, and to the file that [`LOG`] names, from which `cargo xtask test` counts.
//! A skip for a need that [`REQUIRE`] lists fails the test.

use std::fs::File;
use std::io::{self, Write};
use std::{env, thread};

/// The variable that lists the needs that must be met, by their keys.
pub const REQUIRE: &str = "TESTS_REQUIRE";
/// The variable that names a file, which gets a line with its key for each skip.
pub const LOG: &str = "TESTS_SKIP_LOG";

macro_rules! needs {
    ($($name:ident = $key:literal: $text:literal,)*) => {
        /// What a test may need.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Need {
            $(#[doc = $text] $name,)*
        }

        impl Need {
            /// Each one, with its key and its description.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$name, $key, $text),)*];
        }
    };
}

needs! {
    Nvidia = "nvidia": "an NVIDIA GPU, and for some tests `nvcc`",
    Ncu = "ncu": "Nsight Compute on the path",
    Rocm6 = "rocm6": "ROCm 6.3, from micromamba or in `ROCM_PATH`",
    RocprofilerSdk = "rocprofiler-sdk": "a `ROCM_PATH` that has rocprofiler-sdk",
    RocpdSchema = "rocpd": "AMD's schema files, in `ROCPD_SCHEMA_DIR` or under `ROCM_PATH`",
    Mpich5 = "mpich5": "MPICH 5, from micromamba",
    Sampling = "sampling": "a kernel that allows perf events",
    Mount = "mount": "the right to mount a file system in a namespace",
    NoAmdDriver = "no-amd-driver": "a machine without ROCm's driver",
    AnotherRig = "another-rig": "another ROCm or chip than this pass has; by default another pass runs it",
}

/// The needs in a list such as `nvidia, rocm6`, or else the word that is none.
pub fn parse(list: &str) -> Result<Vec<Need>, String> {
    let need = |word: &str| {
        let known = Need::ALL.iter().find(|(_, key, _)| key.eq_ignore_ascii_case(word));
        known.map(|(need, ..)| *need).ok_or_else(|| {
            let keys: Vec<_> = Need::ALL.iter().map(|(_, key, _)| *key).collect();
            format!("{REQUIRE} has {word:?}, which is none of {}", keys.join(", "))
        })
    };
    list.split(|c: char| c == ',' || c.is_whitespace())
        .filter(|word| !word.is_empty())
        .map(need)
        .collect()
}

/// Skips the current test, or the part of it that has this need. It gives `None`, to be returned.
#[track_caller]
pub fn skip<T>(need: Need) -> Option<T> {
    let (_, key, text) = Need::ALL[need as usize];
    let required = parse(&env::var(REQUIRE).unwrap_or_default()).unwrap();
    assert!(!required.contains(&need), "this needs {text}, and {REQUIRE} has `{key}`");
    let line =
        format!("skipped {}: it needs {text}\n", thread::current().name().unwrap_or("a test"));
    io::stderr().write_all(line.as_bytes()).unwrap();
    if let Some(log) = env::var_os(LOG) {
        let mut log = File::options().create(true).append(true).open(log).unwrap();
        log.write_all(format!("{key}\n").as_bytes()).unwrap();
    }
    None
}

/// Whether the need is met. If not, the test is skipped, and must return.
#[track_caller]
#[must_use]
pub fn has(need: Need, is_met: bool) -> bool {
    is_met || skip::<()>(need).is_some()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    #[ignore = "the next test runs it"]
    fn needs_a_gpu() {
        assert!(!has(Need::Nvidia, false) && has(Need::Ncu, true));
    }

    #[test]
    fn a_skip_is_seen_and_logged_unless_it_is_required() {
        let run = |required| {
            let mut test = Command::new(env::current_exe().unwrap());
            test.args(["--ignored", "needs_a_gpu"]).env(REQUIRE, required).env(LOG, "/dev/stdout");
            let output = test.output().unwrap();
            (
                output.status.success(),
                String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
            )
        };
        let (passed, text) = run("ncu");
        assert!(passed && text.contains("nvidia\n") && text.contains("skipped tests::needs_a_gpu"));
        let (passed, text) = run(" Mount, NVIDIA ");
        assert!(!passed && text.contains("this needs an NVIDIA GPU"), "{text}");
        let (passed, text) = run("nvidai");
        assert!(!passed && text.contains("which is none of"), "{text}");
    }
}
