//! The name by which the crate being compiled knows `rocinstr`.

use crate::compiler;
use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use std::{path::Path, sync::OnceLock};

/// The path of the `rocinstr` crate, even where the dependency is renamed.
///
/// An attribute has no `$crate`. The compiler's own command line has the answer, whatever the build
/// system, and with no manifest parser to compile.
pub(crate) fn path() -> TokenStream {
    static NAME: OnceLock<String> = OnceLock::new();
    let name = NAME.get_or_init(|| name_among(compiler::arguments()));
    let name = Ident::new(name, Span::call_site());
    quote!(::#name)
}

/// Finds `NAME` in `--extern [OPTIONS:]NAME=FOLDER/librocinstr[-HASH].rlib`.
fn name_among(arguments: impl Iterator<Item = String>) -> String {
    let names = arguments.filter_map(|argument| {
        let (name, library) = argument.trim_start_matches("--extern=").split_once('=')?;
        let name = name.rsplit(':').next()?;
        let library = Path::new(library).file_stem()?.to_str()?.split('-').next()?;
        (library == "librocinstr" && !name.starts_with('-')).then(|| name.to_owned())
    });
    names.min_by_key(|name| name != "rocinstr").unwrap_or_else(|| "rocinstr".to_owned())
}

#[cfg(test)]
mod tests {
    fn name(line: &str) -> String {
        super::name_among(line.split(' ').map(str::to_owned))
    }

    #[test]
    fn the_name_comes_from_the_extern_flag() {
        assert_eq!(name("rustc --extern probe=/a-b/librocinstr-12ab.rmeta"), "probe");
        assert_eq!(name("rustc --extern=priv:probe=librocinstr.rlib"), "probe");
        assert_eq!(name("rustc --extern core2=/d/librocinstr_core-12ab.rmeta"), "rocinstr");
        assert_eq!(name("a=librocinstr-1.rlib rocinstr=librocinstr-2.rlib"), "rocinstr");
    }
}
