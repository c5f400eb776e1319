//! What the pictures of a page are drawn from.

pub enum Picture {
    Flame(Flame),
    Roofline(Roofline),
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
}

/// Work whose bytes, FLOPs and time are all known and above zero.
pub struct Point {
    pub name: String,
    pub bytes_per_second: f64,
    pub flops_per_second: f64,
    pub nanoseconds: u64,
}
