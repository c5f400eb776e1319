//! The further passes over a journal that only some reports need.

use super::sketch::{Sketch, Span};
use crate::Error;
use crate::report::section::Reading;
use rocinstr_core::reader::{Cut, KeptWork, Nanos, Owner, Sink, Slice, Thread, Work};
use std::ops::{ControlFlow, Range};

/// For a cut to some calls, adds the work that others launched: the device is not idle during that.
pub fn add_others_work(reading: &Reading, sketch: &mut Sketch) -> Result<(), Error> {
    struct Others<'a>(&'a Reading<'a>, KeptWork<'a>, &'a mut Sketch);
    impl Sink for Others<'_> {
        fn work(&mut self, work: &Work) {
            if !self.1.keeps(work.operation, work.launch.map_or(Owner::Unknown, |it| it.owner)) {
                self.2.add_operation(work, self.0.device_of(work.queue), false);
            }
        }

        fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
            self.0.progress.advance(bytes);
            ControlFlow::Continue(())
        }
    }
    let Reading { process, cut, .. } = reading;
    if !cut.within.is_empty() && !process.work_totals.is_empty() {
        reading.progress.expect_pass(process);
        let by_time = Cut { from: cut.from, to: cut.to, ..Cut::default() };
        process.replay(&by_time, &mut Others(reading, KeptWork::new(cut, process), sketch))?;
    }
    Ok(())
}

/// A fresh sketch of one short window, where the whole run's is too coarse to draw from.
pub fn close_up(reading: &Reading, window: &Range<u64>) -> Result<Sketch, Error> {
    struct CloseUp<'a>(&'a Reading<'a>, Sketch);
    impl Sink for CloseUp<'_> {
        fn end(&mut self, thread: &Thread, &Slice { start, end, path, .. }: &Slice) {
            self.1.add_span(Span {
                start: start.0,
                end: end.0,
                path,
                tid: thread.tid,
                is_whole: false,
            });
        }

        fn work(&mut self, work: &Work) {
            self.1.add_operation(work, self.0.device_of(work.queue), true);
        }

        fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
            self.0.progress.advance(bytes);
            ControlFlow::Continue(())
        }
    }
    let cut =
        Cut { from: Some(Nanos(window.start)), to: Some(Nanos(window.end)), ..reading.cut.clone() };
    let mut sink = CloseUp(reading, Sketch::whole());
    reading.progress.expect_pass(reading.process);
    reading.process.glance(&cut, &mut sink)?;
    sink.1.sort();
    Ok(sink.1)
}
