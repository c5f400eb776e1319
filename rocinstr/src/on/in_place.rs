//! Polls the body of a traced `async fn` where it lies, in a variable of the function's own future.
//!
//! A wrapper that owned the body would cost a copy of it on the stack at each level of a chain of
//! calls, and more of the depth to which the compiler follows types. So the expansion is:
//!
//! ```text
//! let clean_up = CleanUp;
//! let mut body = async move { … };
//! let output = unsafe { in_place(call, &raw mut body) }.await;
//! forget(clean_up);
//! ```
//!
//! If the future is dropped half way, these go in reverse: [`InPlace`] opens the span, the body's
//! destructors run in it, and `CleanUp` closes it.

use super::future::{Call, Scope};
use rocinstr_core::Component;
use std::marker::PhantomData;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{self, Poll};

/// Awaits a body that it does not own.
pub struct InPlace<F, B: Component> {
    /// An `F`, until it has completed.
    body: Option<NonNull<()>>,
    call: Call<B>,
    output: PhantomData<fn() -> F>,
}

// SAFETY: it only travels with the future that holds the body, which is `Send` only if the body is.
unsafe impl<F, B: Component> Send for InPlace<F, B> {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl<F, B: Component> Sync for InPlace<F, B> {}

/// # Safety
/// `body` is a variable of the calling `async` code, which awaits the result at once and does not
/// use the variable again.
#[inline(always)]
pub unsafe fn in_place<F: Future, B: Component>(call: Call<B>, body: *mut F) -> InPlace<F, B> {
    // SAFETY: it is the address of a variable.
    let body = Some(unsafe { NonNull::new_unchecked(body.cast()) });
    InPlace { body, call, output: PhantomData }
}

impl<F: Future, B: Component> Future for InPlace<F, B> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<F::Output> {
        let Self { body, call, .. } = self.get_mut();
        // SAFETY: `.await` never polls a future that has completed.
        let address = unsafe { body.unwrap_unchecked() };
        // SAFETY: the variable lies in the pinned future that is polling this, and is dropped there.
        let future = unsafe { Pin::new_unchecked(address.cast::<F>().as_mut()) };
        let result = call.around(|| future.poll(context));
        if result.is_ready() {
            *body = None;
        }
        result
    }
}

impl<F, B: Component> Drop for InPlace<F, B> {
    #[inline]
    fn drop(&mut self) {
        if self.body.is_some() {
            self.call.open_for_clean_up();
        }
    }
}
