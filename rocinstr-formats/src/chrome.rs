//! Chrome's JSON trace format.

use rocinstr_core::Value;
use rocinstr_core::reader::Nanos;

use crate::format::Format;
use crate::timeline::arguments::Arguments;
use crate::timeline::{self, Arrow, Canvas, Heading, Label, Track, TrackId};

/// Its entry in the table of formats.
pub const FORMAT: Format = Format {
    name: "chrome",
    extension: "json",
    aliases: &[],
    description: "Chrome's JSON trace format",
    is_text: true,
    growth: 32,
    write: timeline::draw::<Trace>,
    write_in_place: None,
};

/// The format has only threads, so queues pose as threads with ids that no real one is given.
const FIRST_QUEUE: u64 = 2_000_000_000;
/// Futures are "async" events, whose rows the viewer chooses.
const FUTURES: TrackId = TrackId(u64::MAX);

/// A [`TrackId`] is a thread id, but for [`FUTURES`] and a counter's, which is its index.
#[derive(Default)]
struct Trace {
    json: Events,
    last_queue: u64,
    last_future: u64,
    // The rest is of the process being drawn.
    pid: u64,
    /// Each one's thread id.
    lanes: Vec<u64>,
    labels: Labels,
    future_labels: Labels,
    counters: Vec<String>,
}

/// Each label as JSON, by its number; empty until it is used.
#[derive(Default)]
struct Labels(Vec<String>);

impl Labels {
    #[inline(always)]
    fn get(&mut self, label: Label) -> &str {
        if self.0.get(label.number).is_none_or(String::is_empty) {
            self.add(label);
        }
        &self.0[label.number]
    }

    #[cold]
    fn add(&mut self, label: Label) {
        self.0.resize(self.0.len().max(label.number + 1), String::new());
        self.0[label.number] = name_and_category(label.name, label.category);
    }
}

fn name_and_category(name: &str, category: &str) -> String {
    let [name, category] = [name, category].map(serde_json::Value::from);
    format!(",\"name\":{name},\"cat\":{category}")
}

/// Events as JSON, one a line.
#[derive(Default)]
struct Events {
    bytes: Vec<u8>,
    /// The field that every event of the process has.
    pid: String,
    /// The latest event's thread id, and its text from the process's field to the key of the time.
    place: (u64, String),
    /// Whether the current event has an argument yet.
    has_arguments: bool,
}

impl Events {
    #[inline(always)]
    fn begin(&mut self, phase: &str, label: &str, tid: u64, at: Nanos) {
        if self.place.0 != tid {
            self.move_to(tid);
        }
        for text in [",\n{\"ph\":\"", phase, "\"", label, &self.place.1] {
            self.bytes.extend_from_slice(text.as_bytes());
        }
        self.microseconds("", at.0);
    }

    fn move_to(&mut self, tid: u64) {
        let (latest, text) = &mut self.place;
        *latest = tid;
        text.clear();
        text.extend([&self.pid, ",\"tid\":", itoa::Buffer::new().format(tid), ",\"ts\":"]);
    }

    #[inline(always)]
    fn begin_complete(&mut self, label: &str, tid: u64, (start, end): (Nanos, Nanos)) {
        self.begin("X", label, tid, start);
        self.microseconds(",\"dur\":", end.since(start));
    }

