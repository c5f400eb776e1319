//! Compiles only if rocinstr declares HIP's functions as `hip-sys` does: with as many arguments,
//! each of the same size. It is here because this package is the one that needs ROCm to build.

mod process {
    pub(crate) mod declare {
        macro_rules! constants {
            ($($ignored:tt)*) => {};
        }
        pub(crate) use constants;
    }

    pub(crate) mod library {
        macro_rules! functions {
            ($vis:vis struct $table:ident {
                $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)*
            }) => {$(
                #[allow(dead_code, non_snake_case, clippy::all)]
                unsafe fn $name($($argument: $type),*) -> $result {
                    use std::mem::transmute;
                    // SAFETY: never called.
                    unsafe { transmute(hip_sys::hiprt::$name($(transmute($argument)),*)) }
                }
            )*};
        }
        pub(crate) use functions;
    }
}

#[path = "../../../rocinstr-backends/src/amd/sys/hip.rs"]
mod declarations;
