//! Our spans, as ranges in a vendor's tool.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, transmute};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rocinstr_core::recorder::{self, Pushed};
use rocinstr_core::{Component, Site};

use crate::nested_ranges::{self, Edge, Mirrored, Token};

const LONGEST_NAME: usize = 1024;

type Push = unsafe extern "C" fn(*const c_char) -> c_int;
type Pop = unsafe extern "C" fn() -> c_int;

/// Where the two calls are, which are alike in NVTX and ROCTx. An NVTX tool may change or clear
/// them at any time, so they are read at each use, as NVIDIA's header does.
pub(super) struct Tool {
    pub push: &'static AtomicPtr<c_void>,
    pub pop: &'static AtomicPtr<c_void>,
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

impl Range {
    /// Whether a tool is attached.
    #[inline(always)]
    pub fn is_wanted() -> bool {
        TOOLS.get().is_some()
    }
}

impl Component for Range {
    #[inline(always)]
    fn start(site: &'static Site) -> Self {
        Self(Self::is_wanted().then(|| begin(site)).flatten())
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
        OPEN.with(|open| open.with(|open| nested_ranges::begin(open, token, site, show)))
    })?;
    Some(token)
}

#[inline(never)]
fn end(token: Token) {
    recorder::unobserved(|| {
        OPEN.with(|open| open.with(|open| nested_ranges::end(open, token, show)))
    });
}

fn show(edge: Edge, site: &mut &'static Site) {
    let mut text = [MaybeUninit::uninit(); LONGEST_NAME + 1];
    let name = if edge == Edge::Begin { site.name() } else { "" };
    let name = &name.as_bytes()[..name.floor_char_boundary(LONGEST_NAME)];
    text[..name.len()].write_copy_of_slice(name);
    text[name.len()].write(0);
    for Tool { push, pop } in TOOLS.get().into_iter().flatten() {
        // SAFETY: each is null or of that type. The text is set up to a terminator, and the tool
        // copies it.
        unsafe {
            match edge {
                Edge::Begin => transmute::<*mut c_void, Option<Push>>(push.load(Relaxed))
                    .map(|push| push(text.as_ptr().cast())),
                Edge::End => {
                    transmute::<*mut c_void, Option<Pop>>(pop.load(Relaxed)).map(|pop| pop())
                }
            }
        };
    }
}
