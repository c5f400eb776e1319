//! The arguments of an annotation: parsing, and which annotation takes which.

use proc_macro2::{Ident, Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Path, Result, Token, Type, parenthesized, token};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Annotation {
    Trace,
    ProfileKernel,
    /// What `#[trace]` on an `impl`, `trait` or `mod` puts on each item inside.
    Inherited,
    Span,
    Kernel,
    Future,
    Counter,
    Mark,
    Measure,
}

impl Annotation {
    fn keys(self) -> &'static [&'static str] {
        match self {
            Self::Trace | Self::Inherited => {
                &["name", "category", "fields", "bundle", "skip", "crate"]
            }
            Self::ProfileKernel => &[
                "name", "bytes", "flops", "counters", "record", "category", "fields", "bundle",
                "crate",
            ],
            Self::Span => &["category", "fields", "bundle"],
            Self::Kernel | Self::Future => {
                &["bytes", "flops", "counters", "record", "category", "fields", "bundle"]
            }
            Self::Counter | Self::Measure => &["unit", "category"],
            Self::Mark => &["category", "fields"],
        }
    }

    /// Whether it takes a name and a value with no key.
    fn is_expression(self) -> bool {
        !matches!(self, Self::Trace | Self::ProfileKernel | Self::Inherited)
    }
}

#[derive(Default)]
pub(crate) struct Options {
    pub name: Option<Expr>,
    pub category: Option<Expr>,
    pub unit: Option<Expr>,
    pub bytes: Option<Expr>,
    pub flops: Option<Expr>,
    pub fields: Vec<Field>,
    pub counters: Vec<Expr>,
    pub bundle: Vec<Type>,
    pub facade: Option<Path>,
    /// The arguments that have no key, in order.
    pub positional: Vec<Expr>,
    keys: Vec<Ident>,
}

impl Options {
    pub fn parse(annotation: Annotation, input: ParseStream) -> Result<Self> {
        let mut options = Self::default();
        while !input.is_empty() {
            if annotation.is_expression() && !at_option(annotation, input) {
                options.positional.push(input.parse()?);
            } else {
                options.parse_option(annotation, input)?;
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        match options.key("skip") {
            Some(skip) if options.keys.len() > 1 => {
                Err(Error::new(skip, "`skip` takes no other argument with it"))
            }
            _ => Ok(options),
        }
    }

    /// Where the argument was given, if it was.
    pub fn key(&self, name: &str) -> Option<Span> {
        self.keys.iter().find(|key| *key == name).map(Ident::span)
    }

    /// Takes from an enclosing `impl`, `trait` or `mod` what this item does not set itself.
    pub fn inherit(&mut self, outer: Self) {
        self.category = self.category.take().or(outer.category);
        self.facade = self.facade.take().or(outer.facade);
        if self.key("bundle").is_none() {
            self.bundle = outer.bundle;
        }
        if self.key("fields").is_none() {
            self.fields = outer.fields;
        }
    }

    pub fn describes_kernel(&self) -> bool {
        ["bytes", "flops", "counters", "record"].iter().any(|key| self.key(key).is_some())
    }

    fn parse_option(&mut self, annotation: Annotation, input: ParseStream) -> Result<()> {
        let expected = || format!("expected one of `{}`", annotation.keys().join("`, `"));
        if input.peek(syn::LitStr) {
            return Err(input.error("a name is given as `name = \"…\"`"));
        }
        let key = Ident::parse_any(input).map_err(|error| Error::new(error.span(), expected()))?;
        let text = key.to_string();
        if !annotation.keys().contains(&text.as_str()) {
            return Err(Error::new(
                key.span(),
                format!("unknown argument `{key}`; {}", expected()),
            ));
        }
        if self.key(&text).is_some() {
            return Err(Error::new(key.span(), format!("`{key}` is given twice")));
        }
        match text.as_str() {
            "name" => self.name = Some(value(&key, input)?),
            "category" => self.category = Some(value(&key, input)?),
            "unit" => self.unit = Some(value(&key, input)?),
            "bytes" => self.bytes = Some(value(&key, input)?),
            "flops" => self.flops = Some(value(&key, input)?),
            "crate" => self.facade = Some(value(&key, input)?),
            "counters" => self.counters = list(&key, input)?,
            "fields" => self.fields = distinct(list(&key, input)?)?,
            "bundle" => {
                self.bundle = match value(&key, input)? {
                    Type::Tuple(tuple) => tuple.elems.into_iter().collect(),
                    Type::Paren(single) => vec![*single.elem],
                    single => vec![single],
                }
            }
            _ if input.is_empty() || input.peek(Token![,]) => {}
            _ => return Err(Error::new(key.span(), format!("`{key}` takes no value"))),
        }
        self.keys.push(key);
        Ok(())
    }
}

/// Tells `key = …`, `fields(…)`, `counters(…)` and `record` from a name or a value.
fn at_option(annotation: Annotation, input: ParseStream) -> bool {
    let ahead = input.fork();
    let Ok(word) = ahead.parse::<Ident>() else { return false };
    let known = annotation.keys().iter().any(|key| word == key);
    if ahead.peek(Token![=]) {
        !ahead.peek(Token![==])
    } else if ahead.peek(token::Paren) {
        known && (word == "fields" || word == "counters")
    } else {
        known && word == "record" && (ahead.is_empty() || ahead.peek(Token![,]))
    }
}

fn value<T: Parse>(key: &Ident, input: ParseStream) -> Result<T> {
    if input.parse::<Option<Token![=]>>()?.is_none() {
        return Err(Error::new(key.span(), format!("expected `{key} = …`")));
    }
    input.parse()
}

fn list<T: Parse>(key: &Ident, input: ParseStream) -> Result<Vec<T>> {
    if !input.peek(token::Paren) {
        return Err(Error::new(key.span(), format!("expected `{key}(…)`")));
    }
    let content;
    parenthesized!(content in input);
    Ok(content.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}

fn distinct(fields: Vec<Field>) -> Result<Vec<Field>> {
    for (index, field) in fields.iter().enumerate() {
        if fields[..index].iter().any(|earlier| earlier.name == field.name) {
            return Err(Error::new(field.span, format!("field `{}` is given twice", field.name)));
        }
    }
    Ok(fields)
}

/// `rows = batch.len()`, `shape = ?dims`, `path = %path.display()`, or a variable alone.
pub(crate) struct Field {
    pub name: String,
    pub span: Span,
    pub format: Format,
    pub value: TokenStream,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    Plain,
    Debug,
    Display,
}

impl Parse for Format {
    fn parse(input: ParseStream) -> Result<Self> {
        Ok(if input.parse::<Option<Token![?]>>()?.is_some() {
            Self::Debug
        } else if input.parse::<Option<Token![%]>>()?.is_some() {
            Self::Display
        } else {
            Self::Plain
        })
    }
}

impl Parse for Field {
    fn parse(input: ParseStream) -> Result<Self> {
        let mut format = input.parse()?;
        let variable = Ident::parse_any(input)?;
        let value = if input.is_empty() || input.peek(Token![,]) {
            variable.to_token_stream()
        } else if format == Format::Plain && input.parse::<Option<Token![=]>>()?.is_some() {
            format = input.parse()?;
            input.parse::<Expr>()?.into_token_stream()
        } else {
            return Err(Error::new(
                variable.span(),
                "expected `name = value`, or a variable alone",
            ));
        };
        Ok(Self { name: variable.unraw().to_string(), span: variable.span(), format, value })
    }
}
