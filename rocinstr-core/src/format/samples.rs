//! The file beside a journal that holds its process's native stacks, with their symbols.
//!
//! It is [`SIGNATURE`], then in postcard the [`Tables`], then [`StoredSample`]s to the end.

use serde::{Deserialize, Serialize};

use super::Id;

/// The extension that takes the place of the journal's.
pub const EXTENSION: &str = "samples";
/// The file's first bytes. The last is its version.
pub const SIGNATURE: &[u8; 16] = b"rocinstr-stacks1";

/// What the samples refer to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tables {
    /// When sampling of the process began, on `CLOCK_MONOTONIC_RAW`. It stays the first field.
    pub start_raw_ns: u64,
    /// Each thread's id and name.
    pub threads: Vec<(u32, String)>,
    /// The functions of the frames.
    pub functions: Vec<Function>,
    /// A tree: each comes after its caller.
    pub frames: Vec<Frame>,
    /// The innermost frame of each stack that samples name by number.
    pub stacks: Vec<FrameId>,
    /// The innermost frame of each stack that the journal defines for launches.
    pub launch_stacks: Vec<(Id, FrameId)>,
    /// What a reader of the numbers must know, a sentence each.
    pub notes: Vec<String>,
}

impl Tables {
    /// The bytes of the file up to its first sample.
    pub fn file_head(&self) -> Vec<u8> {
        let mut head = SIGNATURE.to_vec();
        encode(self, &mut head);
        head
    }
}

/// An index into [`Tables::frames`].
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct FrameId(pub u32);

/// A function, as reached through one chain of callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// The frame that called it.
    pub caller: Option<FrameId>,
    /// An index into [`Tables::functions`].
    pub function: u32,
    /// The line that it had reached; 0 if that is not known.
    pub line: u32,
    /// The compiler made it part of its caller.
    pub is_inlined: bool,
}

/// A native function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Function {
    /// Demangled; without a symbol, its file's name and an address.
    pub name: String,
    /// The file name of the executable or library that holds it.
    pub image: String,
    /// Its source file; may be empty.
    pub file: String,
    /// The line of its first instruction; 0 if that is not known, as where it is inlined.
    pub line: u32,
    /// Whose code it is.
    pub origin: Origin,
}

/// Whose code a function is. Append only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// Rust source that the user can edit.
    Program,
    /// A dependency, or code of which nothing is known.
    Library,
    /// `std`, the C library, the kernel, or an executor.
    Runtime,
    /// What runs tests and benchmarks.
    Harness,
    /// A GPU vendor's driver or runtime.
    Driver,
    /// rocinstr itself.
    Profiler,
}

impl Origin {
    /// Whether stacks leave it out as a caller, unless all frames are asked for.
    pub fn is_hidden(self) -> bool {
        !matches!(self, Self::Program | Self::Library)
    }
}

/// What a thread was doing. Append only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    /// On a processor.
    Running,
    /// Waiting for a lock, a condition, a channel or another thread.
    Lock,
    /// Waiting for a file, a socket or a pipe.
    Io,
    /// Waiting for time to pass.
    Sleep,
    /// Waiting inside a GPU's driver.
    Gpu,
    /// Waiting for a child process.
    Child,
    /// Waiting for something else, or too briefly to be seen.
    Other,
}

impl State {
    /// Its name in every output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Lock => "lock",
            Self::Io => "I/O",
            Self::Sleep => "sleep",
            Self::Gpu => "GPU",
            Self::Child => "child process",
            Self::Other => "other",
        }
    }
}

/// One look at one thread. Times are in microseconds, which makes most samples 9 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredSample {
    /// An index into [`Tables::threads`].
    pub thread: u32,
    /// Since the sample before; for the first, since [`Tables::start_raw_ns`].
    pub after_us: i64,
    /// The time that it stands for. That of a wait starts at the sample.
    pub length_us: u64,
    /// What the thread was doing.
    pub state: State,
    /// An index into [`Tables::stacks`].
    pub stack: u32,
}

/// Appends the tables or a sample as the file stores them.
pub fn encode(value: &impl Serialize, bytes: &mut Vec<u8>) {
    // Only a sequence of unknown length fails, and these types have none.
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).unwrap_or_default();
}
