//! A progress bar on standard error, shown only on a terminal and only once work proves long.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use rocinstr_core::reader::Run;
use std::cell::Cell;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(400);

/// The bar is wiped when this is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// `None` once the bar has been revealed.
    started: Cell<Option<Instant>>,
}

impl Progress {
    /// For work of `length` units.
    pub fn new(doing: &'static str, length: u64) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {eta:>4}");
        let bar = ProgressBar::with_draw_target(Some(length), ProgressDrawTarget::hidden())
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
            .with_message(doing)
            .with_finish(ProgressFinish::AndClear);
        Self { bar, started: Cell::new(Some(Instant::now())) }
    }

    /// For one pass over a run's journals.
    pub fn of_reading(run: &Run) -> Self {
        Self::new("reading", run.journals.iter().map(|journal| journal.bytes).sum())
    }

    /// Adds to the work there is to do.
    pub fn expect(&self, more: u64) {
        self.bar.inc_length(more);
    }

    /// Returns what [`Sink::progress`](rocinstr_core::reader::Sink::progress) does.
    pub fn advance(&self, done: u64) -> ControlFlow<()> {
        if self.started.get().is_some_and(|started| started.elapsed() > PATIENCE) {
            self.started.set(None);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(done);
        ControlFlow::Continue(())
    }
}

impl rocinstr_analysis::Progress for Progress {
    fn expect(&self, bytes: u64) {
        Self::expect(self, bytes);
    }

    fn advance(&self, bytes: u64) {
        _ = Self::advance(self, bytes);
    }
}
