//! Being the NVTX tool of every module in the process.

use std::borrow::Cow;
use std::ffi::{OsString, c_char, c_int};
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocinstr_core::Value;
use rocinstr_core::recorder::{self, Fields, c_name, guard};
use rocinstr_core::writer::Registry;
use rustc_hash::FxBuildHasher;

use super::inward::Domain;
use super::nvtx::{self, Attributes, Callbacks, Extension, GetExportTable, PayloadData, Pointer};
use super::nvtx_payload::{self, slice};
use crate::process::Error;
use crate::process::library::Library;
use crate::process::system_heap::{self, leak_str};
use crate::process::trampoline_so::{self, Export};

/// No file has this name, so NVTX stays off in a child that inherits the variable.
const STUB: &str = "librocinstr-nvtx.so";
/// `NVTX_NO_PUSH_POP_TRACKING`, which a push or a pop also gives with no tool.
const NO_DEPTH: c_int = -2;

static DEFAULT: Domain = Domain::new("nvtx");
/// A handle is the address of an entry. Equal names get the same one, and none is ever freed.
static HANDLES: OnceLock<(Registry<Domain>, Registry<&str>)> = OnceLock::new();

/// The library of a tool that is not rocinstr.
pub(super) fn other() -> Option<OsString> {
    std::env::var_os(nvtx::VARIABLE).filter(|path| !path.is_empty() && path != STUB)
}

/// Does nothing where another copy of rocinstr has.
pub(super) fn offer() -> Result<(), Error> {
    if Library::loaded(STUB).is_some() {
        return Ok(());
    }
    let registries =
        Registry::new(16).zip(Registry::new(1024)).ok_or(Error::Refused("out of memory".into()))?;
    HANDLES.get_or_init(|| registries);
    recorder::stay_loaded();
    let entries =
        [(nvtx::ENTRY, initialize as Pointer), (nvtx::EXTENSION_ENTRY, extend as Pointer)];
    trampoline_so::load(STUB, entries.map(|(name, entry)| (name, Export::Function(entry))))?;
    if std::env::var_os(nvtx::VARIABLE).is_none_or(|path| path != STUB) {
        recorder::set_variable(nvtx::VARIABLE, STUB);
    }
    Ok(())
}

unsafe extern "C" fn initialize(export_table: GetExportTable) -> c_int {
    // SAFETY: the module passes its own function.
    guard(|| unsafe { fill_tables(export_table) }).unwrap_or(0)
}

unsafe fn fill_tables(export_table: GetExportTable) -> c_int {
    use nvtx::{MODULE_CORE as CORE, MODULE_DOMAINS as DOMAINS};
    type Wide = *const libc::wchar_t;
    type Narrow = *const c_char;
    type Full = *const Attributes;
    let functions = [
        (CORE, 1, mark::<Full> as Pointer),
        (CORE, 2, mark::<Narrow> as Pointer),
        (CORE, 3, mark::<Wide> as Pointer),
        (CORE, 4, start::<Full> as Pointer),
        (CORE, 5, start::<Narrow> as Pointer),
        (CORE, 6, start::<Wide> as Pointer),
        (CORE, 7, stop as Pointer),
        (CORE, 8, push::<Full> as Pointer),
        (CORE, nvtx::RANGE_PUSH_A, push::<Narrow> as Pointer),
        (CORE, 10, push::<Wide> as Pointer),
        (CORE, nvtx::RANGE_POP, pop as Pointer),
        (DOMAINS, 1, mark_in::<Full> as Pointer),
        (DOMAINS, 2, start_in::<Full> as Pointer),
        (DOMAINS, 3, stop_in as Pointer),
        (DOMAINS, 4, push_in::<Full> as Pointer),
        (DOMAINS, 5, pop_in as Pointer),
        (DOMAINS, 10, register::<Narrow> as Pointer),
        (DOMAINS, 11, register::<Wide> as Pointer),
        (DOMAINS, 12, create::<Narrow> as Pointer),
        (DOMAINS, 13, create::<Wide> as Pointer),
    ];
    // SAFETY: the module gives this table or null, then `length` addresses that are ours to fill.
    unsafe {
        let callbacks = export_table(nvtx::EXPORT_CALLBACKS).cast::<Callbacks>().as_ref();
        let Some(callbacks) = callbacks else { return 0 };
        for (module, id, function) in functions {
            let (mut table, mut length) = (std::ptr::null(), 0);
            if (callbacks.table)(module, &mut table, &mut length) != 0 && id < length as usize {
                table.add(id).read().as_mut().into_iter().for_each(|slot| *slot = function);
            }
        }
    }
    1
}

