//! `ROCINSTR_CUDA_TRACE`: what is recorded beside kernels.

use std::sync::OnceLock;

use rocinstr_core::recorder;

const SETTING: &str = "ROCINSTR_CUDA_TRACE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Extent {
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

    /// Reads the setting, and has the report say what it leaves out.
    pub fn choose() {
        let expected = "a list of kernels, copies and allocations that includes kernels, or all";
        let read = || recorder::setting(SETTING, expected, Self::parse).unwrap_or(Self::ALL);
        let left_out = match *CHOSEN.get_or_init(read) {
            Self::ALL => return,
            Self { copies: true, .. } => "allocations",
            Self { allocations: true, .. } => "copies and fills",
            _ => "copies, fills and allocations",
        };
        recorder::note("cuda", &format!("{SETTING} leaves out {left_out}"));
    }

    fn parse(text: &str) -> Option<Self> {
        let (mut extent, mut kernels) = (Self { copies: false, allocations: false }, false);
        for word in rocinstr_core::settings::words(&text.to_lowercase()) {
            match word {
                "all" => (extent, kernels) = (Self::ALL, true),
                "kernels" | "kernel" => kernels = true,
                "copies" | "copy" => extent.copies = true,
                "allocations" | "allocation" => extent.allocations = true,
                _ => return None,
            }
        }
        kernels.then_some(extent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_typed_and_must_have_kernels() {
        let extent = |copies, allocations| Some(Extent { copies, allocations });
        assert_eq!(Extent::parse("kernels"), extent(false, false));
        assert_eq!(Extent::parse("Kernels, COPIES"), extent(true, false));
        assert_eq!(Extent::parse("allocations;kernel"), extent(false, true));
        assert_eq!(Extent::parse("all"), extent(true, true));
        assert_eq!(Extent::parse("copies"), None);
        assert_eq!(Extent::parse("kernels graphs"), None);
    }
}
