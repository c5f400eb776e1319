//! The values of `tracing`'s fields.

use crate::formatted::debug;
use rocinstr_core::{Value, recorder};
use std::fmt;
use thin_vec::ThinVec;
use tracing_core::field::{Field, Visit};

/// The values of fields, by index, until there is a slice to put them on. One word, since
/// most spans have none and every span moves this about.
#[derive(Default)]
pub struct Values(ThinVec<(usize, Owned)>);

enum Owned {
    Plain(Value<'static>),
    Text(String),
}

impl Values {
    #[inline]
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, Value<'_>)> {
        self.0.iter().map(|(index, value)| match value {
            Owned::Plain(value) => (*index, *value),
            Owned::Text(text) => (*index, Value::Text(text)),
        })
    }

    /// Keeps the latest, so a span that records in a loop does not grow.
    fn set(&mut self, index: usize, value: Owned) {
        match self.0.iter_mut().find(|known| known.0 == index) {
            Some((_, earlier)) => *earlier = value,
            None => self.0.push((index, value)),
        }
    }

    pub fn merge(&mut self, later: Self) {
        later.0.into_iter().for_each(|(index, value)| self.set(index, value));
    }

    #[inline(never)]
    pub fn attach_to_innermost(&self) {
        self.iter().for_each(|(index, value)| recorder::fields(index, &[value]));
    }
}

macro_rules! plain_values {
    ($($method:ident: $type:ty => $variant:ident;)*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.set(field.index(), Owned::Plain(Value::$variant(value)));
        }
    )*};
}

impl Visit for Values {
    plain_values! {
        record_bool: bool => Bool;
        record_i64: i64 => Int;
        record_u64: u64 => Uint;
        record_f64: f64 => Float;
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.index(), Owned::Text(value.to_owned()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.index(), Owned::Text(debug(value)));
    }
}
