//! Which of the driver's functions are wrapped, and what their arguments say.

use std::hash::BuildHasher;
use std::{ptr, slice};

use rustc_hash::FxBuildHasher;

use crate::nvidia::sys::launch::LaunchConfig;
use crate::nvidia::sys::light::{self, PeerVolumeCopy, PlaneCopy, VolumeCopy};
use crate::nvidia::sys::{self, Handle, Status};
use crate::nvidia::trace::calls::{Role, role};
use crate::nvidia::trace::graph_capture;

/// A call's arguments. None of these functions has more, or any but integers and pointers. One
/// that is narrower than 64 bits has anything above them.
pub(super) type Arguments = [u64; 11];

/// Any of the wrapped functions. Arguments that one does not take are passed on and never read,
/// which the calling conventions of x86-64 and AArch64 allow.
pub(super) type Entry =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Status;

/// What a wrapper passes its call on to: the driver's function, or another wrapper of that.
#[derive(Clone, Copy)]
pub(super) struct Target(pub Entry);

impl Target {
    #[inline(always)]
    pub fn call(self, &[a, b, c, d, e, f, g, h, i, j, k]: &Arguments) -> Status {
        // SAFETY: this is the call that the program made.
        unsafe { self.0(a, b, c, d, e, f, g, h, i, j, k) }
    }
}

/// Pageable memory of up to this size is copied to the device with no wait for the stream.
const STAGED_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// It gives the device work.
    Submit(Layout),
    /// The same, but its arguments are not known here. It is left to CUPTI.
    SubmitUnknown,
    /// If it succeeds, its stream's work has ended.
    AwaitStream,
    AwaitContext,
    /// It begins or ends a capture, or destroys a stream.
    ChangeStream,
    /// A kernel's handle may mean another afterwards.
    Unload,
    EndContext,
    /// It gives the address of another function.
    LookUp,
    /// It matters only for its span, its memory or its error.
    Other,
}

