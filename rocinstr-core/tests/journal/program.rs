//! A random program, written to a journal and worked out separately by the plainest means.

use std::collections::BTreeMap;
use std::path::Path;

use rocinstr_core::format::{Definition, Mode, Operation, ProcessInfo, Queue, Ticks, Work};
use rocinstr_core::writer::{Frame, Journal, Lane, Options, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind, Value};

const fn span(name: &'static str) -> Site {
    Site::new(SiteInfo { fields: &["text"], ..SiteInfo::new(SiteKind::Span, name) })
}

pub static SITES: [Site; 4] = [span("a"), span("b"), span("c"), span("d")];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub calls: u64,
    pub total: u64,
    pub own: u64,
    pub device: u64,
}

/// A thread, a start, an end, a name and a field.
pub type Span = (u32, u64, u64, String, String);

#[derive(Default)]
pub struct Expected {
    pub totals: BTreeMap<String, Totals>,
    pub spans: Vec<Span>,
    pub kernels: u64,
    pub end: u64,
}

pub fn journal(file: &Path, mode: Mode, max_size: u64) -> &'static Journal {
    let process = ProcessInfo { mode, ..ProcessInfo::default() };
    let options = Options { max_size, ..Options::default() };
    Journal::create(std::fs::File::create_new(file).unwrap(), process, options).unwrap()
}

struct Running {
    lane: &'static mut Lane,
    tid: u32,
    open: Vec<(Frame, &'static str, u64, String)>,
}

impl Running {
    fn end_innermost(&mut self, expected: &mut Expected) {
        let Some((frame, name, start, text)) = self.open.pop() else { return };
        self.lane.leave(frame, Ticks(expected.end));
        expected.spans.push((self.tid, start, expected.end, name.into(), text));
    }

    /// Adds to each site that is open, once however often it is.
    fn add_to_open(&self, expected: &mut Expected, add: impl Fn(&mut Totals)) {
        let open = SITES.iter().filter(|site| self.open.iter().any(|open| open.1 == site.name()));
        open.for_each(|site| add(expected.totals.get_mut(site.name()).unwrap()));
    }
}

/// Three threads at a time that recurse, idle, launch kernels and give way to new threads.
pub fn write(journal: &'static Journal, seed: u64, steps: usize) -> Expected {
    write_with(journal, seed, steps, || {})
}

/// The same, calling `between` before each step.
pub fn write_with(
    journal: &'static Journal,
    seed: u64,
    steps: usize,
    mut between: impl FnMut(),
) -> Expected {
    let (mut random, mut expected) = (fastrand::Rng::with_seed(seed), Expected::default());
    let operation = journal.define(&Definition::Operation(Operation::default())).unwrap();
    let queue = journal.define(&Definition::Queue(Queue::default())).unwrap();
    let mut tids = 1..;
    let mut spawn = |now| {
        let tid = tids.next().unwrap();
        Running {
            lane: journal.lane(Thread::new(tid, "thread"), Ticks(now)).unwrap(),
            tid,
            open: vec![],
        }
    };
    let mut threads = vec![spawn(0), spawn(0), spawn(0)];
    for _ in 0..steps {
        between();
        // Each width of time has its own encoding.
        let bits = *random.choice(&[0, 4, 4, 4, 4, 8, 14, 15, 28, 29]).unwrap();
        let passed = random.u64(..1 << bits);
        expected.end += passed;
        for thread in &threads {
            thread.add_to_open(&mut expected, |totals| totals.total += passed);
            if let Some(innermost) = thread.open.last() {
                expected.totals.get_mut(innermost.1).unwrap().own += passed;
            }
        }
        let (index, now) = (random.usize(..threads.len()), Ticks(expected.end));
        let thread = &mut threads[index];
        match random.u8(..100) {
            0..45 => {
                let site = random.choice(&SITES).unwrap();
                let frame = thread.lane.enter(site, now).unwrap();
                let text = "é".repeat(if random.u8(..50) == 0 { random.usize(..512) } else { 0 });
                if !text.is_empty() {
                    thread.lane.fields(0, &[Value::Text(&text)]);
                }
                thread.open.push((frame, site.name(), now.0, text));
                expected.totals.entry(site.name().into()).or_default().calls += 1;
            }
            45..93 => thread.end_innermost(&mut expected),
            93..99 => {
                let (launch, end) = (Some(thread.lane.launch(now)), Ticks(now.0 + 7));
                thread.add_to_open(&mut expected, |totals| totals.device += 7);
                let work = Work { operation, queue, start: now, end, launch, ..Work::default() };
                threads[0].lane.device_work(&work, now);
                expected.kernels += 1;
            }
            _ if thread.open.is_empty() => {
                journal.release(threads.remove(index).lane, now);
                threads.push(spawn(now.0));
            }
            _ => {}
        }
    }
    // The process exits with these still open.
    for Running { tid, open, .. } in threads {
        let end = expected.end;
        expected
            .spans
            .extend(open.into_iter().map(|(_, name, at, text)| (tid, at, end, name.into(), text)));
    }
    journal.mark_exit(Ticks(expected.end));
    expected.spans.sort();
    expected
}
