//! Fields that are recorded as their `Debug` or `Display` form.

use std::fmt;

/// `?value`. A `Debug` that fails leaves what it had written, where `format!` would panic.
pub fn debug(value: &dyn fmt::Debug) -> String {
    display(&format_args!("{value:?}"))
}

/// `%value`.
pub fn display(value: &dyn fmt::Display) -> String {
    let mut text = Kept(Some(String::new()));
    let _ = fmt::write(&mut text, format_args!("{value}"));
    text.0.unwrap_or_default()
}

/// `None` once memory has run out. The value is not told, since its `fmt` might unwrap the error.
struct Kept(Option<String>);

impl fmt::Write for Kept {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        self.0.take_if(|text| !crate::recording::append(text, more));
        Ok(())
    }
}
