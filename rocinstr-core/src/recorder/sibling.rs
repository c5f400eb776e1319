//! Finding another copy of this crate in the process, as in a plug-in or a Python extension.
//! Each copy has a journal of its own, and they belong in one run.

use std::fs;
use std::path::{Path, PathBuf};

/// The run under `out` in which this process already holds a journal open. Its name starts with
/// `stem`.
pub fn run(out: &Path, stem: &str) -> Option<PathBuf> {
    let out = fs::canonicalize(out).ok()?;
    let is_ours = |file: &PathBuf| {
        let rest = file.file_name().and_then(|name| name.to_str()?.strip_prefix(stem));
        rest.is_some_and(|rest| rest.starts_with(['.', '-']))
            && file.extension().is_some_and(|extension| extension == crate::format::EXTENSION)
            && file.ancestors().nth(2) == Some(&out)
    };
    let descriptors = fs::read_dir("/proc/self/fd").ok()?.flatten();
    let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    Some(files.find(is_ours)?.parent()?.to_owned())
}
