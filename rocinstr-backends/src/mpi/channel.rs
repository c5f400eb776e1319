//! Our own messages between ranks, where the program's receives cannot see them. No send or
//! receive here waits past its deadline.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use super::abi::{Mpi, SUCCESS, Word, out};

const TAG: c_int = 0;

pub type Message = [u64; 4];
const LENGTH: c_int = size_of::<Message>() as c_int;

/// A communicator of the ranks that record. It is used only between `MPI_Init` and the real
/// `MPI_Finalize`, by the thread that calls those.
pub struct Channel {
    mpi: &'static Mpi,
    comm: Word,
    /// This rank's number in it.
    pub own: c_int,
    pub size: c_int,
}

/// Does what `MPI_ERRORS_RETURN` does. Libraries of the standard ABI disagree on that constant:
/// MPICH 5's value is `MPI_ERRORS_ABORT` in Intel MPI 2021.19.
extern "C" fn carry_on() {}

impl Channel {
    /// Every one of `members`, and no other rank, must make this call.
    pub fn open(mpi: &'static Mpi, members: &[c_int]) -> Option<Self> {
        let (call, size) = (&mpi.call, members.len() as c_int);
        // SAFETY: MPI is up, and each handle is predefined or comes from the call before.
        unsafe {
            let mut world = out(|group| call.PMPI_Comm_group(mpi.world, group))?;
            let mut group =
                out(|group| call.PMPI_Group_incl(world, size, members.as_ptr(), group))?;
            let comm = out(|comm| call.PMPI_Comm_create_group(mpi.world, group, TAG, comm))?;
            call.PMPI_Group_free(&mut group);
            call.PMPI_Group_free(&mut world);
            if let Some(mut handler) = out(|new| call.PMPI_Comm_create_errhandler(carry_on, new)) {
                call.PMPI_Comm_set_errhandler(comm, handler);
                call.PMPI_Errhandler_free(&mut handler);
            }
            Some(Self { mpi, comm, own: out(|rank| call.PMPI_Comm_rank(comm, rank))?, size })
        }
    }

    pub fn send(&self, to: c_int, message: Message, deadline: Instant) -> Option<()> {
        let (Mpi { call, byte, status_ignore, .. }, message) = (self.mpi, Box::new(message));
        let data = message.as_ptr().cast();
        // SAFETY: the message is freed only once the send is complete.
        let mut request = out(|request| unsafe {
            call.PMPI_Isend(data, LENGTH, *byte, to, TAG, self.comm, request)
        })?;
        // SAFETY: the request is that send's.
        let mut test = || out(|done| unsafe { call.PMPI_Test(&mut request, done, *status_ignore) });
        let sent = poll(deadline, || (test()? != 0).then_some(()));
        if sent.is_none() {
            std::mem::forget(message);
        }
        sent
    }

    /// A message that has already arrived.
    pub fn take(&self, from: c_int) -> Option<Message> {
        let (Mpi { call, byte, status_ignore, .. }, comm) = (self.mpi, self.comm);
        let mut message = Message::default();
        // SAFETY: the buffer holds a message, and the receive is of one that is there.
        let received = unsafe {
            out(|found| call.PMPI_Iprobe(from, TAG, comm, found, *status_ignore))? != 0 && {
                let buffer = message.as_mut_ptr().cast();
                call.PMPI_Recv(buffer, LENGTH, *byte, from, TAG, comm, *status_ignore) == SUCCESS
            }
        };
        received.then_some(message)
    }
}

/// Tries until the deadline: flat out for as long as an answer should take, then more gently.
pub fn poll<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return Some(result);
        }
        let now = Instant::now();
        match (now - start).as_micros() {
            _ if now > deadline => return None,
            ..20 => std::hint::spin_loop(),
            20..2000 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(200)),
        }
    }
}
