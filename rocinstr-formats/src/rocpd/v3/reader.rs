//! Reads a database: its entities, and the rows of its events.

use super::VERSION;
use super::scan::{Columns, Scanned, scan};
use crate::rocpd::Error;
use crate::rocpd::conventions::{PROVENANCE, Provenance, Role};
use crate::rocpd::import::source::*;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::{FromSql, ValueRef};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Row, Statement};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::path::Path;

type Result<T> = std::result::Result<T, Error>;

/// SQLite's steps that a byte of the file may cause. A sound file takes about one; rows that share
/// an id multiply in the joins.
const STEPS_PER_BYTE: u64 = 100;
const STEPS_PER_CHECK: u16 = 10_000;
/// The most rows that a join may make of each of a table's. In a sound file it makes one.
const MOST_ROWS_PER_ROW: u64 = 4;
/// An event takes more of the file than this.
const LEAST_EVENT_BYTES: u64 = 16;

/// Reads a kind of event from a row whose own columns start at [`OWN`]. `None` if it makes no sense.
type ReadWhat = fn(&Scanned) -> Option<What>;

/// What every query for events selects before its own columns. `{x}` stands for the table `rocpd_x`.
const OF_EVERY_EVENT: &str =
    "event_id, category_id, stack_id, correlation_id, event.extdata, pid, tid";
/// A start and an end follow those, and then this column.
const OWN: usize = 9;

/// Each kind of event: its own columns, its tables, and how to read it.
const EVENTS: [(&str, &str, ReadWhat); 5] = [
    ("start, \"end\", name_id", "{region}", |row| Some(What::Region { name: optional(row, OWN) })),
    (
        "timestamp, timestamp, track_id",
        "{sample} JOIN {track} track ON track.id = track_id",
        |row| Some(What::Sample { track: optional(row, OWN) }),
    ),
    (
        "start, \"end\", agent_id, ifnull(type IN ('FREE', 'RECLAIM'), 0),
            coalesce(nullif(address, 0), -1 - queue_id, 0), size",
        "{memory_allocate}",
        |row| {
            Some(What::Memory {
                agent: optional(row, OWN),
                freed: number(row, OWN + 1) == 1,
                address: exact::<i64>(row, OWN + 2)? as u64,
                bytes: exact(row, OWN + 3)?,
            })
        },
    ),
    (
        "start, \"end\", kernel_id, agent_id, queue_id, stream_id, grid_size_x, grid_size_y,
            grid_size_z, workgroup_size_x, workgroup_size_y, workgroup_size_z,
            ifnull(group_segment_size, 0), ifnull(private_segment_size, 0)",
        "{kernel_dispatch}",
        |row| {
            Some(What::Dispatch {
                kernel: optional(row, OWN),
                line: line(row, OWN + 1)?,
                grid: three(row, OWN + 4)?,
                workgroup: three(row, OWN + 7)?,
                shared: exact(row, OWN + 10)?,
                scratch: exact(row, OWN + 11)?,
            })
        },
    ),
    (
        "start, \"end\", name_id, src_agent_id, dst_agent_id, queue_id, stream_id, size",
        "{memory_copy}",
        |row| {
            Some(What::Copy {
                name: optional(row, OWN),
                source: link(row, OWN + 1)?,
                line: line(row, OWN + 2)?,
                bytes: exact(row, OWN + 5)?,
            })
        },
    ),
];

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
    db.execute_batch("PRAGMA trusted_schema = OFF; PRAGMA cache_size = -8192")?;
    // Only tables are read, and a view that one draws on could run for ever.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    let bytes = file_bytes(&db)?;
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, bytes.max(1 << 16).try_into().unwrap_or(i32::MAX))?;
    let mut checks = 100 + bytes * STEPS_PER_BYTE / u64::from(STEPS_PER_CHECK);
    let is_spent = move || checks.checked_sub(1).map(|left| checks = left).is_none();
    db.progress_handler(STEPS_PER_CHECK.into(), Some(is_spent))?;
    Ok(db)
}

