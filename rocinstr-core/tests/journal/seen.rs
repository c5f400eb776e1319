//! What the reader gives, in the terms of `program`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rocinstr_core::reader::*;

use crate::program::{Span, Totals};

pub struct Seen {
    pub process: Process,
    pub spans: Vec<Span>,
    pub kernels: u64,
    pub coverage: Coverage,
}

struct Collect<'a> {
    process: &'a Process,
    open: BTreeMap<usize, Vec<Begin>>,
    spans: Vec<Span>,
    kernels: u64,
}

impl Sink for Collect<'_> {
    fn begin(&mut self, thread: &Thread, begin: &Begin) {
        self.open.entry(thread.lane).or_default().push(*begin);
    }

    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let begin = self.open.get_mut(&thread.lane).and_then(Vec::pop).expect("an end has a begin");
        assert_eq!((begin.path, begin.at), (slice.path, slice.start));
        assert!(slice.start <= slice.end);
        let mut text = String::new();
        slice.details(|detail| {
            if let Detail::Field(_, value) = detail {
                text = value.to_string();
            }
        });
        let name = self.process.site(slice.site).name.to_string();
        self.spans.push((thread.tid, slice.start.0, slice.end.0, name, text));
    }

    fn work(&mut self, _: &Work) {
        self.kernels += 1;
    }
}

/// Reads a journal, and panics unless its slices pair up.
pub fn read(file: &Path, cut: &Cut) -> Result<Seen, Error> {
    let process = Run::open(file)?.processes().next().unwrap()?;
    let mut sink = Collect { process: &process, open: BTreeMap::new(), spans: vec![], kernels: 0 };
    let coverage = process.replay(cut, &mut sink)?;
    let Collect { open, mut spans, kernels, .. } = sink;
    assert!(open.values().all(Vec::is_empty), "every begin has an end");
    spans.sort();
    Ok(Seen { process, spans, kernels, coverage })
}

impl Seen {
    pub fn totals(&self) -> BTreeMap<String, Totals> {
        let process = &self.process;
        let name = |path: &CallPath| process.site(path.site).name.to_string();
        let mut all = BTreeMap::<_, Totals>::new();
        for path in &process.paths {
            let totals = all.entry(name(path)).or_default();
            totals.calls += path.calls;
            totals.own += path.self_ns;
            totals.total += if path.recursive { 0 } else { path.busy_ns };
        }
        let launched = process.work_totals.iter().map(|work| (work.owner, work.total_ns));
        let folded = process.folded.iter();
        let folded = folded.filter_map(|it| Some((Owner::Path(it.inside?), it.device_ns)));
        for (owner, device_ns) in launched.chain(folded) {
            let Owner::Path(path) = owner else { continue };
            if process.path(path).folded && process.path(path).recursive {
                continue;
            }
            for caller in process.callers(path).map(name).collect::<BTreeSet<_>>() {
                all.get_mut(&caller).unwrap().device += device_ns;
            }
        }
        all
    }

    /// The count of the losses whose reason starts with `start`.
    pub fn lost(&self, start: &str) -> u64 {
        let losses = self.coverage.losses.iter().filter(|loss| loss.reason.starts_with(start));
        losses.map(|loss| loss.count).sum()
    }
}
