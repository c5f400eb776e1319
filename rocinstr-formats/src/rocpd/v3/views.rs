//! The views that users query. Their names and columns are the format's.
//!
//! In each, `x` is the row being described and the other aliases are what it refers to. A file
//! holds one set of tables, so ids alone join them. A view keeps a row whose optional references
//! are empty.

const PROCESS: &str = "JOIN rocpd_info_process process ON process.id = x.pid";
const THREAD: &str = "LEFT JOIN rocpd_info_thread thread ON thread.id = x.tid";
const AGENT: &str = "LEFT JOIN rocpd_info_agent agent ON agent.id = x.agent_id";
const NAME: &str = "LEFT JOIN rocpd_string label ON label.id = x.name_id";
const REGION: &str = "LEFT JOIN rocpd_string caller ON caller.id = x.region_name_id";
const SYMBOL: &str = "JOIN rocpd_info_kernel_symbol symbol ON symbol.id = x.kernel_id";
const NODE: &str = "JOIN rocpd_info_node node ON node.id = x.nid";
const EVENT: &str = "JOIN rocpd_event event ON event.id = x.event_id
    LEFT JOIN rocpd_string kind ON kind.id = event.category_id";
const QUEUES: &str = "LEFT JOIN rocpd_info_queue queue ON queue.id = x.queue_id
    LEFT JOIN rocpd_info_stream stream ON stream.id = x.stream_id";
/// Driven from the readings, since no index leads from a dispatch to them.
const READINGS: &str = "rocpd_pmc_event reading
    JOIN rocpd_info_pmc pmc ON pmc.id = reading.pmc_id
    JOIN rocpd_kernel_dispatch x ON x.event_id = reading.event_id";

const CATEGORY: &str = "kind.string category";
const TIMES: &str = "x.start, x.end, x.end - x.start duration";
const LINKS: &str = "event.stack_id, event.parent_stack_id, event.correlation_id corr_id";
const DETAILS: &str = "event.extdata, event.call_stack, event.line_info";
const REGISTERS: &str =
    "symbol.arch_vgpr_count vgpr_count, symbol.accum_vgpr_count, symbol.sgpr_count";
const MACHINE: &str = "x.nid, node.machine_id, node.system_name, node.hostname,
    node.release system_release, node.version system_version, x.guid";

fn indexes(alias: &str) -> String {
    format!(
        "{alias}.absolute_index {alias}_abs_index, {alias}.logical_index {alias}_log_index,
        {alias}.type_index {alias}_type_index, {alias}.type {alias}_type"
    )
}

/// Columns taken from `extdata`, each under the name of its key.
fn extracted(keys: &[&str]) -> String {
    let columns: Vec<_> =
        keys.iter().map(|key| format!("json_extract(x.extdata, '$.{key}') {key}")).collect();
    columns.join(", ")
}

/// Calls, microseconds and share of the time by name, for a query of names and durations.
fn ranking(durations: &str) -> String {
    format!(
        "name, count(*) total_calls, sum(ns) / 1e3 total_duration, sum(ns) / count(*) / 1e3 average,
        1e2 * sum(ns) / sum(sum(ns)) OVER () percentage
        FROM ({durations}) GROUP BY name ORDER BY sum(ns) DESC"
    )
}

