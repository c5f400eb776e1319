//! What the pictures of a page are drawn from.

pub enum Picture {
    Step(StepPicture),
    Flame(Flame),
    Roofline(Roofline),
}

/// One step on a time axis.
pub struct StepPicture {
    pub length_ns: u64,
    /// The host's threads, then the devices.
    pub tracks: Vec<Track>,
}

pub struct Track {
    pub title: String,
    pub is_device: bool,
    pub bars: Vec<Bar>,
}

/// A span, or a piece of device work.
pub struct Bar {
    pub row: usize,
    /// From the step's start.
    pub start_ns: u64,
    pub length_ns: u64,
    pub name: String,
}

/// Time by call stack.
pub struct Flame {
    /// The id of its element in the page.
    pub key: &'static str,
    pub title: &'static str,
    /// Depth first, each frame before its callees.
    pub frames: Vec<Frame>,
}

pub struct Frame {
    pub depth: usize,
    pub name: String,
    pub self_ns: u64,
    /// With its callees.
    pub total_ns: u64,
}

/// Speed against arithmetic intensity.
pub struct Roofline {
    pub points: Vec<Point>,
    /// The peak in bytes a second, and those in FLOPs, highest first. Without them, the roof is the
    /// best that was reached.
    pub peaks: Option<(f64, Vec<Speed>)>,
}

/// The arithmetic that a peak is of, unless it was typed in; and its FLOPs a second.
pub type Speed = (Option<&'static str>, f64);

/// Work whose bytes, FLOPs and time are all known and above zero.
pub struct Point {
    pub name: String,
    pub bytes_per_second: f64,
    pub flops_per_second: f64,
    pub nanoseconds: u64,
}
