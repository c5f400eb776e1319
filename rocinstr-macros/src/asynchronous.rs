//! Moves async code into a block of its own, so that its span is open during each poll and no longer.

use crate::group::{after, refill};
use crate::item::{as_block, is_punct, is_word};
use crate::site::{Site, local};
use crate::{output, parameters};
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;
use syn::Signature;

/// The statements of an `async fn` whose body has moved into a traced block.
pub(crate) fn function(site: &mut Site, signature: &mut Signature, body: &Group) -> TokenStream {
    site.make_async();
    let (support, bundle, declaration) = (&site.support, site.bundle(), site.declaration());
    let (before, mut prologue) = output::hint(&signature.output, support);
    prologue.extend(parameters::move_all(signature));
    prologue.extend(site.details_if(quote!(!__ROCINSTR.is_off())));
    let statements = output::typed_body(&signature.output, support, prologue, body);
    // The braces are of this crate's edition, so the body's temporaries go before the parameters.
    let block = quote!(async move { #statements });
    let awaited = awaited(site, quote!(#support::Call::<#bundle>::new(&__ROCINSTR)), block);
    quote!(#declaration #before #awaited)
}

/// Statements that await `block` as part of `call`. `rocinstr`'s `in_place` explains them.
fn awaited(site: &Site, call: TokenStream, block: TokenStream) -> TokenStream {
    let support = &site.support;
    let (clean_up, body, output) = (local("clean_up"), local("body"), local("output"));
    quote! {
        let #clean_up = #support::CleanUp;
        let mut #body = #block;
        let #output = unsafe { #support::in_place(#call, &raw mut #body) }.await;
        ::core::mem::forget(#clean_up);
        #output
    }
}

/// The body of a plain `fn` that is nothing but `async { … }` or `Box::pin(async { … })`, as
/// `async_trait` writes it.
pub(crate) struct OnlyBlock {
    /// `Box::pin`, and its parentheses.
    pin: Option<(Vec<TokenTree>, Group)>,
    /// `async` or `async move`.
    head: Vec<TokenTree>,
    block: Group,
}

impl OnlyBlock {
    pub fn read(body: &Group) -> Option<Self> {
        // Enough for `::std::boxed::Box::pin(…)`, without reading a long body.
        const LONGEST: usize = 14;
        let mut head: Vec<_> = body.stream().into_iter().take(LONGEST + 1).collect();
        if head.len() > LONGEST {
            return None;
        }
        let is_block = async_block_at_end(&head) == Some(0);
        let TokenTree::Group(last) = head.pop()? else { return None };
        if is_block {
            return Some(Self { pin: None, head, block: last });
        }
        let is_path = head.iter().all(|it| matches!(it, TokenTree::Ident(_)) || is_punct(it, ':'));
        let is_return = head.first().is_some_and(|first| is_word(first, "return"));
        if !is_path
            || is_return
            || !ends_in_box_pin(&head)
            || last.delimiter() != Delimiter::Parenthesis
        {
            return None;
        }
        let inner = Self::read(&last).filter(|inner| inner.pin.is_none())?;
        Some(Self { pin: Some((head, last)), ..inner })
    }

    /// The function's statements.
    pub fn traced(&self, site: &mut Site) -> TokenStream {
        site.make_async();
        let (support, bundle, declaration) = (&site.support, site.bundle(), site.declaration());
        let (head, call) = (&self.head, local("call"));
        // Details are read at the call, so that the future borrows and keeps nothing for them.
        let details = site.details_if(quote!(#call.is_recording()));
        let (opening, call) = if details.is_empty() {
            (details, quote!(#support::Call::<#bundle>::new(&__ROCINSTR)))
        } else {
            let open = quote!(let mut #call = #support::open_task::<#bundle>(&__ROCINSTR););
            (quote!(let #call = { #open #details #call.pause() };), quote!(#call))
        };
        let statements = after(TokenStream::new(), &self.block);
        let block = quote!(#(#head)* { #statements });
        let future = match &self.pin {
            // It ends in a boxed block as it did, since other macros go by that.
            Some((path, parentheses)) => {
                let awaited = awaited(site, call, block);
                let argument = refill(parentheses, quote!(#(#head)* { #awaited }));
                quote!(#(#path)* #argument)
            }
            None => quote!(#call.wrap(#block)),
        };
        quote!(#declaration #opening #future)
    }
}

/// If `tokens` end in `async { … }` or `async move { … }`, where that starts.
pub(crate) fn async_block_at_end(tokens: &[TokenTree]) -> Option<usize> {
    let (last, mut head) = tokens.split_last()?;
    as_block(last)?;
    if is_word(head.last()?, "move") {
        head = &head[..head.len() - 1];
    }
    is_word(head.last()?, "async").then(|| head.len() - 1)
}

pub(crate) fn ends_in_box_pin(path: &[TokenTree]) -> bool {
    matches!(path, [.., ty, _, _, name] if is_word(ty, "Box") && is_word(name, "pin"))
}
