//! Moves a function's parameters into the block or closure that its body has become.

use crate::site::{generated, local};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{FnArg, Meta, Pat, Signature, Token};

/// The statements that go first in the block. Patterns in `signature` become plain names.
pub(crate) fn move_all(signature: &mut Signature) -> TokenStream {
    signature.inputs.iter_mut().enumerate().map(rebind).collect()
}

/// Moves a parameter into the block as the compiler would, which keeps the order of drops.
fn rebind((index, parameter): (usize, &mut FnArg)) -> TokenStream {
    let parameter = match parameter {
        FnArg::Typed(typed) => typed,
        // Captured, it is dropped after every variable of the block.
        FnArg::Receiver(receiver) => {
            let receiver = &receiver.self_token;
            return quote!(let _ = &#receiver;);
        }
    };
    let attributes: Vec<_> =
        parameter.attrs.iter().filter_map(|it| for_binding(&it.meta)).collect();
    let pattern = parameter.pat.to_token_stream();
    let (name, rebinding) = match &*parameter.pat {
        Pat::Ident(plain) if plain.by_ref.is_none() && plain.subpat.is_none() => {
            let mut name = plain.ident.clone();
            let mut value = name.to_token_stream();
            // Clippy objects when the user's own `_name` is read, or is bound to a bare variable.
            if name.to_string().starts_with('_') {
                name.set_span(generated(name.span()));
                value = quote!(::core::convert::identity(#name));
            }
            let rebinding = quote!(#(#[#attributes])* let #pattern = #value;);
            (name, rebinding)
        }
        _ => {
            let name = local(&format!("argument{index}"));
            let whole = quote!(#(#[#attributes])* let mut #name = #name;);
            let rebinding = quote!(#whole #(#[#attributes])* let #pattern = #name;);
            (name, rebinding)
        }
    };
    *parameter.pat = Pat::Verbatim(name.into_token_stream());
    // Lint levels have moved with the binding.
    parameter.attrs.retain(|attribute| !attribute.path().is_ident("expect"));
    rebinding
}

/// The part of a parameter's attribute that a `let` takes too. The rest is for other macros, which
/// look for it in the signature alone.
fn for_binding(attribute: &Meta) -> Option<TokenStream> {
    const TAKEN: [&str; 6] = ["cfg", "allow", "expect", "warn", "deny", "forbid"];
    let path = attribute.path();
    if !path.is_ident("cfg_attr") {
        return TAKEN.iter().any(|name| path.is_ident(name)).then(|| attribute.to_token_stream());
    }
    let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
    let parts = attribute.require_list().ok()?.parse_args_with(parser).ok()?;
    let (condition, taken) = (parts.first()?, parts.iter().skip(1).filter_map(for_binding));
    let taken: Vec<_> = taken.collect();
    (!taken.is_empty()).then(|| quote!(#path(#condition, #(#taken),*)))
}
