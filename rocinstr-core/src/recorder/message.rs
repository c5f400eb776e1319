//! Messages on standard error.

use std::fmt::{self, Write};

use crate::errno::Errno;
use crate::settings::{self, SettingError, back_ends::Setting};

/// Writes one line to standard error. It takes no lock, so it is safe after a fork, and a
/// closed stream is no error. Control characters are escaped; a very long line is cut.
pub fn say(message: fmt::Arguments) {
    let _errno = Errno::save();
    let mut line = Line { bytes: [0; 2048], length: 0 };
    let _ = write!(line, "rocinstr: {message}");
    line.bytes[line.length] = b'\n';
    // SAFETY: the buffer holds that many bytes.
    super::without_write_signals(|| unsafe {
        libc::write(libc::STDERR_FILENO, line.bytes.as_ptr().cast(), line.length + 1)
    });
}

/// As [`say`], if `ROCINSTR_DEBUG` is on. It does not start the recorder.
pub fn debug(message: fmt::Arguments) {
    let asked = || settings::text("ROCINSTR_DEBUG").and_then(|on| settings::parse_switch(&on));
    if super::session::started().map(|session| session.settings.debug).or_else(asked) == Some(true)
    {
        say(message);
    }
}

/// A back end's own setting. `None` if it is unset, or if its value is wrong, which is said.
pub fn setting<T>(setting: &Setting<T>) -> Option<T> {
    setting.read().inspect_err(refuse).ok()?
}

pub(super) fn refuse(error: &SettingError) {
    let has_default = matches!(error, SettingError::Invalid { .. });
    say(format_args!("{error}{}", if has_default { "; using the default" } else { "" }));
}

struct Line {
    bytes: [u8; 2048],
    length: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            if character.is_control() {
                write!(self, "{}", character.escape_default())?;
            } else if self.length + character.len_utf8() < self.bytes.len() {
                self.length += character.encode_utf8(&mut self.bytes[self.length..]).len();
            }
        }
        Ok(())
    }
}
