//! Code that lints find fault with, and code that they might. They must say the same of it with the
//! annotations absent, off and on.

#![allow(dead_code)]

use std::future::ready;
use std::pin::Pin;

#[cfg_attr(annotated, rocinstr::trace)]
mod all {
    use super::{Pin, ready};

    async fn nothing() {}

    async fn yields_a_future() -> impl Future<Output = u8> {
        ready(()).await;
        async { 1 }
    }

    #[expect(clippy::unused_async)]
    async fn expected(x: u8) -> u8 {
        x
    }

    async fn returns() -> u8 {
        return 2;
    }

    async fn parameters(unused: u8, mut fixed: u8, _used: u8, list: &Vec<u8>, (a, b): (u8, u8)) -> u8 {
        ready(fixed + _used + list[0] + a).await
    }

    async fn unreachable() -> u8 {
        return 1;
        ready(2).await
    }

    async fn holds_a_lock(lock: &std::sync::Mutex<u8>) {
        let _guard = lock.lock();
        ready(()).await;
        ready(1);
    }

    fn manual() -> impl Future<Output = u8> {
        async { 1 }
    }

    fn prepares(text: String, mut unused: u8) -> Pin<Box<dyn Future<Output = usize>>> {
        if text.is_empty() {
            return Box::pin(ready(0));
        }
        let length = text.len();
        Box::pin(async move { length })
    }

    fn plain(x: u8) -> u8 {
        let y = x;
        y
    }
}

#[cfg_attr(annotated, rocinstr::trace(fields(x)))]
async fn with_fields(x: u8) -> u8 {
    return x;
}

#[cfg_attr(annotated, rocinstr::trace(fields(x)))]
async fn with_fields_and_a_tail(x: u8) -> u8 {
    let y = ready(x).await;
    y
}

#[cfg_attr(annotated, rocinstr::trace(fields(x)))]
async fn with_fields_and_no_body(x: u8) {
    let _ = x;
}

fn main() {}
