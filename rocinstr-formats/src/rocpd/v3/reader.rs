//! Reads a database: its entities, then all its events in order of process and time.

use super::VERSION;
use crate::rocpd::Error;
use crate::rocpd::conventions::{Flags, PROVENANCE, Provenance, Role};
use crate::rocpd::import::source::*;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, Statement};
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::path::Path;

type Result<T> = std::result::Result<T, Error>;

/// SQLite's steps that a byte of the file may cause. A sound file takes about one; rows that share
/// an id multiply in the joins.
const STEPS_PER_BYTE: u64 = 100;
const STEPS_PER_CHECK: u16 = 10_000;

/// Every event that matters, with the same columns. Device work takes its place at its launch:
/// the region or sample that shares its `stack_id`. `{x}` stands for the table `rocpd_x`.
const EVENTS: &str = "
WITH launch AS (
    SELECT stack_id, min(at) at FROM (
        SELECT event_id, start at FROM {region} UNION ALL SELECT event_id, timestamp FROM {sample}
    ) JOIN {event} event ON event.id = event_id
    WHERE stack_id IN (
        SELECT stack_id FROM {event} WHERE stack_id != 0 AND id IN (
            SELECT event_id FROM {kernel_dispatch} UNION ALL SELECT event_id FROM {memory_copy}))
    GROUP BY stack_id
), x (kind, pid, tid, start, stop, event_id, subject, detail) AS (
    SELECT 0, pid, tid, start, \"end\", event_id, name_id, NULL FROM {region}
    UNION ALL SELECT 1, pid, tid, timestamp, timestamp, event_id, track_id, NULL
        FROM {sample} JOIN {track} track ON track.id = track_id
    UNION ALL SELECT 2, pid, tid, start, \"end\", event_id, agent_id, json_array(
        type IN ('FREE', 'RECLAIM'), coalesce(nullif(address, 0), -1 - queue_id, 0), size)
        FROM {memory_allocate}
    UNION ALL SELECT 3, pid, tid, start, \"end\", event_id, kernel_id, json_array(
        agent_id, queue_id, stream_id, json_array(grid_size_x, grid_size_y, grid_size_z),
        json_array(workgroup_size_x, workgroup_size_y, workgroup_size_z),
        ifnull(group_segment_size, 0), ifnull(private_segment_size, 0)) FROM {kernel_dispatch}
    UNION ALL SELECT 4, pid, tid, start, \"end\", event_id, name_id, json_array(
        src_agent_id, dst_agent_id, queue_id, stream_id, size) FROM {memory_copy}
)
SELECT x.pid, ifnull(launch.at, x.start) at, kind, event.stack_id, stop, x.start, x.tid, subject,
    detail, launch.at IS NOT NULL, category_id, correlation_id, nullif(event.extdata, '{}'),
    arguments.list, readings.list
FROM x
LEFT JOIN {event} event ON event.id = x.event_id
LEFT JOIN launch ON kind >= 3 AND launch.stack_id = event.stack_id
LEFT JOIN (
    SELECT event_id, json_group_array(json_array(name || '', type || '', ifnull(value, '') || '') ORDER BY position) list
    FROM {arg} GROUP BY event_id
) arguments ON arguments.event_id = x.event_id
LEFT JOIN (
    SELECT event_id, json_group_array(json_array(pmc_id, quote(value))) list
    FROM {pmc_event} GROUP BY event_id
) readings ON readings.event_id = x.event_id
ORDER BY 1, 2, 3, 4, 5 DESC";

/// The process, start and end of each of those events, in no order.
const TIMES: &str = "
SELECT pid, start, \"end\" FROM {region}
UNION ALL SELECT pid, timestamp, timestamp FROM {sample} JOIN {track} track ON track.id = track_id
UNION ALL SELECT pid, start, \"end\" FROM {memory_allocate}
UNION ALL SELECT pid, start, \"end\" FROM {kernel_dispatch}
UNION ALL SELECT pid, start, \"end\" FROM {memory_copy}";

/// One set of tables. A database that AMD's tools merged has several.
pub struct TableSet<'a> {
    db: &'a Connection,
    suffix: String,
}

/// Opens a file that may be anyone's. Reading it costs no more than its size accounts for.
pub fn open(path: &Path) -> Result<Connection> {
    let mut db = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    db.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cache_size = -32768")?;
    // Only tables are read, and a view that one draws on could run for ever.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    let bytes = db.query_row(size, [], |row| Ok(number(row, 0)))?;
    // Lists are made into JSON, where a control character takes six bytes.
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, (8 * bytes).try_into().unwrap_or(i32::MAX))?;
    let mut checks = 100 + bytes * STEPS_PER_BYTE / u64::from(STEPS_PER_CHECK);
    let is_spent = move || checks.checked_sub(1).map(|left| checks = left).is_none();
    db.progress_handler(STEPS_PER_CHECK.into(), Some(is_spent))?;
    Ok(db)
}

