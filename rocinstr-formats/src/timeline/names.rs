//! What tracks and events are called.

use rocinstr_core::format::{Definition, Mode, OperationKind, card};
use rocinstr_core::reader::Process;

/// The event, on a thread, from which an arrow leads to device work; also its category.
pub const LAUNCH: &str = "launch";
/// The event after which a thread's events are missing.
pub const GAP: &str = "events are missing from here";
/// What a timeline says of the calls of a run in summary mode.
pub const SUMMARY: &str = "summary mode keeps no timeline";

/// A process's name.
pub fn process(process: &Process) -> String {
    match process.info.rank {
        Some(rank) => format!("{} rank {rank}", process.info.program),
        None => process.info.program.clone(),
    }
}

/// The facts beside a process's name: its devices, and what it used.
pub fn facts(process: &Process) -> Vec<String> {
    let devices = process.definitions.values().filter_map(|definition| match definition {
        Definition::Device(gpu) if !gpu.name.is_empty() => {
            let bus = gpu.property(card::BUS_ID).map(|it| format!(" at {it}")).unwrap_or_default();
            Some(format!("{}: {}{bus}", gpu.label(), gpu.name))
        }
        _ => None,
    });
    let usage = process.usage().map(|it| format!("{} {:.0} {}", it.name, it.value, it.unit));
    devices.chain(usage.map(|text| text.trim_end().to_owned())).collect()
}

/// The name of one of a device's tracks, as `GPU 0 stream 7`. Such tracks stand beside the threads
/// and not in a group, which Perfetto would show folded.
pub fn on_device(device: &str, track: &str) -> String {
    format!("{device} {track}")
}

/// The category of an operation's events.
pub fn category(kind: OperationKind) -> &'static str {
    match kind {
        OperationKind::Copy => "copy",
        OperationKind::Fill => "fill",
        _ => "kernel",
    }
}

/// The calls that have no events because the process ran in summary mode.
pub fn summarized_calls(process: &Process) -> Option<u64> {
    let calls = process.paths.iter().map(|path| path.calls);
    (!process.was_ever(Mode::keeps_events)).then(|| calls.fold(0, u64::saturating_add))
}
