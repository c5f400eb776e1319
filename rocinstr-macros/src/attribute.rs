//! `#[trace]` and `#[profile_kernel]`: checks what they are on, and hands it to its expander.

use crate::item::{self, Header, Kind};
use crate::options::{Annotation, Options};
use crate::site::Site;
use crate::{Recording, compiler, container, function, precedence};
use proc_macro2::{Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};
use syn::{Error, Result};

/// Emits the item even on bad input, so that the user sees one error and not its consequences.
pub(crate) fn expand(
    annotation: Annotation,
    recording: Recording,
    arguments: TokenStream,
    item: TokenStream,
) -> TokenStream {
    // Many lints go by the shape of a function, so clippy is shown the one that was written.
    let recording = if compiler::only_lints() { Recording::Off } else { recording };
    let mut tokens = item::tokens(item);
    let inherited = take_inherited(&mut tokens);
    let (mut options, mut output) = match parse(annotation, arguments) {
        Ok(options) => (options, TokenStream::new()),
        Err(error) => (Options::default(), error.into_compile_error()),
    };
    if let Some(inherited) = inherited {
        options.inherit(inherited);
    }
    if let Err(error) = annotate(annotation, recording, options, &mut tokens) {
        output.extend(error.into_compile_error());
    }
    output.extend(tokens);
    output
}

fn parse(annotation: Annotation, arguments: TokenStream) -> Result<Options> {
    if arguments.is_empty() {
        return Ok(Options::default());
    }
    let parser = |input: ParseStream| Options::parse(annotation, input);
    parser.parse2(precedence::throughout(arguments))
}

/// Removes the attribute that an enclosing `#[trace]` left here: this one takes its place.
fn take_inherited(tokens: &mut Vec<TokenTree>) -> Option<Options> {
    let (index, (_, arguments)) = item::outer_attributes(tokens)
        .map(item::read_attribute)
        .enumerate()
        .find(|(_, (path, _))| path.last().is_some_and(|name| name == container::MARKER))?;
    tokens.drain(2 * index..2 * index + 2);
    parse(Annotation::Inherited, arguments).ok()
}

fn annotate(
    annotation: Annotation,
    recording: Recording,
    options: Options,
    tokens: &mut Vec<TokenTree>,
) -> Result<()> {
    let is_kernel = annotation == Annotation::ProfileKernel;
    let header = Header::read(tokens).filter(|header| header.kind == Kind::Function || !is_kernel);
    let Some(header) = header else {
        let message = if is_kernel {
            "`#[profile_kernel]` goes on a function; for an expression, use `kernel!`"
        } else {
            "`#[trace]` goes on a function, an `impl`, a `trait` or an inline `mod`"
        };
        return Err(Error::new(Span::call_site(), message));
    };
    if options.key("skip").is_some() {
        return Ok(());
    }
    if let Some(refusal) = refusal(&header, tokens) {
        return if annotation == Annotation::Inherited { Ok(()) } else { Err(refusal) };
    }
    if header.kind != Kind::Function {
        return container::annotate(&options, header.kind, tokens);
    }
    let kind = if is_kernel { "Kernel" } else { "Span" };
    let site = Site::new(options, kind, tokens[header.keyword + 1].span());
    function::annotate(recording, site, &header, tokens)
}

/// Why this item cannot record, if it cannot.
fn refusal(header: &Header, tokens: &[TokenTree]) -> Option<Error> {
    if let Some(constness) = header.constness {
        let message = "a `const fn` cannot record: annotate its caller, or remove `const`";
        return Some(Error::new(constness, message));
    }
    if tokens.last().and_then(item::as_block).is_none() {
        let message = match header.kind {
            Kind::Function => "this function has no body to record: annotate its implementations",
            _ => "this item has no body here: annotate the items in its file",
        };
        return Some(Error::new(tokens[header.keyword + 1].span(), message));
    }
    let naked = item::outer_attributes(tokens).find(|attribute| {
        let (path, arguments) = item::read_attribute(attribute);
        path == ["unsafe"] && arguments.to_string() == "naked"
    });
    naked.map(|attribute| Error::new(attribute.span(), "a naked function cannot record"))
}
