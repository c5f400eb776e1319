//! The attributes and expression macros of rocinstr. Use them through the `rocinstr` crate.
//!
//! This crate has no cargo features, because cargo would unify them between host and target
//! builds. Each macro has a twin that checks its input and records nothing; `rocinstr` exports one
//! of the two.
//!
//! Function bodies are never parsed. That keeps builds quick, and leaves errors in them to rustc.

mod asynchronous;
mod attribute;
mod compiler;
mod container;
mod embed;
mod expression;
mod facade;
mod function;
mod group;
mod item;
mod options;
mod output;
mod parameters;
mod precedence;
mod returned;
mod site;

use options::Annotation;
use proc_macro::TokenStream;

/// Whether an expansion records, or only has the compiler check its arguments.
#[derive(Clone, Copy, PartialEq)]
enum Recording {
    On,
    Off,
}

macro_rules! attributes {
    ($($name:ident: $annotation:ident, $recording:ident;)*) => {$(
        #[allow(missing_docs, reason = "documented where `rocinstr` exports it")]
        #[proc_macro_attribute]
        pub fn $name(arguments: TokenStream, item: TokenStream) -> TokenStream {
            let (annotation, recording) = (Annotation::$annotation, Recording::$recording);
            attribute::expand(annotation, recording, arguments.into(), item.into()).into()
        }
    )*};
}

attributes! {
    trace: Trace, On;
    trace_off: Trace, Off;
    profile_kernel: ProfileKernel, On;
    profile_kernel_off: ProfileKernel, Off;
    __rocinstr_inherited: Inherited, On;
    __rocinstr_inherited_off: Inherited, Off;
}

/// Expands `span!` and its kin. The input is `$crate`, the macro's name, then its arguments.
#[proc_macro]
pub fn expression(input: TokenStream) -> TokenStream {
    expression::expand(Recording::On, input.into()).into()
}

/// The twin of [`expression!`] that records nothing.
#[proc_macro]
pub fn expression_off(input: TokenStream) -> TokenStream {
    expression::expand(Recording::Off, input.into()).into()
}

/// For `cargo-rocinstr`: the bytes of a dependency's shared library, or none if that was not built.
#[doc(hidden)]
#[proc_macro]
pub fn include_shared_library(dependency: TokenStream) -> TokenStream {
    embed::shared_library(&dependency.to_string()).into()
}