/// The database's sets of tables, each checked to be of this version.
pub fn table_sets(db: &Connection) -> Result<Vec<TableSet<'_>>> {
    let mut names = db.prepare("SELECT name FROM sqlite_master WHERE type = 'table'")?;
    let names: Vec<String> =
        names.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?;
    let suffixes = names.iter().filter_map(|name| name.strip_prefix("rocpd_metadata"));
    let sets: Vec<_> = suffixes.map(|suffix| TableSet { db, suffix: suffix.to_owned() }).collect();
    check_columns_are_stored(db)?;
    for set in &sets {
        let mut query =
            set.prepare("SELECT value || '' FROM {metadata} WHERE tag = 'schema_version'")?;
        let version: String =
            query.query_row([], |row| row.get(0)).optional()?.ok_or(Error::NotRocpd)?;
        if version.trim().split('.').next() != Some(VERSION) {
            return Err(Error::Version(version));
        }
        // Early files of version 4 still call themselves 3.
        if names.contains(&format!("rocpd_timestamp{}", set.suffix)) {
            return Err(Error::Version("4".into()));
        }
    }
    if sets.is_empty() { Err(Error::NotRocpd) } else { Ok(sets) }
}

fn check_columns_are_stored(db: &Connection) -> Result<()> {
    // A `hidden` of 2 is a column that is worked out whenever it is read.
    let computed =
        "SELECT t.name || '.' || c.name FROM sqlite_master t, pragma_table_xinfo(t.name) c
            WHERE t.type = 'table' AND t.name GLOB 'rocpd_*' AND c.hidden = 2";
    let found = db.query_row(computed, [], |row| Ok(text(row, 0))).optional()?;
    found.map_or(Ok(()), |column| Err(Error::Computed(column)))
}

