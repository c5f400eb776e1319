//! Chrome's JSON trace format, as a sink of the reader.

use crate::arguments::{self, CountedLaunches};
use crate::perfetto::Error;
use crate::perfetto::depth::{self, Depths};
use crate::perfetto::held::Held;
use crate::perfetto::identity::Identities;
use crate::perfetto::rows::Rows;
use rocinstr_core::Value;
use rocinstr_core::format::Id;
use rocinstr_core::reader::{
    Begin, Cut, Launch, Memory, Nanos, Process, Run, Sink, SiteId, Slice, Task, Thread, Work,
};
use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::ControlFlow;

/// Bytes gathered before each write.
const BATCH: usize = 256 << 10;
/// The format has only threads, so queues pose as threads with ids that no real one is given.
const FIRST_QUEUE: u64 = 2_000_000_000;

/// Writes the part of `run` inside `cut`. `progress` is told each further count of journal bytes
/// that is done.
pub fn write(
    run: &Run,
    cut: &Cut,
    out: &mut dyn Write,
    progress: &mut dyn FnMut(u64),
) -> Result<(), Error> {
    let (mut identities, mut serial) = (Identities::default(), 0);
    out.write_all(b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[")?;
    for process in run.processes() {
        let process = process?;
        let id_offset = identities.id_offset(&process);
        let pid = process.info.pid.wrapping_add(id_offset);
        let mut sink = ChromeSink {
            process: &process,
            id_offset,
            json: Events { bytes: Vec::new(), pid: format!(",\"pid\":{pid}"), arguments: 0 },
            sites: process.sites.iter().map(|site| label(&site.name, &site.category)).collect(),
            depths: Depths::default(),
            operations: HashMap::new(),
            queues: HashMap::new(),
            launches: HashMap::new(),
            held: Held::default(),
            counted: CountedLaunches::of(&process),
            identities: &mut identities,
            serial: &mut serial,
            out,
            progress,
            written: Ok(()),
        };
        sink.json.name_of(
            "process",
            pid.into(),
            &process
                .info
                .rank
                .map_or_else(|| process.info.program.clone(), |rank| format!("rank {rank}")),
        );
        if process.index == 0 {
            // The first event has no comma before it.
            sink.json.bytes.remove(0);
        }
        let usage = process.usage().map(|it| format!("{} {:.0}{}", it.name, it.value, it.unit));
        let usage = usage.collect::<Vec<_>>().join(",");
        if !usage.is_empty() {
            sink.json.begin("M", &label("process_labels", ""), pid.into(), Nanos(0));
            sink.json.argument("labels", Value::Text(&usage));
            sink.json.end();
        }
        let losses = process.replay(cut, &mut sink)?.losses.into_iter();
        let losses = losses.map(|loss| (format!("dropped: {}", loss.reason), loss.count));
        let folded = (sink.depths.folded > 0).then(|| (depth::REMARK.into(), sink.depths.folded));
        for (remark, count) in losses.chain(folded) {
            let at = process.end.min(cut.to.unwrap_or(process.end));
            sink.json.begin("i", &label(&remark, ""), pid.into(), at);
            sink.json.argument("count", Value::Uint(count));
            sink.json.end();
        }
        sink.flush();
        sink.written?;
    }
    Ok(out.write_all(b"\n]}\n")?)
}

/// An event's name and category, as JSON.
fn label(name: &str, category: &str) -> String {
    format!(
        ",\"name\":{},\"cat\":{}",
        serde_json::Value::from(name),
        serde_json::Value::from(category)
    )
}

/// Events as JSON, one a line.
struct Events {
    bytes: Vec<u8>,
    pid: String,
    /// How many the current event has so far.
    arguments: usize,
}

impl Events {
    #[inline]
    fn begin(&mut self, phase: &str, label: &str, tid: u64, at: Nanos) {
        for text in [",\n{\"ph\":\"", phase, "\"", label, &self.pid] {
            self.bytes.extend_from_slice(text.as_bytes());
        }
        self.integer(",\"tid\":", tid);
        self.microseconds(",\"ts\":", at.0);
    }

    #[inline]
    fn complete(&mut self, label: &str, tid: u64, start: Nanos, end: Nanos) {
        self.begin("X", label, tid, start);
        self.microseconds(",\"dur\":", end.since(start));
    }

    #[inline]
    fn integer(&mut self, key: &str, value: u64) {
        self.bytes.extend_from_slice(key.as_bytes());
        self.bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
    }

    #[inline]
    fn microseconds(&mut self, key: &str, ns: u64) {
        self.integer(key, ns / 1000);
        let digit = |place: u64| b'0' + (ns / place % 10) as u8;
        self.bytes.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    }

    fn argument(&mut self, name: &str, value: Value) {
        let out = &mut self.bytes;
        out.extend_from_slice(if self.arguments == 0 { b",\"args\":{" } else { b"," });
        self.arguments += 1;
        // Writing to memory does not fail.
        _ = serde_json::to_writer(&mut *out, name);
        out.push(b':');
        _ = match value {
            Value::Bool(value) => serde_json::to_writer(out, &value),
            Value::Int(value) => serde_json::to_writer(out, &value),
            Value::Uint(value) => serde_json::to_writer(out, &value),
            Value::Float(value) if value.is_finite() => serde_json::to_writer(out, &value),
            other => serde_json::to_writer(out, &format_args!("{other}")),
        };
    }

    #[inline]
    fn end(&mut self) {
        let braces: &[u8] = if std::mem::take(&mut self.arguments) > 0 { b"}}" } else { b"}" };
        self.bytes.extend_from_slice(braces);
    }

    /// Perfetto takes an empty name for an error, so the id stands in.
    fn name_of(&mut self, what: &str, tid: u64, name: &str) {
        self.begin("M", &label(&format!("{what}_name"), ""), tid, Nanos(0));
        let name = if name.is_empty() { &format!("{what} {tid}") } else { name };
        self.argument("name", Value::Text(name));
        self.end();
    }

    /// A value that is not a number has no place on a graph.
    fn counter(&mut self, label: &str, tid: u64, at: Nanos, value: f64) {
        if value.is_finite() {
            self.begin("C", label, tid, at);
            self.argument("value", Value::Float(value));
            self.end();
        }
    }
}

struct ChromeSink<'a> {
    process: &'a Process,
    id_offset: u32,
    json: Events,
    /// Each one's [`label`].
    sites: Vec<String>,
    depths: Depths,
    operations: HashMap<Id, String>,
    queues: HashMap<Id, Rows>,
    /// Each thread's latest launch and its arrow: a graph's kernels share one.
    launches: HashMap<u32, (Nanos, u64)>,
    held: Held,
    counted: CountedLaunches,
    identities: &'a mut Identities,
    /// The last id of an arrow or a future.
    serial: &'a mut u64,
    out: &'a mut dyn Write,
    progress: &'a mut dyn FnMut(u64),
    written: io::Result<()>,
}

impl ChromeSink<'_> {
    fn tid(&self, tid: u32) -> u64 {
        tid.wrapping_add(self.id_offset).into()
    }

    /// One chunk of a journal can make a hundred megabytes of long names, so each event checks.
    #[inline]
    fn flush_if_full(&mut self) {
        if self.json.bytes.len() >= BATCH {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if self.written.is_ok() {
            self.written = self.out.write_all(&self.json.bytes);
        }
        self.json.bytes.clear();
    }

    fn device_name(&self, device: Id) -> String {
        self.process.device(device).map_or("GPU".into(), |device| format!("GPU {}", device.index))
    }

    /// Marks a launch on its thread, once, and returns the arrow that starts there.
    fn arrow_from(&mut self, Launch { tid, at, .. }: Launch, start: Nanos) -> u64 {
        if let Some(&(_, arrow)) = self.launches.get(&tid).filter(|(latest, _)| *latest == at) {
            return arrow;
        }
        *self.serial += 1;
        self.launches.insert(tid, (at, *self.serial));
        // Viewers drop an arrow whose two ends have the same time.
        let at = at.min(Nanos(start.0.saturating_sub(1)));
        self.json.complete(",\"name\":\"launch\",\"cat\":\"launch\"", self.tid(tid), at, at);
        self.json.integer(",\"flow_out\":true,\"bind_id\":", *self.serial);
        self.json.end();
        *self.serial
    }
}

impl Sink for ChromeSink<'_> {
    fn thread(&mut self, thread: &Thread) {
        self.depths.add_thread(thread);
        self.json.name_of("thread", self.tid(thread.tid), &thread.name);
    }

    #[inline]
    fn begin(&mut self, thread: &Thread, _: &Begin) {
        self.depths.begin(thread);
    }

    #[inline]
    fn end(&mut self, thread: &Thread, slice: &Slice) {
        let Some(folded) = self.depths.end(thread) else { return };
        self.flush_if_full();
        self.json.complete(
            &self.sites[slice.site.0 as usize],
            self.tid(thread.tid),
            slice.start,
            slice.end,
        );
        if arguments::slice_has_any(slice) {
            arguments::of_slice(self.process, slice, |name, value| self.json.argument(name, value));
        }
        if folded > 0 {
            self.json.argument(depth::ARGUMENT, Value::Uint(folded));
        }
        self.json.end();
    }

    fn counter(&mut self, thread: &Thread, at: Nanos, site: SiteId, value: f64) {
        self.flush_if_full();
        self.json.counter(&self.sites[site.0 as usize], self.tid(thread.tid), at, value);
    }

    fn mark(&mut self, thread: &Thread, at: Nanos, site: SiteId, fields: &[Value]) {
        self.flush_if_full();
        self.json.begin("i", &self.sites[site.0 as usize], self.tid(thread.tid), at);
        arguments::of_mark(self.process, site, fields, |name, value| {
            self.json.argument(name, value)
        });
        self.json.end();
    }

    fn task(&mut self, task: &Task) {
        self.flush_if_full();
        *self.serial += 1;
        let label = label(&self.process.site(task.site).name, "future");
        for (phase, at) in [("b", task.start), ("e", task.end)] {
            self.json.begin(phase, &label, self.tid(self.process.info.pid), at);
            self.json.integer(",\"id\":", *self.serial);
            if phase == "b" {
                arguments::of_task(task, |name, value| self.json.argument(name, value));
            }
            self.json.end();
        }
    }

    fn work(&mut self, work: &Work) {
        self.flush_if_full();
        let process = self.process;
        let arrow = work.launch.map(|launch| self.arrow_from(launch, work.start));
        let mut is_new = false;
        let row = self.queues.entry(work.queue).or_default().place(work.start, work.end, || {
            is_new = true;
            FIRST_QUEUE + self.identities.track()
        });
        if is_new {
            let name = process
                .queue(work.queue)
                .map(|it| format!("{} {}", self.device_name(it.device), it.name));
            self.json.name_of("thread", row, name.as_deref().unwrap_or("queue"));
        }
        let label = self.operations.entry(work.operation).or_insert_with(|| {
            label(
                &process.operation_name(work.operation),
                arguments::category(process, work.operation),
            )
        });
        self.json.complete(label, row, work.start, work.end);
        if let Some(arrow) = arrow {
            self.json.integer(",\"flow_in\":true,\"bind_id\":", arrow);
        }
        arguments::of_work(process, work, |name, value| self.json.argument(name, value));
        if let Some(counted) = self.counted.take(work) {
            arguments::of_counted(&counted, |name, value| self.json.argument(name, value));
        }
        self.json.end();
    }

    fn memory(&mut self, memory: &Memory) {
        self.flush_if_full();
        let name = memory.device.map_or("pinned host".into(), |device| self.device_name(device))
            + " memory";
        let tid = self.tid(self.process.info.pid);
        self.json.counter(&label(&name, ""), tid, memory.at, self.held.after(memory));
    }

    fn gap(&mut self, thread: &Thread, at: Nanos) {
        self.json.begin("i", &label("events are missing from here", ""), self.tid(thread.tid), at);
        self.json.end();
    }

    fn progress(&mut self, bytes: u64) -> ControlFlow<()> {
        (self.progress)(bytes);
        if self.written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
