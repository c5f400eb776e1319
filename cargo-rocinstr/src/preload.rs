//! Having each vendor's runtime load `rocinstr-preload` into the programs that a command starts.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use rocinstr_backends::vendors::{self, injected};
use tempfile::TempPath;

static LIBRARY: &[u8] = rocinstr_macros::include_shared_library!(rocinstr_preload);

/// Writes the library into `folder`, which unlike `/tmp` the other hosts of a job are likely to
/// share. The file lasts as long as the result. Without a GPU, nothing is done.
pub fn offer(command: &mut Command, folder: &Path) -> Result<Option<TempPath>> {
    if vendors::present().next().is_none() {
        return Ok(None);
    }
    ensure!(!LIBRARY.is_empty(), "this command was built without its library for that");
    std::fs::create_dir_all(folder)?;
    let mut file =
        tempfile::Builder::new().prefix(injected::PREFIX).suffix(".so").tempfile_in(folder)?;
    file.write_all(LIBRARY)?;
    let path = file.into_temp_path();

    // NVIDIA's driver loads one tool, and that may be another profiler.
    if std::env::var_os(injected::NVIDIA_VARIABLE).is_none_or(|other| other.is_empty()) {
        command.env(injected::NVIDIA_VARIABLE, &path);
    }
    // AMD's runtime splits its list at spaces, unless they are escaped.
    let mut tools = OsString::from(escaped(&path.to_string_lossy()));
    if let Some(others) = std::env::var_os(injected::AMD_VARIABLE) {
        tools.extend([" ".into(), others] as [OsString; 2]);
    }
    command.env(injected::AMD_VARIABLE, tools);
    Ok(Some(path))
}

fn escaped(path: &str) -> String {
    path.replace('\\', "\\\\").replace('"', "\\\"").replace(' ', "\\ ")
}
