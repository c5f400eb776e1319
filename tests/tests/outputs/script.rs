//! Writes a journal by script, with the shipped writer and a clock that the test moves.

use rocinstr_analysis::Report;
use rocinstr_core::format::{
    self, Definition, Id, Memory, Mode, OperationKind, ProcessInfo, Ticks, Work,
};
use rocinstr_core::writer::{BYTES, Estimate, FLOPS, Journal, Lane, Options, Thread};
use rocinstr_core::{Site, SiteInfo, SiteKind};
use rocinstr_tests::Sandbox;
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;

pub const PID: u32 = 100;
pub const MS: u64 = 1_000_000;

pub struct Script {
    pub journal: &'static Journal,
    pub lane: &'static mut Lane,
    pub now: u64,
    sites: HashMap<(SiteKind, String), &'static Site>,
    operations: HashMap<String, Id>,
    pub device: Id,
    /// Those that the device gets at its first use.
    pub device_properties: format::Properties,
    /// Each stream, and when its last work ends.
    pub streams: Vec<(Id, u64)>,
}

/// A sandbox whose latest run is one process that followed `script`.
pub fn recorded(script: impl FnOnce(&mut Script)) -> Sandbox {
    let sandbox = Sandbox::default();
    record(&sandbox.path().join("rocinstr-out/run"), ProcessInfo::default(), script);
    sandbox
}

pub fn in_summary_mode() -> ProcessInfo {
    ProcessInfo { mode: Mode::Summary, ..Default::default() }
}

pub fn in_light_mode() -> ProcessInfo {
    ProcessInfo { mode: Mode::Light, ..Default::default() }
}

/// Adds a process to the run in `folder`.
pub fn record(folder: &Path, info: ProcessInfo, script: impl FnOnce(&mut Script)) {
    let mut process = Script::start(folder, info);
    script(&mut process);
    let end = process.streams.iter().map(|&(_, end)| end).fold(process.now, u64::max);
    process.journal.mark_exit(Ticks(end));
}