/// Serves the extension for payloads. The functions of any other then do nothing.
unsafe extern "C" fn extend(extension: &Extension) -> c_int {
    let functions = [
        (nvtx::REGISTER_SCHEMA, register_schema as Pointer),
        (nvtx::REGISTER_ENUM, register_enum as Pointer),
        (nvtx::MARK_PAYLOAD, mark_with as Pointer),
        (nvtx::PUSH_PAYLOAD, push_with as Pointer),
        (nvtx::POP_PAYLOAD, pop_with as Pointer),
        (nvtx::START_PAYLOAD, start_with as Pointer),
        (nvtx::END_PAYLOAD, stop_with as Pointer),
        (nvtx::DOMAIN_IS_ENABLED, is_enabled as Pointer),
    ];
    if extension.module_id != nvtx::EXT_PAYLOAD_MODULEID {
        return 0;
    }
    // SAFETY: the module gives so many segments, each with so many slots that are ours to fill.
    unsafe {
        let Some(segment) = slice(extension.segments, extension.segments_count).first() else {
            return 0;
        };
        for (id, function) in functions.into_iter().filter(|(id, _)| *id < segment.slot_count) {
            segment.function_slots.add(id).write(function);
        }
    }
    1
}

/// The forms in which a call takes its text. Each is null or points at what its type says.
trait Message: Copy {
    unsafe fn text<'a>(self) -> Cow<'a, str>;

    /// The text, after adding any payload to `fields`.
    unsafe fn read<'a>(self, _: &Domain, _: &mut Fields<'a>) -> Cow<'a, str> {
        // SAFETY: the caller's promise.
        unsafe { self.text() }
    }
}

impl Message for &[PayloadData] {
    unsafe fn text<'a>(self) -> Cow<'a, str> {
        unnamed()
    }

    unsafe fn read<'a>(self, domain: &Domain, fields: &mut Fields<'a>) -> Cow<'a, str> {
        // SAFETY: each is as its schema says.
        let message = unsafe { nvtx_payload::read(domain, self, fields) };
        message.filter(|it| !it.is_empty()).unwrap_or_else(unnamed)
    }
}

impl Message for *const c_char {
    unsafe fn text<'a>(self) -> Cow<'a, str> {
        // SAFETY: it is null or a C string.
        unsafe { c_name(self) }
    }
}

impl Message for *const libc::wchar_t {
    unsafe fn text<'a>(self) -> Cow<'a, str> {
        let most = if self.is_null() { 0 } else { 1024 };
        // SAFETY: reading stops at the terminator.
        let units = (0..most)
            .map(|at| unsafe { *self.cast::<u32>().add(at) })
            .take_while(|unit| *unit != 0);
        let text: String = units.map(|unit| char::from_u32(unit).unwrap_or('\u{fffd}')).collect();
        if text.is_empty() { unnamed() } else { text.into() }
    }
}

impl Message for *const Attributes {
    unsafe fn text<'a>(self) -> Cow<'a, str> {
        // SAFETY: the message's type says what it points at; a registered one is from `register`.
        unsafe {
            match whole(self).map(|event| (event.message_type, event.message)) {
                Some((1, text)) => text.cast::<c_char>().text(),
                Some((2, text)) => text.cast::<libc::wchar_t>().text(),
                Some((3, handle)) => {
                    handle.cast::<&str>().as_ref().map_or_else(unnamed, |text| Cow::from(*text))
                }
                _ => unnamed(),
            }
        }
    }

    unsafe fn read<'a>(self, domain: &Domain, fields: &mut Fields<'a>) -> Cow<'a, str> {
        // SAFETY: the payload's type says which of its sizes is set, or that it is an address.
        unsafe {
            let Some(event) = whole(self) else { return unnamed() };
            let payload = &event.payload;
            let value = match event.payload_type {
                1 => Value::Uint(payload.long),
                2 => Value::Int(payload.long as i64),
                3 => Value::Float(f64::from_bits(payload.long)),
                4 => Value::Uint(payload.short.into()),
                5 => Value::Int((payload.short as i32).into()),
                6 => Value::Float(f32::from_bits(payload.short).into()),
                nvtx::PAYLOAD_TYPE_EXT => {
                    let count = event.payload_count.max(0) as usize;
                    let message =
                        slice(payload.long as *const PayloadData, count).read(domain, fields);
                    return if event.message_type == 0 { message } else { self.text() };
                }
                _ => return self.text(),
            };
            fields.add("payload", value);
            self.text()
        }
    }
}

/// # Safety
/// `event` is null, or points at as many bytes as its `size` says.
unsafe fn whole<'a>(event: *const Attributes) -> Option<&'a Attributes> {
    // SAFETY: the caller's promise.
    unsafe {
        (!event.is_null() && usize::from((*event).size) >= size_of::<Attributes>()).then(|| &*event)
    }
}

fn unnamed<'a>() -> Cow<'a, str> {
    // SAFETY: it takes null.
    unsafe { c_name(std::ptr::null()) }
}

/// A handle from [`create`], or null for the default domain.
type Handle = Option<&'static Domain>;

unsafe extern "C" fn create<M: Message>(name: M) -> Handle {
    guard(|| {
        // SAFETY: the caller keeps NVTX's contract, as in all that follow.
        let name = unsafe { name.text() };
        let (hash, make) = (FxBuildHasher.hash_one(&name), || Some(Domain::new(leak_str(&name))));
        HANDLES.get()?.0.get_or_insert(hash, |known| known.name() == name, make)
    })?
}

