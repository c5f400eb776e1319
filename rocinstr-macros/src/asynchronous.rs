//! Wraps the future of an `async fn`, so that its span is open during each poll and no longer.

use crate::group::{after, refill};
use crate::item::{is_punct, is_word};
use crate::site::{Site, generated, local};
use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{FnArg, Pat, ReturnType, Signature};

/// The statements of an `async fn` whose body has moved into a traced block.
pub(crate) fn function(site: &mut Site, signature: &mut Signature, body: &Group) -> TokenStream {
    let mut prologue = output_hint(&signature.output);
    prologue.extend(signature.inputs.iter_mut().enumerate().map(rebind));
    let future = traced(site, quote!(async move), prologue, body);
    quote!((#future).await)
}

/// The statements of a plain `fn` that is nothing but `async { … }` or `Box::pin(async { … })`, as
/// `async_trait` writes them. `None` for any other body.
pub(crate) fn returned_block(
    site: &mut Site,
    checks: &Option<TokenStream>,
    body: &Group,
) -> Option<TokenStream> {
    // Enough for `::std::boxed::Box::pin(…)`, without reading a long body.
    const LONGEST: usize = 14;
    let tokens: Vec<_> = body.stream().into_iter().take(LONGEST + 1).collect();
    let (TokenTree::Group(last), head) = tokens.split_last()? else { return None };
    if tokens.len() > LONGEST {
        return None;
    }
    if is_box_pin(head) && last.delimiter() == Delimiter::Parenthesis {
        let argument = refill(last, returned_block(site, checks, last)?);
        return Some(quote!(#(#head)* #argument));
    }
    let is_async = match head {
        [word] => is_word(word, "async"),
        [word, capture] => is_word(word, "async") && is_word(capture, "move"),
        _ => false,
    };
    if !is_async || last.delimiter() != Delimiter::Brace {
        return None;
    }
    Some(match checks {
        Some(checks) => {
            let statements = after(checks.clone(), last);
            quote!(#(#head)* { #statements })
        }
        None => traced(site, quote!(#(#head)*), TokenStream::new(), last),
    })
}

fn is_box_pin(path: &[TokenTree]) -> bool {
    let is_path =
        path.iter().all(|part| matches!(part, TokenTree::Ident(_)) || is_punct(part, ':'));
    let is_return = path.first().is_some_and(|first| is_word(first, "return"));
    let is_pin = matches!(path, [.., ty, _, _, name] if is_word(ty, "Box") && is_word(name, "pin"));
    is_path && is_pin && !is_return
}

fn traced(
    site: &mut Site,
    head: TokenStream,
    mut prologue: TokenStream,
    body: &Group,
) -> TokenStream {
    if site.kind == "Span" {
        site.kind = "Async";
    }
    let (support, bundle, declaration) = (&site.support, site.bundle(), site.declaration());
    prologue.extend(site.details_if(quote!(!__ROCINSTR.is_off())));
    let statements = after(prologue, body);
    // The braces are of this crate's edition, so the body's temporaries go before the parameters.
    quote!({ #declaration #support::traced::<#bundle, _>(&__ROCINSTR, #head { #statements }) })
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
    let attributes = &parameter.attrs;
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
            let rebinding = quote!(#(#attributes)* let #pattern = #value;);
            (name, rebinding)
        }
        _ => {
            let name = local(&format!("argument{index}"));
            let whole = quote!(#(#attributes)* let mut #name = #name;);
            let rebinding = quote!(#whole #(#attributes)* let #pattern = #name;);
            (name, rebinding)
        }
    };
    *parameter.pat = Pat::Verbatim(name.into_token_stream());
    // Lint levels have moved with the binding.
    parameter.attrs.retain(|attribute| !attribute.path().is_ident("expect"));
    rebinding
}

/// A `return` that never runs. It gives the block the function's return type, so that `?` and
/// coercions work as they did.
fn output_hint(output: &ReturnType) -> TokenStream {
    let output = match output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => without_impl_trait(output.to_token_stream()),
    };
    // `!` is not yet stable as a type argument.
    if output.to_string() == "!" {
        return TokenStream::new();
    }
    let never = local("never");
    quote! {
        if let ::core::option::Option::Some(#never) = ::core::option::Option::None::<#output> {
            return #never;
        }
    }
}

/// Puts `_` in place of each `impl Bounds`, which an expression may not name.
fn without_impl_trait(ty: TokenStream) -> TokenStream {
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
