//! The layer for programs that are already instrumented with `tracing`.

/// Records the spans and events of `tracing`.
///
#[cfg_attr(doc, doc = include_str!("../docs/tracing.md"))]
#[derive(Default)]
pub struct TracingLayer(
    #[allow(dead_code, reason = "unread where nothing records")]
    pub(crate)  crate::recording::tracing::State,
);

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
