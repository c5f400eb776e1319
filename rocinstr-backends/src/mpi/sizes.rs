//! What the arguments of a finished call say about its message.
//!
//! # Safety
//! For every unsafe function here: the arguments are those of a call that has succeeded, in the
//! roles that their names give. A type that the standard lets the call ignore is never looked at,
//! since an invalid one would end the program.

use std::ffi::c_int;
use std::ptr::with_exposed_provenance;

use super::abi::{Mpi, Word, out};

fn int(argument: Word) -> i64 {
    (argument as c_int).into()
}

/// A count of a type, as a call gives them.
pub type Block = (Word, Word);

#[derive(Clone, Copy)]
pub struct Finished(pub &'static Mpi);

#[allow(unsafe_op_in_unsafe_fn, reason = "one contract covers them all")]
impl Finished {
    #[inline]
    pub unsafe fn bytes(self, (count, datatype): Block) -> Option<u64> {
        self.times(int(count), datatype)
    }

    #[inline]
    unsafe fn times(self, count: i64, datatype: Word) -> Option<u64> {
        if count == 0 {
            return Some(0);
        }
        let size = out(|size| self.0.call.PMPI_Type_size_x(datatype, size))?;
        count.checked_mul(size)?.try_into().ok()
    }

    /// Nothing goes to `MPI_PROC_NULL`.
    #[inline]
    pub unsafe fn sent(self, block: Block, to: Word) -> Option<u64> {
        if to as c_int == self.0.proc_null { Some(0) } else { self.bytes(block) }
    }

    /// A rank or a tag. The ABIs number "any" and "none" differently; all are shown as -1.
    #[inline]
    pub fn label(self, argument: Word) -> i64 {
        int(argument).max(-1)
    }

    #[inline]
    pub unsafe fn received(self, status: Word) -> Option<u64> {
        out(|count| self.0.call.PMPI_Get_elements_x(status, self.0.byte, count))?.try_into().ok()
    }

    #[inline]
    pub unsafe fn source(self, status: Word) -> i64 {
        item(status, self.0.source_index).max(-1)
    }

    #[inline]
    pub unsafe fn tag(self, status: Word) -> i64 {
        item(status, self.0.source_index + 1).max(-1)
    }

    /// In the root's group of an intercommunicator, `root` is negative and a rank has no share.
    pub unsafe fn rooted(self, root: Word, bytes: impl FnOnce() -> Option<u64>) -> Option<u64> {
        if int(root) < 0 { None } else { bytes() }
    }

    /// `own`, unless its `buffer` is `MPI_IN_PLACE`: then the other side's description holds.
    pub unsafe fn share(self, buffer: Word, own: Block, other: Block) -> Option<u64> {
        self.bytes(if buffer == self.0.in_place { other } else { own })
    }

    /// As [`Self::share`], where the other side has a count for each rank.
    pub unsafe fn share_of(self, buffer: Word, own: Block, all: Block, comm: Word) -> Option<u64> {
        if buffer != self.0.in_place {
            return self.bytes(own);
        }
        let rank = out(|rank| self.0.call.PMPI_Comm_rank(comm, rank))?;
        self.times(item(all.0, rank as usize), all.1)
    }

    /// A [`Self::share`] for each rank.
    pub unsafe fn shares(self, buffer: Word, own: Block, other: Block, comm: Word) -> Option<u64> {
        self.share(buffer, own, other)?.checked_mul(self.peers(comm)? as u64)
    }

    /// The same, with a count for each rank.
    pub unsafe fn shares_of(self, buffer: Word, own: Block, all: Block, comm: Word) -> Option<u64> {
        self.sum(if buffer == self.0.in_place { all } else { own }, self.peers(comm)?)
    }

    /// The same, with a type for each rank too.
    pub unsafe fn mixed(self, buffer: Word, own: Block, all: Block, comm: Word) -> Option<u64> {
        let (counts, types) = if buffer == self.0.in_place { all } else { own };
        let datatype = |rank| match self.0.has_int_handles {
            true => item(types, rank) as Word,
            false => with_exposed_provenance::<Word>(types).add(rank).read(),
        };
        let ranks = 0..self.peers(comm)? as usize;
        ranks.map(|rank| self.times(item(counts, rank), datatype(rank))).sum()
    }

    /// The vector of a reduction that is then scattered.
    pub unsafe fn scattered(self, all: Block, comm: Word) -> Option<u64> {
        self.sum(all, self.size(comm)?)
    }

    /// The same, in equal blocks.
    pub unsafe fn scattered_evenly(self, each: Block, comm: Word) -> Option<u64> {
        self.bytes(each)?.checked_mul(self.size(comm)? as u64)
    }

    unsafe fn sum(self, (counts, datatype): Block, ranks: c_int) -> Option<u64> {
        self.times((0..ranks as usize).map(|rank| item(counts, rank)).sum(), datatype)
    }

    unsafe fn size(self, comm: Word) -> Option<c_int> {
        out(|size| self.0.call.PMPI_Comm_size(comm, size))
    }

    unsafe fn peers(self, comm: Word) -> Option<c_int> {
        match out(|is_inter| self.0.call.PMPI_Comm_test_inter(comm, is_inter))? {
            0 => self.size(comm),
            _ => out(|size| self.0.call.PMPI_Comm_remote_size(comm, size)),
        }
    }
}

#[inline]
unsafe fn item(array: Word, index: usize) -> i64 {
    // SAFETY: the caller knows the array to be that long.
    unsafe { with_exposed_provenance::<c_int>(array).add(index).read() }.into()
}
