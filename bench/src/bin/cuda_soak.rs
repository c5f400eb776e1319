//! Whether anything grows in the modes that are left on, on an NVIDIA GPU.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::CudaContext;
use rocinstr_bench::launches::Empty;
use rocinstr_bench::soak::{self, LAUNCHES, SPANS, token};

#[rocinstr::trace(fields(id))]
fn request(context: &Arc<CudaContext>, id: u64) -> Result<()> {
    let empty = Empty::load(context)?;
    let graph = empty.capture(1)?;
    graph.launch()?;
    (1..LAUNCHES).try_for_each(|_| empty.launch().result())?;
    (0..SPANS).for_each(black_box(token));
    Ok(empty.stream.synchronize()?)
}

fn main() -> Result<()> {
    if std::env::args().nth(1).is_some() {
        let context = CudaContext::new(0)?;
        soak::serve(|id| request(&context, id).unwrap());
    } else if rocinstr_bench::has_nvidia_driver() {
        soak::compare(4, |_| {});
    }
    Ok(())
}
