//! A library with the strictest lints, that knows rocinstr as `probe`.

#![forbid(unsafe_code, unreachable_code, unused_imports)]
#![deny(warnings, missing_docs, unused, unused_qualifications, unused_results)]
#![deny(clippy::all, clippy::pedantic)]

use probe::bundle::WallClock;
use probe::{counter, future, kernel, mark, measure, profile_kernel, span, trace};

const CATEGORY: &str = "strict";

/// Begins with an item, and uses `rows` in a field alone.
#[trace(category = CATEGORY, fields(rows), bundle = (WallClock))]
#[must_use]
pub fn items_first(rows: usize) -> u8 {
    const ANSWER: u8 = 42;
    ANSWER
}

/// Fits on one line.
#[trace]
#[must_use]
#[rustfmt::skip]
pub fn one_line(n: u8) -> u8 { n + 1 }

/// Has every kind of parameter.
#[trace(name = concat!("lo", "ad"), fields(rows, shape = ?shape, %text))]
pub async fn load(rows: u64, shape: &[usize], text: &str, _unused: u8, (a, _): (u8, u8)) -> u8 {
    std::future::ready(a).await
}

/// Never returns.
#[trace]
pub async fn forever(mut count: u8) {
    loop {
        count = std::future::ready(count).await;
    }
}

/// Uses `n` for its sizes alone.
#[profile_kernel(bytes = 12 * n, flops = n, counters("SQ_WAVES", "SQ_INSTS"), record)]
pub fn add(n: usize) {}

/// Uses every expression form.
pub fn expressions(name: &str, depth: &u32, rows: i64) -> impl Future<Output = u8> + use<> {
    let span = span!(name, category = "io", fields(rows));
    counter!("depth", depth, unit = "items");
    counter!(format!("{name}.depth"), 1.5);
    measure!("energy", 3, unit = "J");
    mark!("checkpoint");
    mark!(name, fields(ok = true, name));
    drop(span);
    let sum = kernel!("sum", bytes = 2, 1 + 2);
    future!("lazy", flops = sum, std::future::ready(sum))
}

/// Annotated as a whole, with no import of its own.
#[trace(category = "layers")]
pub mod layers {
    /// A layer.
    pub struct Layer(pub u8);

    impl Layer {
        /// Skipped.
        #[trace(skip)]
        #[must_use]
        pub fn width(&self) -> u8 {
            self.0
        }

        /// A kernel.
        #[profile_kernel(bytes = self.0)]
        pub async fn run(&mut self) {
            self.0 = std::future::ready(1).await;
        }
    }
}

/// Annotated as a whole, with an import of its own.
#[trace]
pub mod importing {
    use probe::trace;

    /// Renamed.
    #[trace(name = "other")]
    pub fn renamed() {}
}

/// Reaches the crate through a re-export.
#[trace(crate = reexport::inner)]
pub fn indirect() {}

mod reexport {
    pub use probe as inner;
}
