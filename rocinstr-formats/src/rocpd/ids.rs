//! The handles that registration returns.

use super::Error;
use std::sync::atomic::{AtomicU32, Ordering};

/// Tells one writer's ids from another's. Zero, the default, belongs to none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Issuer(u32);

impl Issuer {
    pub fn unique() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A row of a table, good only with the writer that issued it.
pub(super) trait Id: Copy {
    fn new(issuer: Issuer, row: i64) -> Self;
    fn row(self, issuer: Issuer) -> Result<i64, Error>;
}

macro_rules! ids {
    ($($kind:ident $id:ident $what:literal,)*) => {
        /// The kinds of thing that an id stands for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum EntityKind {
            $(#[doc = concat!("The kind of ", $what, ".")] $kind,)*
        }
        $(
            #[doc = concat!("Refers to ", $what, ". The default refers to nothing.")]
            #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
            pub struct $id(Issuer, i64);

            impl Id for $id {
                fn new(issuer: Issuer, row: i64) -> Self {
                    Self(issuer, row)
                }

                #[inline]
                fn row(self, issuer: Issuer) -> Result<i64, Error> {
                    match self.0 == issuer {
                        true => Ok(self.1),
                        false => Err(Error::Unregistered(EntityKind::$kind)),
                    }
                }
            }
        )*
    };
}

ids! {
    String StringId "a string",
    Node NodeId "a machine",
    Process ProcessId "a process",
    Thread ThreadId "a thread",
    Agent AgentId "a CPU or GPU",
    Queue QueueId "a hardware queue",
    Stream StreamId "a stream",
    Counter CounterId "a counter's definition",
    CodeObject CodeObjectId "a code object",
    KernelSymbol KernelSymbolId "a kernel's symbol",
    Track TrackId "a track of samples",
    Event EventId "an inserted event",
}
