//! Databases that another tool wrote.

use crate::amd_schema::AmdSchema;
use crate::script::{columns, report};
use rocinstr_tests::Sandbox;
use rusqlite::Connection;
use std::path::Path;

/// Rows as `rocprofv3` writes them: ids are the system's or start at 0, a ROCTx range has its name
/// in `extdata`, work shares a `stack_id` with its HIP call, and a free has no agent or size.
const ROWS: &str = r#"
INSERT INTO rocpd_info_node$ (id, hash, machine_id, hostname) VALUES (77, 1, 'm', 'mi300');
INSERT INTO rocpd_info_process$ (id, nid, pid, start, "end", command)
    VALUES (4242, 77, 4242, 9000000, 9020000, '/opt/bin/solver --size 4');
INSERT INTO rocpd_info_thread$ (id, nid, pid, tid) VALUES (4242, 77, 4242, 4242);
INSERT INTO rocpd_info_agent$ (id, nid, pid, type, type_index, name, product_name)
    VALUES (0, 77, 4242, 'CPU', 0, 'EPYC', 'EPYC'), (2, 77, 4242, 'GPU', 0, 'gfx942', 'MI300X');
INSERT INTO rocpd_info_queue$ (id, nid, pid, name) VALUES (0, 77, 4242, 'Default Queue'), (1, 77, 4242, 'Queue 0');
INSERT INTO rocpd_info_stream$ (id, nid, pid, name) VALUES (0, 77, 4242, 'Default Stream');
INSERT INTO rocpd_info_code_object$ (id, nid, pid, agent_id, uri) VALUES (1, 77, 4242, 2, 'file:///solver');
INSERT INTO rocpd_info_kernel_symbol$ (id, nid, pid, code_object_id, kernel_name, display_name)
    VALUES (9, 77, 4242, 1, '_Z5saxpyPfi.kd', 'saxpy(float*, int)');
INSERT INTO rocpd_info_pmc$ (id, nid, pid, agent_id, name, symbol) VALUES (0, 77, 4242, 2, 'SQ_WAVES', 'SQ_WAVES');
INSERT INTO rocpd_string$ (id, string) VALUES (11, 'HIP_RUNTIME_API_EXT'), (12, 'MARKER_CORE_RANGE_API'),
    (13, 'roctxThreadRangeA'), (14, 'hipLaunchKernel'), (15, 'hipDeviceSynchronize'), (16, 'hipMemcpyAsync'),
    (17, 'MEMORY_COPY_DEVICE_TO_HOST');
INSERT INTO rocpd_event$ (id, category_id, stack_id, parent_stack_id, correlation_id, extdata) VALUES
    (1, 11, 2, 1, 0, '{}'), (2, 11, 3, 1, 0, '{}'), (3, 11, 5, 0, 0, '{}'), (4, 12, 1, 0, 0, '{"message":"solve"}'),
    (5, NULL, 2, 2, 0, '{}'), (6, NULL, 5, 5, 0, '{}'), (7, NULL, 8, 8, 0, '{}'), (8, NULL, 6, 0, 0, '{}'),
    (9, NULL, 7, 0, 0, '{}'), (10, 12, 9, 0, 0, '{"message":"done"}');
INSERT INTO rocpd_region$ (id, nid, pid, tid, start, "end", name_id, event_id) VALUES
    (2, 77, 4242, 4242, 9002000, 9002500, 14, 1), (3, 77, 4242, 4242, 9003000, 9008000, 15, 2),
    (5, 77, 4242, 4242, 9010000, 9010400, 16, 3), (1, 77, 4242, 4242, 9001000, 9009000, 13, 4);
INSERT INTO rocpd_arg$ (event_id, position, type, name, value) VALUES (1, 0, 'dim3', 'numBlocks', '{z=1, y=1, x=4}');
INSERT INTO rocpd_kernel_dispatch$ (nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, "end",
    workgroup_size_x, workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, event_id) VALUES
    (77, 4242, 4242, 2, 9, 1, 1, 0, 9003500, 9007500, 256, 1, 1, 1024, 1, 1, 5),
    (77, 4242, 4242, 2, 9, 2, 1, 0, 9015000, 9016000, 256, 1, 1, 1024, 1, 1, 7);
INSERT INTO rocpd_pmc_event$ (event_id, pmc_id, value) VALUES (5, 0, 10), (5, 0, 6);
INSERT INTO rocpd_memory_copy$ (nid, pid, tid, start, "end", name_id, dst_agent_id, src_agent_id, size, stream_id, event_id)
    VALUES (77, 4242, 4242, 9011000, 9013000, 17, 0, 2, 4096, 0, 6);
