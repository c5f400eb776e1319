//! Components: what a span measures beside its wall time.

use crate::Site;
use std::any::TypeId;

/// Something that is started when a span opens and stopped just before it closes.
///
/// A tuple of components is a component, called a bundle. It starts its members in order and stops
/// them in reverse. An `async fn` starts and stops its bundle at every poll, so both calls are always
/// made on one thread. Neither is made for a span that is not recorded.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a component",
    note = "take one from `rocinstr::bundle`, or implement `rocinstr::Component`"
)]
pub trait Component: Sized + 'static {
    /// Takes the first reading for a span at `site`.
    fn start(site: &'static Site) -> Self;

    /// Takes the second reading, and reports the result with `rocinstr::measure!`.
    fn stop(self);

    /// True of `()` alone.
    #[doc(hidden)]
    const IS_EMPTY: bool = false;

    /// Whether this is, or holds, the given component.
    #[doc(hidden)]
    fn includes(component: TypeId) -> bool {
        component == TypeId::of::<Self>()
    }
}

impl Component for () {
    const IS_EMPTY: bool = true;

    #[inline]
    fn start(_: &'static Site) {}

    #[inline]
    fn stop(self) {}
}

/// Implements the trait for the tuple of these members, and for each shorter one.
macro_rules! bundles {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Component, $($rest: Component),*> Component for ($first, $($rest,)*) {
            #[inline]
            fn start(site: &'static Site) -> Self {
                ($first::start(site), $($rest::start(site),)*)
            }

            #[inline]
            #[allow(non_snake_case, reason = "each member is named after its type")]
            fn stop(self) {
                let ($first, $($rest,)*) = self;
                ($($rest,)*).stop();
                $first.stop();
            }

            fn includes(component: TypeId) -> bool {
                $first::includes(component) $(|| $rest::includes(component))*
            }
        }
        bundles!($($rest)*);
    };
}

bundles!(A B C D E F G H I J K L);
