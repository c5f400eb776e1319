//! The twenty tables. Names, types and constraints are the format's.

use std::fmt::Write;

pub struct Column {
    pub name: &'static str,
    sql_type: &'static str,
    required: bool,
    rule: Rule,
}

enum Rule {
    None,
    Unique,
    Default(&'static str),
    OneOf(&'static str),
    Refers(Table),
}

impl Column {
    const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    const fn with(self, rule: Rule) -> Self {
        Self { rule, ..self }
    }
}

const fn column(name: &'static str, sql_type: &'static str) -> Column {
    Column { name, sql_type, required: false, rule: Rule::None }
}

const fn int(name: &'static str) -> Column {
    column(name, "INTEGER")
}

const fn big(name: &'static str) -> Column {
    column(name, "BIGINT")
}

const fn text(name: &'static str) -> Column {
    column(name, "TEXT")
}

const fn json(name: &'static str) -> Column {
    column(name, "JSONB").with(Rule::Default("'{}'")).required()
}

const fn choice(name: &'static str, choices: &'static str) -> Column {
    text(name).with(Rule::OneOf(choices))
}

const fn link(name: &'static str, table: Table) -> Column {
    int(name).with(Rule::Refers(table))
}

const NODE: Column = link("nid", Table::Node).required();
const PROCESS: Column = link("pid", Table::Process).required();
const THREAD: Column = link("tid", Table::Thread);
const AGENT: Column = link("agent_id", Table::Agent);
const QUEUE: Column = link("queue_id", Table::Queue);
const STREAM: Column = link("stream_id", Table::Stream);
const EVENT: Column = link("event_id", Table::Event);
const NAME: Column = link("name_id", Table::String);
const REGION_NAME: Column = link("region_name_id", Table::String);
const START: Column = big("start");
const END: Column = big("end");
const EXTDATA: Column = json("extdata");
const PROCESSORS: &str = "'CPU', 'GPU'";

macro_rules! tables {
    ($($table:ident $name:literal [$($column:expr),* $(,)?])*) => {
        #[derive(Clone, Copy, PartialEq)]
        pub enum Table { $($table),* }

        impl Table {
            pub const ALL: [Self; 20] = [$(Self::$table),*];

            /// Its name without the database's suffix, which is also the name of its view.
            pub fn name(self) -> &'static str {
                match self { $(Self::$table => concat!("rocpd_", $name)),* }
            }

            /// Its columns after `id` and `guid`, which SQLite fills.
            pub fn columns(self) -> &'static [Column] {
                match self { $(Self::$table => const { &[$($column),*] }),* }
            }
        }
    };
}

