//! A plain `fn` that prepares a future and returns it. Its call goes on until that future ends.

use crate::asynchronous::{async_block_at_end, ends_in_box_pin};
use crate::group::after;
use crate::item::{self, is_punct, is_word};
use crate::output::{ungrouped, without_impl_trait};
use crate::parameters;
use crate::site::{Site, local};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::{GenericArgument, PathArguments, ReturnType, Signature, Type, TypeParamBound};

/// The traits that a wrapped future has if the future has them.
const KEPT_TRAITS: [&str; 7] =
    ["Future", "Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe", "Sized"];

/// Whether the function may return a future. It spares the others the parsing of their signatures.
pub(crate) fn is_likely(signature: &[TokenTree], body: &Group) -> bool {
    let is_arrow = |pair: &[TokenTree]| is_punct(&pair[0], '-') && is_punct(&pair[1], '>');
    let Some(arrow) = signature.windows(2).position(is_arrow) else { return false };
    signature[arrow..].iter().any(names_future) || ends_in_future(body)
}

fn names_future(token: &TokenTree) -> bool {
    match token {
        TokenTree::Ident(word) => word.to_string().contains("Fut"),
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            group.stream().into_iter().any(|token| names_future(&token))
        }
        _ => false,
    }
}

/// Whether the last group of `tokens`, or the last of that, is an `async` block or boxes something.
fn ends_in_future(group: &Group) -> bool {
    let tokens = Vec::from_iter(group.stream());
    let Some((TokenTree::Group(last), head)) = tokens.split_last() else { return false };
    let is_boxed = head.last().is_some_and(|it| is_word(it, "boxed") || is_word(it, "boxed_local"));
    is_boxed
        || ends_in_box_pin(head)
        || async_block_at_end(&tokens).is_some()
        || ends_in_future(last)
}

/// The function's statements, or `None` if what it returns cannot be wrapped.
pub(crate) fn function(
    site: &mut Site,
    signature: &mut Signature,
    tracks_caller: bool,
    body: &Group,
) -> Option<TokenStream> {
    let ReturnType::Type(_, output) = &signature.output else { return None };
    let tokens = Vec::from_iter(body.stream());
    let is_statement = |at: usize| at == 0 || item::ends_item(&tokens[at - 1]);
    let ends_in_block = async_block_at_end(&tokens).is_some_and(is_statement);
    let (written, named) = (output.to_token_stream(), without_impl_trait(output.to_token_stream()));
    let is_opaque = written.to_string() != named.to_string();
    if item::calls_macro(written) || named.to_string() == "!" {
        return None;
    }
    let wrap = if is_opaque { opaque_wrapper(output, ends_in_block)? } else { quote!(give) };

    // No other expression has the type of an `async` block, so nothing else is returned.
    let exits = if is_opaque && ends_in_block { Exits::None } else { Exits::of(&tokens) };
    // A closure would catch every exit, but hide the caller's location.
    if tracks_caller && exits == Exits::Written {
        return None;
    }
    if is_opaque {
        site.make_async();
    }
    let (support, bundle, listed) = (&site.support, site.bundle(), site.listed());
    let (call, value) = (local("call"), local("value"));
    let open = if is_opaque {
        quote!(#support::open_task::<#bundle>(#listed))
    } else {
        let returns = quote!(#support::Returns::<#named>(::core::marker::PhantomData));
        quote!({ use #support::NoFuture as _; #returns.open::<#bundle>(#listed) })
    };
    let details = site.details_if(quote!(#call.is_recording()));
    let statements = if tracks_caller || exits == Exits::None {
        let body = after(TokenStream::new(), body);
        quote!(#details let #value: #named = #body;)
    } else {
        let is_recording = local("is_recording");
        let mut prologue = parameters::move_all(signature);
        prologue.extend(site.details_if(quote!(#is_recording)));
        let body = after(prologue, body);
        quote! {
            let #is_recording = #call.is_recording();
            let #value = #support::run::<#named, _>(move || { #body });
        }
    };
    Some(quote!(let #call = #open; #statements #call.#wrap(#value)))
}

/// The method that wraps `impl Future`, alone or in a `Result` or an `Option`.
fn opaque_wrapper(output: &Type, ends_in_block: bool) -> Option<TokenStream> {
    let (wrap, future) = match ungrouped(output) {
        Type::Path(container) => {
            let container = container.path.segments.last()?;
            let PathArguments::AngleBracketed(generics) = &container.arguments else { return None };
            let GenericArgument::Type(future) = generics.args.first()? else { return None };
            match container.ident.to_string().as_str() {
                "Result" => (quote!(wrap_ok), ungrouped(future)),
                "Option" => (quote!(wrap_some), ungrouped(future)),
                _ => return None,
            }
        }
        other => (quote!(wrap), other),
    };
    let Type::ImplTrait(future) = future else { return None };
    let traits = future.bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(bound.path.segments.last()?.ident.to_string()),
        _ => None,
    });
    let traits: Vec<_> = traits.collect();
    let are_kept = traits.iter().all(|name| KEPT_TRAITS.contains(&name.as_str()));
    let is_future = traits.iter().any(|name| name == "Future");
    // An `async` block has another trait only if futures in general do.
    (is_future && are_kept || ends_in_block).then_some(wrap)
}

/// How a body may be left before its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Exits {
    None,
    /// A macro may hold a `return`.
    Hidden,
    /// It has `return` or `?`.
    Written,
}

impl Exits {
    fn of(tokens: &[TokenTree]) -> Self {
        let exits = tokens.iter().enumerate().map(|(at, token)| match token {
            _ if is_word(token, "return") || is_punct(token, '?') => Self::Written,
            _ if item::starts_macro_call(&tokens[at..]) => Self::Hidden,
            TokenTree::Group(group) if async_block_at_end(&tokens[..=at]).is_none() => {
                Self::of(&Vec::from_iter(group.stream()))
            }
            _ => Self::None,
        });
        exits.max().unwrap_or(Self::None)
    }
}
