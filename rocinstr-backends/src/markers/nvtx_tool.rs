//! Being the NVTX tool of every module in the process.

use std::borrow::Cow;
use std::ffi::{OsString, c_char, c_int};
use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rocinstr_core::Value;
use rocinstr_core::recorder::{self, c_name, guard};
use rocinstr_core::writer::Registry;
use rustc_hash::FxBuildHasher;

use super::inward::Domain;
use super::nvtx::{self, Attributes, Callbacks, GetExportTable, Pointer};
use crate::process::Error;
use crate::process::library::Library;
use crate::process::system_heap::leak_str;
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
    trampoline_so::load(STUB, [(nvtx::ENTRY, Export::Function(initialize as Pointer))])?;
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

/// The forms in which a call takes its text. Each is null or points at what its type says.
trait Message: Copy {
    unsafe fn text<'a>(self) -> Cow<'a, str>;

    unsafe fn payload(self) -> Option<Value<'static>> {
        None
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

    unsafe fn payload(self) -> Option<Value<'static>> {
        // SAFETY: the payload's type says which of its sizes is set.
        unsafe {
            let Attributes { payload_type, payload, .. } = whole(self)?;
            Some(match payload_type {
                1 => Value::Uint(payload.long),
                2 => Value::Int(payload.long as i64),
                3 => Value::Float(f64::from_bits(payload.long)),
                4 => Value::Uint(payload.short.into()),
                5 => Value::Int((payload.short as i32).into()),
                6 => Value::Float(f32::from_bits(payload.short).into()),
                _ => return None,
            })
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

unsafe extern "C" fn mark_in<M: Message>(domain: Handle, message: M) {
    // SAFETY: as above.
    guard(|| unsafe { domain.unwrap_or(&DEFAULT).mark(&message.text(), message.payload()) });
}

unsafe extern "C" fn push_in<M: Message>(domain: Handle, message: M) -> c_int {
    // SAFETY: as above.
    guard(|| unsafe { domain.unwrap_or(&DEFAULT).push(&message.text(), message.payload()) });
    NO_DEPTH
}

extern "C" fn pop_in(domain: Handle) -> c_int {
    guard(|| domain.unwrap_or(&DEFAULT).pop());
    NO_DEPTH
}

unsafe extern "C" fn start_in<M: Message>(domain: Handle, message: M) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let id = NEXT.fetch_add(1, Relaxed);
    // SAFETY: as above.
    guard(|| unsafe { domain.unwrap_or(&DEFAULT).start(id, &message.text(), message.payload()) });
    id
}

extern "C" fn stop_in(domain: Handle, id: u64) {
    guard(|| domain.unwrap_or(&DEFAULT).stop(id));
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