impl Script {
    pub fn start(folder: &Path, info: ProcessInfo) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        let file =
            std::fs::File::create_new(folder.join(format!("{}.journal", info.rank.unwrap_or(0))));
        let info = ProcessInfo { program: "app".into(), host: "node".into(), pid: PID, ..info };
        let journal = Journal::create(file.unwrap(), info, Options::default()).unwrap();
        let lane = journal.lane(Thread::new(PID, "main"), Ticks(0)).unwrap();
        let (sites, operations, device, device_properties, streams) = Default::default();
        Self { journal, lane, now: 0, sites, operations, device, device_properties, streams }
    }

    pub fn site(&mut self, kind: SiteKind, name: &str) -> &'static Site {
        let line = self.sites.len() as u32 + 1;
        self.sites.entry((kind, name.into())).or_insert_with(|| {
            let info = SiteInfo::new(kind, name.to_owned().leak());
            Box::leak(Box::new(Site::new(SiteInfo {
                file: "app.rs",
                line,
                fields: &["x"],
                ..info
            })))
        })
    }

    pub fn span(&mut self, kind: SiteKind, name: &str, body: impl FnOnce(&mut Self)) {
        let site = self.site(kind, name);
        let frame = self.lane.enter(site, Ticks(self.now)).unwrap();
        body(self);
        self.lane.leave(frame, Ticks(self.now));
    }

    pub fn call(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        self.span(SiteKind::Span, name, body);
    }

    /// A call that takes `ns`.
    pub fn leaf(&mut self, name: &str, ns: u64) {
        self.call(name, |it| it.now += ns);
    }

    /// Runs `body` on another thread, under the current call stack.
    pub fn on_thread(&mut self, tid: u32, body: impl FnOnce(&mut Self)) {
        let (origin, start) = (self.lane.origin(), self.now);
        let lane = self.journal.lane(Thread::new(tid, "worker"), Ticks(start)).unwrap();
        let own = std::mem::replace(&mut self.lane, lane);
        let context = self.lane.enter_origin(origin, Ticks(start));
        body(self);
        context.into_iter().for_each(|context| self.lane.leave_again(context, Ticks(self.now)));
        self.journal.release(std::mem::replace(&mut self.lane, own), Ticks(self.now));
    }

    /// Runs `body` on a thread that has no context, from now. This thread's time does not move.
    pub fn beside(&mut self, tid: u32, body: impl FnOnce(&mut Self)) {
        let start = self.now;
        let lane = self.journal.lane(Thread::new(tid, "worker"), Ticks(start)).unwrap();
        let own = std::mem::replace(&mut self.lane, lane);
        body(self);
        (self.lane, self.now) = (own, start);
    }

    /// Says what the process used, as a normal exit does.
    pub fn used(&mut self, amounts: &[(&str, u64)]) {
        for &(name, value) in amounts {
            let usage =
                format::Usage { name: name.into(), unit: String::new(), value: value as f64 };
            self.journal.define(&Definition::Usage(usage)).unwrap();
        }
    }

    fn ensure_gpu(&mut self) {
        if self.streams.is_empty() {
            let device = format::Device {
                name: "Test GPU".into(),
                architecture: "gfx942".into(),
                properties: self.device_properties.clone(),
                ..Default::default()
            };
            self.device = self.journal.define(&Definition::Device(device)).unwrap();
            self.streams.extend((0..2).map(|number| {
                let queue =
                    format::Queue { device: self.device, number, name: format!("stream {number}") };
                (self.journal.define(&Definition::Queue(queue)).unwrap(), 0)
            }));
        }
    }

    /// Work that starts as soon as its stream is free, not yet recorded.
    pub fn work(
        &mut self,
        stream: usize,
        name: &str,
        ns: u64,
    ) -> Work<Ticks, rocinstr_core::writer::Launch> {
        self.ensure_gpu();
        let kind =
            if name.starts_with("copy ") { OperationKind::Copy } else { OperationKind::Kernel };
        let operation = *self.operations.entry(name.into()).or_insert_with(|| {
            let operation = format::Operation { kind, name: name.into(), ..Default::default() };
            self.journal.define(&Definition::Operation(operation)).unwrap()
        });
        let (queue, free) = &mut self.streams[stream];
        let start = self.now.max(*free);
        *free = start + ns;
        let launch = Some(self.lane.launch(Ticks(self.now)));
        let (grid, block) = ([4, 2, 1], [64, 1, 1]);
        Work {
            operation,
            queue: *queue,
            start: Ticks(start),
            end: Ticks(*free),
            launch,
            grid,
            block,
            ..Work::default()
        }
    }

    pub fn kernel(&mut self, stream: usize, name: &str, ns: u64) {
        let work = self.work(stream, name, ns);
        self.lane.device_work(&work, Ticks(self.now));
    }

    /// A hundred launches of which every tenth is timed, with a bound of `chance_ns + doubt_ns`.
    pub fn sampled(&mut self, name: &str, ns: u64, [chance_ns, doubt_ns]: [u64; 2]) {
        for index in 0..100 {
            let bytes = if name.starts_with("copy ") { 1000 } else { 0 };
            let work = Work { bytes, ..self.work(0, name, ns) };
            let (variance, doubt) = ((chance_ns as f64 / 20.0).powi(2), doubt_ns / 100);
            let is_timed = index % 10 == 0;
            let estimate = Estimate { length: ns, share: ns, is_timed, variance, doubt };
            self.lane.estimated_work(&work, &estimate);
        }
    }

    pub fn switch(&mut self, mode: Mode) {
        self.journal.switch(mode, None, Ticks(self.now));
        self.lane.follow(Ticks(self.now));
    }

    /// A kernel launched in a `#[profile_kernel]`.
    pub fn annotated_kernel(
        &mut self,
        function: &str,
        name: &str,
        ns: u64,
        (bytes, flops): (f64, f64),
    ) {
        self.span(SiteKind::Kernel, function, |it| {
            it.lane.measure(None, &BYTES, bytes);
            it.lane.measure(None, &FLOPS, flops);
            it.span(SiteKind::Api, "hipLaunchKernel", |it| {
                it.kernel(0, name, ns);
                it.now += 1000;
            });
        });
    }

    pub fn copy(&mut self, name: &str, bytes: u64, ns: u64) {
        let work = Work { bytes, ..self.work(0, name, ns) };
        self.lane.device_work(&work, Ticks(self.now));
    }

    pub fn synchronize(&mut self) {
        self.span(SiteKind::Wait, "hipDeviceSynchronize", |it| {
            it.now = it.streams.iter().map(|&(_, end)| end).fold(it.now, u64::max);
        });
    }

    pub fn memory(&mut self, freed: bool, address: u64, bytes: u64) {
        self.ensure_gpu();
        let at = Ticks(self.now);
        let launch = Some(self.lane.launch(at));
        self.lane
            .memory(&Memory { freed, at, launch, device: Some(self.device), address, bytes }, at);
        self.now += 10;
    }

    pub fn counter(&mut self, name: &str, value: f64) {
        let site = self.site(SiteKind::Counter, name);
        self.lane.counter(site, value, Ticks(self.now));
    }

    /// A kernel whose hardware counters were read: each has a value for two shader engines.
    pub fn counted_kernel(&mut self, name: &str, ns: u64, counters: &[(&str, [f64; 2])]) {
        let work = Work { counted: true, correlation: self.now + 1, ..self.work(0, name, ns) };
        self.lane.device_work(&work, Ticks(self.now));
        let reading = |&(name, values): &(&str, [f64; 2])| {
            let dimensions = vec![format::Dimension { name: "shader_engine".into(), size: 2 }];
            let counter = format::Counter { name: name.into(), dimensions, ..Default::default() };
            let counter = self.journal.define(&Definition::HardwareCounter(counter)).unwrap();
            format::ReadingRecord { counter, values: values.into(), launches: vec![0] }
        };
        let work = work.with(work.start, work.end, work.launch.map(|launch| launch.record()));
        let readings = counters.iter().map(reading).collect();
        let counted = format::CountedRecord { work, number: 0, pass: 0, passes: 1, readings };
        self.journal.define(&Definition::Counted(Box::new(counted))).unwrap();
    }
}

