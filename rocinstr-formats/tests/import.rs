//! A database's rows are joined and ordered, whatever order they were inserted in.
#![cfg(target_os = "linux")]

use std::os::fd::AsRawFd;

use rocinstr_core::Value;
use rocinstr_core::reader::{self, Cut, Detail, Owner, Run, Sink, SiteId, Slice, Work};
use rocinstr_formats::rocpd::*;

const BOOT: u64 = 1_000_000_000_000;

/// A line for each event, with times in the database's terms.
struct Lines<'a>(&'a reader::Process, Vec<String>);

impl Sink for Lines<'_> {
    fn end(&mut self, _: &reader::Thread, slice: &Slice) {
        let mut names: Vec<_> = self.0.callers(slice.path).map(|it| it.site).collect();
        names.reverse();
        let names: Vec<_> = names.into_iter().map(|site| &*self.0.site(site).name).collect();
        let mut line = format!("{} {}..{}", names.join(">"), slice.start.0, slice.end.0);
        slice.details(|detail| {
            if let Detail::Field(index, value) = detail {
                line += &format!(" {}={value}", self.0.site(slice.site).fields.get(index).unwrap());
            }
        });
        self.1.push(line);
    }

    fn mark(&mut self, _: &reader::Thread, at: reader::Nanos, site: SiteId, _: &[Value]) {
        self.1.push(format!("{} at {}", self.0.site(site).name, at.0));
    }

    fn work(&mut self, work: &Work) {
        let caller = match work.launch.map(|launch| launch.owner) {
            Some(Owner::Path(path)) => &self.0.site(self.0.path(path).site).name,
            _ => "nobody",
        };
        let what = format!("{:?} {} B", work.grid, work.bytes);
        self.1.push(format!("{what} from {caller} {}..{}", work.start.0, work.end.0));
    }

    fn memory(&mut self, memory: &reader::Memory) {
        self.1.push(format!("{} B freed={} at {}", memory.bytes, memory.freed, memory.at.0));
    }
}

#[test]
fn rows_in_reverse_order_become_nested_calls_with_their_arguments_and_work() -> Result<(), Error> {
    const STEPS: u64 = 3;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.db");
    let mut db = Writer::create(&path)?;
    let node = db.register_node(&Node { machine_id: "m", ..Default::default() })?;
    let (start, end) = (Some(BOOT), Some(BOOT + 1000 * STEPS));
    let process =
        db.register_process(&Process { node, pid: 7, start, end, ..Default::default() })?;
    let thread = db.register_thread(&Thread { process, tid: 7, ..Default::default() })?;
    let gpu = Agent { process, processor: Processor::Gpu, ..Default::default() };
    let agent = db.register_agent(&gpu)?;
    let queue = db.register_queue(&Queue { process, name: None, extdata: None })?;
    let stream = db.register_stream(&Stream { process, name: None, extdata: None })?;
    let code_object = db.register_code_object(&CodeObject { process, ..Default::default() })?;
    let kernel =
        db.register_kernel_symbol(&KernelSymbol { code_object, name: "k", ..Default::default() })?;
    let waves =
        db.register_counter(&Counter { process, name: "SQ_WAVES", ..Default::default() })?;
    let [range, call, name] = ["range", "call", "done"].map(|it| db.register_string(it).unwrap());
    let track = db.register_track(&Track { process, thread: Some(thread), name, extdata: None })?;
    let message = serde_json::json!({ "message": "step" });
    for step in (0..STEPS).rev() {
        let at = |ns: u64| BOOT + 1000 * step + ns;
        let event = |stack: u64| Event { stack_id: 10 * step + stack, ..Default::default() };
        // The second has no call with its stack id.
        for (stack, start) in [(2, 700), (9, 800)] {
            let dispatch = db.insert_kernel_dispatch(&KernelDispatch {
                thread,
                agent,
                kernel,
                queue,
                stream,
                start: at(start),
                end: at(start + 50),
                workgroup: [64, 2, 1],
                grid: [256, 6, 1],
                event: event(stack),
                ..Default::default()
            })?;
            for value in [3.0, step as f64] {
                db.insert_counter_value(dispatch, waves, value)?;
            }
        }
        db.insert_memory_copy(&MemoryCopy {
            thread,
            name,
            start: at(900),
            end: at(950),
            source: agent,
            destination: agent,
            size: 64,
            event: event(1),
            ..Default::default()
        })?;
        for (action, start, size) in [(MemoryAction::Free, 40, 0), (MemoryAction::Allocate, 30, 8)]
        {
            db.insert_memory_allocation(&MemoryAllocation {
                thread,
                agent: Some(agent),
                action,
                start: at(start),
                end: at(start),
                address: Some(4096),
                size,
                ..Default::default()
            })?;
        }
        db.insert_sample(&Sample { track, time: at(300), event: event(3) })?;
        let value = step.to_string();
        let arguments = [("step", &*value), ("dim", "x")].map(|(name, value)| Argument {
            name,
            type_name: "str",
            value,
        });
        let inner = Event { arguments: &arguments, ..event(2) };
        db.insert_region(&Region { thread, name: call, start: at(10), end: at(20), event: inner })?;
        let event = Event { extdata: Some(&message), ..event(1) };
        db.insert_region(&Region { thread, name: range, start: at(5), end: at(500), event })?;
    }
    db.finish()?;

    let journals = import(&path, &mut |_, _| {})?;
    let run = Run::open(format!("/proc/self/fd/{}", journals[0].as_raw_fd()))?;
    let process = run.processes().next().unwrap()?;
    let mut lines = Lines(&process, Vec::new());
    assert_eq!(process.replay(&Cut::default(), &mut lines)?.losses, []);
    let of_step = |step: u64| {
        let at = |ns: u64| 1000 * step + ns;
        [
            format!("step {}..{}", at(5), at(500)),
            format!("step>call {}..{} step={step} dim=x", at(10), at(20)),
            format!("done at {}", at(300)),
            format!("8 B freed=false at {}", at(30)),
            format!("8 B freed=true at {}", at(40)),
            format!("[4, 3, 1] 0 B from call {}..{}", at(700), at(750)),
            format!("[4, 3, 1] 0 B from nobody {}..{}", at(800), at(850)),
            format!("[0, 0, 0] 64 B from step {}..{}", at(900), at(950)),
        ]
    };
    let mut expected: Vec<_> = (0..STEPS).flat_map(of_step).collect();
    expected.sort();
    lines.1.sort();
    assert_eq!(lines.1, expected);
    let waves: Vec<_> = process.counted().map(|it| it.readings[0].value()).collect();
    assert_eq!(waves, [3.0, 3.0, 4.0, 4.0, 5.0, 5.0]);
    Ok(())
}

