//! What a journal says once, and events refer to by [`Id`].

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Id, Mode, Ticks};
use crate::SiteKind;

/// Something described once. Stored in journals: append only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Definition<'a> {
    /// The recording process; always the first definition.
    Process(Box<ProcessInfo>),
    /// An annotation.
    Site(SiteDefinition<'a>),
    /// A GPU.
    Device(Device),
    /// A stream or hardware queue.
    Queue(Queue),
    /// A kernel, or a kind of copy or fill.
    Operation(Operation),
    /// A loaded module of device code.
    CodeObject(CodeObject),
    /// A fact for the report to show.
    Note {
        /// What it is about.
        topic: Cow<'a, str>,
        /// The fact.
        text: Cow<'a, str>,
    },
    /// A hardware counter.
    HardwareCounter(super::Counter),
    /// A launch's hardware counters. They are few, and every mode keeps them.
    Counted(Box<super::CountedRecord>),
    /// Something that the whole process used, from its start to a normal exit.
    Usage(Usage),
    /// A measurement of the process's clock against its job's.
    ClockMatch(super::ClockMatch),
    /// A kernel and launch configuration that was selected for capture.
    Instance(Instance),
    /// The path of the executable or of a library.
    Image(Cow<'a, [u8]>),
    /// The native stack of some launches, whose records and totals name this in place of `node`.
    LaunchStack {
        /// The innermost open node; the default outside any span.
        node: Id,
        /// Innermost first: each call's [`Image`](Self::Image), and its address in that file.
        frames: Cow<'a, [(Id, u64)]>,
    },
    /// A failure of a device, which ended its work.
    Fault {
        /// The [`Device`], if that is known.
        device: Option<Id>,
        /// What the vendor's runtime calls it, and any address.
        error: Cow<'a, str>,
    },
    /// Properties of an [`Operation`] that were learnt after it was defined. The reader adds them.
    MoreProperties {
        /// The operation.
        of: Id,
        /// What to add.
        properties: Properties,
    },
    /// A change of mode.
    ModeSwitch(super::ModeSwitch),
}

/// A kernel with one launch configuration, selected for capture.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    /// Its number in its process. A later definition with the same number replaces this one.
    pub number: u32,
    /// The kernel's name, demangled.
    pub kernel: String,
    /// Its blocks (workgroups) in each dimension.
    pub grid: [u32; 3],
    /// The threads of each block.
    pub block: [u32; 3],
    /// The shared memory (LDS) that the launch asks for.
    pub shared_bytes: u32,
    /// Its launches, once the process has counted them all.
    pub occurrences: Option<u64>,
    /// The file in the run's `captures` folder, or why there is none.
    pub capture: Result<String, NotCaptured>,
}

/// Why an [`Instance`] has no capture. A journal keeps the reason as it was told to the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{0}")]
pub struct NotCaptured(String);

impl NotCaptured {
    /// For this reason.
    pub fn because(reason: impl std::fmt::Display) -> Self {
        Self(reason.to_string())
    }
}

/// An amount that the whole process used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// What, as in `cpu_time`.
    pub name: String,
    /// `ns`, `B`, `%`, or empty for a count.
    pub unit: String,
    /// How much.
    pub value: f64,
}

/// Names and values with no fixed meaning.
pub type Properties = Vec<(String, String)>;

/// The process that wrote a journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessInfo {
    /// The executable's file name.
    pub program: String,
    /// Its command line, the program first.
    pub command: Vec<String>,
    /// The host's name.
    pub host: String,
    /// Equal for processes that share a kernel, and so a raw clock.
    pub boot_id: String,
    /// The process id.
    pub pid: u32,
    /// Its parent's.
    pub parent_pid: u32,
    /// Its rank in a parallel job.
    pub rank: Option<u32>,
    /// That job.
    pub job: Option<super::Job>,
    /// The fork that made it.
    pub fork: Option<super::Fork>,
    /// What was kept, until any [`Definition::ModeSwitch`].
    pub mode: Mode,
    /// When recording began.
    pub start: Ticks,
    /// The same moment on `CLOCK_MONOTONIC_RAW`.
    pub start_raw_ns: u64,
    /// The same moment since 1970.
    pub start_unix_ns: u64,
}

