//! How long work takes on the rig. The driver compiles this file too.

use std::time::Duration;

/// How long `vector_add` takes, whatever its size.
pub const VECTOR_ADD_TIME: Duration = Duration::from_micros(200);
/// The same for `scale`.
pub const SCALE_TIME: Duration = Duration::from_micros(120);
/// The speed of every copy and fill.
pub const COPY_BYTES_PER_NS: u64 = 10;
