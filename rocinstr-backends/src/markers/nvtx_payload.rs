//! NVTX's extended payloads: bytes, laid out as a schema says that the library has registered.

use std::borrow::Cow;
use std::ffi::c_char;
use std::hash::BuildHasher;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocinstr_core::Value;
use rocinstr_core::format::Lost;
use rocinstr_core::recorder::{self, Fields, c_name};
use rocinstr_core::writer::Registry;
use rustc_hash::FxBuildHasher;

use super::inward::Domain;
use super::nvtx::{self, EnumAttributes, PayloadData, SchemaAttributes, SchemaEntry};
use crate::process::system_heap::{self, leak_str};

/// Registrations are never freed, so their count is bounded.
const MOST_REGISTERED: u64 = 1 << 16;
const MOST_NESTED: usize = 4;
/// What a field is called when its entry has no name.
const UNNAMED: &str = "payload";

static REGISTERED: LazyLock<Option<Registry<Registered>>> = LazyLock::new(|| Registry::new(256));

struct Registered {
    domain: &'static Domain,
    id: u64,
    layout: Layout,
}

enum Layout {
    Struct { entries: &'static [Entry], size: Option<usize>, most_alignment: usize },
    Enum { size: usize, names: &'static [(u64, &'static str)] },
    Union,
}

struct Entry {
    name: &'static str,
    kind: u64,
    flags: u64,
    /// A length, or the index of the entry that holds one.
    detail: usize,
    /// Zero where it follows from the entries before.
    offset: usize,
}

/// # Safety
/// The attributes are as NVTX asks.
pub(super) unsafe fn register_schema(domain: &'static Domain, schema: &SchemaAttributes) -> u64 {
    let has = |field| schema.field_mask & field != 0;
    let entry = |it: &SchemaEntry| Entry {
        // SAFETY: it is a C string.
        name: if it.name.is_null() { UNNAMED } else { leak_str(&unsafe { c_name(it.name) }) },
        kind: it.r#type,
        flags: it.flags,
        detail: it.array_or_union_detail as usize,
        offset: it.offset as usize,
    };
    let layout = || {
        if schema.r#type > nvtx::SCHEMA_TYPE_DYNAMIC {
            return Layout::Union;
        }
        let is_sized = has(nvtx::SCHEMA_HAS_SIZE) && schema.r#type != nvtx::SCHEMA_TYPE_DYNAMIC;
        let is_packed = has(nvtx::SCHEMA_HAS_ALIGNMENT) && schema.pack_align > 0;
        Layout::Struct {
            // SAFETY: there are so many entries.
            entries: leak(unsafe { slice(schema.entries, schema.num_entries) }.iter().map(entry)),
            size: is_sized.then_some(schema.payload_static_size),
            most_alignment: if is_packed { schema.pack_align } else { usize::MAX },
        }
    };
    register(domain, has(nvtx::SCHEMA_HAS_ID).then_some(schema.schema_id), layout)
}

/// # Safety
/// As for [`register_schema`].
pub(super) unsafe fn register_enum(domain: &'static Domain, of: &EnumAttributes) -> u64 {
    // SAFETY: there are so many entries, and each name is null or a C string.
    let layout = || unsafe {
        let entries = slice(of.entries, of.num_entries).iter();
        let names = leak(entries.map(|it| (it.value, leak_str(&c_name(it.name)))));
        Layout::Enum { size: of.size_of_enum, names }
    };
    register(domain, (of.field_mask & nvtx::ENUM_HAS_ID != 0).then_some(of.schema_id), layout)
}

fn register(domain: &'static Domain, id: Option<u64>, layout: impl FnOnce() -> Layout) -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Relaxed);
    let id = id.filter(|id| *id != 0).unwrap_or(nvtx::FIRST_DYNAMIC_ID + count);
    if let Some(all) = REGISTERED.as_ref().filter(|_| count < MOST_REGISTERED) {
        let make = || Some(Registered { domain, id, layout: layout() });
        all.get_or_insert(FxBuildHasher.hash_one(id), |it| it.is(domain, id), make);
    }
    id
}

impl Registered {
    fn is(&self, domain: &Domain, id: u64) -> bool {
        std::ptr::eq(self.domain, domain) && self.id == id
    }
}

