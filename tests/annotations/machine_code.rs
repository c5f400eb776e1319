//! With recording off, this must compile to the same instructions with and without `--cfg annotated`.

use std::future::Future;
use std::pin::Pin;

#[cfg(annotated)]
use rocinstr::{bundle::WallClock, future, kernel, profile_kernel, trace};

#[cfg(not(annotated))]
macro_rules! kernel {
    ($name:literal, $value:expr) => {
        $value
    };
}
#[cfg(not(annotated))]
use kernel as future;

unsafe extern "C-unwind" {
    safe fn launch(n: usize) -> usize;
}

#[cfg_attr(annotated, trace)]
#[inline(never)]
pub fn sum(values: &[u32]) -> u32 {
    values.iter().sum()
}

#[cfg_attr(annotated, profile_kernel(name = "secret", bytes = launch(n), bundle = (WallClock)))]
#[inline(never)]
pub fn add(n: usize) -> usize {
    launch(n) + 1
}

#[inline(never)]
pub fn step(name: &str) -> usize {
    #[cfg(annotated)]
    let _span = rocinstr::span!(format!("secret {name}"), fields(name = ?name));
    #[cfg(annotated)]
    let _entered = rocinstr::Context::current().enter();
    let launched = kernel!("secret", launch(name.len()));
    #[cfg(annotated)]
    rocinstr::counter!("secret", launch(launched));
    #[cfg(annotated)]
    rocinstr::mark!("secret", fields(launched));
    launch(launched)
}

#[cfg_attr(annotated, trace(category = "secret", fields(rows)))]
async fn load(rows: usize, input: Pin<Box<dyn Future<Output = usize>>>) -> usize {
    future!("secret", input).await + launch(rows)
}

#[inline(never)]
pub fn spawn(input: Pin<Box<dyn Future<Output = usize>>>) -> Pin<Box<dyn Future<Output = usize>>> {
    Box::pin(load(3, input))
}