/// An annotation, as in [`SiteInfo`](crate::SiteInfo).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteDefinition<'a> {
    /// What it records.
    pub kind: SiteKind,
    /// Its name.
    pub name: Cow<'a, str>,
    /// Its category; may be empty.
    pub category: Cow<'a, str>,
    /// Its source file; may be empty.
    pub file: Cow<'a, str>,
    /// The line in that file.
    pub line: u32,
    /// The unit of its values; may be empty.
    pub unit: Cow<'a, str>,
    /// The names of its fields.
    pub fields: FieldNames<'a>,
}

/// The names of a site's fields: borrowed when written, so that writing allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, from = "Vec<String>")]
pub enum FieldNames<'a> {
    /// As in the source.
    Borrowed(&'a [&'a str]),
    /// As read back.
    Owned(Vec<String>),
}

impl From<Vec<String>> for FieldNames<'_> {
    fn from(names: Vec<String>) -> Self {
        Self::Owned(names)
    }
}

impl FieldNames<'_> {
    /// The name of the field at `index`.
    pub fn get(&self, index: usize) -> Option<&str> {
        match self {
            Self::Borrowed(names) => names.get(index).copied(),
            Self::Owned(names) => names.get(index).map(String::as_str),
        }
    }
}

/// Who made a GPU. Append only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Vendor {
    /// AMD.
    #[default]
    Amd,
    /// NVIDIA.
    Nvidia,
    /// One that rocinstr has no back end for: see [`Device::vendor_name`].
    Other,
}

impl Vendor {
    const NAMES: [(Self, &str); 2] = [(Self::Amd, "AMD"), (Self::Nvidia, "NVIDIA")];

    /// Its name; [`Vendor::Other`] has none.
    pub fn name(self) -> Option<&'static str> {
        Self::NAMES.into_iter().find(|it| it.0 == self).map(|it| it.1)
    }
}

/// A GPU.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    /// Who made it.
    pub vendor: Vendor,
    /// Its number among the process's GPUs.
    pub index: u32,
    /// The product's name.
    pub name: String,
    /// Its instruction set, as `gfx942` or `sm_90`.
    pub architecture: String,
    /// Whatever else the vendor's library says of it.
    pub properties: Properties,
}

impl Device {
    /// The property that names a [`Vendor::Other`].
    const VENDOR: &str = "vendor";

    /// The name of who made it.
    pub fn vendor_name(&self) -> &str {
        self.vendor.name().or(self.property(Self::VENDOR)).unwrap_or("unknown")
    }

    /// The value of one of its properties.
    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.iter().find(|(name, _)| name == key).map(|(_, value)| &**value)
    }

    /// The same device, made by the vendor of this name, known or not.
    pub fn made_by(mut self, vendor: &str) -> Self {
        let known = Vendor::NAMES.into_iter().find(|it| it.1.eq_ignore_ascii_case(vendor));
        self.vendor = known.map_or(Vendor::Other, |it| it.0);
        self.properties.retain(|(key, _)| key != Self::VENDOR);
        if known.is_none() {
            self.properties.push((Self::VENDOR.into(), vendor.into()));
        }
        self
    }

    /// What every output calls it, as `GPU 0`.
    pub fn label(&self) -> String {
        format!("GPU {}", self.index)
    }
}

/// A line of device work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    /// Its [`Device`].
    pub device: Id,
    /// The vendor's number for it.
    pub number: u64,
    /// Its track's name, as `stream 7`.
    pub name: String,
}

/// What a piece of device work does. Append only.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum OperationKind {
    /// Runs a kernel.
    #[default]
    Kernel,
    /// Copies memory.
    Copy,
    /// Sets memory to a value.
    Fill,
}

/// A kernel, or a kind of copy or fill.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// What it does.
    pub kind: OperationKind,
    /// A kernel's symbol, still mangled; or words such as `copy host to device`.
    pub name: String,
    /// The [`CodeObject`] a kernel is in.
    pub code_object: Option<Id>,
    /// Registers, argument size and the like.
    pub properties: Properties,
}

/// A loaded module of device code.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeObject {
    /// The [`Device`] it was loaded on.
    pub device: Option<Id>,
    /// Where it came from.
    pub uri: String,
    /// Its lowest address.
    pub base: u64,
    /// Its size in memory.
    pub size: u64,
    /// Its loaded addresses less those in the file.
    pub delta: i64,
}
