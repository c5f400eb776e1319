//! Gives a body that has moved into an `async` block the return type of its function.

use crate::group::{after, refill};
use crate::item::{self, is_punct, is_word};
use crate::precedence;
use crate::site::{generated, local};
use proc_macro2::{Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{ReturnType, Type, TypeParamBound};

/// A `return` that never runs, so that `?` and coercions work as they did: the statements that go
/// before the block, and those that go first in it.
pub(crate) fn hint(output: &ReturnType, support: &TokenStream) -> (TokenStream, TokenStream) {
    let output = match output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => without_impl_trait(output.to_token_stream()),
    };
    // `!` is not yet stable as a type argument.
    if output.to_string() == "!" {
        return Default::default();
    }
    let never = local("never");
    let never_return =
        |none| quote!(if let ::core::option::Option::Some(#never) = #none { return #never; });
    if !item::calls_macro(output.clone()) {
        return (TokenStream::new(), never_return(quote!(::core::option::Option::None::<#output>)));
    }
    // The macro may expand to `impl Trait`, so the type is inferred from a `return` outside.
    let output = local("output_type");
    let inside = never_return(quote!(#output.none()));
    (quote!(let #output = #support::Output(::core::marker::PhantomData); #inside), inside)
}

/// As [`after`]. Where the function returns `impl Fn(…)`, the closure at the end of `body` learns the
/// types of its parameters from that.
pub(crate) fn typed_body(
    output: &ReturnType,
    support: &TokenStream,
    prologue: TokenStream,
    body: &Group,
) -> TokenStream {
    let Some(bound) = closure_bound(output) else { return after(prologue, body) };
    let body = after(TokenStream::new(), &without_last_return(body));
    let (slot, closure) = (local("slot"), local("closure"));
    // The slot is set last, so that it is not held across an `.await`.
    quote! {
        #prologue
        let mut #slot;
        let _: &dyn #bound = #support::lend(#body, { #slot = ::core::option::Option::None; &mut #slot });
        let ::core::option::Option::Some(#closure) = #slot else { ::core::unreachable!() };
        #closure
    }
}

/// The `Fn(…) -> …` of `impl Fn(…) -> …`.
fn closure_bound(output: &ReturnType) -> Option<TokenStream> {
    let ReturnType::Type(_, output) = output else { return None };
    let Type::ImplTrait(opaque) = ungrouped(output) else { return None };
    opaque.bounds.iter().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else { return None };
        let name = &bound.path.segments.last()?.ident;
        let is_closure = ["Fn", "FnMut", "FnOnce"].iter().any(|known| name == known);
        is_closure.then(|| without_impl_trait(bound.to_token_stream()))
    })
}

/// Turns a last statement `return value;` into `value`.
fn without_last_return(body: &Group) -> Group {
    let mut tokens = precedence::split(body.stream());
    let end = tokens.len() - usize::from(tokens.last().is_some_and(|last| is_punct(last, ';')));
    let start = tokens[..end].iter().rposition(|it| is_punct(it, ';') || is_word(it, "return"));
    let is_statement = |at: usize| at == 0 || item::ends_item(&tokens[at - 1]);
    match start.filter(|&at| is_word(&tokens[at], "return") && is_statement(at)) {
        Some(at) => {
            tokens.truncate(end);
            tokens.remove(at);
            refill(body, tokens.into_iter().collect())
        }
        None => body.clone(),
    }
}

/// The type inside any parentheses, or the invisible group of a `$ty` fragment.
pub(crate) fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(parentheses) => ungrouped(&parentheses.elem),
        _ => ty,
    }
}

/// Puts `_` in place of each `impl Bounds`, which an expression may not name.
pub(crate) fn without_impl_trait(ty: TokenStream) -> TokenStream {
    let mut kept = Vec::new();
    // Inside `impl Bounds`: how many of its `<` are open.
    let mut skipping = None;
    let mut after_minus = false;
    for token in ty {
        let closes = is_punct(&token, '>') && !after_minus;
        after_minus = is_punct(&token, '-');
        skipping = match skipping {
            Some(0) if closes || is_punct(&token, ',') || is_punct(&token, ';') => None,
            Some(depth) if closes => Some(depth - 1),
            Some(depth) if is_punct(&token, '<') => Some(depth + 1),
            unchanged => unchanged,
        };
        match token {
            _ if skipping.is_some() => {}
            _ if is_word(&token, "impl") => {
                skipping = Some(0_usize);
                kept.push(Ident::new("_", generated(token.span())).into());
            }
            TokenTree::Group(group) => {
                kept.push(refill(&group, without_impl_trait(group.stream())).into());
            }
            _ => kept.push(token),
        }
    }
    kept.into_iter().collect()
}
