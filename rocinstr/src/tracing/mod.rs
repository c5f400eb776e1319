//! The layer for programs that are already instrumented with `tracing`.

#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod layer;

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod layer {
    pub type State = ();

    impl<S: tracing_core::Subscriber> tracing_subscriber::Layer<S> for super::TracingLayer {}
}

/// Records the spans and events of `tracing`.
///
#[cfg_attr(doc, doc = include_str!("../../docs/tracing.md"))]
#[derive(Default)]
pub struct TracingLayer(#[allow(dead_code, reason = "unread where nothing records")] layer::State);

impl TracingLayer {
    /// The layer. It needs no guard and no flush.
    pub fn new() -> Self {
        Self::default()
    }
}

impl std::fmt::Debug for TracingLayer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("TracingLayer").finish_non_exhaustive()
    }
}