INSERT INTO rocpd_memory_allocate$ (nid, pid, tid, agent_id, type, level, start, "end", address, size, event_id) VALUES
    (77, 4242, 4242, 2, 'ALLOC', 'REAL', 9001100, 9001900, 140000000000000, 4096, 8),
    (77, 4242, 4242, NULL, 'FREE', 'REAL', 9017000, 9017100, 140000000000000, 0, 9);
INSERT INTO rocpd_track$ (id, nid, pid, tid, name_id) VALUES (1, 77, 4242, 4242, 12);
INSERT INTO rocpd_sample$ (track_id, timestamp, event_id) VALUES (1, 9018000, 10);
"#;

/// On AMD's tables where their files are at hand, and else on ours, which counts as a skip.
/// Returns the tables' suffix too.
fn as_rocprofv3_writes(path: &Path) -> (Connection, String) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    match AmdSchema::find() {
        Some(amd) => amd.create(&Connection::open(path).unwrap(), "_0198_a", "0198-a"),
        None => rocinstr_backends::rocpd::Writer::create(path).unwrap().finish().unwrap(),
    }
    let db = Connection::open(path).unwrap();
    let suffix =
        crate::database::rows(&db, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'").remove(0);
    db.execute_batch(&ROWS.replace('$', &suffix)).unwrap();
    (db, suffix)
}

#[test]
fn every_command_works_on_what_rocprofv3_recorded() {
    let sandbox = Sandbox::default();
    as_rocprofv3_writes(&sandbox.path().join("x.db"));
    let report = report(&sandbox, &["x.db"]);
    assert_eq!(
        columns(&report, "call_tree", "depth name total_ns self_ns device_ns"),
        [
            "0|solve|8000|2500|4000",
            "1|hipDeviceSynchronize|5000|5000|0",
            "1|hipLaunchKernel|500|500|4000",
            "0|hipMemcpyAsync|400|400|2000"
        ]
    );
    assert_eq!(
        columns(&report, "kernels", "name launches device_ns"),
        ["saxpy(float*, int)|2|5000"]
    );
    assert_eq!(
        columns(&report, "copies", "name bytes device_ns"),
        ["copy device to host|4096|2000"]
    );
    assert_eq!(columns(&report, "devices", "model busy_ns idle_ns"), ["MI300X|7000|5500"]);
    assert_eq!(columns(&report, "blocked", "function total_ns"), ["solve|5000"]);
    assert_eq!(columns(&report, "memory", "device peak_bytes unfreed_bytes"), ["GPU 0|4096|0"]);
    assert_eq!(
        columns(&report, "hardware_counters", "name value configuration function"),
        ["SQ_WAVES|16.0|4 × 256|solve"]
    );
    assert_eq!(columns(&report, "marks", "name count"), ["done|1"]);
    assert_eq!(columns(&report, "processes", "name host wall_ns"), ["solver 4242|mi300|20000"]);
    assert_eq!([&report["unknown_device_ns"], &report["dropped"]], [1000, 0]);

    sandbox.cli_text(&["diff", "x.db", "x.db", "--fail-above", "1%"]);
    let mut trace = sandbox.trace(&["x.db"]);
    let launch = "select ts, extract_arg(arg_set_id, 'debug.numBlocks') from slice where name = 'hipLaunchKernel'";
    assert_eq!(trace.rows(launch), ["2000|{z=1, y=1, x=4}"]);
    assert_eq!(
        trace.number("select cast(real_value as int) from args where key glob '*.SQ_WAVES'"),
        16
    );
}

#[test]
fn a_folder_of_databases_is_one_run() {
    let sandbox = Sandbox::default();
    as_rocprofv3_writes(&sandbox.path().join("out/mi300/1_results.db"));
    let (later, suffix) = as_rocprofv3_writes(&sandbox.path().join("out/mi300/2_results.db"));
    later
        .execute_batch(&format!("UPDATE rocpd_info_process{suffix} SET start = start - 500"))
        .unwrap();
    let report = report(&sandbox, &["out"]);
    assert_eq!(columns(&report, "kernels", "launches"), ["4"]);
    assert_eq!(report["wall_ns"], 20_500);
}

