//! A vendor that rocinstr does not know, whose work comes in through `rocinstr::device`.

use rocinstr_core::format::Definition;
use rocinstr_core::reader::Process;
use rocinstr_tests::{Recorded, row, sibling};

const NAME: &str = "Acme Rocket 9";

fn record(argument: &str) -> Recorded {
    Recorded::new(sibling("other_vendor"), |it| it.arg(argument).env("ROCINSTR_EXPORT", "none"))
        .succeeded()
}

fn devices(process: &Process) -> Vec<(&str, &str)> {
    let devices = process.definitions.keys().filter_map(|id| process.device(*id));
    devices.map(|device| (device.vendor_name(), &*device.name)).collect()
}

#[test]
fn its_work_reaches_the_functions_that_launched_it() {
    let run = record("");
    assert_eq!(devices(&run.process()), [("Acme", NAME)]);
    let report = run.report();
    for (function, expected_ns) in [("filter", 30e6), ("load", 20e6)] {
        let device_ns = row(&report["functions"], function)["device_ns"].as_f64().unwrap();
        assert!((device_ns / expected_ns - 1.0).abs() < 0.05, "{function}: {device_ns}");
    }
    assert!(report["devices"].to_string().contains(NAME), "{}", report["devices"]);
    let losses: Vec<_> = run.process().losses.iter().map(|it| (it.kind.key(), it.count)).collect();
    assert_eq!(losses, [("work_untimed", 1)]);
}

#[test]
fn every_export_has_it_under_its_own_name() {
    let run = record("");
    for file in ["run.pftrace", "run.json", "run.db"] {
        run.cli_text(&["convert", "-o", file]);
        let bytes = std::fs::read(run.path().join(file)).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        assert!(text.contains(NAME) && text.contains("blur"), "{file}");
    }
    let database = rusqlite::Connection::open(run.path().join("run.db")).unwrap();
    let query = "select vendor_name from rocpd_info_agent where type = 'GPU'";
    assert_eq!(database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), "Acme");
    run.cli_text(&["convert", "run.db", "-o", "again.db"]);
    let again = rusqlite::Connection::open(run.path().join("again.db")).unwrap();
    assert_eq!(again.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), "Acme");
}

#[test]
fn a_queue_for_each_request_takes_constant_space() {
    let process = record("many_queues").process();
    let queues = process.definitions.values().filter(|it| matches!(it, Definition::Queue(_)));
    assert_eq!(queues.count(), 1024 + 1);
    assert_eq!(process.work_totals.iter().map(|total| total.count).sum::<u64>(), 3000 + 2);
}
