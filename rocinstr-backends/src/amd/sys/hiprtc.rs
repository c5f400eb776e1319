//! HIP's run-time compiler.

use std::ffi::{c_char, c_int};

use super::Pointer;
use crate::process::library::functions;

functions! {
    pub(crate) struct Compiler {
        fn hiprtcCreateProgram(
            program: *mut Pointer, source: *const c_char, name: *const c_char, header_count: c_int,
            headers: *const Pointer, header_names: *const Pointer,
        ) -> c_int;
        fn hiprtcCompileProgram(program: Pointer, count: c_int, options: *const Pointer) -> c_int;
        fn hiprtcGetCodeSize(program: Pointer, size: *mut usize) -> c_int;
        fn hiprtcGetCode(program: Pointer, code: *mut u8) -> c_int;
    }
}
