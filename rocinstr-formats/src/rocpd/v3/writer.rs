//! Turns entities and events into rows.

use super::tables::Table;
use super::{VERSION, views};
use crate::rocpd::batch::{Batch, Cell};
use crate::rocpd::ids::{Id, Issuer};
use crate::rocpd::store::Store;
use crate::rocpd::*;
use std::collections::HashMap;
use std::fs::File;
use std::hash::{BuildHasher, DefaultHasher, Hasher, RandomState};
use std::path::Path;

type Result<T> = std::result::Result<T, Error>;

/// The cells of a row, in the order of its table's columns.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$(Cell::from($value)),*] };
}

/// The rows of the process that something belongs to, and of its node.
#[derive(Clone, Copy)]
struct Owner {
    node: i64,
    process: i64,
    parent_pid: Option<u32>,
}

/// Writes a rocpd database.
///
/// Nothing appears at the destination until [`flush`](Self::flush) or [`finish`](Self::finish),
/// which replace it in one step. A writer that is dropped or killed leaves no file, and leaves an
/// existing one as it was.
pub struct Writer {
    store: Store,
    suffix: String,
    issuer: Issuer,
    batches: [Batch; Table::ALL.len()],
    incomplete: bool,
    strings: HashMap<Box<str>, StringId>,
    nodes: HashMap<Box<str>, NodeId>,
    processes: Vec<Owner>,
    threads: Vec<Owner>,
    code_objects: Vec<Owner>,
    /// AMD's `kernels` view leaves out a dispatch with no region name, so none is written as this.
    empty_string: StringId,
}

