//! Builds on a group of the user's tokens, and keeps its span.

use proc_macro2::{Group, TokenStream};
use quote::quote_spanned;

/// The delimiters of `group` around other content.
pub(crate) fn refill(group: &Group, content: TokenStream) -> Group {
    let mut refilled = Group::new(group.delimiter(), content);
    refilled.set_span(group.span());
    refilled
}

/// Runs `body` after `prologue`, with the body's tokens untouched.
///
/// As a block of its own, it is still checked against the return type, and no lint finds its leading
/// items out of place. The label keeps another lint off its braces.
pub(crate) fn after(prologue: TokenStream, body: &Group) -> TokenStream {
    // A block takes its edition, and so the order of its drops, from its label.
    quote_spanned!(body.span()=> #prologue '_rocinstr: #body)
}
