//! Parameters with attributes of a macro that expands later.

#![deny(warnings)]

#[rocinstr::trace]
#[handler_macro::handler]
pub async fn wait(#[inject] mut count: u8, #[inject] (a, _): (u8, u8)) -> u8 {
    count += a;
    count
}

#[rocinstr::trace]
#[handler_macro::handler]
pub fn prepare(#[inject] count: Option<u8>) -> Option<impl Future<Output = u8>> {
    Some(std::future::ready(count?))
}
