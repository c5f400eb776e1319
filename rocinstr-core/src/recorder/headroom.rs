//! Looking before chores that allocate in the ordinary way, which aborts when memory runs out.

use crate::errno::Errno;

/// Several times what starting or ending a recording takes. It is below the size that glibc maps,
/// since freeing such a block changes how the program's own are allocated.
const FOR_CHORES: usize = 120 << 10;

/// Whether the program's allocator can give this many bytes now. They are not touched or kept.
pub fn has_memory(bytes: usize) -> bool {
    let _errno = Errno::save();
    let mut block = Vec::<u8>::new();
    let is_given = block.try_reserve_exact(bytes).is_ok();
    // An allocation that is never used may be optimised away.
    std::hint::black_box(block);
    is_given
}

/// Whether there is memory to attach to a back end or drain it, or to start or end a recording.
pub fn has_memory_for_chores() -> bool {
    has_memory(FOR_CHORES)
}