#[test]
fn rows_that_make_no_sense_are_counted_and_the_rest_is_read() {
    let sandbox = Sandbox::default();
    let (db, suffix) = as_rocprofv3_writes(&sandbox.path().join("x.db"));
    let damage = "PRAGMA foreign_keys = OFF; UPDATE rocpd_region$ SET \"end\" = 5 WHERE id = 3;
        UPDATE rocpd_memory_copy$ SET size = 'many'; UPDATE rocpd_event$ SET extdata = '{' WHERE id = 1;
        DELETE FROM rocpd_info_thread$; DELETE FROM rocpd_info_queue$";
    db.execute_batch(&damage.replace('$', &suffix)).unwrap();
    let report = report(&sandbox, &["x.db"]);
    assert_eq!(
        columns(&report, "losses", "count reason"),
        ["2|rows of the database that make no sense"]
    );
    assert_eq!(columns(&report, "functions", "name device_ns"), ["solve|4000"]);
}

/// A run like that, on a machine that has been up for 35 hours, after some more statements.
fn changed(statements: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    let (db, suffix) = as_rocprofv3_writes(&sandbox.path().join("x.db"));
    let tables = ["info_process", "region", "kernel_dispatch", "memory_copy", "memory_allocate"];
    let later = tables.map(|table| {
        format!("UPDATE rocpd_{table}$ SET start = start + UPTIME, \"end\" = \"end\" + UPTIME;")
    });
    let all =
        later.concat() + "UPDATE rocpd_sample$ SET timestamp = timestamp + UPTIME;" + statements;
    db.execute_batch(&all.replace("UPTIME", "126000000000000").replace('$', &suffix)).unwrap();
    sandbox
}

#[test]
fn a_row_with_an_impossible_time_is_dropped_and_the_run_keeps_its_length() {
    for (damage, device_ns, unknown_ns) in [
        ("UPDATE rocpd_kernel_dispatch$ SET start = 0 WHERE dispatch_id = 1", 3000, 1000),
        ("UPDATE rocpd_kernel_dispatch$ SET start = 0, \"end\" = 0 WHERE dispatch_id = 2", 6000, 0),
        ("UPDATE rocpd_kernel_dispatch$ SET \"end\" = 2 * \"end\" WHERE dispatch_id = 2", 6000, 0),
        ("UPDATE rocpd_memory_copy$ SET start = -1", 5000, 1000),
        ("UPDATE rocpd_memory_allocate$ SET start = 12 WHERE type = 'FREE'", 7000, 1000),
        ("UPDATE rocpd_sample$ SET timestamp = 1 << 62", 7000, 1000),
        // The kernel that this call launched is sound, but now has no known caller.
        ("UPDATE rocpd_region$ SET start = 0 WHERE id = 2", 7000, 5000),
        ("UPDATE rocpd_region$ SET start = 1 << 62, \"end\" = 1 << 62 WHERE id = 2", 7000, 5000),
    ] {
        let report = report(&changed(damage), &["x.db"]);
        let found = ["wall_ns", "device_ns", "unknown_device_ns"].map(|key| &report[key]);
        assert_eq!(found, [20_000, device_ns, unknown_ns], "{damage}");
        let losses = columns(&report, "losses", "count reason");
        assert_eq!(losses, ["1|rows of the database with an impossible time"], "{damage}");
    }
    let unstated = changed("UPDATE rocpd_info_process$ SET start = 0, \"end\" = 1 << 62");
    let report = report(&unstated, &["x.db"]);
    assert_eq!([&report["wall_ns"], &report["dropped"]], [17_000, 0]);
}

#[test]
fn the_profilers_own_set_up_is_told_apart_and_is_in_no_share() {
    let sandbox = changed("UPDATE rocpd_info_process$ SET start = start - 700000000");
    let text = sandbox.cli_text(&["report", "x.db"]);
    assert!(text.contains("traced 17.0 µs, wall with the profiler's set-up 700 ms"), "{text}");
    assert_eq!(report(&sandbox, &["x.db"])["outside_host_share"], 9000.0 / 17_000.0);
}

#[test]
fn a_clock_is_the_greatest_over_the_dies_and_events_add_up() {
    let sandbox = changed(
        "INSERT INTO rocpd_info_pmc$ (id, nid, pid, agent_id, name, symbol, block, expression) VALUES
            (1, 77, 4242, 2, 'GRBM_GUI_ACTIVE', '', 'GRBM', ''), (2, 77, 4242, 2, 'HitRate', '', '', '100*HIT/ALL');
        INSERT INTO rocpd_pmc_event$ (event_id, pmc_id, value) VALUES (5, 1, 900), (5, 1, 1000), (5, 2, 40), (5, 2, 60)",
    );
    sandbox.cli_text(&["convert", "x.db", "-o", "ours.db"]);
    for file in ["x.db", "ours.db"] {
        assert_eq!(
            columns(&report(&sandbox, &[file]), "hardware_counters", "name value"),
            ["SQ_WAVES|16.0", "GRBM_GUI_ACTIVE|1000.0", "HitRate|50.0"]
        );
    }
}

