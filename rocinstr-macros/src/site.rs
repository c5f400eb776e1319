//! The pieces that every expansion is made of: the site, the bundle's type, and the details.

use crate::facade;
use crate::options::{Format, Options};
use proc_macro2::{Ident, Literal, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

/// The linker gathers the sites of a program here. `rocinstr` reads it under the same name; the
/// version keeps apart the sites of releases that may differ in layout.
const SECTION: &str = concat!(
    "rocinstr_sites_",
    env!("CARGO_PKG_VERSION_MAJOR"),
    "_",
    env!("CARGO_PKG_VERSION_MINOR")
);

/// One annotated place in the user's code.
pub(crate) struct Site {
    pub options: Options,
    /// The path of `rocinstr`'s hidden support module.
    pub support: TokenStream,
    /// A variant of `SiteKind`.
    pub kind: &'static str,
    pub place: Span,
    /// It is recorded poll by poll.
    pub is_async: bool,
}

impl Site {
    pub fn new(options: Options, kind: &'static str, place: Span) -> Self {
        let support = support(&options);
        Self { options, support, kind, place, is_async: false }
    }

    /// A kernel keeps its kind.
    pub fn make_async(&mut self) {
        self.is_async = true;
        if self.kind == "Span" {
            self.kind = "Async";
        }
    }

    /// Declares `static __ROCINSTR: Site`, which the catalogue lists.
    pub fn declaration(&self) -> TokenStream {
        self.declare(quote!(#[unsafe(link_section = #SECTION)]))
    }

    /// An expression of type `&'static Site`, which the catalogue lists.
    pub fn listed(&self) -> TokenStream {
        let declaration = self.declaration();
        quote!({ #declaration &__ROCINSTR })
    }

    /// The same for a site that only stands for those named at run time, and is not listed.
    pub fn template(&self) -> TokenStream {
        let declaration = self.declare(TokenStream::new());
        quote!({ #declaration &__ROCINSTR })
    }

    fn declare(&self, section: TokenStream) -> TokenStream {
        let Self { options, support, .. } = self;
        let kind = Ident::new(self.kind, Span::call_site());
        let place = self.place.unwrap();
        let (file, line) = (place.file(), Literal::usize_unsuffixed(place.line()));
        let arguments = quote!((#support::SiteKind::#kind, #file, #line));

        let mut given = TokenStream::new();
        // The name of a type declared here holds the path of the function around it.
        let (marker, mut info) = match &options.name {
            Some(name) => {
                given.extend(quote!(name: #support::Name::Text(#name),));
                (None, quote!(#support::info::<()> #arguments))
            }
            None => (
                Some(quote!(
                    enum __Rocinstr {}
                )),
                quote!(#support::info::<__Rocinstr> #arguments),
            ),
        };
        given.extend(options.category.iter().map(|category| quote!(category: #category,)));
        given.extend(options.unit.iter().map(|unit| quote!(unit: #unit,)));
        given.extend(options.key("record").map(|_| quote!(record: true,)));
        if !options.fields.is_empty() {
            let names = options.fields.iter().map(|field| &field.name);
            given.extend(quote!(fields: &[#(#names),*],));
        }
        if !options.counters.is_empty() {
            let counters = &options.counters;
            given.extend(quote!(counters: &[#(#counters),*],));
        }
        if !given.is_empty() {
            info = quote!(#support::SiteInfo { #given ..#info });
        }
        quote!(#marker #section static __ROCINSTR: #support::Site = #support::Site::new(#info);)
    }

    /// The type of the components that this site adds to the default ones.
    pub fn bundle(&self) -> TokenStream {
        let components = &self.options.bundle;
        quote!((#(#components,)*))
    }

    /// An expression of type `&[Value]`.
    pub fn field_values(&self) -> TokenStream {
        let support = &self.support;
        let values = self.options.fields.iter().map(|field| {
            let (value, span) = (&field.value, generated(field.value.span()));
            let value = match field.format {
                Format::Plain => quote_spanned!(span=> &(#value)),
                Format::Debug => quote_spanned!(span=> &#support::debug(&(#value))),
                Format::Display => quote_spanned!(span=> &#support::display(&(#value))),
            };
            quote_spanned!(span=> #support::Field::value(#value))
        });
        quote!(&[#(#values),*])
    }

    /// An expression of type `f64`.
    pub fn number(&self, value: &Expr) -> TokenStream {
        let support = &self.support;
        quote_spanned!(generated(value.span())=> #support::Number::to_f64(&(#value)))
    }

    /// A closure that attaches fields, bytes and FLOPs to the span just opened; empty if there are
    /// none. In a closure they cannot `return` or `.await`, so recording never changes control flow.
    fn details(&self) -> TokenStream {
        let Self { options, support, .. } = self;
        let mut details = TokenStream::new();
        if !options.fields.is_empty() {
            let values = self.field_values();
            details.extend(quote!(#support::fields(#values);));
        }
        for (function, value) in [(quote!(bytes), &options.bytes), (quote!(flops), &options.flops)]
        {
            let value = value.as_ref().map(|value| self.number(value));
            details.extend(value.map(|value| quote!(#support::#function(#value);)));
        }
        if details.is_empty() { details } else { quote!(|| { #details }) }
    }

    /// A statement that evaluates the details only if `recording` is true; none if there are none.
    pub fn details_if(&self, recording: TokenStream) -> TokenStream {
        let details = self.details();
        if details.is_empty() { details } else { quote!(if #recording { (#details)(); }) }
    }

    /// With recording off: dead code in which every argument, and `more`, is checked and counts as
    /// used. Empty if there is nothing to check.
    pub fn checks(&self, more: TokenStream) -> TokenStream {
        let Self { options, support, .. } = self;
        let details = self.details();
        let mut checks = if details.is_empty() { details } else { quote!(let _ = #details;) };
        let texts = options.name.iter().chain(&options.category).chain(&options.unit);
        for text in texts.chain(&options.counters).filter(|text| !is_string_literal(text)) {
            checks.extend(quote!(const _: &str = #text;));
        }
        if !options.bundle.is_empty() || options.facade.is_some() {
            let bundle = self.bundle();
            checks.extend(quote!(#support::is_bundle::<#bundle>();));
        }
        checks.extend(more);
        // The branch never rejoins, so its borrows keep no variable alive across an `.await`.
        if checks.is_empty() { checks } else { quote!(if false { #checks loop {} }) }
    }
}

/// The path of `rocinstr`'s hidden support module.
pub(crate) fn support(options: &Options) -> TokenStream {
    let facade = options.facade.as_ref().map_or_else(facade::path, ToTokens::to_token_stream);
    quote!(#facade::__private)
}

/// A span that errors show at `place`, and that lints know to be a macro's.
pub(crate) fn generated(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// A variable that the user's code can neither see nor shadow.
pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

pub(crate) fn is_string_literal(expression: &Expr) -> bool {
    match expression {
        Expr::Group(group) => is_string_literal(&group.expr),
        Expr::Lit(literal) => matches!(literal.lit, syn::Lit::Str(_)),
        _ => false,
    }
}
