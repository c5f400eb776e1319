//! The types that a field, a counter or a size may have.

use rocinstr_core::Value;
use std::ptr::NonNull;

/// A value that `fields(…)` records as it is, with no formatting and no allocation.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded as a field",
    note = "write `?value` to record its `Debug` form, or `%value` for `Display`"
)]
pub trait Field {
    /// What goes in the journal.
    fn value(&self) -> Value<'_>;
}

/// An integer or a float.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait Number {
    /// The nearest float.
    fn to_f64(&self) -> f64;
}

macro_rules! numbers {
    ($($variant:ident as $wide:ty: $($narrow:ty),*;)*) => {$($(
        impl Field for $narrow {
            #[inline]
            fn value(&self) -> Value<'_> {
                Value::$variant(*self as $wide)
            }
        }

        impl Number for $narrow {
            #[inline]
            fn to_f64(&self) -> f64 {
                *self as f64
            }
        }
    )*)*};
}

numbers! {
    Int as i64: i8, i16, i32, i64, isize;
    Uint as u64: u8, u16, u32, u64, usize;
    Float as f64: f32, f64;
}

#[diagnostic::do_not_recommend]
impl<T: Number + ?Sized> Number for &T {
    fn to_f64(&self) -> f64 {
        T::to_f64(self)
    }
}

macro_rules! fields {
    ($([$($generics:tt)*] $type:ty => |$this:ident| $value:expr;)*) => {$(
        impl<$($generics)*> Field for $type {
            #[inline]
            fn value(&self) -> Value<'_> {
                let $this = self;
                $value
            }
        }
    )*};
}

fields! {
    [] bool => |flag| Value::Bool(*flag);
    [] str => |text| Value::Text(text);
    [T: ?Sized] *const T => |pointer| Value::Address(pointer.addr() as u64);
    [T: ?Sized] *mut T => |pointer| Value::Address(pointer.addr() as u64);
    [T: ?Sized] NonNull<T> => |pointer| Value::Address(pointer.addr().get() as u64);
    [T: Field + ?Sized] &T => |held| T::value(held);
    [T: Field + ?Sized] &mut T => |held| T::value(held);
}

if_std!({
    use std::{borrow::Cow, rc::Rc, sync::Arc};

    fields! {
        [] String => |text| Value::Text(text);
        [] Cow<'_, str> => |text| Value::Text(text);
        [T: Field + ?Sized] Box<T> => |held| T::value(held);
        [T: Field + ?Sized] Rc<T> => |held| T::value(held);
        [T: Field + ?Sized] Arc<T> => |held| T::value(held);
    }
});

/// A name given at run time.
pub fn text(name: &(impl AsRef<str> + ?Sized)) -> &str {
    name.as_ref()
}
