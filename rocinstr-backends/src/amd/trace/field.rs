//! The arguments and results of HSA's functions, as the fields of a span.

use rocinstr_core::Value;

use crate::amd::sys::{Agent, FabricHandle, Pointer, Signal};

/// An argument or a result, as a field.
pub(super) trait Field {
    fn field(self) -> Value<'static>;
}

macro_rules! fields {
    ($($($type:ty),+ => |$it:ident| $value:expr;)*) => {$($(
        impl Field for $type {
            #[inline]
            fn field(self) -> Value<'static> {
                let $it = self;
                $value
            }
        }
    )+)*};
}

fields! {
    u16, u32 => |it| Value::Uint(it.into());
    u64 => |it| Value::Uint(it);
    usize => |it| Value::Uint(it as u64);
    i32 => |it| Value::Int(it.into());
    i64 => |it| Value::Int(it);
    bool => |it| Value::Bool(it);
    Pointer => |it| Value::Address(it as u64);
    Agent, Signal => |it| Value::Address(it.0);
    FabricHandle => |it| Value::Address(u128::from_le_bytes(it.handle) as u64);
    () => |_it| Value::Bool(true);
}