fn file_bytes(db: &Connection) -> Result<u64> {
    let size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
    Ok(db.query_row(size, [], |row| Ok(number(row, 0)))?)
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
        Ok(self.db.prepare(&self.with_tables(template)?)?)
    }

    /// Puts the name of a table in place of each `{x}`.
    fn with_tables(&self, template: &str) -> Result<String> {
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
        Ok(sql)
    }

    /// A table by its first column.
    fn load<T>(&self, query: &str, read: impl Fn(&Row) -> T) -> Result<FxHashMap<i64, T>> {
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
                "SELECT id, name, product_name, vendor_name, type_index, type, extdata FROM {info_agent}",
                |row| Agent {
                    architecture: name(row),
                    product: text(row, 2),
                    vendor: text(row, 3),
                    index: number(row, 4) as u32,
                    is_gpu: text(row, 5) == "GPU",
                    properties: json(row, 6).unwrap_or_default(),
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
        // Counting them would read the whole table.
        let ids =
            self.number("SELECT (SELECT max(id) FROM {event}) - (SELECT min(id) FROM {event})")?;
        Ok(ids.min(self.file_bytes()? / LEAST_EVENT_BYTES))
    }

    /// Whether no two rows of the table `rocpd_{name}` can share an id.
    fn has_key(&self, name: &str) -> Result<bool> {
        let is_key = "SELECT group_concat(name) IS 'id' FROM pragma_table_info(?) WHERE pk";
        Ok(self.db.query_row(is_key, [format!("rocpd_{name}{}", self.suffix)], |row| row.get(0))?)
    }

    fn number(&self, query: &str) -> Result<u64> {
        Ok(self.prepare(query)?.query_row([], |row| Ok(number(row, 0)))?)
    }

    /// Shows `visit` each event's process, start and end.
    pub fn times(&self, mut visit: impl FnMut(Link, u64, u64)) -> Result<()> {
        EVENTS.into_iter().try_for_each(|(columns, tables, _)| {
            self.scan(&format!("pid, {columns}"), tables, |row| {
                visit(optional(row, 0), number(row, 1), number(row, 2));
                Ok(())
            })
        })
    }

    pub fn file_bytes(&self) -> Result<u64> {
        file_bytes(self.db)
    }

    pub fn has_device_work(&self) -> Result<bool> {
        let any = "SELECT 1 FROM {kernel_dispatch} UNION ALL SELECT 1 FROM {memory_copy}";
        Ok(self.prepare(any)?.exists([])?)
    }

    /// Shows `visit` each argument and counter value, with its event and its position there.
    pub fn attachments(
        &self,
        mut visit: impl FnMut(i64, u64, Attachment) -> Result<()>,
    ) -> Result<()> {
        self.scan("event_id, position, name, type, value", "{arg}", |row| {
            let Some(event) = optional(row, 0) else { return Ok(()) };
            let (name, kind, value) = (as_text(row, 2), as_text(row, 3), as_text(row, 4));
            visit(event, number(row, 1), Attachment::Argument((&name, &kind, &value)))
        })?;
        self.scan("event_id, pmc_id, value", "{pmc_event}", |row| {
            let Some((event, counter)) = optional(row, 0).zip(optional(row, 1)) else {
                return Ok(());
            };
            let value = f64::column_result(row.value(2)).unwrap_or(f64::NAN);
            visit(event, 0, Attachment::Reading(counter, value))
        })
    }

    /// Shows `visit` each event and its id, table by table. Device work is still at its own start.
    pub fn events(&self, mut visit: impl FnMut(Link, &mut Event) -> Result<()>) -> Result<()> {
        let may_multiply = !self.has_key("event")? || !self.has_key("track")?;
        for (columns, tables, what) in EVENTS {
            let joined = format!("{tables} LEFT JOIN {{event}} event ON event.id = event_id");
            let own_table = tables.split(' ').next().unwrap_or(tables);
            let mut allowance = match may_multiply {
                true => {
                    MOST_ROWS_PER_ROW * self.number(&format!("SELECT count(*) FROM {own_table}"))?
                }
                false => u64::MAX,
            };
            self.scan(&format!("{OF_EVERY_EVENT}, {columns}"), &joined, |row| {
                let Some(left) = allowance.checked_sub(1) else { return Err(Error::Multiplying) };
                allowance = left;
                let extdata = bytes(row, 4).filter(|json| *json != b"{}");
                let (extdata, start) = (extdata.map(lossy).unwrap_or_default(), number(row, 7));
                let event = &mut Event {
                    category: optional(row, 1),
                    stack: optional(row, 2).unwrap_or(0) as u64,
                    correlation: number(row, 3),
                    extdata: &extdata,
                    process: optional(row, 5),
                    thread: optional(row, 6),
                    at: start,
                    start,
                    end: number(row, 8),
                    what: what(row).unwrap_or(What::Malformed),
                    ..Event::default()
                };
                visit(optional(row, 0), event)
            })?;
        }
        Ok(())
    }

    fn scan(
        &self,
        columns: &str,
        tables: &str,
        visit: impl FnMut(&Scanned) -> Result<()>,
    ) -> Result<()> {
        scan(self.db, columns, &self.with_tables(tables)?, visit)
    }
}

#[inline(always)]
fn optional(row: &impl Columns, column: usize) -> Option<i64> {
    match row.value(column) {
        ValueRef::Integer(value) => Some(value),
        ValueRef::Real(value) => Some(value as i64),
        _ => None,
    }
}

#[inline(always)]
fn number(row: &impl Columns, column: usize) -> u64 {
    optional(row, column).unwrap_or(0).max(0) as u64
}

/// Only an integer that `T` can hold.
fn exact<T: TryFrom<i64>>(row: &impl Columns, column: usize) -> Option<T> {
    link(row, column)??.try_into().ok()
}

fn three<T: TryFrom<i64>>(row: &impl Columns, first: usize) -> Option<[T; 3]> {
    Some([exact(row, first)?, exact(row, first + 1)?, exact(row, first + 2)?])
}

/// Only an integer or `NULL`.
fn link(row: &impl Columns, column: usize) -> Option<Link> {
    match row.value(column) {
        ValueRef::Integer(value) => Some(Some(value)),
        ValueRef::Null => Some(None),
        _ => None,
    }
}

fn line(row: &impl Columns, first: usize) -> Option<Line> {
    let (agent, queue, stream) = (link(row, first)?, link(row, first + 1)?, link(row, first + 2)?);
    Some(Line { agent, queue, stream })
}

/// Text, or a number as text.
fn as_text(row: &impl Columns, column: usize) -> Cow<'_, str> {
    match row.value(column) {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => lossy(bytes),
        ValueRef::Integer(value) => value.to_string().into(),
        ValueRef::Real(value) => value.to_string().into(),
        ValueRef::Null => "".into(),
    }
}

/// As `String::from_utf8_lossy`, which is slower on sound text.
fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

fn bytes(row: &impl Columns, column: usize) -> Option<&[u8]> {
    match row.value(column) {
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(bytes),
        _ => None,
    }
}

fn text(row: &impl Columns, column: usize) -> String {
    String::from_utf8_lossy(bytes(row, column).unwrap_or_default()).into_owned()
}

fn json<T: DeserializeOwned>(row: &impl Columns, column: usize) -> Option<T> {
    serde_json::from_str(&String::from_utf8_lossy(bytes(row, column)?)).ok()
}
