//! Each launch writes to the next entry of lists that are too long to stay in the cache. Fetching
//! it during the launch before keeps that wait off the launching thread.

/// The address need not be valid.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(crate) fn for_writing<T>(entry: *const T) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..=size_of::<T>().div_ceil(64) {
        let address = entry.cast::<u8>().wrapping_add(64 * line);
        // SAFETY: the instruction is only a hint, and never faults.
        unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags))
        };
    }
}
