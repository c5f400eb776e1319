//! The command line of the compiler that is running these macros.

use std::{env, fs, path::Path, sync::OnceLock};

/// The program's name, then its arguments.
pub(crate) fn arguments() -> impl Iterator<Item = String> {
    let arguments = env::args_os().map(|argument| argument.to_string_lossy().into_owned());
    arguments.flat_map(expand_argument_file)
}

/// `@path` stands for the lines of that file.
fn expand_argument_file(argument: String) -> Vec<String> {
    match argument.strip_prefix('@').and_then(|path| fs::read_to_string(path).ok()) {
        Some(text) => text.lines().map(str::to_owned).collect(),
        None => vec![argument],
    }
}

/// Whether this is clippy, and no code has been asked of it.
pub(crate) fn only_lints() -> bool {
    static ONLY_LINTS: OnceLock<bool> = OnceLock::new();
    *ONLY_LINTS.get_or_init(|| is_lint_run(arguments()))
}

fn is_lint_run(mut arguments: impl Iterator<Item = String>) -> bool {
    let is_clippy =
        |program: String| Path::new(&program).file_stem() == Some("clippy-driver".as_ref());
    if !arguments.next().is_some_and(is_clippy) {
        return false;
    }
    while let Some(argument) = arguments.next() {
        let outputs = match argument.strip_prefix("--emit") {
            Some("") => arguments.next().unwrap_or_default(),
            Some(outputs) => outputs.trim_start_matches('=').to_owned(),
            None => continue,
        };
        let is_code =
            |output: &str| !output.starts_with("metadata") && !output.starts_with("dep-info");
        if outputs.split(',').any(is_code) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_clippy_asked_for_no_code_is_a_lint_run() {
        let is_lint_run = |line: &str| super::is_lint_run(line.split(' ').map(str::to_owned));
        assert!(is_lint_run("/bin/clippy-driver rustc a.rs --emit=dep-info,metadata"));
        assert!(is_lint_run("clippy-driver.exe a.rs"));
        assert!(!is_lint_run("clippy-driver a.rs --emit=dep-info,metadata,link"));
        assert!(!is_lint_run("clippy-driver a.rs --emit obj=a.o"));
        assert!(!is_lint_run("rustc a.rs --emit=metadata"));
    }
}
