//! A program with neither `std` nor an allocator.

#![no_std]
#![deny(warnings)]

use rocinstr::{Context, bundle::CpuClock, counter, future, kernel, mark, span, trace};

#[panic_handler]
fn halt(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[trace(fields(rows, shape = ?[rows, 2], text = %rows), bundle = CpuClock)]
#[unsafe(no_mangle)]
pub extern "C" fn step(rows: usize) -> usize {
    let _span = span!("inner", fields(rows));
    counter!("rows", rows);
    mark!("here");
    drop(Context::current().wrap(future!("later", later(rows))));
    kernel!("double", flops = rows, 2 * rows)
}

#[trace(fields(rows))]
async fn later(rows: usize) {}
