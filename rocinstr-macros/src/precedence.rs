//! Keeps the meaning of `macro_rules!` fragments.
//!
//! `$e * 2` with `$e` as `1 + 1` reaches a macro as an invisible group. rustc ignores such a group
//! once a macro has taken apart the stream it is in, which would turn 4 into 3. So streams are
//! passed on whole where possible, and through here where not.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::Expr;

/// The tokens of `stream`, with parentheses in place of the invisible groups that need them.
pub(crate) fn split(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens: Vec<_> = stream.into_iter().collect();
    for index in 0..tokens.len() {
        let TokenTree::Group(group) = &tokens[index] else { continue };
        if group.delimiter() == Delimiter::None && binds_loosely(group, tokens.get(index + 1)) {
            let mut visible = Group::new(Delimiter::Parenthesis, group.stream());
            visible.set_span(crate::site::generated(group.span()));
            tokens[index] = visible.into();
        }
    }
    tokens
}

/// The same at every depth, for tokens that `syn` will parse and print.
pub(crate) fn throughout(stream: TokenStream) -> TokenStream {
    let tokens = split(stream).into_iter().map(|token| match token {
        TokenTree::Group(group) => crate::group::refill(&group, throughout(group.stream())).into(),
        other => other,
    });
    tokens.collect()
}

fn binds_loosely(group: &Group, next: Option<&TokenTree>) -> bool {
    match syn::parse2(group.stream()) {
        Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_)) => true,
        // `-1` may be a const argument and `&T` a type, so these are left bare where they can be.
        Ok(Expr::Unary(_) | Expr::Reference(_) | Expr::Closure(_) | Expr::Lit(_)) => match next {
            Some(TokenTree::Punct(punct)) => matches!(punct.as_char(), '.' | '?'),
            Some(TokenTree::Group(call)) => call.delimiter() != Delimiter::Brace,
            _ => false,
        },
        _ => false,
    }
}