    #[inline(always)]
    fn integer(&mut self, key: &str, value: u64) {
        self.bytes.extend_from_slice(key.as_bytes());
        match value {
            0..10 => self.bytes.push(b'0' + value as u8),
            _ => self.bytes.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    #[inline(always)]
    fn microseconds(&mut self, key: &str, ns: u64) {
        self.integer(key, ns / 1000);
        let digit = |place: u64| b'0' + (ns / place % 10) as u8;
        self.bytes.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
    }

    /// Ends an event with its arguments.
    #[inline(always)]
    fn end(&mut self, arguments: impl FnOnce(&mut Self)) {
        arguments(self);
        if std::mem::take(&mut self.has_arguments) {
            self.bytes.push(b'}');
        }
        self.bytes.push(b'}');
    }

    fn metadata(&mut self, what: &str, tid: u64, key: &str, text: &str) {
        self.begin("M", &name_and_category(what, ""), tid, Nanos(0));
        self.end(|out| out.add(key, Value::Text(text)));
    }

    /// Perfetto takes an empty name for an error, so the id stands in.
    fn name_of(&mut self, what: &str, tid: u64, name: &str) {
        let name = if name.is_empty() { &format!("{what} {tid}") } else { name };
        self.metadata(&format!("{what}_name"), tid, "name", name);
    }
}

impl Arguments for Events {
    fn add(&mut self, name: &str, value: Value) {
        let out = &mut self.bytes;
        out.extend_from_slice(if self.has_arguments { b"," } else { b",\"args\":{" });
        self.has_arguments = true;
        // Writing to memory does not fail.
        _ = serde_json::to_writer(&mut *out, name);
        out.push(b':');
        _ = match value {
            Value::Bool(value) => serde_json::to_writer(out, &value),
            Value::Int(value) => serde_json::to_writer(out, &value),
            Value::Uint(value) => serde_json::to_writer(out, &value),
            Value::Float(value) if value.is_finite() => serde_json::to_writer(out, &value),
            Value::Text(text) => serde_json::to_writer(out, text),
            other => serde_json::to_writer(out, &format_args!("{other}")),
        };
    }
}

impl Canvas for Trace {
    const OPENING: &[u8] = b"{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
    const CLOSING: &[u8] = b"\n]}\n";

    type Arguments = Events;

    #[inline(always)]
    fn bytes(&mut self) -> &mut Vec<u8> {
        &mut self.json.bytes
    }

    fn process(&mut self, heading: &Heading) -> TrackId {
        let (is_first, pid) = (self.json.pid.is_empty(), heading.pid.into());
        (self.lanes, self.labels, self.future_labels, self.counters) = Default::default();
        (self.pid, self.json.pid) = (pid, format!(",\"pid\":{pid}"));
        self.json.move_to(pid);
        self.json.name_of("process", pid, heading.name);
        if is_first {
            // The first event has no comma before it.
            self.json.bytes.remove(0);
        }
        if !heading.labels.is_empty() {
            self.json.metadata("process_labels", pid, "labels", &heading.labels.join(","));
        }
        TrackId(pid)
    }

    fn track(&mut self, track: &Track) -> TrackId {
        match *track {
            Track::Thread(tid) => TrackId(tid.into()),
            Track::Futures(_) => FUTURES,
            Track::Queue(name) => {
                self.last_queue += 1;
                self.json.name_of("thread", FIRST_QUEUE + self.last_queue, name);
                TrackId(FIRST_QUEUE + self.last_queue)
            }
            Track::Counter { name, category, group, .. } => {
                let name = group.map_or_else(|| name.into(), |group| format!("{group}: {name}"));
                self.counters.push(name_and_category(&name, category));
                TrackId(self.counters.len() as u64 - 1)
            }
        }
    }

    fn thread(&mut self, lane: usize, track: TrackId, _: u32, name: &str) {
        self.lanes.resize(self.lanes.len().max(lane + 1), 0);
        self.lanes[lane] = track.0;
        self.json.name_of("thread", track.0, name);
    }

    /// A slice is one event, written at its end.
    #[inline(always)]
    fn begin(&mut self, _: usize, _: Nanos, _: Label) {}

    #[inline(always)]
    fn end(
        &mut self,
        lane: usize,
        times: (Nanos, Nanos),
        label: Label,
        arguments: impl FnOnce(&mut Events),
    ) {
        if let Some(&tid) = self.lanes.get(lane) {
            self.json.begin_complete(self.labels.get(label), tid, times);
            self.json.end(arguments);
        }
    }

    fn mark(&mut self, lane: usize, at: Nanos, label: Label, arguments: impl FnOnce(&mut Events)) {
        if let Some(&tid) = self.lanes.get(lane) {
            self.instant(TrackId(tid), at, label, None, arguments);
        }
    }

    fn slice(
        &mut self,
        track: TrackId,
        times: (Nanos, Nanos),
        label: Label,
        arrow: Option<u64>,
        arguments: impl FnOnce(&mut Events),
    ) {
        if track == FUTURES {
            let label = self.future_labels.get(Label { category: "future", ..label });
            self.last_future += 1;
            self.json.begin("b", label, self.pid, times.0);
            self.json.integer(",\"id\":", self.last_future);
            self.json.end(arguments);
            self.json.begin("e", label, self.pid, times.1);
            self.json.integer(",\"id\":", self.last_future);
            return self.json.end(|_| {});
        }
        self.json.begin_complete(self.labels.get(label), track.0, times);
        if let Some(arrow) = arrow {
            self.json.integer(",\"flow_in\":true,\"bind_id\":", arrow);
        }
        self.json.end(arguments);
    }

    fn instant(
        &mut self,
        track: TrackId,
        at: Nanos,
        label: Label,
        arrow: Option<Arrow>,
        arguments: impl FnOnce(&mut Events),
    ) {
        match arrow {
            None => self.json.begin("i", self.labels.get(label), track.0, at),
            // An arrow can join only slices, so its ends are slices of no length.
            Some(Arrow::To(id)) => return self.slice(track, (at, at), label, Some(id), arguments),
            Some(Arrow::From { id, to }) => {
                // Viewers drop an arrow whose two ends have the same time.
                let at = at.min(Nanos(to.0.saturating_sub(1)));
                self.json.begin_complete(self.labels.get(label), track.0, (at, at));
                self.json.integer(",\"flow_out\":true,\"bind_id\":", id);
            }
        }
        self.json.end(arguments);
    }

    /// A value that is not a number has no place on a graph.
    fn value(&mut self, track: TrackId, at: Nanos, value: f64) {
        if value.is_finite() {
            self.json.begin("C", &self.counters[track.0 as usize], self.pid, at);
            self.json.end(|out| out.add("value", Value::Float(value)));
        }
    }
}
