//! `#[trace]` on an `impl`, a `trait` or a `mod`.
//!
//! It puts a hidden attribute last on each item inside. The compiler then resolves names and
//! `cfg_attr` as usual, and an item's own annotation, which expands earlier, removes the hidden one.

use crate::group::refill;
use crate::item::{self, Header, Kind};
use crate::options::{Format, Options};
use crate::site;
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, Result};

/// The name of the hidden attribute.
pub(crate) const MARKER: &str = "__rocinstr_inherited";

pub(crate) fn annotate(options: &Options, kind: Kind, tokens: &mut [TokenTree]) -> Result<()> {
    let Some(last) = tokens.last_mut() else { return Ok(()) };
    let Some(body) = item::as_block(last) else { return Ok(()) };
    let content = item::tokens(body.stream());
    let (inner_attributes, items) = content.split_at(item::inner_attributes_len(&content));

    let marker = marker(options);
    let mut annotated: TokenStream = inner_attributes.iter().cloned().collect();
    // A brace that does not end an item cuts it in two, but then the rest has no header.
    for item in items.split_inclusive(item::ends_item) {
        // An attribute macro on `mod name;` is unstable.
        let is_elsewhere = item.last().is_some_and(|last| item::is_punct(last, ';'));
        match Header::read(item).filter(|_| !is_elsewhere) {
            Some(header) => {
                let (attributes, rest) = item.split_at(header.start);
                annotated.extend(quote!(#(#attributes)* #marker #(#rest)*));
            }
            None => annotated.extend(item.iter().cloned()),
        }
    }
    if kind == Kind::Module && has_bare_annotation(items) {
        let support = site::support(options);
        annotated.extend(quote!(use #support::attributes::*;));
    }
    *last = refill(body, annotated).into();

    match options.key("name") {
        Some(name) => Err(Error::new(name, "`name` is for one function; try `category` here")),
        None => Ok(()),
    }
}

fn marker(options: &Options) -> TokenStream {
    let Options { category, facade, bundle, fields, .. } = options;
    let (category, facade) = (category.iter(), facade.iter());
    let mut arguments = quote!(#(category = #category,)* #(crate = #facade,)*);
    if !bundle.is_empty() {
        arguments.extend(quote!(bundle = (#(#bundle,)*),));
    }
    if !fields.is_empty() {
        let fields = fields.iter().map(|field| {
            let (name, value) = (Ident::new(&field.name, field.span), &field.value);
            match field.format {
                Format::Plain => quote!(#name = #value),
                Format::Debug => quote!(#name = ?#value),
                Format::Display => quote!(#name = %#value),
            }
        });
        arguments.extend(quote!(fields(#(#fields),*)));
    }
    let (support, name) = (site::support(options), Ident::new(MARKER, Span::call_site()));
    quote!(#[#support::#name(#arguments)])
}

/// Whether `#[trace]` or `#[profile_kernel]` is written inside with no path. People expect those to
/// work in a module that is itself annotated, though an import outside does not reach in.
fn has_bare_annotation(tokens: &[TokenTree]) -> bool {
    tokens.windows(2).any(|pair| match pair {
        [hash, TokenTree::Group(attribute)] if item::is_punct(hash, '#') => {
            let (path, _) = item::read_attribute(attribute);
            path == ["trace"] || path == ["profile_kernel"]
        }
        [_, token] => item::as_block(token)
            .is_some_and(|block| has_bare_annotation(&Vec::from_iter(block.stream()))),
        _ => false,
    })
}
