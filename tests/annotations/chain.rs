//! Prints the stack that polling takes, for chains of 24 futures with a large one at the bottom.

use std::cell::Cell;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

thread_local!(static DEEPEST: Cell<usize> = const { Cell::new(0) });

#[inline(never)]
fn stack_address() -> usize {
    let here = 0_u8;
    black_box(&raw const here).addr()
}

struct Large([u8; 64 << 10]);

impl Future for Large {
    type Output = u8;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<u8> {
        DEEPEST.set(stack_address());
        Poll::Ready(black_box(&self.0)[0])
    }
}

/// Declares `top`, which awaits the next function, and so on down.
macro_rules! chain {
    ($level:ident) => { chain!($level top a b c d e f g h i j k l m n o p q r s t u v w); };
    ($level:ident $last:ident) => { $level!($last, super::Large([0; 64 << 10])); };
    ($level:ident $outer:ident $inner:ident $($rest:ident)*) => {
        chain!($level $inner $($rest)*);
        $level!($outer, $inner());
    };
}

macro_rules! async_fn {
    ($name:ident, $next:expr) => {
        #[cfg_attr(annotated, rocinstr::trace)]
        pub async fn $name() -> u8 {
            $next.await + 1
        }
    };
}

macro_rules! only_block {
    ($name:ident, $next:expr) => {
        #[cfg_attr(annotated, rocinstr::trace(fields(level = 1)))]
        pub fn $name() -> impl Future<Output = u8> {
            async { $next.await + 1 }
        }
    };
}

macro_rules! prepared {
    ($name:ident, $next:expr) => {
        #[cfg_attr(annotated, rocinstr::trace)]
        pub fn $name() -> impl Future<Output = u8> {
            let step = std::hint::black_box(1);
            async move { $next.await + step }
        }
    };
}

mod async_fns {
    chain!(async_fn);
}

mod only_blocks {
    chain!(only_block);
}

mod prepared_blocks {
    chain!(prepared);
}

#[inline(never)]
fn measure(mut task: Pin<Box<dyn Future<Output = u8> + Send>>) {
    let top = stack_address();
    assert_eq!(task.as_mut().poll(&mut Context::from_waker(Waker::noop())), Poll::Ready(24));
    println!("{}", top - DEEPEST.get());
}

fn main() {
    let all = || {
        measure(black_box(Box::pin(async_fns::top())));
        measure(black_box(Box::pin(only_blocks::top())));
        measure(black_box(Box::pin(prepared_blocks::top())));
    };
    std::thread::Builder::new().stack_size(64 << 20).spawn(all).unwrap().join().unwrap();
}