unsafe extern "C" fn register<M: Message>(_: Handle, text: M) -> Option<&'static &'static str> {
    guard(|| {
        // SAFETY: as above.
        let text = unsafe { text.text() };
        let (hash, make) = (FxBuildHasher.hash_one(&text), || Some(leak_str(&text)));
        HANDLES.get()?.1.get_or_insert(hash, |known| *known == text, make)
    })?
}

/// Gives `record` the message's label and fields.
unsafe fn deliver(
    domain: Handle,
    message: impl Message,
    record: impl for<'a> FnOnce(&'static Domain, &'a str, Fields<'a>),
) {
    guard(|| {
        let (domain, mut fields) = (domain.unwrap_or(&DEFAULT), Fields::default());
        // SAFETY: as above.
        let label = unsafe { message.read(domain, &mut fields) };
        record(domain, &label, fields);
    });
}

unsafe extern "C" fn mark_in<M: Message>(domain: Handle, message: M) {
    // SAFETY: as above.
    unsafe { deliver(domain, message, |domain, label, fields| domain.mark(label, fields)) }
}

unsafe extern "C" fn push_in<M: Message>(domain: Handle, message: M) -> c_int {
    // SAFETY: as above.
    unsafe { deliver(domain, message, |domain, label, fields| domain.push(label, fields)) };
    NO_DEPTH
}

extern "C" fn pop_in(domain: Handle) -> c_int {
    guard(|| domain.unwrap_or(&DEFAULT).pop(|_| ()));
    NO_DEPTH
}

unsafe extern "C" fn start_in<M: Message>(domain: Handle, message: M) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Relaxed);
    // SAFETY: as above.
    unsafe { deliver(domain, message, |domain, label, fields| domain.start(id, label, fields)) };
    id
}

extern "C" fn stop_in(domain: Handle, id: u64) {
    guard(|| domain.unwrap_or(&DEFAULT).stop(id, |_| ()));
}

unsafe extern "C" fn register_schema(domain: Handle, of: Option<&nvtx::SchemaAttributes>) -> u64 {
    let domain = domain.unwrap_or(&DEFAULT);
    // SAFETY: as above.
    of.and_then(|of| guard(|| unsafe { nvtx_payload::register_schema(domain, of) })).unwrap_or(0)
}

unsafe extern "C" fn register_enum(domain: Handle, of: Option<&nvtx::EnumAttributes>) -> u64 {
    let domain = domain.unwrap_or(&DEFAULT);
    // SAFETY: as above.
    of.and_then(|of| guard(|| unsafe { nvtx_payload::register_enum(domain, of) })).unwrap_or(0)
}

extern "C" fn is_enabled(_: Handle) -> u8 {
    1
}

type Payloads = *const PayloadData;

unsafe extern "C" fn mark_with(domain: Handle, first: Payloads, count: usize) {
    // SAFETY: as above.
    unsafe { mark_in(domain, slice(first, count)) }
}

unsafe extern "C" fn push_with(domain: Handle, first: Payloads, count: usize) -> c_int {
    // SAFETY: as above.
    unsafe { push_in(domain, slice(first, count)) }
}

unsafe extern "C" fn start_with(domain: Handle, first: Payloads, count: usize) -> u64 {
    // SAFETY: as above.
    unsafe { start_in(domain, slice(first, count)) }
}

unsafe extern "C" fn pop_with(domain: Handle, first: Payloads, count: usize) -> c_int {
    let domain = domain.unwrap_or(&DEFAULT);
    // SAFETY: as above.
    guard(|| domain.pop(|range| unsafe { mark_end(domain, range, slice(first, count)) }));
    NO_DEPTH
}

unsafe extern "C" fn stop_with(domain: Handle, id: u64, first: Payloads, count: usize) {
    let domain = domain.unwrap_or(&DEFAULT);
    // SAFETY: as above.
    guard(|| domain.stop(id, |range| unsafe { mark_end(domain, range, slice(first, count)) }));
}

/// A span's name and the names of its fields are fixed when it starts, so what a range's end
/// brings is a mark.
unsafe fn mark_end(domain: &'static Domain, range: &str, payloads: &[PayloadData]) {
    let mut fields = Fields::default();
    // SAFETY: as above.
    let message = unsafe { nvtx_payload::read(domain, payloads, &mut fields) };
    if let Some(message) = &message {
        fields.add("message", Value::Text(message));
    }
    if !fields.values().is_empty() {
        let mut label = system_heap::list();
        label.extend(range.bytes().chain(*b" (end)"));
        domain.mark(str::from_utf8(&label).unwrap_or_default(), fields);
    }
}

unsafe extern "C" fn mark<M: Message>(message: M) {
    // SAFETY: as above.
    unsafe { mark_in(None, message) }
}

unsafe extern "C" fn push<M: Message>(message: M) -> c_int {
    // SAFETY: as above.
    unsafe { push_in(None, message) }
}

extern "C" fn pop() -> c_int {
    pop_in(None)
}

unsafe extern "C" fn start<M: Message>(message: M) -> u64 {
    // SAFETY: as above.
    unsafe { start_in(None, message) }
}

extern "C" fn stop(id: u64) {
    stop_in(None, id);
}