/// Three steps of an inference loop, with something of every kind in it.
pub fn inference(it: &mut Script) {
    it.call("app::main", |it| {
        it.call("app::load", |it| {
            it.memory(false, 0x1000, 8 << 20);
            it.copy("copy host to device", 8_000_000, MS / 2);
            it.synchronize();
        });
        for step in 0..3 {
            it.call("app::decode", |it| {
                it.lane.fields(0, &[rocinstr_core::Value::Uint(step)]);
                it.memory(false, 0x2000, 1 << 20);
                it.annotated_kernel("app::matmul", "_Z4gemmIfEvPT_i.kd", 2 * MS, (4e7, 8e10));
                it.annotated_kernel("app::add", "add", MS, (1.2e9, 1e8));
                it.synchronize();
                it.memory(true, 0x2000, 1 << 20);
            });
            it.leaf("app::sample", 9 * MS);
            it.counter("tokens", step as f64);
        }
    });
    let unused = it.site(SiteKind::Span, "app::unused");
    it.journal.site(unused);
}

/// A JSON report, with further arguments.
pub fn report(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    serde_json::from_str(&sandbox.cli_text(&[&["report", "--format", "json"], arguments].concat()))
        .unwrap()
}

/// Some columns of a table of a report, each row as its values joined by `|`.
pub fn columns(report: &Value, table: &str, keys: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let row = |row: &Value| {
        let value = |key| text(row.get(key).unwrap_or_else(|| panic!("{table} has no {key}")));
        keys.split(' ').map(value).collect::<Vec<_>>().join("|")
    };
    report[table].as_array().unwrap().iter().map(row).collect()
}

pub fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

/// The kinds of a report's findings, in order.
pub fn kinds(report: &Report) -> Vec<&str> {
    report.document.findings.iter().map(|it| it.kind).collect()
}
