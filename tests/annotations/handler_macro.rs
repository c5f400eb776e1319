//! An attribute that owns `#[inject]` on parameters, and removes it there alone, as pyo3's and
//! rstest's do with theirs.

extern crate proc_macro;

use proc_macro::{Delimiter, TokenStream, TokenTree};

#[proc_macro_attribute]
pub fn handler(_: TokenStream, function: TokenStream) -> TokenStream {
    let strip = |token| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis => {
            let mut kept = Vec::new();
            for token in group.stream() {
                if token.to_string() == "[inject]" { drop(kept.pop()) } else { kept.push(token) }
            }
            proc_macro::Group::new(Delimiter::Parenthesis, kept.into_iter().collect()).into()
        }
        other => other,
    };
    function.into_iter().map(strip).collect()
}
