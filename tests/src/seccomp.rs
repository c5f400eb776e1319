//! Making system calls fail, as they do on some file systems.

use std::io;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W};

/// From now on this system call fails with `error`, in this thread and whatever it starts, unless
/// its third argument has a bit of `unless`. It may be used between `fork` and `exec`.
pub fn refuse_call(call: libc::c_long, unless: u32, error: i32) -> io::Result<()> {
    let step =
        |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter { code: code as u16, k, jt, jf };
    let (number, third_argument) = (0, 32);
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, number, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 0, 3),
        step(BPF_LD | BPF_W | BPF_ABS, third_argument, 0, 0),
        step(BPF_JMP | BPF_JSET | BPF_K, unless, 1, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | error as u32, 0, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel copies the program.
    let is_set = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0
    };
    if is_set { Ok(()) } else { Err(io::Error::last_os_error()) }
}
