//! The expression macros. Each passes `$crate` to the one procedural macro that expands them all.

/// Opens a span that lasts until the [`Span`](crate::Span) is dropped.
///
/// The name is a literal or any string, and `category`, `fields` and `bundle` may follow.
///
/// ```
/// # let (layer, rows) = (3, 128);
/// let _span = rocinstr::span!("attention", category = "model", fields(rows));
/// let _inner = rocinstr::span!(format!("layer {layer}"));
/// ```
#[macro_export]
macro_rules! span {
    ($($arguments:tt)*) => { $crate::__private::expression!($crate span $($arguments)*) };
}

/// Names the kernels that an expression launches, and gives its value.
///
/// It takes the arguments of [`profile_kernel`](crate::profile_kernel).
///
/// ```
/// # fn gemm(n: u64) -> u64 { n }
/// # let n = 64;
/// let out = rocinstr::kernel!("gemm", flops = 2 * n * n * n, gemm(n));
/// ```
#[macro_export]
macro_rules! kernel {
    ($($arguments:tt)*) => { $crate::__private::expression!($crate kernel $($arguments)*) };
}

/// Wraps a future, or anything that can be awaited, in a span that is open while the future is made
/// and during each poll.
///
/// It takes the arguments of [`profile_kernel`](crate::profile_kernel). With `bytes`, `flops`,
/// `counters` or `record` it marks a kernel, for operations that launch when awaited.
///
/// ```
/// # async fn fetch() {}
/// # async fn example() {
/// rocinstr::future!("fetch", category = "io", fetch()).await;
/// # }
/// ```
#[macro_export]
macro_rules! future {
    ($($arguments:tt)*) => { $crate::__private::expression!($crate future $($arguments)*) };
}

/// Records the present value of a quantity, which the timeline draws as a graph.
///
/// ```
/// # let queue = [0; 3];
/// rocinstr::counter!("queue_depth", queue.len());
/// rocinstr::counter!("cache", 4096, unit = "B");
/// ```
#[macro_export]
macro_rules! counter {
    ($($arguments:tt)*) => { $crate::__private::expression!($crate counter $($arguments)*) };
}

/// Records an instant.
///
/// ```
/// rocinstr::mark!("checkpoint", fields(step = 100));
/// ```
#[macro_export]
macro_rules! mark {
    ($($arguments:tt)*) => { $crate::__private::expression!($crate mark $($arguments)*) };
}

/// Adds an amount to the innermost open span. The report sums it by function.
///
/// This is how a [`Component`](crate::Component) gives its result.
///
/// ```
/// let _span = rocinstr::span!("decode");
/// rocinstr::measure!("tokens", 16);
/// ```
#[macro_export]
macro_rules! measure {
    ($($arguments:tt)*) => { $crate::__private::expression!($crate measure $($arguments)*) };
}

/// Lets `ROCINSTR_BUNDLE` choose a [`Component`](crate::Component) of yours, by the name of its type.
///
/// Write it where an item can stand, in any crate of the program. See [`bundle`](crate::bundle).
#[macro_export]
macro_rules! register_component {
    ($component:ty) => {
        $crate::__private::submit!($crate::__private::Choice::of::<$component>(
            ::core::stringify!($component)
        ));
    };
}
