//! Our spans, as ranges in a vendor's tool.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::OnceLock;

use rocinstr_core::recorder::{self, Pushed};
use rocinstr_core::{Component, Site};

use crate::mirror::{self, Edge, Mirrored, Token};

const LONGEST_NAME: usize = 1024;

pub(super) type Push = unsafe extern "C" fn(*const c_char) -> c_int;
pub(super) type Pop = unsafe extern "C" fn() -> c_int;

/// The two calls, which are alike in NVTX and ROCTx.
#[derive(Clone, Copy)]
pub(super) struct Tool {
    pub push: Push,
    pub pop: Pop,
}

/// Set only if there is one.
static TOOLS: OnceLock<Vec<Tool>> = OnceLock::new();

thread_local!(static OPEN: Pushed<Mirrored<&'static Site>> = const { Pushed::new() });

pub(super) fn send_to(tools: [Option<Tool>; 2]) {
    if tools.iter().any(Option::is_some) {
        TOOLS.get_or_init(|| tools.into_iter().flatten().collect());
    }
}

/// The component that gives a span its range.
pub struct Range(Option<Token>);

impl Component for Range {
    #[inline(always)]
    fn start(site: &'static Site) -> Self {
        Self(TOOLS.get().and_then(|_| begin(site)))
    }

    #[inline(always)]
    fn stop(self) {
        if let Some(token) = self.0 {
            end(token);
        }
    }
}

#[inline(never)]
fn begin(site: &'static Site) -> Option<Token> {
    let token = Token::next();
    recorder::unobserved(|| {
        OPEN.with(|open| open.with(|open| mirror::begin(open, token, site, show)))
    })?;
    Some(token)
}

#[inline(never)]
fn end(token: Token) {
    recorder::unobserved(|| OPEN.with(|open| open.with(|open| mirror::end(open, token, show))));
}

fn show(edge: Edge, site: &mut &'static Site) {
    let tools = TOOLS.get().into_iter().flatten();
    if edge == Edge::End {
        // SAFETY: the call takes nothing, and follows a push on this thread.
        return tools.for_each(|tool| _ = unsafe { (tool.pop)() });
    }
    let name = site.name();
    let name = &name.as_bytes()[..name.floor_char_boundary(LONGEST_NAME)];
    let mut text = [MaybeUninit::uninit(); LONGEST_NAME + 1];
    text[..name.len()].write_copy_of_slice(name);
    text[name.len()].write(0);
    // SAFETY: the text is set up to a terminator, and both interfaces have the tool copy it.
    tools.for_each(|tool| _ = unsafe { (tool.push)(text.as_ptr().cast()) });
}
