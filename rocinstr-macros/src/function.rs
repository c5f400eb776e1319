//! Puts a span around a function's body.

use crate::group::{after, refill};
use crate::item::{self, Header};
use crate::site::{Site, local};
use crate::{Recording, asynchronous, precedence};
use proc_macro2::{Group, TokenStream, TokenTree};
use quote::quote;
use syn::Result;

/// Changes `tokens`, a function that has a body, only on success.
pub(crate) fn annotate(
    recording: Recording,
    mut site: Site,
    header: &Header,
    tokens: &mut Vec<TokenTree>,
) -> Result<()> {
    let Some(body) = tokens.last().and_then(item::as_block).cloned() else { return Ok(()) };
    let checks = (recording == Recording::Off).then(|| site.checks(TokenStream::new()));
    if checks.as_ref().is_some_and(TokenStream::is_empty) {
        return Ok(());
    }
    let (inner_attributes, body) = take_inner_attributes(body);
    let end = tokens.len() - 1;

    let statements = if let Some(start) = header.asyncness {
        match checks {
            Some(checks) => after(checks, &body),
            None => {
                let mut signature = syn::parse2(tokens[start..end].iter().cloned().collect())?;
                let statements = asynchronous::function(&mut site, &mut signature, &body);
                tokens.splice(start..end, quote!(#signature));
                statements
            }
        }
    } else if let Some(statements) = asynchronous::returned_block(&mut site, &checks, &body) {
        statements
    } else {
        after(checks.unwrap_or_else(|| open_span(&site)), &body)
    };
    tokens.pop();
    tokens.push(refill(&body, quote!(#inner_attributes #statements)).into());
    Ok(())
}

fn open_span(site: &Site) -> TokenStream {
    let (support, bundle, listed, span) =
        (&site.support, site.bundle(), site.listed(), local("_span"));
    let details = site.details_if(quote!(#span.is_recording()));
    quote!(let #span = #support::open::<#bundle>(#listed); #details)
}

/// Inner attributes belong to the function, so they move to its new outermost block.
fn take_inner_attributes(body: Group) -> (TokenStream, Group) {
    if !body.stream().into_iter().next().is_some_and(|first| item::is_punct(&first, '#')) {
        return (TokenStream::new(), body);
    }
    let mut statements = precedence::split(body.stream());
    match item::inner_attributes_len(&statements) {
        0 => (TokenStream::new(), body),
        len => {
            let attributes = statements.drain(..len).collect();
            (attributes, refill(&body, statements.into_iter().collect()))
        }
    }
}
