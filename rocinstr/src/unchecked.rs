//! Fields with no `std`, where nothing records. A program may have a `String` or a `Box`, which this
//! crate cannot name there, so any type passes.

#![allow(missing_docs, reason = "each is documented on its twin")]

use rocinstr_core::Value;
use std::fmt;

pub trait Field {
    fn value(&self) -> Value<'_> {
        Value::Text("")
    }
}

impl<T: ?Sized> Field for T {}

pub fn debug(_: &dyn fmt::Debug) {}

pub fn display(_: &dyn fmt::Display) {}
