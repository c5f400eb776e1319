//! The data source `rocinstr` of running Perfetto sessions, through the Perfetto SDK.
//!
//! While a session runs, each thread encodes its own events (`writer`) into the SDK's shared memory
//! (`source`). With none, an event costs one load.

mod categories;
mod devices;
mod service;
mod session;
mod source;
mod writer;

use rocinstr_core::format::{Definition, Id};
use rocinstr_core::recorder::{self, Tap, Work};
use rocinstr_core::{Component, Site, Value};

use crate::nested_ranges::Token;

/// Registers the data source, offering sessions the categories of `sites`.
pub fn attach(sites: impl Iterator<Item = &'static Site>) {
    recorder::stay_loaded();
    match source::register(&categories::describe(sites)) {
        Ok(()) => recorder::tap(&Events),
        Err(cause) => recorder::say(format_args!("no live Perfetto data source: {cause}")),
    }
}

/// The component that sends a span to the sessions.
pub struct Slice(Option<Token>);

impl Slice {
    /// Whether a session is running.
    #[inline(always)]
    pub fn is_wanted() -> bool {
        source::is_on()
    }
}

impl Component for Slice {
    #[inline(always)]
    fn start(site: &'static Site) -> Self {
        Self(source::is_on().then(|| begin(site)))
    }

    #[inline(always)]
    fn stop(self) {
        if let Some(token) = self.0 {
            end(token);
        }
    }
}

#[inline(never)]
fn begin(site: &'static Site) -> Token {
    let token = Token::next();
    source::each_writer(|writer| writer.begin(token, site));
    token
}

#[inline(never)]
fn end(token: Token) {
    source::each_writer(|writer| writer.end(token));
}

struct Events;

impl Tap for Events {
    fn define(&self, id: Id, definition: &Definition) {
        if !source::is_forked() {
            recorder::unobserved(|| devices::remember(id, definition));
        }
    }

    fn fields(&self, first: usize, values: &[Value]) {
        if let Some(site) =
            source::is_on().then(|| recorder::Origin::current().stack().next()).flatten()
        {
            source::each_writer(|writer| writer.fields(site, first, values));
        }
    }

    fn counter(&self, site: &'static Site, value: f64) {
        source::each_writer(|writer| writer.counter(site, value));
    }

    fn mark(&self, site: &'static Site, values: &[Value]) {
        source::each_writer(|writer| writer.mark(site, values));
    }

    fn device_work(&self, work: &Work) {
        let mut placed = None;
        source::each_writer(|writer| {
            if let Some(placed) = placed.get_or_insert_with(|| devices::place(work)) {
                writer.work(placed);
            }
        });
    }
}