fn leak<T>(items: impl Iterator<Item = T>) -> &'static [T] {
    let mut list = system_heap::list();
    list.extend(items);
    list.leak()
}

/// # Safety
/// `first` is null, or points at `count` items.
pub(super) unsafe fn slice<'a, T>(first: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if first.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(first, count) } }
}

/// What an entry's type says of its bytes. Sizes are in bytes.
#[derive(Clone, Copy)]
enum Kind {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
    Address,
    /// With the size of one code unit.
    Text(usize),
    RegisteredText,
    /// A colour or a category, which we do not keep.
    Style,
    Custom(&'static Layout),
}

impl Kind {
    /// The numbers are `NVTX_PAYLOAD_ENTRY_TYPE_*`, and the sizes those of 64-bit Linux.
    fn of(domain: &Domain, id: u64) -> Option<Self> {
        Some(match id {
            1 | 11 => Self::Signed(1),
            3 | 13 => Self::Signed(2),
            5 | 15 | 24 => Self::Signed(4),
            7 | 9 | 17 => Self::Signed(8),
            33 => Self::Signed(16),
            2 | 12 | 25 | 32 => Self::Unsigned(1),
            4 | 14 | 26 => Self::Unsigned(2),
            6 | 16 | 27 | 71 | 73 => Self::Unsigned(4),
            8 | 10 | 18 | 22 | 70 | 72 | 74 => Self::Unsigned(8),
            34 => Self::Unsigned(16),
            42 | 50 => Self::Float(2),
            19 | 43 | 52 => Self::Float(4),
            20 | 44 => Self::Float(8),
            21 | 45 => Self::Float(16),
            23 => Self::Address,
            68 | 69 => Self::Style,
            75 | 76 => Self::Text(1),
            77 => Self::Text(2),
            78 => Self::Text(4),
            80 => Self::RegisteredText,
            _ => {
                let hash = FxBuildHasher.hash_one(id);
                Self::Custom(&REGISTERED.as_ref()?.get(hash, |it| it.is(domain, id))?.layout)
            }
        })
    }

    /// The size of one, which is also its alignment. A struct has neither here.
    fn size(self) -> Option<usize> {
        match self {
            Self::Signed(size) | Self::Unsigned(size) | Self::Float(size) => Some(size),
            Self::Text(size) | Self::Custom(&Layout::Enum { size, .. }) => Some(size),
            Self::Address | Self::RegisteredText => Some(size_of::<usize>()),
            Self::Style => Some(4),
            Self::Custom(_) => None,
        }
    }
}

/// The part of a payload that is yet to be read. Its size may be a bound far past its end, so
/// only what a schema describes is touched.
#[derive(Clone, Copy)]
struct Bytes {
    start: *const u8,
    size: usize,
}

impl Bytes {
    fn unbounded(address: usize) -> Option<Self> {
        (address != 0).then_some(Self { start: address as *const u8, size: usize::MAX })
    }

    fn from(self, offset: usize) -> Option<Self> {
        Some(Self { start: self.start.wrapping_add(offset), size: self.size.checked_sub(offset)? })
    }

    unsafe fn number(self, size: usize) -> Option<u64> {
        if size > self.size || !(1..=8).contains(&size) {
            return None;
        }
        // SAFETY: the schema says that a number is here, inside the payload.
        let bytes = unsafe { slice(self.start, size) };
        Some(bytes.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte)))
    }

    /// The code units before the terminator, of at most `most`.
    unsafe fn units(self, unit: usize, most: usize) -> impl Iterator<Item = u64> {
        // SAFETY: the schema says that text is here; reading stops at its end.
        let read = move |at: usize| unsafe { self.from(at * unit)?.number(unit) };
        (0..most).map_while(read).take_while(|unit| *unit != 0)
    }

    unsafe fn text<'a>(self, unit: usize, most: usize) -> Cow<'a, str> {
        // SAFETY: the caller's promise, as for `units`.
        let units = unsafe { self.units(unit, most.min(Value::KEPT_BYTES)) };
        let unknown = char::REPLACEMENT_CHARACTER;
        match unit {
            // SAFETY: those units have just been read.
            1 => String::from_utf8_lossy(unsafe { slice(self.start, units.count()) }),
            2 => char::decode_utf16(units.map(|it| it as u16))
                .map(|it| it.unwrap_or(unknown))
                .collect(),
            _ => units.map(|it| char::from_u32(it as u32).unwrap_or(unknown)).collect(),
        }
    }
}

