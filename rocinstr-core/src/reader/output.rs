//! The trait that a replay calls. It is [`Sink`] with no default methods.
//!
//! rocinstr's own outputs implement [`Output`], so a new kind of record fails to compile until each
//! has said what it does with it. Other tools implement [`Sink`], which gets a default for each new
//! kind, so they keep compiling.

use std::ops::ControlFlow;

use super::{
    Begin, Held, Lengthened, Memory, Nanos, PathId, Pause, Sink, SiteId, Slice, Task, Thread, Work,
};
use crate::Value;

/// Each method is documented at [`Sink`]. Any release may add one.
#[allow(missing_docs)]
pub trait Output {
    fn thread(&mut self, thread: &Thread);
    fn begin(&mut self, thread: &Thread, begin: &Begin);
    fn end(&mut self, thread: &Thread, slice: &Slice);
    fn counter(&mut self, thread: &Thread, at: Nanos, site: SiteId, value: f64);
    fn mark(&mut self, thread: &Thread, at: Nanos, site: SiteId, fields: &[Value]);
    fn task(&mut self, task: &Task);
    fn lengthened(&mut self, call: &Lengthened);
    fn pause(&mut self, thread: &Thread, pause: &Pause);
    fn work(&mut self, work: &Work);
    fn stated(&mut self, path: PathId, metric: SiteId, value: f64);
    fn wants_work_first(&self) -> bool;
    fn work_ended(&mut self);
    fn memory(&mut self, memory: &Memory);
    fn held(&mut self, held: &Held);
    fn gap(&mut self, thread: &Thread, at: Nanos);
    fn progress(&mut self, bytes: u64) -> ControlFlow<()>;
}

/// Methods that call those of `Sink` with the same names.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        fn $name(&mut self, $($argument: $type),*) $(-> $result)? {
            Sink::$name(self, $($argument),*)
        }
    )*};
}

impl<S: Sink> Output for S {
    forward! {
        fn thread(thread: &Thread);
        fn begin(thread: &Thread, begin: &Begin);
        fn end(thread: &Thread, slice: &Slice);
        fn counter(thread: &Thread, at: Nanos, site: SiteId, value: f64);
        fn mark(thread: &Thread, at: Nanos, site: SiteId, fields: &[Value]);
        fn task(task: &Task);
        fn lengthened(call: &Lengthened);
        fn pause(thread: &Thread, pause: &Pause);
        fn work(work: &Work);
        fn stated(path: PathId, metric: SiteId, value: f64);
        fn work_ended();
        fn memory(memory: &Memory);
        fn held(held: &Held);
        fn gap(thread: &Thread, at: Nanos);
        fn progress(bytes: u64) -> ControlFlow<()>;
    }

    fn wants_work_first(&self) -> bool {
        Sink::wants_work_first(self)
    }
}
