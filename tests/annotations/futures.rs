//! As `behaviour.rs`, for the signatures of async code, and for functions that return futures.

#![deny(warnings)]

use std::fmt::Display;
#[allow(unused_imports, reason = "it is in the prelude of one edition")]
use std::future::Future;
use std::future::{Ready, ready};
use std::num::ParseIntError;
use std::panic::{Location, UnwindSafe};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

#[cfg(annotated)]
use rocinstr::trace;

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
type Reply<T> = Pin<Box<dyn Future<Output = T>>>;

struct Loud(&'static str);

impl Drop for Loud {
    fn drop(&mut self) {
        println!("drop {}", self.0);
    }
}

fn finish<F: Future>(future: F) -> F::Output {
    println!("returned");
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!(),
    }
}

#[cfg_attr(annotated, trace(fields(name = permit.0)))]
fn releases(#[allow(unused_variables)] permit: Loud) -> impl Future<Output = u8> {
    async move { 1 }
}

#[cfg_attr(annotated, trace(fields(length = path.len())))]
fn borrows_nothing(#[allow(unused_variables)] path: &str) -> impl Future<Output = u8> + use<> {
    async { 2 }
}

#[cfg_attr(annotated, trace(fields(count = Rc::strong_count(&shared))))]
fn stays_send(shared: Rc<u8>) -> impl Future<Output = u8> + Send + Unpin {
    ready(*shared)
}

macro_rules! or_zero {
    ($option:expr) => {
        match $option {
            Some(value) => value,
            None => return ready(0),
        }
    };
}

#[cfg_attr(annotated, trace(fields(a = a.0)))]
fn hidden_return(a: Loud, _: Loud, (c, _): (Loud, Loud), n: Option<u8>) -> impl Future<Output = u8> {
    let _local = Loud("local");
    let n = or_zero!(n);
    drop((a, c));
    ready(n)
}

#[cfg_attr(annotated, trace)]
fn checked(text: &str) -> Result<impl Future<Output = u8> + use<>, Box<dyn std::error::Error>> {
    let number = text.parse()?;
    Ok(async move { number })
}

#[cfg_attr(annotated, trace)]
fn optional(n: Option<u8>) -> Option<BoxFuture<'static, u8>> {
    let n = n?;
    Some(Box::pin(async move { n }))
}

#[cfg_attr(annotated, trace)]
fn aliased(first: bool) -> Reply<Result<u8, ParseIntError>> {
    match first {
        true => Box::pin(async { Ok("3".parse::<u8>()? + 1) }),
        false => Box::pin(ready(Ok(0))),
    }
}

#[cfg_attr(annotated, trace)]
fn outlives_its_output<'a, T>(future: BoxFuture<'a, T>) -> BoxFuture<'a, T> {
    future
}

#[cfg_attr(annotated, trace)]
fn clonable() -> impl Future<Output = u8> + Clone {
    ready(5)
}

#[cfg_attr(annotated, trace)]
#[track_caller]
fn caller() -> impl Future<Output = u32> {
    ready(Location::caller().line())
}

trait Service {
    type Future;

    fn call(&mut self, request: u8) -> Self::Future;
}

struct Shard(u8);

impl Service for Shard {
    type Future = BoxFuture<'static, u8>;

    #[cfg_attr(annotated, trace(fields(shard = self.0)))]
    fn call(&mut self, request: u8) -> Self::Future {
        Box::pin(async move { request + 1 })
    }
}

#[cfg_attr(annotated, trace)]
impl Service for u8 {
    type Future = Ready<u8>;

    fn call(&mut self, request: u8) -> Self::Future {
        assert!(request > 0);
        ready(*self + request)
    }
}

#[cfg_attr(annotated, trace)]
impl Shard {
    fn forward<S: Service>(&self, inner: &mut S) -> S::Future {
        inner.call(self.0)
    }

    fn borrowed(&mut self, skip: bool) -> BoxFuture<'_, &mut u8> {
        if skip {
            return Box::pin(ready(&mut self.0));
        }
        Box::pin(async {
            self.0 += 1;
            &mut self.0
        })
    }
}

macro_rules! shown {
    (opaque) => { impl Display };
    (boxed) => { Result<Box<dyn Display>, ParseIntError> };
}

#[cfg_attr(annotated, trace)]
async fn opaque_by_macro() -> shown!(opaque) {
    42
}

#[cfg_attr(annotated, trace)]
async fn boxed_by_macro(text: &str) -> shown!(boxed) {
    if text.parse::<u8>()? > 1 { Ok(Box::new("many")) } else { Ok(Box::new(1)) }
}

#[cfg_attr(annotated, trace)]
async fn closure<T>(at: usize) -> impl Fn(&[T]) -> &T + Send {
    let at = ready(at).await;
    move |items| &items[at]
}

#[cfg_attr(annotated, trace)]
async fn returned_closure() -> impl FnOnce(&str) -> usize {
    return |text| text.len();
}

#[cfg_attr(annotated, trace)]
async fn conditional(
    #[cfg_attr(all(), cfg(any()))] absent: Absent,
    #[cfg_attr(all(), allow(unused_variables))] unused: u8,
    #[expect(unused_mut)] mut fixed: u8,
) -> u8 {
    fixed
}

fn auto_traits<F: Send + Sync + UnwindSafe + 'static>(future: F) -> F {
    future
}

fn main() {
    let l = Loud;
    println!("{}", finish(releases(l("permit"))));
    let future = auto_traits(borrows_nothing(&String::from("gone")));
    println!("{} {}", finish(future), finish(stays_send(Rc::new(3))));
    for n in [None, Some(1)] {
        println!("{}", finish(hidden_return(l("a"), l("b"), (l("c"), l("d")), n)));
        println!("{:?}", optional(n).map(finish));
    }
    println!("{:?} {:?}", checked("7").map(finish), checked("x").map(finish));
    println!("{:?}", [true, false].map(aliased).map(finish));
    println!("{}", finish(clonable().clone()));
    assert_eq!(finish(caller()), line!());

    let future = outlives_its_output(Shard(1).call(1));
    println!("{} {}", finish(future), finish(Shard(2).forward(&mut 3)));
    println!("{:?}", [true, false].map(|skip| *finish(Shard(1).borrowed(skip))));

    println!("{} {}", finish(opaque_by_macro()), finish(boxed_by_macro("2")).unwrap());
    println!("{} {}", finish(closure(1))(&[1, 2]), finish(returned_closure())("abc"));
    println!("{}", finish(auto_traits(conditional(1, 2))));
}