#[test]
fn register_counts_survive_each_conversion() {
    let sandbox = changed(
        "UPDATE rocpd_info_kernel_symbol$
            SET sgpr_count = 32, arch_vgpr_count = 12, accum_vgpr_count = 0, kernarg_segment_size = 24",
    );
    for [from, to] in [["x.db", "once.db"], ["once.db", "twice.db"]] {
        sandbox.cli_text(&["convert", from, "-o", to]);
        let db = Connection::open(sandbox.path().join(to)).unwrap();
        let counts = "SELECT sgpr_count, arch_vgpr_count, accum_vgpr_count, kernarg_segment_size FROM kernel_symbols";
        assert_eq!(crate::database::rows(&db, counts), ["32|12|0|24"]);
    }
}

#[test]
fn the_drivers_events_are_not_functions() {
    // They have the process's id for a thread's, and overlap calls and each other.
    let sandbox = changed(
        "INSERT INTO rocpd_string$ (id, string) VALUES (20, 'KFD_PAGE_MIGRATE'), (21, 'ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH'),
            (22, 'KFD_EVENT_QUEUE'), (23, 'ROCPROFILER_KFD_EVENT_QUEUE_EVICT_SVM'), (24, 'KFD_EVENT_DROPPED_EVENTS');
        INSERT INTO rocpd_info_pmc$ (id, nid, pid, name, symbol, block) VALUES (1, 77, 4242, 'KFD', 'KFD', 'KFD');
        INSERT INTO rocpd_event$ (id, category_id, stack_id) VALUES (20, 20, 0), (21, 20, 0), (22, 22, 0), (23, 24, 0);
        INSERT INTO rocpd_pmc_event$ (event_id, pmc_id, value) VALUES (20, 1, 4096), (21, 1, 8192), (22, 1, 1), (23, 1, 5);
        INSERT INTO rocpd_region$ (id, nid, pid, tid, start, \"end\", name_id, event_id) VALUES
            (20, 77, 4242, 4242, 9001500, 9012000, 21, 20), (21, 77, 4242, 4242, 9004000, 9005000, 21, 21),
            (22, 77, 4242, 4242, 9016000, 9016000, 23, 22), (23, 77, 4242, 4242, 9016000, 9016000, 24, 23);
        UPDATE rocpd_region$ SET start = start + UPTIME, \"end\" = \"end\" + UPTIME WHERE id >= 20",
    );
    let (plain, report) = (report(&changed(""), &["x.db"]), report(&sandbox, &["x.db"]));
    for table in ["call_tree", "functions", "api_calls"] {
        assert_eq!(report[table], plain[table]);
    }
    assert_eq!(
        columns(&report, "metrics", "name function count sum"),
        ["ROCPROFILER_KFD_PAGE_MIGRATE_PREFETCH|solve|2|11500.0"]
    );
    assert!(
        columns(&report, "marks", "name count")
            .contains(&"ROCPROFILER_KFD_EVENT_QUEUE_EVICT_SVM|1".into())
    );
    assert_eq!(columns(&report, "losses", "count reason"), ["5|events that the driver dropped"]);
    let bytes = "select sum(int_value) from slice join args using (arg_set_id) where name glob '*MIGRATE*' and key = 'debug.bytes'";
    assert_eq!(sandbox.trace(&["x.db"]).number(bytes), 12_288);
}

#[test]
fn another_version_or_kind_of_database_is_named() {
    for (change, message) in [
        ("UPDATE rocpd_metadata$ SET value = '3.0.1' WHERE tag = 'schema_version'", ""),
        (
            "UPDATE rocpd_metadata$ SET value = '4.1.0' WHERE tag = 'schema_version'",
            "schema version 4.1.0;",
        ),
        ("UPDATE rocpd_metadata$ SET value = 2 WHERE tag = 'schema_version'", "schema version 2;"),
        ("CREATE TABLE rocpd_timestamp$ (id)", "schema version 4;"),
        ("DROP TABLE rocpd_metadata$", "not a rocpd database"),
    ] {
        let sandbox = Sandbox::default();
        let (db, suffix) = as_rocprofv3_writes(&sandbox.path().join("x.db"));
        db.execute_batch(&change.replace('$', &suffix)).unwrap();
        let output = sandbox.cli(&["report", "x.db"]);
        assert_eq!(output.status.code(), Some(if message.is_empty() { 0 } else { 2 }), "{change}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(message), "{output:?}");
    }
}