tables! {
    Metadata "metadata" [text("tag").required(), text("value").required()]
    String "string" [text("string").required().with(Rule::Unique)]
    Node "info_node" [
        big("hash").required().with(Rule::Unique), text("machine_id").required().with(Rule::Unique),
        text("system_name"), text("hostname"), text("release"), text("version"),
        text("hardware_name"), text("domain_name"),
    ]
    Process "info_process" [
        NODE, int("ppid"), int("pid").required(), big("init"), big("fini"), START, END,
        text("command"), json("environment"), EXTDATA,
    ]
    Thread "info_thread" [
        NODE, int("ppid"), PROCESS, int("tid").required(), text("name"), START, END, EXTDATA,
    ]
    Agent "info_agent" [
        NODE, PROCESS, choice("type", PROCESSORS), int("absolute_index"), int("logical_index"),
        int("type_index"), int("uuid"), text("name"), text("model_name"), text("vendor_name"),
        text("product_name"), text("user_name"), EXTDATA,
    ]
    Queue "info_queue" [NODE, PROCESS, text("name"), EXTDATA]
    Stream "info_stream" [NODE, PROCESS, text("name"), EXTDATA]
    Counter "info_pmc" [
        NODE, PROCESS, AGENT, choice("target_arch", PROCESSORS), column("event_code", "INT"),
        int("instance_id"), text("name").required(), text("symbol").required(), text("description"),
        text("long_description").with(Rule::Default("''")), text("component"),
        text("units").with(Rule::Default("''")), choice("value_type", "'ABS', 'ACCUM', 'RELATIVE'"),
        text("block"), text("expression"), int("is_constant"), int("is_derived"), EXTDATA,
    ]
    CodeObject "info_code_object" [
        NODE, PROCESS, AGENT, text("uri"), big("load_base"), big("load_size"), big("load_delta"),
        choice("storage_type", "'FILE', 'MEMORY'"), EXTDATA,
    ]
    KernelSymbol "info_kernel_symbol" [
        NODE, PROCESS, link("code_object_id", Table::CodeObject).required(), text("kernel_name"),
        text("display_name"), int("kernel_object"), int("kernarg_segment_size"),
        int("kernarg_segment_alignment"), int("group_segment_size"), int("private_segment_size"),
        int("sgpr_count"), int("arch_vgpr_count"), int("accum_vgpr_count"), EXTDATA,
    ]
    Track "track" [NODE, link("pid", Table::Process), THREAD, NAME, EXTDATA]
    Event "event" [
        link("category_id", Table::String), int("stack_id"), int("parent_stack_id"),
        int("correlation_id"), json("call_stack"), json("line_info"), EXTDATA,
    ]
    Argument "arg" [
        EVENT.required(), int("position").required(), text("type").required(),
        text("name").required(), text("value"), EXTDATA,
    ]
    CounterValue "pmc_event" [
        EVENT, link("pmc_id", Table::Counter).required(),
        column("value", "REAL").with(Rule::Default("0.0")), Column { required: false, ..EXTDATA },
    ]
    Region "region" [
        NODE, PROCESS, THREAD.required(), START.required(), END.required(), NAME.required(), EVENT,
        EXTDATA,
    ]
    Sample "sample" [
        link("track_id", Table::Track).required(), big("timestamp").required(), EVENT, EXTDATA,
    ]
    Dispatch "kernel_dispatch" [
        NODE, PROCESS, THREAD, AGENT.required(), link("kernel_id", Table::KernelSymbol).required(),
        int("dispatch_id").required(), QUEUE.required(), STREAM.required(), START.required(),
        END.required(), int("private_segment_size"), int("group_segment_size"),
        int("workgroup_size_x").required(), int("workgroup_size_y").required(),
        int("workgroup_size_z").required(), int("grid_size_x").required(),
        int("grid_size_y").required(), int("grid_size_z").required(), REGION_NAME, EVENT, EXTDATA,
    ]
    Copy "memory_copy" [
        NODE, PROCESS, THREAD, START.required(), END.required(), NAME.required(),
        link("dst_agent_id", Table::Agent), int("dst_address"), link("src_agent_id", Table::Agent),
        int("src_address"), int("size").required(), QUEUE, STREAM, REGION_NAME, EVENT, EXTDATA,
    ]
    Allocation "memory_allocate" [
        NODE, PROCESS, THREAD, AGENT, choice("type", "'ALLOC', 'FREE', 'REALLOC', 'RECLAIM'"),
        choice("level", "'REAL', 'VIRTUAL', 'SCRATCH'"), START.required(), END.required(),
        int("address"), int("size").required(), QUEUE, STREAM, EVENT, EXTDATA,
    ]
}

impl Table {
    /// Creates the table under its suffixed name, and a view of it under its plain one.
    pub fn definition(self, suffix: &str, guid: &str) -> String {
        let table = self.name();
        let mut sql = format!("CREATE TABLE {table}{suffix} (\n");
        sql += "  \"id\" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT";
        if self != Self::Metadata {
            _ = write!(sql, ",\n  \"guid\" TEXT NOT NULL DEFAULT '{guid}'");
        }
        for Column { name, sql_type, required, rule } in self.columns() {
            let presence = if *required { " NOT NULL" } else { "" };
            _ = write!(sql, ",\n  \"{name}\" {sql_type}{presence}");
            _ = match rule {
                Rule::None => Ok(()),
                Rule::Unique => write!(sql, " UNIQUE"),
                Rule::Default(value) => write!(sql, " DEFAULT {value}"),
                Rule::OneOf(choices) => write!(sql, " CHECK (\"{name}\" IN ({choices}))"),
                Rule::Refers(other) => {
                    write!(sql, " REFERENCES {}{suffix} (id) ON UPDATE CASCADE", other.name())
                }
            };
        }
        sql + &format!("\n);\nCREATE VIEW {table} AS SELECT * FROM {table}{suffix};")
    }
}