/// Where a call's arguments are, by position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Layout {
    Kernel,
    KernelWithConfig,
    Graph,
    /// With no stream, it uses the default one and may wait for it.
    Transfer {
        size: Size,
        direction: Option<u8>,
        stream: Option<usize>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Size {
    /// The product of these arguments, in elements of `width` bytes.
    Product {
        first: usize,
        count: usize,
        width: u64,
    },
    Plane,
    Volume,
    PeerVolume,
    Batch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum What {
    Kernel(Handle),
    Graph,
    /// With its direction, as CUPTI numbers them.
    Copy(u8),
    Fill,
}

/// What one call asks of the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Request {
    pub what: What,
    /// As given, so it may be null.
    pub stream: Handle,
    /// The same for work that is likely to take about as long.
    pub class: u8,
    pub bytes: u64,
    /// Whether the call may wait for its stream.
    pub may_block: bool,
    /// Whether it returns only once its work has ended.
    pub is_awaited: bool,
}

/// `None` for a function that is left alone.
pub(super) fn kind(symbol: &str) -> Option<Kind> {
    let name = symbol.split('_').next()?;
    Some(match name {
        _ if role(name).yields.is_some() => {
            layout(name, symbol).map_or(Kind::SubmitUnknown, Kind::Submit)
        }
        "cuStreamSynchronize" | "cuStreamQuery" => Kind::AwaitStream,
        "cuCtxSynchronize" => Kind::AwaitContext,
        _ if graph_capture::is_changed_by(name) => Kind::ChangeStream,
        "cuModuleUnload" | "cuLibraryUnload" => Kind::Unload,
        "cuCtxDestroy" | "cuGreenCtxDestroy" => Kind::EndContext,
        "cuDevicePrimaryCtxRelease" | "cuDevicePrimaryCtxReset" => Kind::EndContext,
        "cuGetProcAddress" => Kind::LookUp,
        _ if name == "cuEventQuery" || role(name) != Role::default() => Kind::Other,
        _ => return None,
    })
}

fn layout(name: &str, symbol: &str) -> Option<Layout> {
    let (name, is_async) = name.strip_suffix("Async").map_or((name, false), |it| (it, true));
    let transfer = |size, direction, stream: usize| Layout::Transfer {
        size,
        direction,
        stream: is_async.then_some(stream),
    };
    let bytes_at = |first| Size::Product { first, count: 1, width: 1 };
    if let Some(shape) = name.strip_prefix("cuMemsetD") {
        let (first, count) = if shape.starts_with("2D") { (3, 2) } else { (2, 1) };
        let width = shape.trim_start_matches("2D").parse::<u64>().ok()? / 8;
        return Some(transfer(Size::Product { first, count, width }, None, first + count));
    }
    let (size, direction, stream) = match name {
        "cuLaunchKernel" | "cuLaunchCooperativeKernel" => return Some(Layout::Kernel),
        "cuLaunchKernelEx" => return Some(Layout::KernelWithConfig),
        "cuGraphLaunch" => return Some(Layout::Graph),
        "cuMemcpy" => (bytes_at(2), 0, 3),
        "cuMemcpyWithAttributes" => (bytes_at(2), 0, 4),
        "cuMemcpyHtoD" => (bytes_at(2), sys::ACTIVITY_MEMCPY_KIND_HTOD, 3),
        "cuMemcpyDtoH" => (bytes_at(2), sys::ACTIVITY_MEMCPY_KIND_DTOH, 3),
        "cuMemcpyDtoD" => (bytes_at(2), sys::ACTIVITY_MEMCPY_KIND_DTOD, 3),
        "cuMemcpyHtoA" => (bytes_at(3), sys::ACTIVITY_MEMCPY_KIND_HTOD, 4),
        "cuMemcpyAtoH" => (bytes_at(3), sys::ACTIVITY_MEMCPY_KIND_DTOH, 4),
        "cuMemcpyDtoA" | "cuMemcpyAtoD" => (bytes_at(3), sys::ACTIVITY_MEMCPY_KIND_DTOD, 4),
        "cuMemcpyAtoA" => (bytes_at(4), sys::ACTIVITY_MEMCPY_KIND_DTOD, 5),
        "cuMemcpyPeer" => (bytes_at(4), sys::ACTIVITY_MEMCPY_KIND_PTOP, 5),
        "cuMemcpy2D" | "cuMemcpy2DUnaligned" if symbol.contains("_v2") => (Size::Plane, 0, 1),
        "cuMemcpy3D" if symbol.contains("_v2") => (Size::Volume, 0, 1),
        "cuMemcpy3DPeer" => (Size::PeerVolume, sys::ACTIVITY_MEMCPY_KIND_PTOP, 1),
        "cuMemcpyBatch" => (Size::Batch, 0, if symbol.contains("_v2") { 7 } else { 8 }),
        _ => return None,
    };
    Some(transfer(size, Some(direction), stream))
}

impl Layout {
    /// `None` for a call that is plainly wrong, or moves nothing.
    ///
    /// # Safety
    /// These are the arguments of a call in flight that has this layout.
    #[inline(always)]
    pub unsafe fn read(self, arguments: &Arguments) -> Option<Request> {
        let launch = |what, stream: u64, class| {
            Some(Request {
                what,
                stream: stream as Handle,
                class,
                bytes: 0,
                may_block: false,
                is_awaited: false,
            })
        };
        let kernel = |function: u64, grid: [u32; 3], stream| {
            // A grid that the driver takes has under 2^63 blocks.
            let blocks = grid.iter().fold(1, |all: u64, it| all.wrapping_mul((*it).into()));
            launch(What::Kernel(function as Handle), stream, blocks.checked_ilog2()? as u8)
        };
        match self {
            Self::Kernel => {
                kernel(arguments[0], [1, 2, 3].map(|it| arguments[it] as u32), arguments[8])
            }
            Self::KernelWithConfig => {
                // SAFETY: the caller's promise.
                let config: &LaunchConfig = unsafe { at(arguments[0]) }?;
                kernel(arguments[1], config.grid, config.stream.addr() as u64)
            }
            Self::Graph => {
                launch(What::Graph, arguments[1], FxBuildHasher.hash_one(arguments[0]) as u8)
            }
            Self::Transfer { size, direction, stream } => {
                // SAFETY: the caller's promise.
                let (bytes, found) = unsafe { size.read(arguments) }?;
                let what = found.or(direction).map_or(What::Fill, What::Copy);
                let returns_at_once = match what {
                    What::Copy(sys::ACTIVITY_MEMCPY_KIND_HTOD) => bytes <= STAGED_BYTES,
                    What::Copy(direction) => direction == sys::ACTIVITY_MEMCPY_KIND_DTOD,
                    _ => true,
                };
                let may_block = stream.is_none() || !returns_at_once;
                let request = launch(
                    what,
                    stream.map_or(0, |it| arguments[it]),
                    bytes.checked_ilog2()? as u8,
                );
                let is_awaited =
                    stream.is_none() && what == What::Copy(sys::ACTIVITY_MEMCPY_KIND_DTOH);
                request.map(|it| Request { bytes, may_block, is_awaited, ..it })
            }
        }
    }
}

impl Size {
    /// The bytes, and the direction where that is among the arguments too.
    ///
    /// # Safety
    /// As [`Layout::read`].
    unsafe fn read(self, arguments: &Arguments) -> Option<(u64, Option<u8>)> {
        let product = |of: &[u64]| of.iter().fold(1, |all: u64, it| all.saturating_mul(*it));
        // SAFETY: the first argument points to that struct, or the third to as many sizes as the
        // fourth says.
        unsafe {
            Some(match self {
                Self::Product { first, count, width } => {
                    (product(&arguments[first..first + count]).saturating_mul(width), None)
                }
                Self::Plane => {
                    let copy: &PlaneCopy = at(arguments[0])?;
                    (product(&copy.size), direction(copy.source_type, copy.destination_type))
                }
                Self::Volume => {
                    let copy: &VolumeCopy = at(arguments[0])?;
                    (product(&copy.size), direction(copy.source_type, copy.destination_type))
                }
                Self::PeerVolume => (product(&at::<PeerVolumeCopy>(arguments[0])?.size), None),
                Self::Batch => {
                    let first = ptr::with_exposed_provenance::<u64>(arguments[2] as usize);
                    let sizes = (!first.is_null())
                        .then(|| slice::from_raw_parts(first, arguments[3] as usize));
                    (sizes?.iter().copied().fold(0, u64::saturating_add), None)
                }
            })
        }
    }
}

/// Unified addresses do not say.
fn direction(from: u32, to: u32) -> Option<u8> {
    let direction = match [from, to].map(|it| it == light::MEMORYTYPE_HOST) {
        [true, true] => sys::ACTIVITY_MEMCPY_KIND_HTOH,
        [true, false] => sys::ACTIVITY_MEMCPY_KIND_HTOD,
        [false, true] => sys::ACTIVITY_MEMCPY_KIND_DTOH,
        [false, false] => sys::ACTIVITY_MEMCPY_KIND_DTOD,
    };
    (![from, to].contains(&light::MEMORYTYPE_UNIFIED)).then_some(direction)
}

/// # Safety
/// The argument is null, or points to a `T`.
unsafe fn at<'a, T>(argument: u64) -> Option<&'a T> {
    // SAFETY: the caller's promise.
    unsafe { ptr::with_exposed_provenance::<T>(argument as usize).as_ref() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_transfer_has_its_bytes_and_its_stream() {
        let (up, down) = (sys::ACTIVITY_MEMCPY_KIND_HTOD, sys::ACTIVITY_MEMCPY_KIND_DTOH);
        let sizes = [3u64, 4];
        let sizes = sizes.as_ptr().expose_provenance() as u64;
        for (symbol, given, expected) in [
            ("cuMemcpyHtoDAsync_v2_ptsz", &[0, 0, 64, 9][..], (What::Copy(up), 64, 9, false)),
            ("cuMemcpyHtoDAsync_v2", &[0, 0, 1 << 20, 9], (What::Copy(up), 1 << 20, 9, true)),
            ("cuMemcpyDtoH_v2", &[0, 0, 64, 9], (What::Copy(down), 64, 0, true)),
            ("cuMemsetD32Async", &[0, 7, 5, 9], (What::Fill, 20, 9, false)),
            ("cuMemsetD2D16Async", &[0, 512, 7, 5, 3, 9], (What::Fill, 30, 9, false)),
            ("cuMemcpyBatchAsync_v2", &[0, 0, sizes, 2, 0, 0, 0, 9], (What::Copy(0), 7, 9, true)),
            ("cuMemcpyBatchAsync", &[0, 0, sizes, 2, 0, 0, 0, 0, 9], (What::Copy(0), 7, 9, true)),
        ] {
            let Some(Kind::Submit(layout)) = kind(symbol) else { panic!("{symbol}") };
            let arguments = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
            // SAFETY: the only pointer that is read is to the sizes.
            let it = unsafe { layout.read(&arguments) }.unwrap();
            assert_eq!((it.what, it.bytes, it.stream, it.may_block), expected, "{symbol}");
        }
        assert_eq!(kind("cuMemcpy4DAsync"), Some(Kind::SubmitUnknown));
        assert_eq!([kind("cuLaunchHostFunc"), kind("cuEventRecord")], [None, None]);
    }
}