#[test]
fn a_sampled_run_keeps_its_time_0_through_a_database() -> Result<(), Box<dyn std::error::Error>> {
    use rocinstr_core::format::{ProcessInfo, Ticks, samples};
    use rocinstr_core::writer::{self, Journal, Options};
    use rocinstr_core::{Site, SiteInfo, SiteKind};

    static SITE: Site = Site::new(SiteInfo::new(SiteKind::Span, "late"));
    const LEAD: u64 = 5_000_000_000;
    let folder = tempfile::tempdir()?;
    let [journal, samples, database] =
        ["x.journal", "x.samples", "x.db"].map(|name| folder.path().join(name));
    let info = ProcessInfo { start_raw_ns: BOOT, start_unix_ns: 2 * BOOT, ..Default::default() };
    let writer = Journal::create(std::fs::File::create_new(&journal)?, info, Options::default())?;
    let lane = writer.lane(writer::Thread::new(1, "main"), Ticks(0)).unwrap();
    let frame = lane.enter(&SITE, Ticks(10)).unwrap();
    lane.leave(frame, Ticks(30));
    writer.mark_exit(Ticks(40));
    let tables = samples::Tables { start_raw_ns: BOOT - LEAD, ..Default::default() };
    std::fs::write(samples, tables.file_head())?;

    let (run, cut) = (Run::open(journal)?, Cut::default());
    let source = rocinstr_formats::timeline::Source { run: &run, cut: &cut, progress: &mut |_| {} };
    (FORMAT.write)(source, &mut std::fs::File::create(&database)?)?;
    let journals = import(&database, &mut |_, _| {})?;
    for run in [run, Run::open(format!("/proc/self/fd/{}", journals[0].as_raw_fd()))?] {
        let process = run.processes().next().unwrap()?;
        let mut lines = Lines(&process, Vec::new());
        process.replay(&cut, &mut lines)?;
        assert_eq!(lines.1, [format!("late {}..{}", LEAD + 10, LEAD + 30)]);
        assert_eq!(run.start_unix_ns, 2 * BOOT - LEAD);
    }
    Ok(())
}
