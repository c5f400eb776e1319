//! The arrows from launches to their device work.

use rustc_hash::FxHashMap;

/// Each thread's latest launch and its arrow. All the kernels of a graph have one launch, which
/// should be drawn once.
pub struct Arrows<Launch>(FxHashMap<u32, (Launch, u64)>);

impl<Launch> Default for Arrows<Launch> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Launch: PartialEq> Arrows<Launch> {
    /// The arrow of a launch on the thread `tid`, and whether the launch is still to be drawn. If
    /// it is, the arrow is the one that `new` gives.
    #[inline]
    pub fn of(&mut self, tid: u32, launch: Launch, new: impl FnOnce() -> u64) -> (u64, bool) {
        match self.0.get_mut(&tid) {
            Some((latest, arrow)) if *latest == launch => (*arrow, false),
            Some(latest) => {
                *latest = (launch, new());
                (latest.1, true)
            }
            None => (self.0.entry(tid).or_insert((launch, new())).1, true),
        }
    }
}
