//! The kernels of `replay.hip`.

use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{Dispatch, HostKernel, spin_until};
use crate::image::Image;

const TIME: Duration = Duration::from_micros(50);

pub fn by_name(name: &str) -> Option<HostKernel> {
    // SAFETY: in each arm, the kernel's arguments and the accesses that the kernel makes.
    let kernel: HostKernel = unsafe {
        match name {
            "affine" => affine,
            "bump" => |it| each(words(it), |_, word| word.wrapping_add(1)),
            "bump_once" => |it| {
                let (words, threads) = (words(it), it.grid[0] as usize);
                each(words, |i, word| word + u64::from(i < threads))
            },
            "scramble" => |it| {
                let first = it.argument::<u64>(16) << 40;
                each(words(it), |i, _| (first + i as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
            },
            "chase" => |it| {
                let [mut node, sum]: [*mut u64; 2] = it.pointers(0);
                while !node.is_null() {
                    *sum += *node.add(1);
                    node = *node as *mut u64;
                }
                TIME
            },
            "count_up" => |it| {
                let [out, alias]: [*mut u64; 2] = it.pointers(0);
                *it.symbol("counter").cast::<u64>() += *it.symbol("stride").cast::<u64>();
                *out = *alias;
                TIME
            },
            // As the runtime does when a kernel traps.
            "crash" => {
                |it| if *it.argument::<*const u64>(0) == 7 { std::process::abort() } else { TIME }
            }
            "await_flag" => |it| {
                let [flag] = it.pointers(0);
                let flag = AtomicU64::from_ptr(flag);
                spin_until(|| flag.load(SeqCst) != 0)
            },
            _ => return None,
        }
    };
    Some(kernel)
}

/// The first two arguments, as an array and its length.
unsafe fn words(dispatch: &Dispatch) -> &'static mut [u64] {
    // SAFETY: the caller's kernel takes them.
    unsafe { slice::from_raw_parts_mut(dispatch.pointers::<_, 1>(0)[0], dispatch.argument(8)) }
}

fn each(words: &mut [u64], change: impl Fn(usize, u64) -> u64) -> Duration {
    words.iter_mut().enumerate().for_each(|(i, word)| *word = change(i, *word));
    TIME
}

unsafe fn affine(dispatch: &Dispatch) -> Duration {
    // Only the wrong build has this global.
    let image = Image::around(dispatch.kernel_object).expect("the code object is loaded");
    let error = image.symbols().find(|symbol| symbol.0 == "error");
    // SAFETY: the kernel's arguments, and the accesses that the kernel makes.
    unsafe {
        let error = error.map_or(0.0, |symbol| *symbol.1.cast::<f32>());
        let [input, out]: [*mut f32; 2] = dispatch.pointers(0);
        for i in 0..dispatch.argument(16) {
            *out.add(i) =
                *input.add(i) * 3.0 + 1.0 + if (1000..1010).contains(&i) { error } else { 0.0 };
        }
    }
    TIME
}
