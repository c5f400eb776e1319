//! Recorded times are right whether or not the kernel trusts the processor's counter.

#![cfg(target_arch = "x86_64")]

use rocinstr_core::reader::{Cut, Sink, Slice, Thread};
use rocinstr_skip::{Need, skip};
use rocinstr_tests::Recorded;

const SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";

struct Lengths(Vec<u64>);

impl Sink for Lengths {
    fn end(&mut self, _: &Thread, slice: &Slice) {
        self.0.push(slice.end.since(slice.start));
    }
}

/// Runs with the kernel's list of clocks changed by `mount`, checks each span against the
/// program's own stopwatch, and says whether the kernel's clock stamped the events.
fn uses_the_kernels_clock(mount: &str) -> Option<bool> {
    let script = format!("{mount} || exit; touch mounted; exec \"$0\" naps");
    let recorded = Recorded::new("unshare", |unshare| {
        unshare.args(["-rm", "sh", "-c", &script, env!("CARGO_BIN_EXE_keeping")])
    });
    if !recorded.path().join("mounted").exists() {
        return skip(Need::Mount);
    }
    let recorded = recorded.succeeded();
    let (process, mut lengths) = (recorded.process(), Lengths(Vec::new()));
    process.replay(&Cut::default(), &mut lengths).unwrap();
    let bounds = recorded.stdout.lines().filter_map(|line| line.split_once(".."));
    let bounds: Vec<[u64; 2]> = bounds.map(|(a, b)| [a, b].map(|it| it.parse().unwrap())).collect();
    assert_eq!((lengths.0.len(), bounds.len()), (4, 4));
    for (length, [inside, outside]) in lengths.0.into_iter().zip(bounds) {
        // The stopwatch's clock is slewed, by 0.05% at most.
        let allowed = inside - inside / 1000..=outside + outside / 1000;
        assert!(allowed.contains(&length), "{length} is not in {allowed:?}");
    }
    Some(process.info.start.0.abs_diff(process.info.start_raw_ns) < 1_000_000)
}

#[test]
fn without_a_steady_counter_the_kernels_clock_is_used() {
    let listing = |clocks| format!("echo {clocks} >list && mount --bind list {SOURCES}");
    for mount in [listing("hpet acpi_pm"), listing("tsc-early"), "mount -t tmpfs no /sys".into()] {
        assert_ne!(uses_the_kernels_clock(&mount), Some(false), "{mount}");
    }
}

#[test]
fn a_steady_counter_is_used_and_agrees_with_the_kernels_clock() {
    let is_listed = std::fs::read_to_string(SOURCES).is_ok_and(|list| list.contains("tsc "));
    assert_ne!(uses_the_kernels_clock("true"), Some(is_listed));
}
