//! What is registered once, for events to refer to. Times are in nanoseconds.

use super::{AgentId, CodeObjectId, NodeId, ProcessId, StringId, ThreadId};

/// The value of a JSON column.
pub type Json = serde_json::Value;

/// A machine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node<'a> {
    /// Tells it from the others; registering it again gives the same id.
    pub machine_id: &'a str,
    /// Its name on the network.
    pub hostname: Option<&'a str>,
    /// Its network domain.
    pub domain: Option<&'a str>,
    /// The operating system, as `uname -s` prints it.
    pub system: Option<&'a str>,
    /// As `uname -r` prints it.
    pub release: Option<&'a str>,
    /// As `uname -v` prints it.
    pub version: Option<&'a str>,
    /// As `uname -m` prints it.
    pub hardware: Option<&'a str>,
}

/// A process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Process<'a> {
    /// Where it ran.
    pub node: NodeId,
    /// The system's id for it.
    pub pid: u32,
    /// The system's id for its parent.
    pub parent_pid: Option<u32>,
    /// When recording began.
    pub start: Option<u64>,
    /// When recording ended.
    pub end: Option<u64>,
    /// Its command line.
    pub command: Option<&'a str>,
    /// Its environment variables, as an object.
    pub environment: Option<&'a Json>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// A host thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thread<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// The system's id for it.
    pub tid: u64,
    /// Its name.
    pub name: Option<&'a str>,
    /// When it began.
    pub start: Option<u64>,
    /// When it ended.
    pub end: Option<u64>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// The kinds of processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Processor {
    /// A device.
    #[default]
    Gpu,
    /// The host.
    Cpu,
}

/// A CPU or GPU, as one process sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Agent<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// Which of the two it is.
    pub processor: Processor,
    /// Its place among all of the machine's agents.
    pub absolute_index: u32,
    /// Its place among the agents that the process can see.
    pub logical_index: u32,
    /// Its place among those of its kind: the device number.
    pub type_index: u32,
    /// The hardware's own id.
    pub uuid: Option<u64>,
    /// Its architecture, such as `gfx942`.
    pub name: Option<&'a str>,
    /// Its model name.
    pub model: Option<&'a str>,
    /// Who makes it.
    pub vendor: Option<&'a str>,
    /// The name it is sold under.
    pub product: Option<&'a str>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// A hardware queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Queue<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// Its name.
    pub name: Option<&'a str>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// A stream of a runtime such as HIP.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stream<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// Its name.
    pub name: Option<&'a str>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// How a counter's values relate to each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueType {
    /// Each stands alone.
    #[default]
    Absolute,
    /// Each includes all the earlier ones.
    Accumulated,
    /// Each is the change since the one before.
    Relative,
}

/// The definition of a hardware or software counter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Counter<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// The agent that has it.
    pub agent: Option<AgentId>,
    /// The kind of processor it measures.
    pub target: Option<Processor>,
    /// Its name.
    pub name: &'a str,
    /// Its identifier, if that is not its name.
    pub symbol: Option<&'a str>,
    /// The hardware's number for it.
    pub event_code: Option<u32>,
    /// Which of several like units it counts.
    pub instance: Option<u32>,
    /// One line about it.
    pub description: Option<&'a str>,
    /// More about it.
    pub long_description: &'a str,
    /// The software that collects it.
    pub component: Option<&'a str>,
    /// The unit of its values.
    pub units: &'a str,
    /// How its values relate.
    pub value_type: ValueType,
    /// The hardware block that counts it.
    pub block: Option<&'a str>,
    /// The formula, if it is derived from other counters.
    pub expression: Option<&'a str>,
    /// Whether it is a fixed property of the hardware.
    pub is_constant: bool,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// Where a code object was loaded from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// A file.
    #[default]
    File,
    /// The process's memory.
    Memory,
}

/// A module of device code.
#[derive(Clone, Copy, Debug, Default)]
pub struct CodeObject<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// The agent it was loaded on.
    pub agent: Option<AgentId>,
    /// Where its bytes are.
    pub uri: Option<&'a str>,
    /// What kind of place that is.
    pub storage: Option<Storage>,
    /// The address it was loaded at.
    pub load_base: Option<u64>,
    /// The bytes it takes there.
    pub load_size: Option<u64>,
    /// What to add to an address in the file to get the loaded one.
    pub load_delta: Option<i64>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// A kernel in a code object.
#[derive(Clone, Copy, Debug, Default)]
pub struct KernelSymbol<'a> {
    /// The module that holds it.
    pub code_object: CodeObjectId,
    /// Its symbol.
    pub name: &'a str,
    /// The name to show, if that is not its symbol.
    pub display_name: Option<&'a str>,
    /// The handle that dispatches name it by.
    pub kernel_object: Option<u64>,
    /// The bytes of its arguments.
    pub kernarg_size: Option<u32>,
    /// The alignment of its arguments.
    pub kernarg_alignment: Option<u32>,
    /// The static shared memory of a workgroup, in bytes.
    pub group_segment_size: Option<u32>,
    /// The static scratch memory of a work-item, in bytes.
    pub private_segment_size: Option<u32>,
    /// Its scalar registers.
    pub sgpr_count: Option<u32>,
    /// Its vector registers.
    pub arch_vgpr_count: Option<u32>,
    /// Its accumulation registers.
    pub accum_vgpr_count: Option<u32>,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}

/// A named series of samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct Track<'a> {
    /// The process it belongs to.
    pub process: ProcessId,
    /// Its thread. The `samples` view shows only tracks that have one.
    pub thread: Option<ThreadId>,
    /// Its name.
    pub name: StringId,
    /// Anything else worth keeping.
    pub extdata: Option<&'a Json>,
}
