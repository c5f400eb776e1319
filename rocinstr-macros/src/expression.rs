//! `span!`, `kernel!`, `future!`, `counter!`, `mark!` and `measure!`.

use crate::options::{Annotation, Options};
use crate::site::{Site, generated, is_string_literal, local};
use crate::{Recording, precedence};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Error, Expr, Result};

pub(crate) fn expand(recording: Recording, input: TokenStream) -> TokenStream {
    match Call::parse.parse2(precedence::throughout(input)) {
        Ok(call) if recording == Recording::On => call.recorded(),
        Ok(call) => call.checked(),
        Err(error) => {
            let error = error.into_compile_error();
            quote!({ #error })
        }
    }
}

struct Call {
    annotation: Annotation,
    site: Site,
    /// The name, unless it is a literal.
    run_time_name: Option<Expr>,
    value: Option<Expr>,
}

impl Call {
    fn parse(input: ParseStream) -> Result<Self> {
        let facade: TokenTree = input.parse()?;
        let word = Ident::parse_any(input)?;
        let (annotation, mut kind, value) = match word.to_string().as_str() {
            "span" => (Annotation::Span, "Span", None),
            "kernel" => (Annotation::Kernel, "Kernel", Some("expression")),
            "future" => (Annotation::Future, "Async", Some("future")),
            "counter" => (Annotation::Counter, "Counter", Some("value")),
            "measure" => (Annotation::Measure, "Metric", Some("value")),
            _ => (Annotation::Mark, "Mark", None),
        };
        let mut options = Options::parse(annotation, input)?;
        let usage = |place| {
            let value = value.map(|value| format!(", {value}")).unwrap_or_default();
            Error::new(place, format!("expected `{word}!(name{value})` and its named arguments"))
        };
        let mut positional = std::mem::take(&mut options.positional).into_iter();
        let mut next = || positional.next().ok_or_else(|| usage(Span::call_site()));
        let (name, value) = (next()?, value.map(|_| next()).transpose()?);
        if let Some(extra) = positional.next() {
            return Err(usage(extra.span()));
        }

        if options.describes_kernel() {
            kind = "Kernel";
        }
        let place = name.span();
        let run_time_name =
            if is_string_literal(&name) { options.name.replace(name) } else { Some(name) };
        let (support, is_async) = (quote!(#facade::__private), annotation == Annotation::Future);
        let site = Site { options, support, kind, place, is_async };
        Ok(Self { annotation, site, run_time_name, value })
    }

    /// An expression of type `&str`, where the name is not a literal.
    fn name_text(&self) -> Option<TokenStream> {
        let (name, support) = (self.run_time_name.as_ref()?, &self.site.support);
        Some(quote_spanned!(generated(name.span())=> #support::text(&(#name))))
    }

    fn recorded(&self) -> TokenStream {
        let (support, bundle) = (&self.site.support, self.site.bundle());
        let site = match self.name_text() {
            None => self.site.listed(),
            Some(name) => {
                let template = self.site.template();
                let any = local("template");
                quote!({
                    let #any = #template;
                    if #support::wants_name(#any) { #any.named(#name) } else { #any }
                })
            }
        };
        let (span, here) = (local("span"), local("site"));
        let details = self.site.details_if(quote!(#span.is_recording()));
        let open = |function| quote!({ let #span = #support::#function::<#bundle>(#site); #details #span });
        match self.annotation {
            Annotation::Span | Annotation::Kernel => self.around_value(open(quote!(open))),
            Annotation::Future => self.around_value(open(quote!(open_task))),
            _ => {
                let record = self.record_instant(&quote!(#here));
                quote!({ let #here = #site; if #support::is_on(#here) { #record } })
            }
        }
    }

    fn checked(&self) -> TokenStream {
        let (support, bundle) = (&self.site.support, self.site.bundle());
        let mut more = self.name_text().map(|name| quote!(let _ = #name;)).unwrap_or_default();
        if matches!(self.annotation, Annotation::Counter | Annotation::Measure) {
            let value = self.value.as_ref().map(|value| self.site.number(value));
            more.extend(quote!(let _ = #value;));
        }
        let checks = self.site.checks(more);
        match self.annotation {
            Annotation::Span | Annotation::Kernel => {
                self.around_value(quote!({ #checks #support::unopened::<#bundle>() }))
            }
            _ => self.around_value(quote!({ #checks })),
        }
    }

    /// The value is an argument, so that `?`, `return` and its temporaries work as without the macro.
    fn around_value(&self, open: TokenStream) -> TokenStream {
        let (support, value) = (&self.site.support, &self.value);
        match self.annotation {
            Annotation::Kernel => quote!(#support::close(#open, #value)),
            Annotation::Future => quote!(#support::hand_over(#open, #value)),
            _ => open,
        }
    }

    fn record_instant(&self, site: &TokenStream) -> TokenStream {
        let support = &self.site.support;
        match (self.annotation, self.value.as_ref().map(|value| self.site.number(value))) {
            (Annotation::Counter, value) => quote!(#support::counter(#site, #value);),
            (Annotation::Measure, value) => quote!(#support::measure(#site, #value);),
            _ => {
                let values = self.site.field_values();
                quote!(#support::mark(#site, #values);)
            }
        }
    }
}