fn entity_views() -> [(&'static str, String); 5] {
    let memory = extracted(&["storage_type", "memory_base", "memory_size"]);
    let names = extracted(&[
        "kernel_id",
        "kernel_code_entry_byte_offset",
        "formatted_kernel_name",
        "demangled_kernel_name",
        "truncated_kernel_name",
    ]);
    [
        (
            "processes",
            format!(
                "{MACHINE}, x.ppid, x.pid, x.init, x.start, x.end, x.fini, x.command
            FROM rocpd_info_process x {NODE}"
            ),
        ),
        (
            "threads",
            format!(
                "{MACHINE}, process.ppid, process.pid, x.tid, x.start, x.end, x.name
            FROM rocpd_info_thread x {PROCESS} {NODE}"
            ),
        ),
        (
            "code_objects",
            format!(
                "x.id, x.guid, x.nid, process.pid, agent.absolute_index agent_abs_index, x.uri,
            x.load_base, x.load_size, x.load_delta, x.storage_type storage_type_str,
            json_extract(x.extdata, '$.size') code_object_size, {memory}
            FROM rocpd_info_code_object x {PROCESS} {AGENT}"
            ),
        ),
        (
            "kernel_symbols",
            format!(
                "x.id, x.guid, x.nid, process.pid, x.code_object_id, x.kernel_name, x.display_name,
            x.kernel_object, x.kernarg_segment_size, x.kernarg_segment_alignment,
            x.group_segment_size, x.private_segment_size, x.sgpr_count, x.arch_vgpr_count,
            x.accum_vgpr_count, json_extract(x.extdata, '$.size') kernel_symbol_size, {names},
            json_extract(x.extdata, '$.kernel_address.handle') kernel_address
            FROM rocpd_info_kernel_symbol x {PROCESS}"
            ),
        ),
        (
            "pmc_info",
            format!(
            "x.id, x.guid, x.nid, process.pid, agent.absolute_index agent_abs_index, x.is_constant,
            x.is_derived, x.name, x.description, x.block, x.expression
            FROM rocpd_info_pmc x {PROCESS} {AGENT}"
        ),
        ),
    ]
}

fn host_views() -> [(&'static str, String); 7] {
    [
        ("regions", format!(
            "x.id, x.guid, {CATEGORY}, label.string name, x.nid, process.pid, thread.tid, {TIMES},
            x.event_id, {LINKS}, {DETAILS} FROM rocpd_region x {EVENT} {NAME} {PROCESS} {THREAD}"
        )),
        ("region_args", format!(
            "x.id, x.guid, x.nid, process.pid, arg.type, arg.name, arg.value
            FROM rocpd_region x JOIN rocpd_arg arg USING (event_id) {PROCESS}"
        )),
        ("samples", format!(
            "x.id, x.guid, {CATEGORY}, label.string name, x.nid, process.pid, thread.tid,
            x.timestamp, x.event_id, {LINKS}, {DETAILS}
            FROM (SELECT sample.*, nid, pid, tid, name_id
                FROM rocpd_sample sample JOIN rocpd_track track ON track.id = track_id) x
            {EVENT} {NAME} {PROCESS} {THREAD}"
        )),
        ("sample_regions",
            "id, guid, category, name, nid, pid, tid, timestamp start, timestamp \"end\", 0 duration,
            event_id, stack_id, parent_stack_id, corr_id, extdata, call_stack, line_info
            FROM samples".to_owned()),
        ("regions_and_samples", "* FROM regions UNION ALL SELECT * FROM sample_regions".to_owned()),
        ("events_args", format!(
            "x.event_id, {CATEGORY}, event.stack_id, event.parent_stack_id, event.correlation_id,
            x.position arg_position, x.type arg_type, x.name arg_name, x.value arg_value,
            event.call_stack, event.line_info, x.extdata FROM rocpd_arg x {EVENT}"
        )),
        ("stream_args", format!(
            "arg.id argument_id, arg.event_id, arg.position arg_position, arg.type arg_type,
            arg.value arg_value, x.id stream_id, x.nid, process.pid, x.name stream_name, x.extdata
            FROM rocpd_arg arg
            JOIN rocpd_info_stream x ON x.id = json_extract(arg.extdata, '$.stream_id') {PROCESS}
            WHERE arg.name = 'stream'"
        )),
    ]
}

fn device_views() -> [(&'static str, String); 6] {
    let (agent, source, destination) =
        (indexes("agent"), indexes("src_agent"), indexes("dst_agent"));
    let allocations =
        format!("rocpd_memory_allocate x {EVENT} {PROCESS} {THREAD} {AGENT} {QUEUES}");
    [
        ("kernels", format!(
            "x.id, x.guid, thread.tid, {CATEGORY}, caller.string region, symbol.display_name name,
            x.nid, process.pid, {agent}, symbol.code_object_id, x.kernel_id, x.dispatch_id,
            x.stream_id, x.queue_id, queue.name queue, stream.name stream, {TIMES},
            grid_size_x grid_x, grid_size_y grid_y, grid_size_z grid_z, workgroup_size_x workgroup_x,
            workgroup_size_y workgroup_y, workgroup_size_z workgroup_z, x.group_segment_size lds_size,
            x.private_segment_size scratch_size, {REGISTERS},
            symbol.group_segment_size static_lds_size,
            symbol.private_segment_size static_scratch_size, {LINKS}
            FROM rocpd_kernel_dispatch x
            {EVENT} {SYMBOL} {PROCESS} {THREAD} {AGENT} {REGION} {QUEUES}"
        )),
        ("memory_copies", format!(
            "x.id, x.guid, {CATEGORY}, x.nid, process.pid, thread.tid, {TIMES}, label.string name,
            caller.string region_name, x.stream_id, x.queue_id, stream.name stream_name,
            queue.name queue_name, x.size, dst_agent.name dst_device, {destination}, x.dst_address,
            src_agent.name src_device, {source}, x.src_address, {LINKS}
            FROM rocpd_memory_copy x {EVENT} {PROCESS} {THREAD} {NAME} {REGION} {QUEUES}
            LEFT JOIN rocpd_info_agent src_agent ON src_agent.id = x.src_agent_id
            LEFT JOIN rocpd_info_agent dst_agent ON dst_agent.id = x.dst_agent_id"
        )),
        ("memory_allocations", format!(
            "x.id, x.guid, {CATEGORY}, x.nid, process.pid, thread.tid, {TIMES}, x.type, x.level,
            agent.name agent_name, {agent}, x.address, x.size, x.queue_id, queue.name queue_name,
            x.stream_id, stream.name stream_name, {LINKS} FROM {allocations}"
        )),
        ("scratch_memory", format!(
            "x.id, x.guid, x.nid, process.pid, x.type operation, agent.name agent_name, {agent},
            x.queue_id, thread.tid, json_extract(x.extdata, '$.flags') alloc_flags, {TIMES}, x.size,
            x.address, event.correlation_id, {LINKS}, {CATEGORY}, event.extdata event_extdata
            FROM {allocations} WHERE x.level = 'SCRATCH' ORDER BY x.start"
        )),
        ("pmc_events", format!(
            "reading.id, x.guid, reading.pmc_id, x.event_id, {CATEGORY}, symbol.display_name name,
            x.nid, process.pid, x.dispatch_id, {TIMES}, pmc.name counter_name,
            reading.value counter_value FROM {READINGS} {EVENT} {SYMBOL} {PROCESS}"
        )),
        ("counters_collection", format!(
            "min(reading.id) id, x.guid, x.dispatch_id, x.kernel_id, x.event_id, event.correlation_id,
            event.stack_id, event.parent_stack_id, process.pid, thread.tid, x.agent_id, {agent},
            x.queue_id, grid_size_x, grid_size_y, grid_size_z,
            grid_size_x * grid_size_y * grid_size_z grid_size, symbol.display_name kernel_name,
            caller.string kernel_region, workgroup_size_x, workgroup_size_y, workgroup_size_z,
            workgroup_size_x * workgroup_size_y * workgroup_size_z workgroup_size,
            x.group_segment_size lds_block_size, x.private_segment_size scratch_size, {REGISTERS},
            pmc.name counter_name, pmc.symbol counter_symbol, pmc.component, pmc.description,
            pmc.block, pmc.expression, pmc.value_type, pmc.id counter_id, sum(reading.value) value,
            x.start, x.end, pmc.is_constant, pmc.is_derived, x.end - x.start duration, {CATEGORY},
            x.nid, event.extdata, symbol.code_object_id
            FROM {READINGS} {EVENT} {SYMBOL} {PROCESS} {THREAD} {AGENT} {REGION}
            GROUP BY x.id, pmc.name"
        )),
    ]
}

fn summary_views() -> [(&'static str, String); 3] {
    let kernels = format!(
        "SELECT symbol.display_name name, x.end - x.start ns FROM rocpd_kernel_dispatch x {SYMBOL}"
    );
    let named = |table| format!("SELECT label.string, x.end - x.start FROM {table} x {NAME}");
    let everything = [kernels.clone(), named("rocpd_memory_copy"), named("rocpd_region")];
    [
        ("top_kernels", ranking(&kernels)),
        ("top", ranking(&everything.join(" UNION ALL "))),
        (
            "busy",
            format!(
                "x.agent_id, agent.type, GpuTime, WallTime, 1.0 * GpuTime / WallTime Busy
            FROM (SELECT agent_id, sum(work.end - start) GpuTime,
                    max(max(work.end)) OVER () - min(min(start)) OVER () WallTime
                FROM (SELECT agent_id, start, \"end\" FROM rocpd_kernel_dispatch
                    UNION ALL SELECT dst_agent_id, start, \"end\" FROM rocpd_memory_copy) work
                GROUP BY agent_id) x {AGENT}"
            ),
        ),
    ]
}

/// Creates every view.
pub fn definitions() -> String {
    (entity_views().into_iter().chain(host_views()).chain(device_views()).chain(summary_views()))
        .map(|(name, query)| format!("CREATE VIEW {name} AS SELECT {query};\n"))
        .collect()
}
