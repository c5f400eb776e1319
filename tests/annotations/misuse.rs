//! Misused annotations. Each `//~` gives part of the one error expected on its line.

use rocinstr::{counter, kernel, profile_kernel, span, trace};

#[trace(nmae = "x")] //~ unknown argument `nmae`; expected one of `name`
pub fn misspelt() {}

#[trace("x")] //~ a name is given as `name =
pub fn bare_name() {}

#[trace(bytes = 1)] //~ unknown argument `bytes`
pub fn not_a_kernel() {}

#[trace(name = "a", name = "b")] //~ `name` is given twice
pub fn twice() {}

#[trace(fields(a = 1, a = 2))] //~ field `a` is given twice
pub fn field_twice() {}

#[trace(fields(text.len()))] //~ expected `name = value`
pub fn unnamed_field(text: &str) {}

#[profile_kernel(counters = "SQ_WAVES")] //~ expected `counters(…)`
pub fn not_a_list() {}

#[profile_kernel(record = true)] //~ `record` takes no value
pub fn not_a_flag() {}

#[trace]
pub const fn constant() {} //~ a `const fn` cannot record

pub trait Model {
    #[trace]
    fn forward(&self); //~ has no body to record
}

#[trace] //~ goes on a function, an `impl`
pub struct Layer;

#[profile_kernel] //~ goes on a function
impl Layer {}

#[trace(name = "all")] //~ `name` is for one function
pub mod named {
    #[trace(skip)]
    pub fn inside() {}
}

pub fn callers_see_no_further_error(model: &dyn Model) {
    const { constant() };
    misspelt();
    named::inside();
    model.forward();
    let _span = span!(); //~ expected `span!(name)`
    let _span = span!("a", catgory = "b"); //~ unknown argument `catgory`
    let _sum: u8 = kernel!("sum"); //~ expected `kernel!(name, expression)`
    counter!("depth", 1, 2); //~ expected `counter!(name, value)`
}
