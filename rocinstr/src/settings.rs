//! Settings from code.

use std::ffi::OsStr;
use std::fmt;

/// Sets one of the `ROCINSTR_*` settings, in place of its environment variable. Call it before
/// the first span. The prefix may be left out. With no back end it does nothing.
///
/// The mode alone may also be switched later, for good or for a time.
///
/// ```
/// rocinstr::set("mode", "summary")?;
/// rocinstr::set("ROCINSTR_OUT", std::env::temp_dir().join("profiles"))?;
/// rocinstr::set("mode", "timeline for 10s")?;
/// # Ok::<(), rocinstr::SettingError>(())
/// ```
///
/// # Errors
/// If the value is not one that the setting takes, or recording has begun. The mode cannot be
/// switched in a process that began in `off`.
pub fn set(name: &str, value: impl AsRef<OsStr>) -> Result<(), SettingError> {
    crate::recording::set(name, value.as_ref()).map_err(SettingError)
}

/// Why [`set`] refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SettingError(String);

impl fmt::Display for SettingError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl std::error::Error for SettingError {}