impl Writer {
    /// Starts a database that goes to disk as it grows, in memory that does not grow with events.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(Store::on_disk(path.as_ref())?)
    }

    /// Starts a database in memory. The disk is not touched until it is flushed to `path`.
    pub fn in_memory(path: impl AsRef<Path>) -> Result<Self> {
        Self::start(Store::in_memory(path.as_ref())?)
    }

    fn start(store: Store) -> Result<Self> {
        let guid = random_guid();
        let suffix = format!("_{}", guid.replace('-', "_"));
        for table in Table::ALL {
            store.db.execute_batch(&table.definition(&suffix, &guid))?;
        }
        store.db.execute_batch(&views::definitions())?;
        let batches = Table::ALL.map(|table| {
            let columns: Vec<_> = table.columns().iter().map(|column| column.name).collect();
            Batch::new(&format!("{}{suffix}", table.name()), &columns)
        });
        let mut writer = Self {
            store,
            suffix: suffix.clone(),
            issuer: Issuer::unique(),
            batches,
            incomplete: false,
            strings: HashMap::new(),
            nodes: HashMap::new(),
            processes: Vec::new(),
            threads: Vec::new(),
            code_objects: Vec::new(),
            empty_string: StringId::default(),
        };
        for (tag, value) in [("schema_version", VERSION), ("uuid", &suffix), ("guid", &guid)] {
            writer.push(Table::Metadata, row![tag, value])?;
        }
        writer.empty_string = writer.register_string("")?;
        Ok(writer)
    }

    /// Writes the database so far to its destination, whole. More may be added afterwards.
    pub fn flush(&mut self) -> Result<()> {
        self.drain_all()?;
        self.store.publish()
    }

    /// Flushes the database and closes it.
    pub fn finish(mut self) -> Result<()> {
        self.drain_all()?;
        self.store.finish()
    }

    /// Closes the database without touching its destination, and returns the file it was built in.
    pub(in crate::rocpd) fn into_unnamed(mut self) -> Result<File> {
        self.drain_all()?;
        self.store.into_scratch()
    }

    /// Registers a string. The same text always gives the same id.
    pub fn register_string(&mut self, text: &str) -> Result<StringId> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let id = self.register(Table::String, row![text])?;
        self.strings.insert(text.into(), id);
        Ok(id)
    }

    /// Registers a machine.
    pub fn register_node(&mut self, it: &Node) -> Result<NodeId> {
        if let Some(&id) = self.nodes.get(it.machine_id) {
            return Ok(id);
        }
        let mut hasher = DefaultHasher::new();
        hasher.write(it.machine_id.as_bytes());
        let hash = hasher.finish() >> 1;
        let id = self.register(
            Table::Node,
            row! {
                hash, it.machine_id, it.system, it.hostname, it.release, it.version, it.hardware,
                it.domain,
            },
        )?;
        self.nodes.insert(it.machine_id.into(), id);
        Ok(id)
    }

    /// Registers a process.
    pub fn register_process(&mut self, it: &Process) -> Result<ProcessId> {
        let node = self.row(it.node)?;
        let process = self.push(
            Table::Process,
            row! {
                node, it.parent_pid, it.pid, it.start, it.end, it.start, it.end, it.command,
                json(it.environment), json(it.extdata),
            },
        )?;
        self.processes.push(Owner { node, process, parent_pid: it.parent_pid });
        Ok(Id::new(self.issuer, process))
    }

    /// Registers a thread.
    pub fn register_thread(&mut self, it: &Thread) -> Result<ThreadId> {
        let owner = self.owner(&self.processes, it.process)?;
        let id = self.register(
            Table::Thread,
            row! {
                owner.node, owner.parent_pid, owner.process, it.tid, it.name, it.start, it.end,
                json(it.extdata),
            },
        )?;
        self.threads.push(owner);
        Ok(id)
    }

    /// Gives a registered thread its name, which may become known only after its events.
    pub(crate) fn name_thread(&mut self, thread: ThreadId, name: &str) -> Result<()> {
        self.update(Table::Thread, thread, "name", name)
    }

    /// Replaces the `extdata` of a registered process.
    pub(crate) fn describe_process(&mut self, process: ProcessId, extdata: &Json) -> Result<()> {
        self.update(Table::Process, process, "extdata", &extdata.to_string())
    }

    /// Registers a CPU or GPU.
    pub fn register_agent(&mut self, it: &Agent) -> Result<AgentId> {
        let owner = self.owner(&self.processes, it.process)?;
        self.register(Table::Agent, row! {
            owner.node, owner.process, processor(it.processor), it.absolute_index, it.logical_index,
            it.type_index, it.uuid, it.name, it.model, it.vendor, it.product, it.product,
            json(it.extdata),
        })
    }

    /// Registers a hardware queue.
    pub fn register_queue(&mut self, it: &Queue) -> Result<QueueId> {
        let owner = self.owner(&self.processes, it.process)?;
        self.register(Table::Queue, row![owner.node, owner.process, it.name, json(it.extdata)])
    }

    /// Registers a stream.
    pub fn register_stream(&mut self, it: &Stream) -> Result<StreamId> {
        let owner = self.owner(&self.processes, it.process)?;
        self.register(Table::Stream, row![owner.node, owner.process, it.name, json(it.extdata)])
    }

    /// Registers a counter's definition.
    pub fn register_counter(&mut self, it: &Counter) -> Result<CounterId> {
        let owner = self.owner(&self.processes, it.process)?;
        let value_type = match it.value_type {
            ValueType::Absolute => "ABS",
            ValueType::Accumulated => "ACCUM",
            ValueType::Relative => "RELATIVE",
        };
        self.register(
            Table::Counter,
            row! {
                owner.node, owner.process, self.optional(it.agent)?, it.target.map(processor),
                it.event_code, it.instance, it.name, it.symbol.unwrap_or(it.name), it.description,
                it.long_description, it.component, it.units, value_type, it.block, it.expression,
                it.is_constant, it.expression.is_some(), json(it.extdata),
            },
        )
    }

    /// Registers a code object.
    pub fn register_code_object(&mut self, it: &CodeObject) -> Result<CodeObjectId> {
        let owner = self.owner(&self.processes, it.process)?;
        let storage = it.storage.map(|storage| match storage {
            Storage::File => "FILE",
            Storage::Memory => "MEMORY",
        });
        let id = self.register(Table::CodeObject, row! {
            owner.node, owner.process, self.optional(it.agent)?, it.uri, it.load_base, it.load_size,
            it.load_delta, storage, json(it.extdata),
        })?;
        self.code_objects.push(owner);
        Ok(id)
    }

    /// Registers a kernel's symbol.
    pub fn register_kernel_symbol(&mut self, it: &KernelSymbol) -> Result<KernelSymbolId> {
        let owner = self.owner(&self.code_objects, it.code_object)?;
        self.register(
            Table::KernelSymbol,
            row! {
                owner.node, owner.process, self.row(it.code_object)?, it.name,
                it.display_name.unwrap_or(it.name), it.kernel_object, it.kernarg_size,
                it.kernarg_alignment, it.group_segment_size, it.private_segment_size, it.sgpr_count,
                it.arch_vgpr_count, it.accum_vgpr_count, json(it.extdata),
            },
        )
    }

    /// Registers a track.
    pub fn register_track(&mut self, it: &Track) -> Result<TrackId> {
        let owner = self.owner(&self.processes, it.process)?;
        self.register(
            Table::Track,
            row! {
                owner.node, owner.process, self.optional(it.thread)?, self.row(it.name)?,
                json(it.extdata),
            },
        )
    }

    /// Inserts a region.
    pub fn insert_region(&mut self, it: &Region) -> Result<EventId> {
        let owner = self.owner(&self.threads, it.thread)?;
        self.insert(Table::Region, &it.event, (it.start, it.end), row! {
            owner.node, owner.process, self.row(it.thread)?, it.start, it.end, self.row(it.name)?,
            self.next(Table::Event), Cell::EmptyObject,
        })
    }

    /// Inserts a sample. Give a counter's sample its value with
    /// [`insert_counter_value`](Self::insert_counter_value).
    pub fn insert_sample(&mut self, it: &Sample) -> Result<EventId> {
        self.insert(
            Table::Sample,
            &it.event,
            (it.time, it.time),
            row! {
                self.row(it.track)?, it.time, self.next(Table::Event), Cell::EmptyObject,
            },
        )
    }

    /// Inserts a kernel dispatch. Dispatches are numbered from one, in the order of insertion.
    pub fn insert_kernel_dispatch(&mut self, it: &KernelDispatch) -> Result<EventId> {
        let owner = self.owner(&self.threads, it.thread)?;
        self.insert(Table::Dispatch, &it.event, (it.start, it.end), row! {
            owner.node, owner.process, self.row(it.thread)?, self.row(it.agent)?,
            self.row(it.kernel)?, self.next(Table::Dispatch), self.row(it.queue)?,
            self.row(it.stream)?, it.start, it.end, it.private_segment_size, it.group_segment_size,
            it.workgroup[0], it.workgroup[1], it.workgroup[2], it.grid[0], it.grid[1], it.grid[2],
            self.row(it.region.unwrap_or(self.empty_string))?, self.next(Table::Event),
            Cell::EmptyObject,
        })
    }

    /// Inserts a memory copy.
    pub fn insert_memory_copy(&mut self, it: &MemoryCopy) -> Result<EventId> {
        let owner = self.owner(&self.threads, it.thread)?;
        self.insert(Table::Copy, &it.event, (it.start, it.end), row! {
            owner.node, owner.process, self.row(it.thread)?, it.start, it.end, self.row(it.name)?,
            self.row(it.destination)?, it.destination_address, self.row(it.source)?,
            it.source_address, it.size, self.optional(it.queue)?, self.optional(it.stream)?,
            self.optional(it.region)?, self.next(Table::Event), Cell::EmptyObject,
        })
    }

    /// Inserts an allocation or a free.
    pub fn insert_memory_allocation(&mut self, it: &MemoryAllocation) -> Result<EventId> {
        let owner = self.owner(&self.threads, it.thread)?;
        let action = match it.action {
            MemoryAction::Allocate => "ALLOC",
            MemoryAction::Free => "FREE",
            MemoryAction::Reallocate => "REALLOC",
            MemoryAction::Reclaim => "RECLAIM",
        };
        let level = match it.level {
            MemoryLevel::Real => "REAL",
            MemoryLevel::Virtual => "VIRTUAL",
            MemoryLevel::Scratch => "SCRATCH",
        };
        self.insert(Table::Allocation, &it.event, (it.start, it.end), row! {
            owner.node, owner.process, self.row(it.thread)?, self.optional(it.agent)?, action, level,
            it.start, it.end, it.address, it.size, self.optional(it.queue)?,
            self.optional(it.stream)?, self.next(Table::Event), Cell::EmptyObject,
        })
    }

    /// Inserts what a counter read during an event of any kind.
    pub fn insert_counter_value(
        &mut self,
        event: EventId,
        counter: CounterId,
        value: f64,
    ) -> Result<()> {
        let row = row![self.row(event)?, self.row(counter)?, Cell::Real(value), Cell::EmptyObject];
        self.push(Table::CounterValue, row).map(drop)
    }

    /// Inserts an event's own row, the row of its kind and its arguments: all of them or none.
    #[inline(always)]
    fn insert<const N: usize>(
        &mut self,
        table: Table,
        event: &Event,
        (start, end): (u64, u64),
        row: [Cell; N],
    ) -> Result<EventId> {
        if start > end || end > i64::MAX as u64 {
            return Err(Error::TimeRange { start, end });
        }
        let id = self.push(Table::Event, row! {
            self.optional(event.category)?, event.stack_id, event.parent_stack_id,
            event.correlation_id, json(event.call_stack), json(event.line_info), json(event.extdata),
        })?;
        self.push(table, row)?;
        for (position, it) in event.arguments.iter().enumerate() {
            let row = row![id, position, it.type_name, it.name, it.value, Cell::EmptyObject];
            self.push(Table::Argument, row)?;
        }
        Ok(Id::new(self.issuer, id))
    }

    fn register<I: Id, const N: usize>(&mut self, table: Table, row: [Cell; N]) -> Result<I> {
        Ok(I::new(self.issuer, self.push(table, row)?))
    }

    #[inline(always)]
    fn push<const N: usize>(&mut self, table: Table, row: [Cell; N]) -> Result<i64> {
        if self.incomplete || self.batches[table as usize].is_full() {
            self.drain(table)?;
        }
        Ok(self.batches[table as usize].push(row))
    }

    fn update(&mut self, table: Table, id: impl Id, column: &str, text: &str) -> Result<()> {
        let row = self.row(id)?;
        self.drain(table)?;
        let sql = format!("UPDATE {}{} SET {column} = ? WHERE id = ?", table.name(), self.suffix);
        self.store.db.prepare_cached(&sql)?.execute((text, row))?;
        Ok(())
    }

    fn drain_all(&mut self) -> Result<()> {
        Table::ALL.into_iter().try_for_each(|table| self.drain(table))
    }

    fn drain(&mut self, table: Table) -> Result<()> {
        if std::mem::replace(&mut self.incomplete, true) {
            return Err(Error::Incomplete);
        }
        self.batches[table as usize].drain(&self.store.db)?;
        self.incomplete = false;
        Ok(())
    }

    fn next(&self, table: Table) -> i64 {
        self.batches[table as usize].next_row()
    }

    fn row(&self, id: impl Id) -> Result<i64> {
        id.row(self.issuer)
    }

    fn optional(&self, id: Option<impl Id>) -> Result<Option<i64>> {
        id.map(|id| self.row(id)).transpose()
    }

    fn owner(&self, owners: &[Owner], id: impl Id) -> Result<Owner> {
        Ok(owners[self.row(id)? as usize - 1])
    }
}

fn json(value: Option<&Json>) -> Cell<'_> {
    value.map_or(Cell::EmptyObject, Cell::Json)
}

fn processor(processor: Processor) -> &'static str {
    match processor {
        Processor::Cpu => "CPU",
        Processor::Gpu => "GPU",
    }
}

/// A version 4 UUID. AMD's tools tell databases apart by it when they open several at once.
fn random_guid() -> String {
    let random = RandomState::new();
    let hex = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
    format!("{}-{}-4{}-a{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
