//! `ROCINSTR_CUDA_TRACE`: what is recorded beside kernels.

use std::sync::OnceLock;

use rocinstr_core::recorder;
use rocinstr_core::settings::back_ends::{CUDA_TRACE, CudaTrace};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    /// Fills too.
    pub copies: bool,
    pub allocations: bool,
}

static CHOSEN: OnceLock<Extent> = OnceLock::new();

impl Extent {
    const ALL: Self = Self { copies: true, allocations: true };

    /// Everything, until [`Extent::choose`].
    #[inline]
    pub fn current() -> Self {
        CHOSEN.get().copied().unwrap_or(Self::ALL)
    }

    /// Reads the setting, and the first time has the report say what it leaves out.
    pub fn choose() {
        let extent = |CudaTrace { copies, allocations }| Self { copies, allocations };
        let read = || recorder::setting(&CUDA_TRACE).map_or(Self::ALL, extent);
        if CHOSEN.get().is_some() {
            return;
        }
        let left_out = match *CHOSEN.get_or_init(read) {
            Self::ALL => return,
            Self { copies: true, .. } => "allocations",
            Self { allocations: true, .. } => "copies and fills",
            _ => "copies, fills and allocations",
        };
        recorder::note("cuda", &format!("{} leaves out {left_out}", CUDA_TRACE.name));
    }
}
