//! Type errors in and around annotations. Each `//~` gives part of the one error expected on its line.

use rocinstr::{counter, profile_kernel, span, trace};

#[trace(fields(n))]
pub fn in_body(n: u8) -> u8 {
    let _: () = n; //~ mismatched types
    n
}

#[trace]
pub fn in_result() -> u8 {
    let text = "text";
    text //~ mismatched types
}

#[trace]
pub async fn in_async_result() -> u8 {
    let text = "text";
    text //~ mismatched types
}

#[trace(fields(
    good = 1,
    list, //~ cannot be recorded as a field
))]
pub fn in_field(list: Vec<u8>) {}

#[trace(fields(absent))] //~ cannot find value `absent`
pub async fn unknown_variable() {}

#[profile_kernel(bytes = "many")] //~ is not a number
pub fn in_bytes() {}

#[trace(name = 3)] //~ mismatched types
pub fn in_name() {}

#[trace(bundle = (String))] //~ is not a component
pub fn in_bundle() {}

pub fn in_expressions() {
    counter!("depth", "deep"); //~ is not a number
}

pub fn a_guard_stays_on_its_thread() {
    let span = span!("phase");
    std::thread::spawn(move || drop(span)); //~ cannot be sent between threads
}
