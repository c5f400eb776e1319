//! The settings that back ends read, each with the values that it takes.
//!
//! They stand here, and not with their back ends, so that every build knows them: a program built
//! without CUDA must not call `ROCINSTR_CUDA_TRACE` misspelt, and `set` can check each value.

use std::time::Duration;

use super::{SettingError, parse_size, parse_switch, text, words};
use crate::parse_time;

/// A setting whose value is a `T`.
pub struct Setting<T> {
    /// The variable.
    pub name: &'static str,
    expected: &'static str,
    parse: fn(&str) -> Option<T>,
}

impl<T> Setting<T> {
    /// Its value; `None` if it is unset or blank.
    pub fn read(&self) -> Result<Option<T>, SettingError> {
        text(self.name).map(|value| self.parsed(value)).transpose()
    }

    fn parsed(&self, value: String) -> Result<T, SettingError> {
        let (name, expected) = (self.name, self.expected);
        (self.parse)(&value).ok_or_else(|| SettingError::Invalid {
            name: name.into(),
            value,
            expected,
        })
    }
}

macro_rules! settings {
    ($($(#[$meta:meta])* $name:ident: $type:ty = $expected:literal, $parse:expr;)*) => {
        $(
            $(#[$meta])*
            pub const $name: Setting<$type> = Setting {
                name: concat!("ROCINSTR_", stringify!($name)),
                expected: $expected,
                parse: $parse,
            };
        )*

        /// Their names, without the prefix.
        pub(super) const NAMES: &[&str] = &[$(stringify!($name)),*];

        /// Refuses a value that the named setting does not take. Any other name passes.
        pub(super) fn check(bare: &str, value: String) -> Result<(), SettingError> {
            match bare {
                $(stringify!($name) => $name.parsed(value).map(drop),)*
                _ => Ok(()),
            }
        }
    };
}

settings! {
    /// How many launches of a kernel are counted; `None` for all.
    COUNTER_SAMPLES: Option<u64> = "`all` or a number above 0",
        |it| if it.eq_ignore_ascii_case("all") { Some(None) } else { positive(it).map(Some) };
    /// The indices of the CubeCL devices that spans are carried to.
    CUBECL_DEVICES: Vec<u16> = "a list of numbers, or none", |it| match it.eq_ignore_ascii_case("none") {
        true => Some(Vec::new()),
        false => words(it).map(|index| index.parse().ok()).collect(),
    };
    /// What is recorded beside kernels.
    CUDA_TRACE: CudaTrace =
        "a list of kernels, copies and allocations that includes kernels, or all", CudaTrace::parse;
    /// Whether HIP is asked who makes the nodes of graphs. If unset, where that disturbs nothing.
    HIP_GRAPHS: bool = "on or off", parse_switch;
    /// Whether MPI's calls are recorded.
    MPI: bool = "on or off", parse_switch;
    /// Whether every rank is known to record.
    MPI_ALL_RANKS: bool = "on or off", parse_switch;
    /// The most captures.
    RECORD_MAX_COUNT: u64 = "a number", number;
    /// The most bytes of captures.
    RECORD_MAX_SIZE: u64 = "a size such as 20GiB", parse_size;
    /// Which launch of an instance is captured.
    RECORD_OCCURRENCE: u64 = "a number from 1 up", positive;
    /// Whether a capture keeps what the kernel wrote.
    RECORD_OUTPUT: bool = "on or off", parse_switch;
    /// How long a capture waits for the device.
    RECORD_TIMEOUT: Duration = "a time such as 10s", |it| parse_time(it).filter(|it| !it.is_zero());
}

fn number(text: &str) -> Option<u64> {
    text.replace('_', "").parse().ok()
}

fn positive(text: &str) -> Option<u64> {
    number(text).filter(|number| *number > 0)
}

/// A value of [`CUDA_TRACE`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CudaTrace {
    /// Copies and fills.
    pub copies: bool,
    /// Allocations and frees.
    pub allocations: bool,
}

impl CudaTrace {
    fn parse(text: &str) -> Option<Self> {
        let (mut copies, mut allocations, mut kernels) = (false, false, false);
        for word in words(&text.to_lowercase()) {
            match word {
                "all" => (copies, allocations, kernels) = (true, true, true),
                "kernels" | "kernel" => kernels = true,
                "copies" | "copy" => copies = true,
                "allocations" | "allocation" => allocations = true,
                _ => return None,
            }
        }
        kernels.then_some(Self { copies, allocations })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::set;

    #[test]
    fn a_list_is_read_as_typed_and_must_have_kernels() {
        let trace = |copies, allocations| Some(CudaTrace { copies, allocations });
        assert_eq!(CudaTrace::parse("kernels"), trace(false, false));
        assert_eq!(CudaTrace::parse("Kernels, COPIES"), trace(true, false));
        assert_eq!(CudaTrace::parse("allocations;kernel"), trace(false, true));
        assert_eq!(CudaTrace::parse("all"), trace(true, true));
        assert_eq!(CudaTrace::parse("copies"), None);
        assert_eq!(CudaTrace::parse("kernels graphs"), None);
    }

    #[test]
    fn code_cannot_set_a_value_that_the_back_end_would_refuse() {
        for name in NAMES {
            let error = set(&name.to_lowercase(), "plenty").unwrap_err().to_string();
            assert!(error.starts_with(&format!("ROCINSTR_{name} is \"plenty\", but")), "{error}");
        }
        for (name, value) in [("COUNTER_SAMPLES", "ALL"), ("RECORD_TIMEOUT", "2s"), ("MPI", "0")] {
            assert_eq!(check(name, value.into()), Ok(()));
        }
    }
}