impl TableSet<'_> {
    fn prepare(&self, template: &str) -> Result<Statement<'_>> {
        let mut pieces = template.split('{');
        let mut sql = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let Some((table, rest)) = piece.split_once('}').filter(|it| !it.0.is_empty()) else {
                sql += &format!("{{{piece}");
                continue;
            };
            let table = format!("rocpd_{table}{}", self.suffix);
            if !self.db.table_exists(None, &*table)? {
                return Err(Error::Missing(table));
            }
            sql += &format!("\"{}\"{rest}", table.replace('"', "\"\""));
        }
        Ok(self.db.prepare(&sql)?)
    }

    /// A table by its first column.
    fn load<T>(&self, query: &str, read: impl Fn(&Row) -> T) -> Result<HashMap<i64, T>> {
        let mut statement = self.prepare(query)?;
        let rows = statement.query_map([], |row| Ok((row.get(0)?, read(row))))?;
        Ok(rows.collect::<rusqlite::Result<_>>()?)
    }

    pub fn entities(&self) -> Result<Entities> {
        let name = |row: &Row| text(row, 1);
        Ok(Entities {
            strings: self.load("SELECT id, string FROM {string}", name)?,
            queues: self.load("SELECT id, name FROM {info_queue}", name)?,
            streams: self.load("SELECT id, name FROM {info_stream}", name)?,
            threads: self.load("SELECT id, name, tid FROM {info_thread}", |row| (number(row, 2) as u32, name(row)))?,
            processes: self.load(
                "SELECT process.id, command, pid, ppid, start, \"end\", hostname, machine_id, extdata
                FROM {info_process} process LEFT JOIN {info_node} node ON node.id = nid",
                |row| Process {
                    command: name(row),
                    pid: number(row, 2) as u32,
                    parent_pid: number(row, 3) as u32,
                    start: optional(row, 4).map(|ns| ns.max(0) as u64),
                    end: optional(row, 5).map(|ns| ns.max(0) as u64),
                    host: text(row, 6),
                    machine: text(row, 7),
                    provenance: json::<serde_json::Value>(row, 8)
                        .and_then(|mut all| serde_json::from_value::<Provenance>(all.get_mut(PROVENANCE)?.take()).ok()),
                },
            )?,
            agents: self.load(
                "SELECT id, name, product_name, vendor_name, type_index, type FROM {info_agent}",
                |row| Agent {
                    architecture: name(row),
                    product: text(row, 2),
                    vendor: text(row, 3),
                    index: number(row, 4) as u32,
                    is_gpu: text(row, 5) == "GPU",
                },
            )?,
            kernels: self.load(
                "SELECT id, coalesce(nullif(kernel_name, ''), display_name), code_object_id,
                    kernarg_segment_size, arch_vgpr_count, sgpr_count, accum_vgpr_count FROM {info_kernel_symbol}",
                |row| Kernel {
                    symbol: name(row),
                    code_object: optional(row, 2),
                    properties: [3, 4, 5, 6].map(|column| optional(row, column)),
                },
            )?,
            code_objects: self.load(
                "SELECT id, uri, agent_id, load_base, load_size, load_delta FROM {info_code_object}",
                |row| CodeObject {
                    uri: name(row),
                    agent: optional(row, 2),
                    base: optional(row, 3).unwrap_or(0) as u64,
                    size: number(row, 4),
                    delta: optional(row, 5).unwrap_or(0),
                },
            )?,
            counters: self.load("SELECT id, name, description, units, event_code, block, expression FROM {info_pmc}", |row| Counter {
                name: name(row),
                description: text(row, 2),
                unit: text(row, 3),
                code: number(row, 4) as usize,
                block: text(row, 5),
                expression: text(row, 6),
            })?,
            tracks: self.load("SELECT id, name_id, extdata FROM {track}", |row| (optional(row, 1), json::<Role>(row, 2)))?,
        })
    }

    /// About how many events there are.
    pub fn size(&self) -> Result<u64> {
        Ok(self.prepare("SELECT count(*) FROM {event}")?.query_row([], |row| Ok(number(row, 0)))?)
    }

    /// Shows `visit` each event's process, start and end. It is much quicker than `events`.
    pub fn times(&self, mut visit: impl FnMut(Link, u64, u64)) -> Result<()> {
        let mut statement = self.prepare(TIMES)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(optional(row, 0), number(row, 1), number(row, 2));
        }
        Ok(())
    }

    pub fn events(&self, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let mut statement = self.prepare(EVENTS)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let subject = optional(row, 7);
            let what =
                match number(row, 2) {
                    0 => Some(What::Region { name: subject }),
                    1 => Some(What::Sample { track: subject }),
                    2 => json(row, 8).map(|(freed, address, bytes): (Option<u8>, i64, u64)| {
                        What::Memory {
                            agent: subject,
                            freed: freed == Some(1),
                            address: address as u64,
                            bytes,
                        }
                    }),
                    3 => json(row, 8).map(
                        |(agent, queue, stream, grid, workgroup, shared, scratch)| What::Dispatch {
                            kernel: subject,
                            line: Line { agent, queue, stream },
                            grid,
                            workgroup,
                            shared,
                            scratch,
                        },
                    ),
                    _ => json(row, 8).map(|(source, agent, queue, stream, bytes)| What::Copy {
                        name: subject,
                        source,
                        line: Line { agent, queue, stream },
                        bytes,
                    }),
                };
            let readings: Vec<(i64, String)> = json(row, 14).unwrap_or_default();
            visit(Event {
                process: optional(row, 0),
                thread: optional(row, 6),
                at: number(row, 1),
                start: number(row, 5),
                end: number(row, 4),
                what: what.unwrap_or(What::Malformed),
                is_launch_known: number(row, 9) == 1,
                category: optional(row, 10),
                correlation: number(row, 11),
                flags: json::<Flags>(row, 12).unwrap_or_default(),
                arguments: json(row, 13).unwrap_or_default(),
                readings: readings
                    .into_iter()
                    .map(|(id, value)| (id, value.parse().unwrap_or(f64::NAN)))
                    .collect(),
            })?;
        }
        Ok(())
    }
}

// SQLite does not enforce a column's type, so these take what is there.

fn optional(row: &Row, column: usize) -> Option<i64> {
    match row.get_ref(column).ok()? {
        ValueRef::Integer(value) => Some(value),
        ValueRef::Real(value) => Some(value as i64),
        _ => None,
    }
}

fn number(row: &Row, column: usize) -> u64 {
    optional(row, column).unwrap_or(0).max(0) as u64
}

fn bytes<'a>(row: &'a Row, column: usize) -> Option<&'a [u8]> {
    match row.get_ref(column).ok()? {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes),
        _ => None,
    }
}

fn text(row: &Row, column: usize) -> String {
    String::from_utf8_lossy(bytes(row, column).unwrap_or_default()).into_owned()
}

fn json<T: DeserializeOwned>(row: &Row, column: usize) -> Option<T> {
    serde_json::from_str(&String::from_utf8_lossy(bytes(row, column)?)).ok()
}
