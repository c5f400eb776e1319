//! What another thread of the process is waiting for.

use std::ffi::CStr;
use std::io::{Cursor, Write};
use std::os::unix::fs::FileExt;

use super::descriptor::reading;

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// It runs, or would if it had a core.
    Running,
    /// It sleeps until another thread wakes it: in a lock, a condition variable, a channel or a join.
    AwaitingThread,
    /// It waits for a timer, for input or for anything else; or it is gone.
    Other,
}

/// Asks the kernel, with a few system calls and no allocation.
pub(crate) fn activity(tid: u32) -> Activity {
    // Sandboxes such as gVisor have no `syscall`, and a process that changed its user may not read it.
    let known = read(tid, "syscall", by_call).or_else(|| read(tid, "stat", by_state));
    known.unwrap_or(Activity::Other)
}

fn read(tid: u32, name: &str, parse: fn(&[u8]) -> Option<Activity>) -> Option<Activity> {
    let (mut path, mut text) = (Cursor::new([0; 48]), [0; 64]);
    write!(path, "/proc/self/task/{tid}/{name}").ok()?;
    let path = CStr::from_bytes_until_nul(path.get_ref()).ok()?;
    let length = reading(path, |file| file.read_at(&mut text, 0).ok())?;
    parse(&text[..length])
}

/// The file starts with `running`, or with the number of the call that the thread sleeps in.
fn by_call(text: &[u8]) -> Option<Activity> {
    let first = str::from_utf8(text).ok()?.split_ascii_whitespace().next()?;
    Some(match first.parse() {
        Ok(libc::SYS_futex) => Activity::AwaitingThread,
        Ok(_) => Activity::Other,
        Err(_) => Activity::Running,
    })
}

/// The state follows the thread's name, which may hold anything. It does not say what a sleep is for.
fn by_state(text: &[u8]) -> Option<Activity> {
    Some(match text.get(text.iter().rposition(|byte| *byte == b')')? + 2)? {
        b'R' => Activity::Running,
        b'S' => Activity::AwaitingThread,
        _ => Activity::Other,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_is_found_after_any_name() {
        assert_eq!(by_state(b"7 (a) R (b) S 1 7"), Some(Activity::AwaitingThread));
        assert_eq!(by_state(b"7 (worker) D 1 7"), Some(Activity::Other));
        // SAFETY: the call takes no arguments.
        let own = unsafe { libc::syscall(libc::SYS_gettid) } as u32;
        assert_eq!(read(own, "stat", by_state), Some(Activity::Running));
    }
}
