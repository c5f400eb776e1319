//! The places in a program that record.

use std::sync::atomic::{AtomicBool, Ordering};

/// One annotation in the source. It lives in a `static`, and its address is its identity.
#[derive(Debug)]
pub struct Site {
    off: AtomicBool,
    /// The filter has been asked, and keeps it.
    #[cfg(feature = "record")]
    #[cfg_attr(all(loom, test), allow(dead_code))]
    pub(crate) kept: AtomicBool,
    info: SiteInfo,
}

/// What the source says about a [`Site`].
///
/// It may gain fields, so build it as `SiteInfo { unit, ..SiteInfo::new(kind, name) }`.
#[derive(Clone, Copy, Debug)]
pub struct SiteInfo {
    /// What the site records.
    pub kind: SiteKind,
    /// The name shown in every output.
    pub name: Name,
    /// A group name for filters and viewers; may be empty.
    pub category: &'static str,
    /// The source file; may be empty.
    pub file: &'static str,
    /// The line in that file.
    pub line: u32,
    /// The names of the fields, in the order their values are recorded.
    pub fields: &'static [&'static str],
    /// The unit of a counter or metric; may be empty.
    pub unit: &'static str,
    /// Hardware counters asked for on this site's launches.
    pub counters: &'static [&'static str],
    /// Whether this site's launches are captured for replay.
    pub record: bool,
    /// In place of `#[non_exhaustive]`, which would forbid `..` in the code that macros write.
    #[doc(hidden)]
    pub __more: (),
}

/// A site's name.
#[derive(Clone, Copy, Debug)]
pub enum Name {
    /// Known as written.
    Text(&'static str),
    /// The path of a function: this gives the type name of an item declared inside it.
    Of(fn() -> &'static str),
}

/// What a site records. Stored in journals: append only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "format", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum SiteKind {
    /// A function or a block.
    Span,
    /// A future, recorded poll by poll.
    Async,
    /// A span that names the kernels launched inside it.
    Kernel,
    /// A call into a vendor's library.
    Api,
    /// A call that blocks until a device, or another process, catches up.
    Wait,
    /// A value over time.
    Counter,
    /// A moment.
    Mark,
    /// A quantity measured over a span.
    Metric,
    /// No span: it holds the work that another thread launched while its caller alone was waiting.
    Inferred,
    /// No span: it holds the work that a thread other than the main one launched for nobody.
    Thread,
}

impl SiteKind {
    /// Whether a span of this kind is the user's own, and not a call into a vendor's library.
    pub fn is_annotation(self) -> bool {
        !matches!(self, Self::Api | Self::Wait) && !self.is_stand_in()
    }

    /// Whether it is never entered, and only says how device work came by its owner.
    pub fn is_stand_in(self) -> bool {
        matches!(self, Self::Inferred | Self::Thread)
    }

    /// Whether a filter may drop it.
    #[doc(hidden)]
    pub fn is_filtered(self) -> bool {
        self != Self::Metric && !self.is_stand_in()
    }
}

impl SiteInfo {
    /// A site with a kind and a name, and nothing else.
    pub const fn new(kind: SiteKind, name: &'static str) -> Self {
        Self {
            kind,
            name: Name::Text(name),
            category: "",
            file: "",
            line: 0,
            fields: &[],
            unit: "",
            counters: &[],
            record: false,
            __more: (),
        }
    }
}

impl Site {
    /// A site that has not recorded yet.
    #[doc(hidden)]
    pub const fn new(info: SiteInfo) -> Self {
        Self {
            off: AtomicBool::new(false),
            #[cfg(feature = "record")]
            kept: AtomicBool::new(false),
            info,
        }
    }

    /// What the source says about the site.
    #[inline]
    pub const fn info(&self) -> &SiteInfo {
        &self.info
    }

    /// The name shown in every output.
    pub fn name(&self) -> &'static str {
        match self.info.name {
            Name::Text(name) => name,
            Name::Of(item) => {
                let item = item();
                let function = item.rsplit_once("::").map_or(item, |(function, _)| function);
                function.trim_end_matches("::{{closure}}")
            }
        }
    }

    /// Whether the site is known not to record. The first use decides it.
    #[inline(always)]
    #[doc(hidden)]
    pub fn is_off(&self) -> bool {
        self.off.load(Ordering::Relaxed)
    }

    /// Stops the site from recording for the rest of the process.
    #[doc(hidden)]
    pub fn turn_off(&self) {
        self.off.store(true, Ordering::Relaxed);
    }
}
