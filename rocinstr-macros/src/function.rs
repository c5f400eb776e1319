//! Puts a span around a function's body.

use crate::asynchronous::OnlyBlock;
use crate::group::{after, refill};
use crate::item::{self, Header};
use crate::site::{Site, local};
use crate::{Recording, asynchronous, precedence, returned};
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
    let signature_at = header.asyncness.unwrap_or(header.keyword)..tokens.len() - 1;
    let parse_signature = || syn::parse2(tokens[signature_at.clone()].iter().cloned().collect());

    let mut signature = None;
    let statements = if header.asyncness.is_none()
        && let Some(block) = OnlyBlock::read(&body)
    {
        match checks {
            // The block stays last, where other macros look for it.
            Some(checks) => checks.into_iter().chain(precedence::split(body.stream())).collect(),
            None => block.traced(&mut site),
        }
    } else if let Some(checks) = checks {
        after(checks, &body)
    } else if header.asyncness.is_some() {
        asynchronous::function(&mut site, signature.insert(parse_signature()?), &body)
    } else if returned::is_likely(&tokens[signature_at.clone()], &body)
        && let Ok(parsed) = parse_signature()
        && let tracks_caller = has_attribute(tokens, &["track_caller"])
        && let Some(statements) =
            returned::function(&mut site, signature.insert(parsed), tracks_caller, &body)
    {
        statements
    } else {
        after(open_span(&site), &body)
    };
    if let Some(signature) = signature {
        tokens.splice(signature_at, quote!(#signature));
    }
    // A future that comes from a call costs its caller a copy on the stack. Recording makes the
    // function longer, which must not be what keeps it from being inlined.
    let makes_future = site.is_async && header.asyncness.is_none();
    if makes_future && !has_attribute(tokens, &["inline", "no_mangle", "export_name"]) {
        tokens.splice(header.start..header.start, quote!(#[inline]));
    }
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

/// Whether one of the attributes is among `names`, bare or under `cfg_attr` or `unsafe`.
fn has_attribute(tokens: &[TokenTree], names: &[&str]) -> bool {
    item::outer_attributes(tokens).any(|attribute| {
        let (path, arguments) = item::read_attribute(attribute);
        let inner = arguments.into_iter().map(|word| word.to_string());
        path.into_iter().chain(inner).any(|word| names.contains(&word.as_str()))
    })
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
