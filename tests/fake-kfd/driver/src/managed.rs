//! Managed memory (SVM). Nothing has to migrate, so the driver only remembers what it was told.

use std::ops::Range;
use std::slice;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::ioctl::Outcome;

const SET: u32 = 0;

// Kinds of attribute. The three for access have a GPU's id as their value.
const PREFERRED_PLACE: u32 = 0;
const PREFETCH_PLACE: u32 = 1;
const ACCESS: u32 = 2;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;

const NOWHERE: u32 = u32::MAX;
const HOST_ACCESS_AND_COHERENT: u32 = 0b11;
/// Pages that migrate together, as a power of two.
const GRANULARITY: u32 = 9;

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct Attribute {
    kind: u32,
    value: u32,
}

/// The attributes follow it.
#[repr(C)]
pub struct Request {
    start: usize,
    size: usize,
    operation: u32,
    count: u32,
}

/// Oldest first.
static SETTINGS: Mutex<Vec<(Range<usize>, Attribute)>> = Mutex::new(Vec::new());
/// Keeps other programs off that lock, which a fork could leave held.
static IS_USED: AtomicBool = AtomicBool::new(false);

pub unsafe fn attributes(request: *mut Request) -> Outcome {
    // SAFETY: the caller passes a request with that many attributes behind it.
    let (request, attributes) = unsafe {
        let first = request.add(1).cast::<Attribute>();
        (&*request, slice::from_raw_parts_mut(first, (*request).count as usize))
    };
    IS_USED.store(true, Relaxed);
    let mut settings = SETTINGS.lock().unwrap();
    for attribute in attributes {
        if request.operation == SET {
            let setting = (request.start..request.start + request.size, *attribute);
            settings.retain(|earlier| *earlier != setting);
            settings.push(setting);
        } else {
            let here = settings.iter().filter(|(range, _)| range.contains(&request.start));
            *attribute = current(*attribute, here.map(|(_, attribute)| *attribute));
        }
    }
    Ok(())
}

/// The driver hears of pages that are unmapped, and forgets them.
#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: *mut libc::c_void, length: usize) -> libc::c_int {
    if IS_USED.load(Relaxed) {
        let gone = address.addr()..address.addr().saturating_add(length);
        SETTINGS.lock().unwrap().retain(|(range, _)| !gone.contains(&range.start));
    }
    // SAFETY: as the caller says.
    unsafe { libc::syscall(libc::SYS_munmap, address, length) as libc::c_int }
}

/// The answer to `asked` after these settings.
fn current(
    asked: Attribute,
    mut settings: impl DoubleEndedIterator<Item = Attribute>,
) -> Attribute {
    let with = |value| Attribute { value, ..asked };
    match asked.kind {
        ACCESS..=NO_ACCESS => settings
            .rfind(|it| (ACCESS..=NO_ACCESS).contains(&it.kind) && it.value == asked.value)
            .unwrap_or(Attribute { kind: NO_ACCESS, ..asked }),
        SET_FLAGS | CLEAR_FLAGS => {
            let flags = settings.fold(HOST_ACCESS_AND_COHERENT, |flags, it| match it.kind {
                SET_FLAGS => flags | it.value,
                CLEAR_FLAGS => flags & !it.value,
                _ => flags,
            });
            with(if asked.kind == SET_FLAGS { flags } else { !flags })
        }
        kind => {
            let is_place = matches!(kind, PREFERRED_PLACE | PREFETCH_PLACE);
            let default = with(if is_place { NOWHERE } else { GRANULARITY });
            settings.rfind(|it| it.kind == kind).unwrap_or(default)
        }
    }
}
