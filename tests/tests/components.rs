//! Components, the bundle chosen at run time, and the whole process's.

use rocinstr_tests::{Recorded, example, measured};
use std::ffi::OsStr;

const MIB: f64 = (1 << 20) as f64;

fn run(program: impl AsRef<OsStr>, argument: &str, bundle: &str) -> Recorded {
    Recorded::new(program, |command| command.arg(argument).env("ROCINSTR_BUNDLE", bundle))
        .succeeded()
}

fn annotated(argument: &str, bundle: &str) -> Recorded {
    run(env!("CARGO_BIN_EXE_annotated"), argument, bundle)
}

#[test]
fn the_example_measures_what_it_does() {
    let recorded = run(example("components", "rocinstr/perfetto"), "", "");
    let process = recorded.process();
    let value = |span, metric| measured(&process, span, metric).expect(metric);

    assert_eq!(value("load", "bytes_read"), 64.0 * MIB);
    assert_eq!(value("load", "allocations"), 1.0);
    assert_eq!((value("load", "heap_allocated"), value("load", "heap_freed")), (64.0 * MIB, 0.0));
    assert!((60.0 * MIB..70.0 * MIB).contains(&value("load", "peak_rss_growth")));
    // Huge pages take 32 faults.
    assert!(value("load", "minor_faults") >= 32.0);
    assert!(value("wait", "voluntary_switches") >= 5.0);
    assert!(value("wait", "cpu_time") < 25e6);
    // The helper thread does half of the work.
    assert!(value("compute", "process_cpu_time") > 1.2 * value("compute", "cpu_time"));
    assert!((0.0..210.0).contains(&value("compute", "cpu_util")));
    assert_eq!(measured(&process, "main", "cpu_time"), None);

    let whole = |name| process.usage().find(|usage| usage.name == name).expect(name).value;
    assert!(whole("wall_time") > 50e6);
    assert!(whole("cpu_time") >= value("compute", "process_cpu_time"));
    assert!(whole("voluntary_switches") >= 5.0);
    assert!((64.0 * MIB..96.0 * MIB).contains(&whole("peak_rss")));

    let on_slice = "select cast(extract_arg(arg_set_id, 'debug.bytes_read') as int) from slice
        where name = 'components::load'";
    let mut trace = recorded.trace(&[]);
    assert_eq!(trace.number(on_slice), 64 << 20);
    let labels = trace.rows("select display_value from process join args using (arg_set_id)");
    assert!(labels.contains(&format!("peak_rss {} B", whole("peak_rss"))), "{labels:?}");

    let report = recorded.report();
    assert_eq!(report["peak_rss_bytes"].as_f64(), Some(whole("peak_rss")));
    let metrics = report["metrics"].as_array().unwrap();
    let row = |name: &str| metrics.iter().find(|row| row["name"] == name).unwrap();
    assert_eq!(row("bytes_read")["sum"], 64.0 * MIB);
    assert_eq!(row("cpu_util")["mean"], value("compute", "cpu_util"));
}

#[test]
fn a_bundle_starts_in_order_and_stops_in_reverse() {
    let order = "start 1 ordered\nstart 2 ordered\nstart 3 ordered\nstop 3\nstop 2\nstop 1\n";
    assert_eq!(annotated("bundles", "").stdout, order);
    let filtered = Recorded::new(env!("CARGO_BIN_EXE_annotated"), |command| {
        command.arg("bundles").env("ROCINSTR_FILTER", "-ordered")
    });
    assert_eq!(filtered.succeeded().stdout, "");
}

#[test]
fn a_value_counts_once_for_its_own_span() {
    for chosen in ["", "Ticks"] {
        let process = annotated("bundles", chosen).process();
        let ticks = |span| measured(&process, span, "ticks");
        assert_eq!(ticks("recurse"), Some(4.0));
        assert_eq!((ticks("outer"), ticks("inner")), (Some(11.0), Some(1.0)));
        assert_eq!(ticks("polled"), Some(5.0));
        assert_eq!(ticks("::tick"), (chosen == "Ticks").then_some(120.0));
    }
}

#[test]
fn the_setting_takes_names_as_people_type_them() {
    for bundle in
        ["CpuClock,PageFaults", " (cpu_clock, page-faults)\r", "CPUCLOCK PageFaults wallclock"]
    {
        let recorded = annotated("forms", bundle);
        assert_eq!(recorded.stderr.lines().count(), 1, "{}", recorded.stderr);
        let process = recorded.process();
        let has = |metric| measured(&process, "with_fields", metric).is_some();
        assert!(has("cpu_time") && has("major_faults") && !has("voluntary_switches"), "{bundle}");
    }
    let misspelt = annotated("forms", "CpuClok,PageFaults");
    assert_eq!(misspelt.stderr.matches("CpuClok").count(), 1);
    assert!(misspelt.stderr.contains("CpuClock") && misspelt.stderr.contains("Ticks"));
    assert!(measured(&misspelt.process(), "with_fields", "major_faults").is_some());
}

#[test]
fn a_large_parent_does_not_hide_the_peak() {
    // The kernel carries this over to the child's `getrusage`.
    let _large = std::hint::black_box(vec![1_u8; 128 << 20]);
    let process = annotated("resources", "").process();
    let growth = measured(&process, "small", "peak_rss_growth").unwrap();
    assert!((14.0 * MIB..24.0 * MIB).contains(&growth), "{growth}");
    assert!(process.usage().any(|usage| usage.name == "peak_rss" && usage.value < 64.0 * MIB));
}

#[test]
fn without_the_counting_allocator_there_is_a_message_and_no_false_zero() {
    let recorded = annotated("resources", "");
    assert_eq!(recorded.stderr.matches("CountingAllocator").count(), 1, "{}", recorded.stderr);
    assert_eq!(measured(&recorded.process(), "small", "allocations"), None);
}