/// Adds what the payloads hold to `fields`, counts what cannot be read, and gives their message.
///
/// # Safety
/// Each payload is as its schema says, and outlives the results.
pub(super) unsafe fn read<'a>(
    domain: &Domain,
    payloads: &[PayloadData],
    fields: &mut Fields<'a>,
) -> Option<Cow<'a, str>> {
    let mut reader = Reader { domain, fields, message: None, unread: 0 };
    let has_meaning = |it: &&PayloadData| !nvtx::OPAQUE_SCHEMAS.contains(&it.schema_id);
    for data in payloads.iter().filter(|it| !it.payload.is_null()).filter(has_meaning) {
        let bytes = Bytes { start: data.payload.cast(), size: data.size };
        // SAFETY: the caller's promise.
        let read = Kind::of(domain, data.schema_id).and_then(|kind| unsafe {
            match kind {
                Kind::Text(unit) => reader.text(UNNAMED, true, bytes.text(unit, usize::MAX)),
                _ => reader.value(UNNAMED, matches!(kind, Kind::RegisteredText), kind, bytes, 0),
            }
        });
        reader.unread += u64::from(read.is_none());
    }
    recorder::lose(Lost::MarkerPayload, reader.unread);
    reader.message
}

/// Each unsafe method needs the bytes to be as the schema says. `None` is an entry not read.
struct Reader<'r, 'a> {
    domain: &'r Domain,
    fields: &'r mut Fields<'a>,
    message: Option<Cow<'a, str>>,
    unread: u64,
}

