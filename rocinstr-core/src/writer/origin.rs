//! Handles on a call stack, which outlive it and may go to other threads.

use super::launch_stack::LaunchStack;
use super::path::Path;
use crate::Site;
use crate::format::{Id, LaunchRecord, Ticks};

/// The first this many sites that are folded have a bit each in an [`Origin`].
pub const INLINE_SITES: usize = 128;

/// A call stack that can be sent to another thread.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The stack, as far as it is not folded.
    pub(super) path: Option<&'static Path>,
    /// The rest, if there is any.
    pub(super) tail: Option<&'static Tail>,
    /// The folded sites that are open, by their numbers. They are kept here because there may be
    /// as many different sets as there are calls.
    pub(super) open: [u64; INLINE_SITES / 64],
}

/// The folded part of a stack, as a list. Its head names the innermost annotation and
/// `#[profile_kernel]`; each further entry is an open site that has no bit.
#[derive(Clone, Copy, Default)]
pub struct Tail {
    pub path: Option<&'static Path>,
    pub kernel_site: Option<&'static Site>,
    pub rest: Option<&'static Tail>,
}

impl Origin {
    pub(super) fn at(path: Option<&'static Path>) -> Self {
        Self { path, ..Self::default() }
    }

    /// The path that what is launched here belongs to.
    #[inline]
    pub(super) fn owner(&self) -> Option<&'static Path> {
        self.tail.and_then(|tail| tail.path).or(self.path)
    }

    /// Whether no span was open.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.owner().is_none()
    }

    /// The open folded sites that have no bit.
    pub(super) fn listed(&self) -> impl Iterator<Item = &'static Path> + use<> {
        std::iter::successors(self.tail, |tail| tail.rest).skip(1).filter_map(|tail| tail.path)
    }

    /// The open sites, innermost first. Of those that are folded, only the innermost.
    pub fn stack(&self) -> impl Iterator<Item = &'static Site> + use<> {
        let folded = self.tail.and_then(|tail| tail.path);
        folded.into_iter().chain(self.path.into_iter().flat_map(Path::callers)).map(|it| it.site)
    }
}

impl std::fmt::Debug for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.stack().map(Site::name)).finish()
    }
}

/// The host's side of a launch, kept until the device reports on it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    pub(super) origin: Origin,
    pub(super) stack: Option<&'static LaunchStack>,
    /// The launching thread.
    pub tid: u32,
    /// When it launched.
    pub at: Ticks,
}

impl Launch {
    /// The innermost `#[profile_kernel]` or `kernel!` around the launch.
    pub fn kernel_site(&self) -> Option<&'static Site> {
        let Origin { path, tail, .. } = self.origin;
        tail.and_then(|tail| tail.kernel_site).or_else(|| path?.kernel_site)
    }

    /// As [`Origin::stack`].
    pub fn stack(&self) -> impl Iterator<Item = &'static Site> + use<> {
        self.origin.stack()
    }

    /// The launch as a journal stores it.
    pub fn record(&self) -> LaunchRecord {
        let node = self.origin.owner().map_or(Id::default(), |path| path.id);
        LaunchRecord { node: self.stack.map_or(node, |stack| stack.id), tid: self.tid, at: self.at }
    }
}
