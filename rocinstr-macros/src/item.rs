//! Reads just enough of an item's tokens to tell what it is and where its body lies.

use crate::precedence;
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Function,
    Module,
    ImplOrTrait,
}

/// What stands between an item's attributes and its name.
pub(crate) struct Header {
    pub kind: Kind,
    /// The index of the first token after the attributes.
    pub start: usize,
    /// The index of `fn`, `impl`, `trait` or `mod`.
    pub keyword: usize,
    pub constness: Option<Span>,
    /// The index of `async`.
    pub asyncness: Option<usize>,
}

impl Header {
    /// `None` unless `tokens` begin with an item that `#[trace]` applies to.
    pub fn read(tokens: &[TokenTree]) -> Option<Self> {
        let start = 2 * outer_attributes(tokens).count();
        let (mut constness, mut asyncness) = (None, None);
        for (keyword, token) in tokens.iter().enumerate().skip(start) {
            let word = match token {
                TokenTree::Ident(word) => word.to_string(),
                TokenTree::Punct(_) => return None,
                // The `(crate)` of a visibility, an ABI, or a fragment that holds either.
                _ => continue,
            };
            let kind = match word.as_str() {
                "fn" => Kind::Function,
                "mod" => Kind::Module,
                "impl" | "trait" => Kind::ImplOrTrait,
                "pub" | "default" | "unsafe" | "safe" | "extern" => continue,
                "const" => {
                    constness = Some(token.span());
                    continue;
                }
                "async" => {
                    asyncness = Some(keyword);
                    continue;
                }
                _ => return None,
            };
            return Some(Self { kind, start, keyword, constness, asyncness });
        }
        None
    }
}

/// The top-level tokens of one or more items, with `$item` and `$block` fragments opened.
pub(crate) fn tokens(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens = Vec::new();
    for token in precedence::split(stream) {
        match &token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
                let inner = self::tokens(group.stream());
                if inner.last().is_some_and(ends_item) {
                    tokens.extend(inner);
                } else {
                    tokens.push(token);
                }
            }
            _ => tokens.push(token),
        }
    }
    tokens
}

/// The bracketed part of each `#[…]` at the start of `tokens`.
pub(crate) fn outer_attributes(tokens: &[TokenTree]) -> impl Iterator<Item = &Group> {
    tokens.chunks(2).map_while(|pair| match pair {
        [hash, TokenTree::Group(attribute)] if is_punct(hash, '#') => Some(attribute),
        _ => None,
    })
}

/// How many tokens the `#![…]` at the start of `tokens` take up.
pub(crate) fn inner_attributes_len(tokens: &[TokenTree]) -> usize {
    let is_inner = |three: &&[TokenTree]| is_punct(&three[0], '#') && is_punct(&three[1], '!');
    3 * tokens.chunks_exact(3).take_while(is_inner).count()
}

/// The words of an attribute's path, and its parenthesised arguments.
pub(crate) fn read_attribute(attribute: &Group) -> (Vec<String>, TokenStream) {
    let mut path = Vec::new();
    for token in attribute.stream() {
        match token {
            TokenTree::Ident(word) => path.push(word.to_string()),
            TokenTree::Group(group) if group.delimiter() == Delimiter::Parenthesis => {
                return (path, group.stream());
            }
            _ if is_punct(&token, ':') => {}
            _ => break,
        }
    }
    (path, TokenStream::new())
}

/// Whether `tokens` hold a `name!(…)`, at any depth.
pub(crate) fn calls_macro(tokens: TokenStream) -> bool {
    let tokens = Vec::from_iter(tokens);
    let inside =
        |token: &TokenTree| matches!(token, TokenTree::Group(it) if calls_macro(it.stream()));
    (0..tokens.len()).any(|at| starts_macro_call(&tokens[at..]) || inside(&tokens[at]))
}

pub(crate) fn starts_macro_call(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [TokenTree::Ident(_), bang, TokenTree::Group(_), ..] if is_punct(bang, '!'))
}

pub(crate) fn ends_item(token: &TokenTree) -> bool {
    is_punct(token, ';') || as_block(token).is_some()
}

pub(crate) fn as_block(token: &TokenTree) -> Option<&Group> {
    match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => Some(group),
        _ => None,
    }
}

pub(crate) fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

pub(crate) fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}