impl<'a> Reader<'_, 'a> {
    fn text(&mut self, name: &'a str, is_message: bool, text: Cow<'a, str>) -> Option<()> {
        match text {
            text if is_message && self.message.is_none() => self.message = Some(text),
            Cow::Borrowed(text) if self.fields.add(name, Value::Text(text)) => {}
            _ => return None,
        }
        Some(())
    }

    unsafe fn value(
        &mut self,
        name: &'a str,
        is_message: bool,
        kind: Kind,
        bytes: Bytes,
        depth: usize,
    ) -> Option<()> {
        // SAFETY: the caller's promise, as in all that follow.
        let bits = || unsafe { bytes.number(kind.size()?) };
        let value = match kind {
            Kind::Signed(size @ ..=8) => {
                let unused = 64 - 8 * size;
                Value::Int((bits()? << unused) as i64 >> unused)
            }
            Kind::Unsigned(_) => Value::Uint(bits()?),
            Kind::Float(4) => Value::Float(f32::from_bits(bits()? as u32).into()),
            Kind::Float(8) => Value::Float(f64::from_bits(bits()?)),
            Kind::Address => Value::Address(bits()?),
            Kind::Style => return Some(()),
            Kind::RegisteredText => {
                // SAFETY: a handle is null or the address of a text that we keep.
                let text = *unsafe { (bits()? as *const &str).as_ref() }?;
                return self.text(name, is_message, text.into());
            }
            Kind::Custom(Layout::Enum { names, .. }) => {
                let bits = bits()?;
                let named = names.iter().find(|(value, _)| *value == bits);
                named.map_or(Value::Uint(bits), |(_, name)| Value::Text(name))
            }
            Kind::Custom(&Layout::Struct { entries, size, most_alignment })
                if depth < MOST_NESTED =>
            {
                let bytes = Bytes { size: bytes.size.min(size.unwrap_or(usize::MAX)), ..bytes };
                // SAFETY: as above.
                unsafe { self.entries(entries, most_alignment, bytes, depth + 1) };
                return Some(());
            }
            _ => return None,
        };
        self.fields.add(name, value).then_some(())
    }

    unsafe fn entries(
        &mut self,
        entries: &[Entry],
        most_alignment: usize,
        bytes: Bytes,
        depth: usize,
    ) {
        // The first entries' numbers, which later ones may name as their length.
        let mut numbers = [None; 32];
        let mut end = Some(0_usize);
        for (index, entry) in entries.iter().enumerate() {
            let Some(kind) = Kind::of(self.domain, entry.kind) else {
                // A list may end with an empty entry.
                (end, self.unread) = (None, self.unread + u64::from(entry.kind != 0));
                continue;
            };
            let count = entry.count(kind, &numbers);
            let unit = if entry.is_pointer(kind) { Some(size_of::<usize>()) } else { kind.size() };
            let offset = match entry.offset {
                0 if index > 0 => end
                    .zip(unit)
                    .and_then(|(end, unit)| end.checked_next_multiple_of(unit.min(most_alignment))),
                given => Some(given),
            };
            let at = offset.and_then(|offset| bytes.from(offset));
            // SAFETY: as above.
            unsafe {
                let units = match count {
                    _ if entry.is_pointer(kind) => Some(1),
                    Count::One => Some(1),
                    Count::Given(count) => Some(count),
                    Count::Terminated => {
                        at.zip(unit).map(|(at, unit)| 1 + at.units(unit, usize::MAX).count())
                    }
                    Count::Unknown => None,
                };
                end = (|| offset?.checked_add(unit?.checked_mul(units?)?))();
                if let (Some(number), Kind::Signed(size) | Kind::Unsigned(size), Count::One) =
                    (numbers.get_mut(index), kind, count)
                {
                    *number = at.filter(|_| !entry.is_pointer(kind)).and_then(|at| at.number(size));
                }
                if entry.flags & nvtx::ENTRY_HIDDEN == 0 || entry.is_message() {
                    let read = at.and_then(|at| self.entry(entry, kind, count, at, depth));
                    self.unread += u64::from(read.is_none());
                }
            }
        }
    }

    unsafe fn entry(
        &mut self,
        entry: &Entry,
        kind: Kind,
        count: Count,
        at: Bytes,
        depth: usize,
    ) -> Option<()> {
        if entry.flags & nvtx::ENTRY_IS_OFFSET != 0 {
            return None;
        }
        // SAFETY: as above.
        unsafe {
            let at = match entry.is_pointer(kind) {
                true => Bytes::unbounded(at.number(size_of::<*const c_char>())? as usize)?,
                false => at,
            };
            let (name, is_message) = (entry.name, entry.is_message());
            match (kind, count) {
                (Kind::Text(unit), Count::Given(most)) => {
                    self.text(name, is_message, at.text(unit, most))
                }
                (Kind::Text(unit), Count::One | Count::Terminated) => {
                    self.text(name, is_message, at.text(unit, usize::MAX))
                }
                (_, Count::One) => self.value(name, is_message, kind, at, depth),
                _ => None,
            }
        }
    }
}

/// How many numbers, or code units of text, an entry holds.
#[derive(Clone, Copy)]
enum Count {
    One,
    Given(usize),
    Terminated,
    Unknown,
}

impl Entry {
    fn is_message(&self) -> bool {
        self.flags & (nvtx::ENTRY_IS_MESSAGE | nvtx::ENTRY_IS_TIME) == nvtx::ENTRY_IS_MESSAGE
    }

    /// Text with no length is a `char *` even without the flag.
    fn is_pointer(&self, kind: Kind) -> bool {
        let has_length = self.detail > 0 || self.flags & nvtx::ARRAY_KINDS != 0;
        self.flags & nvtx::ENTRY_IS_POINTER != 0 || matches!(kind, Kind::Text(_)) && !has_length
    }

    fn count(&self, kind: Kind, numbers: &[Option<u64>]) -> Count {
        match self.flags & nvtx::ARRAY_KINDS {
            0 if self.detail == 0 || !matches!(kind, Kind::Text(_)) => Count::One,
            0 | nvtx::ARRAY_FIXED_SIZE => Count::Given(self.detail),
            nvtx::ARRAY_ZERO_TERMINATED if self.detail == 0 => Count::Terminated,
            nvtx::ARRAY_LENGTH_INDEX => {
                let length = numbers.get(self.detail).copied().flatten();
                length.map_or(Count::Unknown, |length| Count::Given(length as usize))
            }
            _ => Count::Unknown,
        }
    }
}
