//! Where a blocked thread is, read from `/proc` while it waits.
//!
//! The kernel could copy the stack at every switch, but only for a privileged user, and at a cost
//! to the program that grows with its count of switches. Looking from outside costs it nothing.

use std::ffi::c_long;
use std::time::Duration;

use rocinstr_core::format::samples::State;

use crate::space::{Registers, STACK_BYTES, Stack};

/// The time between looks.
pub const INTERVAL: Duration = Duration::from_millis(4);
const PAGE: usize = 4096;

/// What the thread waits for, and its stack. `None` if it has woken, or may not be read.
pub fn look(pid: u32, tid: u32) -> Option<(State, Stack)> {
    let path = format!("/proc/{pid}/task/{tid}/syscall");
    // The call's number, its arguments, the stack pointer and the instruction; or `running`.
    let line = std::fs::read_to_string(&path).ok()?;
    let mut words = line.split_whitespace();
    let call = words.next()?.parse().ok()?;
    let mut last = || u64::from_str_radix(words.next_back()?.strip_prefix("0x")?, 16).ok();
    let registers = Registers { instruction: last()?, stack: last()?, ..Registers::default() };
    let bytes = read_stack(tid, registers.stack);
    (std::fs::read_to_string(&path).ok()? == line)
        .then(|| (state(call), Stack { registers, bytes }))
}

fn read_stack(tid: u32, from: u64) -> Vec<u8> {
    let mut bytes = vec![0u8; STACK_BYTES];
    // A part is read whole or not at all, and the stack may end at any page.
    let part = |start: usize| libc::iovec {
        iov_base: std::ptr::without_provenance_mut(start),
        iov_len: PAGE - start % PAGE,
    };
    let next = |it: &libc::iovec| it.iov_base.addr().checked_add(it.iov_len).map(part);
    let theirs: Vec<_> =
        std::iter::successors(Some(part(from as usize)), next).take(STACK_BYTES / PAGE).collect();
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    // SAFETY: `ours` is writable for its length, and the kernel checks the other process's addresses.
    let read = unsafe {
        libc::process_vm_readv(tid as i32, &ours, 1, theirs.as_ptr(), theirs.len() as _, 0)
    };
    bytes.truncate(read.max(0) as usize);
    bytes
}

#[expect(non_upper_case_globals, reason = "the C library's names")]
fn state(call: c_long) -> State {
    use libc::*;
    /// The thread is in no system call, so it waits for a page.
    const PAGE_FAULT: c_long = -1;
    match call {
        SYS_futex | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => State::Lock,
        SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => {
            State::Sleep
        }
        SYS_wait4 | SYS_waitid => State::Child,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_openat | SYS_close | SYS_fsync
        | SYS_fdatasync | SYS_msync | SYS_getdents64 | SYS_statx | SYS_splice
        | SYS_copy_file_range | SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom
        | SYS_recvmsg | SYS_recvmmsg | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_ppoll
        | SYS_pselect6 | SYS_epoll_pwait | SYS_io_uring_enter | SYS_io_getevents | SYS_ioctl
        | PAGE_FAULT => State::Io,
        #[cfg(target_arch = "x86_64")]
        SYS_poll | SYS_select | SYS_epoll_wait | SYS_open | SYS_sendfile => State::Io,
        _ => State::Other,
    }
}
