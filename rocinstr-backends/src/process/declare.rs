//! Macros that declare another library's structs, constants and callbacks.
//!
//! In a test build, each declaration also registers what must be true of the library's headers,
//! as does each table of [`functions`](super::library::functions). `headers.rs` checks it all.
//! `if "…"` is a preprocessor condition, for what only some releases' headers have.
#![allow(unused_macros, unused_imports, reason = "each back end uses only some")]

/// Declares constants. The header's name is the prefix and ours, or else follows `=>`.
macro_rules! constants {
    (
        $prefix:literal $(if $when:literal)?:
        $($(#[$meta:meta])* $name:ident: $type:ty = $value:expr $(=> $c:literal)?;)*
    ) => {
        $($(#[$meta])* pub(crate) const $name: $type = $value;)*

        $crate::process::declare::check!($(if $when:)? |_| vec![$(
            $crate::process::headers::constant(
                [$($c,)? concat!($prefix, stringify!($name))][0],
                $name as i64,
            )
        ),*]);
    };
}

/// Declares `#[repr(C)]` structs. Each either `is` the C type, or `starts` it.
///
/// A field has the header's name, in snake case, or else that name follows `=`. An array may name
/// the first of several fields. Padding starts with `_`, or has the name `""`. A struct whose
/// layout depends on the release lists each value of its parameter with a condition.
macro_rules! structs {
    ($(
        $(#[$meta:meta])*
        $vis:vis struct $name:ident $(<const $parameter:ident: usize>)?
            $relation:ident $c:literal $(if $when:literal)? $([$($variants:tt)*])?
        {
            $($(#[$field_meta:meta])* $field_vis:vis $field:ident: $type:ty $(= $c_field:literal)?,)*
        }
    )*) => {$(
        $(#[$meta])*
        #[doc = concat!("\n\nIt ", stringify!($relation), " `", $c, "`.")]
        #[repr(C)]
        $vis struct $name $(<const $parameter: usize>)? {
            $($(#[$field_meta])* $field_vis $field: $type,)*
        }

        #[cfg(test)]
        impl $(<const $parameter: usize>)? $name $(<$parameter>)? {
            fn conditions(spell: $crate::process::headers::Spelling) -> Vec<String> {
                use $crate::process::headers::{field, $relation};
                let fields = [$(field::<$type>(
                    $c,
                    [$($c_field,)? spell(stringify!($field)).as_str()][0],
                    std::mem::offset_of!(Self, $field),
                )),*];
                fields.into_iter().flatten().chain([$relation($c, size_of::<Self>())]).collect()
            }
        }

        $crate::process::declare::check_struct!($name $(if $when)? $([$($variants)*])?);
    )*};
}

macro_rules! check_struct {
    ($name:ident $(if $when:literal)?) => {
        $crate::process::declare::check!($(if $when:)? $name::conditions);
    };
    ($name:ident [$($value:literal if $when:literal),*]) => {
        $($crate::process::declare::check!(if $when: $name::<$value>::conditions);)*
    };
}

/// Declares the types of function pointers, each with its type in C++.
macro_rules! callbacks {
    ($(
        $(#[$meta:meta])*
        $vis:vis type $name:ident is $c:literal $(if $when:literal)?
            = fn($($type:ty),*) $(-> $result:ty)?;
    )*) => {$(
        $(#[$meta])*
        $vis type $name = unsafe extern "C" fn($($type),*) $(-> $result)?;

        $crate::process::declare::check!($(if $when:)? |_| {
            vec![$crate::process::headers::signature!($c, ($($type),*) $(-> $result)?)]
        });
    )*};
}

/// Registers a function that gives C++ conditions, to be checked against this module's headers.
macro_rules! check {
    (if $when:literal: $conditions:expr) => {
        #[cfg(test)]
        inventory::submit!($crate::process::headers::Declaration {
            module: module_path!(),
            when: $when,
            conditions: $conditions,
        });
    };
    ($conditions:expr) => {
        $crate::process::declare::check!(if "1": $conditions);
    };
}

pub(crate) use {callbacks, check, check_struct, constants, structs};
