//! Says that a recording is a part saved by `rocinstr::save_recent`, and which.

use crate::document::Document;
use crate::report::section::{Reading, Section, Totals};
use rocinstr_core::reader::Nanos;

#[derive(Default)]
pub struct Saved(Option<Nanos>);

impl Section for Saved {
    fn begin(&mut self, Reading { process, cut, .. }: &Reading) {
        let since = process.saved_since().filter(|since| *since > process.start && cut.is_whole());
        self.0 = self.0.max(since);
    }

    fn write(self: Box<Self>, _: &Totals, report: &mut Document) {
        if let Some(Nanos(since)) = self.0 {
            let text = format!(
                "The totals count from the program's start; `--from {}us` gives those of the saved part.",
                since.div_ceil(1000)
            );
            report.finding("saved_part", 1.0, text);
        }
    }
}
