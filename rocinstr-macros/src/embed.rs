//! Embedding the shared library of a dependency, for which stable cargo has no way of its own.

use std::path::Path;

use proc_macro2::TokenStream;
use quote::quote;

/// Cargo builds a dependency's `cdylib` beside its `rlib`, whose path it gives to the compiler. A
/// macro runs inside the compiler, so it can read that. `cargo check` builds neither.
pub fn shared_library(dependency: &str) -> TokenStream {
    // Cargo moves a very long command line into a file, with an argument on each line.
    let expand = |argument: String| match argument.strip_prefix('@') {
        Some(file) => std::fs::read_to_string(file).unwrap_or_default(),
        None => argument,
    };
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    let arguments: Vec<_> = arguments.map(expand).collect();
    let path = arguments.iter().flat_map(|text| text.lines()).find_map(|argument| {
        let rlib = argument.strip_prefix(dependency)?.strip_prefix('=')?.strip_suffix(".rlib")?;
        let path = std::path::absolute(Path::new(&format!("{rlib}.so"))).ok()?;
        path.into_os_string().into_string().ok().filter(|path| Path::new(path).exists())
    });
    match path {
        Some(path) => quote!(::core::include_bytes!(#path)),
        None => quote!(&[]),
    }
}
