//! Prints what a program can observe of its own functions. The output must be the same with the
//! annotations absent (no `--cfg annotated`), off and on.

#![deny(warnings)]

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::fmt::{Debug, Display};
use std::future::Future;
use std::num::ParseIntError;
use std::panic::{Location, catch_unwind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

#[cfg(annotated)]
use rocinstr::{profile_kernel, trace};

struct Loud(&'static str);

impl Loud {
    fn len(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Loud {
    fn drop(&mut self) {
        println!("drop {}", self.0);
    }
}

struct Pause(bool);

impl Future for Pause {
    type Output = ();

    #[cfg_attr(annotated, trace)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if std::mem::replace(&mut self.0, true) { Poll::Ready(()) } else { Poll::Pending }
    }
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

fn finish<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll(future.as_mut()) {
            return output;
        }
    }
}

/// Declares each function twice, in `plain` and, as an `async fn`, in `later`.
macro_rules! sync_and_async {
    ($($(#[$attribute:meta])* fn $name:ident [$($generics:tt)*] $parameters:tt -> $output:ty { $($body:tt)* })*) => {
        mod plain {
            use super::*;
            $($(#[$attribute])* pub(super) fn $name<$($generics)*> $parameters -> $output { $($body)* })*
        }
        mod later {
            use super::*;
            $($(#[$attribute])* pub(super) async fn $name<$($generics)*> $parameters -> $output { $($body)* })*
        }
    };
}

sync_and_async! {
    #[cfg_attr(annotated, trace)]
    fn opaque[](n: u32) -> impl Iterator<Item = impl Debug> { (0..n).map(|i| i * i) }

    #[cfg_attr(annotated, trace)]
    fn nested_opaque[](text: &str) -> Result<(impl Fn(u8) -> Vec<u8>, [impl Debug; 1]), ParseIntError> {
        let count = text.parse()?;
        Ok((move |byte| vec![byte; count], ["x"]))
    }

    #[cfg_attr(annotated, trace)]
    fn two_branches[](first: bool) -> Box<dyn Display> {
        if first { Box::new(1) } else { Box::new("two") }
    }

    #[cfg_attr(annotated, trace)]
    fn early[](first: bool) -> Box<dyn Display> {
        if first {
            return Box::new(1.5);
        }
        Box::new('c')
    }

    #[cfg_attr(annotated, trace(fields(len = values.len())))]
    fn borrow['a, T: Default](values: &'a mut Vec<T>) -> &'a mut [T] {
        values.push(T::default());
        values
    }

    #[cfg_attr(annotated, profile_kernel(bytes = 4 * text.len(), flops = 1.5))]
    fn question[](text: &str) -> Result<u8, Box<dyn std::error::Error>> { Ok(text.parse::<u8>()? + 1) }

    #[cfg_attr(annotated, trace)]
    fn uninhabited[]() -> Infallible { std::panic::resume_unwind(Box::new(())) }

    #[cfg_attr(annotated, trace(fields(a = a.0, c = c.0)))]
    fn drop_order[](
        a: Loud,
        _: Loud,
        (c, _): (Loud, Loud),
        _e: Loud,
        mut f: Loud,
        ref mut g: Loud,
        #[cfg(any())] absent: Loud,
        #[allow(unused_variables)] unused: Loud,
        consume: bool,
    ) -> usize {
        let _local = Loud("local");
        f.0 = "f changed";
        g.0 = "g changed";
        if consume {
            drop(c);
        }
        Loud("temporary").len() + a.len() + f.len()
    }

    #[cfg_attr(annotated, trace)]
    fn temporary_borrows_parameter[](cell: RefCell<u8>) -> u8 { *cell.borrow() }

    #[cfg_attr(annotated, trace)]
    fn inner_attributes[]() -> u8 {
        #![allow(unused_variables)]
        //! Documented inside.
        let unused = 1;
        2
    }
}

#[cfg_attr(annotated, trace(fields(skip)))]
fn closure(skip: usize) -> impl Fn(&str) -> &str {
    move |text| &text[skip..]
}

#[cfg_attr(annotated, trace)]
fn never() -> ! {
    std::panic::resume_unwind(Box::new(()))
}

#[cfg_attr(annotated, trace)]
async fn never_later() -> ! {
    never()
}

#[cfg_attr(annotated, trace)]
async fn nothing() {}

#[cfg_attr(annotated, trace)]
#[track_caller]
fn caller() -> u32 {
    Location::caller().line()
}

#[cfg_attr(annotated, trace)]
pub(crate) unsafe extern "C" fn foreign(pointer: *const u8) -> u8 {
    unsafe { *pointer }
}

#[cfg_attr(annotated, trace)]
async fn not_sync(cell: Cell<u8>) -> u8 {
    Pause(false).await;
    cell.get()
}

#[cfg_attr(annotated, trace)]
async fn large(seed: [u8; 1024]) -> u8 {
    let buffer = [seed[0]; 4096];
    Pause(false).await;
    buffer.iter().chain(&seed).fold(0, |sum, byte| sum ^ byte)
}

#[cfg_attr(annotated, trace(fields(n)))]
fn boxed(n: u8, _kept_outside: Loud) -> Pin<Box<dyn Future<Output = u8> + Send>> {
    Box::pin(async move { if n == 0 { 0 } else { 1 + boxed(n - 1, Loud("outside")).await } })
}

struct Matrix<const N: usize>(Loud);

#[cfg_attr(annotated, trace(category = "matrix"))]
impl<const N: usize> Matrix<N> {
    #![allow(dead_code)]

    const DOUBLE: fn(usize) -> usize = |n| 2 * n;

    const fn size() -> usize {
        N
    }

    fn braces_in_signature(&self) -> Matrix<{ 1 + 2 }>
    where
        [u8; N]: Sized,
    {
        Matrix(Loud("three"))
    }

    async fn consume(self, _other: Loud) {
        let _local = Loud("local");
        Pause(false).await;
    }

    async fn name(self: Pin<&mut Self>) -> &mut &'static str {
        &mut self.get_mut().0.0
    }
}

#[cfg_attr(annotated, trace)]
trait Shape {
    fn sides(&self) -> u8;

    fn corners(&self) -> u8 {
        self.sides()
    }
}

impl Shape for () {
    fn sides(&self) -> u8 {
        4
    }
}

macro_rules! fragments {
    ($visibility:vis, $sum:expr, $negative:expr, $item:item, $body:block) => {
        #[cfg_attr(annotated, trace)]
        $visibility fn product() -> i32 {
            $sum * 2 + $negative.abs()
        }

        #[cfg_attr(annotated, trace)]
        mod generated {
            pub const PRODUCT: i32 = $sum * 2 + $negative.abs();

            pub async fn product() -> i32 {
                #![allow(unused)]
                $sum * 2 + $negative.abs()
            }

            $item
        }

        #[cfg_attr(annotated, trace)]
        async fn block() -> u8 $body

        fn launched() -> i32 {
            #[cfg(annotated)]
            return rocinstr::kernel!("product", $sum * 2 + $negative.abs());
            #[cfg(not(annotated))]
            return $sum * 2 + $negative.abs();
        }
    };
}

fragments!(pub(crate), 1 + 1, -5_i32, pub fn given() -> u8 { 7 }, { 3 });

macro_rules! show {
    ($($call:tt $arguments:tt $(=> |$result:ident| $shown:expr)?;)*) => {$(
        let result = plain::$call $arguments;
        $(let $result = result; let result = $shown;)?
        println!("{} {result:?}", stringify!($call));
        let result = finish(later::$call $arguments);
        $(let $result = result; let result = $shown;)?
        println!("async {} {result:?}", stringify!($call));
    )*};
}

fn main() {
    let l = Loud;
    show! {
        opaque(3) => |squares| squares.collect::<Vec<_>>();
        nested_opaque("2") => |result| result.map(|(repeat, rest)| (repeat(9), rest));
        two_branches(false) => |shown| shown.to_string();
        early(true) => |shown| shown.to_string();
        question("41");
        question("x");
        drop_order(l("a"), l("b"), (l("c"), l("d")), l("e"), l("f"), l("g"), l("h"), false);
        drop_order(l("a"), l("b"), (l("c"), l("d")), l("e"), l("f"), l("g"), l("h"), true);
        temporary_borrows_parameter(RefCell::new(5));
        inner_attributes();
    }
    drop(later::drop_order(l("a"), l("b"), (l("c"), l("d")), l("e"), l("f"), l("g"), l("h"), true));

    let mut values = vec![1];
    plain::borrow(&mut values)[0] = 2;
    finish(later::borrow(&mut values))[1] = 3;
    println!("{values:?}");

    assert!(catch_unwind(plain::uninhabited).is_err());
    assert!(catch_unwind(|| finish(later::uninhabited())).is_err());
    assert!(catch_unwind(|| finish(never_later())).is_err());
    finish(nothing());
    println!("{}", closure(1)("abc"));
    assert_eq!(caller(), line!());
    assert_eq!(unsafe { foreign(&6) }, 6);

    let sent = not_sync(Cell::new(8));
    println!("{:?}", std::thread::spawn(move || finish(sent)).join());
    // Plain, it holds its argument twice, its buffer and its state.
    assert!(size_of_val(&large([0; 1024])) <= (2 * 1024 + 4096 + 8) + 1024 + 40);
    println!("{}", finish(boxed(2, l("outside"))));

    finish(Matrix::<2>(l("self")).braces_in_signature().consume(l("other")));
    let _ = poll(pin!(Matrix::<2>(l("cancelled self")).consume(l("cancelled other"))));
    *finish(pin!(Matrix::<2>(l("old"))).name()) = "new";
    println!("{}", ().corners());

    let products = [product(), generated::PRODUCT, finish(generated::product()), launched()];
    assert_eq!((products, generated::given(), finish(block())), ([9; 4], 7, 3));
}
