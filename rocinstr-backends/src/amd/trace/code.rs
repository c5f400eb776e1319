//! Code objects and their kernels, from when an executable is frozen until it is destroyed.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, RwLock};

use rocinstr_core::Value::{Address, Int, Text, Uint};
use rocinstr_core::format::{CodeObject, Definition, Id, Mode, Operation, OperationKind};
use rocinstr_core::recorder;

use super::allocation::Allocation;
use super::blit::Blit;
use super::{agents, events, held, loader, observe, original};
use crate::amd::metadata;
use crate::amd::sys::{self, Agent, Handle, Pointer, STATUS_SUCCESS, Status};

pub(crate) struct Kernel {
    /// The symbol, still mangled, without `.kd`.
    pub name: String,
    /// What dispatch packets name it by.
    pub object: u64,
    pub argument_bytes: u32,
    /// Set if HIP copies or fills with it.
    pub(super) blit: Option<Blit>,
    code_object: Option<Id>,
    operation: OnceLock<Id>,
}

struct Loaded {
    agent: Agent,
    description: CodeObject,
    id: Option<Id>,
    /// By each kernel's name, from when one is first asked for.
    layouts: OnceLock<BTreeMap<String, Layout>>,
}

/// The offset and size of each argument that the program gives a kernel.
pub(super) type Layout = Arc<[(usize, usize)]>;

struct Executable {
    code_objects: Vec<Loaded>,
    kernels: Vec<Arc<Kernel>>,
}

static KERNELS: RwLock<BTreeMap<u64, Arc<Kernel>>> = RwLock::new(BTreeMap::new());
static EXECUTABLES: Mutex<BTreeMap<Handle, Executable>> = Mutex::new(BTreeMap::new());

/// The kernel that a dispatch packet names.
pub(crate) fn kernel(object: u64) -> Arc<Kernel> {
    with_kernel(object, Arc::clone)
}

/// The same under the lock, which spares a launch the count of references.
pub(super) fn with_kernel<R>(object: u64, look: impl FnOnce(&Arc<Kernel>) -> R) -> R {
    static UNKNOWN: LazyLock<Arc<Kernel>> = LazyLock::new(|| {
        let (name, operation) = ("unknown kernel".into(), OnceLock::new());
        Arc::new(Kernel {
            name,
            object: 0,
            argument_bytes: 0,
            blit: None,
            code_object: None,
            operation,
        })
    });
    look(held(KERNELS.read()).get(&object).unwrap_or_else(|| &UNKNOWN))
}

/// That of the kernels of this name, if all that are loaded agree.
pub(super) fn argument_layout(name: &str) -> Option<Layout> {
    let executables = held(EXECUTABLES.lock());
    let mut layouts = executables.values().flat_map(|executable| {
        let named = executable.kernels.iter().filter(|kernel| kernel.name == name);
        named.map(|kernel| {
            let code = executable.code_objects.iter().find(|it| it.holds(kernel.object))?;
            code.layouts.get_or_init(|| code.read_layouts().unwrap_or_default()).get(name)
        })
    });
    let first = layouts.next()??;
    layouts.all(|it| it == Some(first)).then(|| Arc::clone(first))
}

impl Kernel {
    /// Described at its first launch: a library loads thousands of kernels that never run.
    pub fn operation(&self) -> Id {
        *self.operation.get_or_init(|| match self.code_object {
            Some(_) => self.define(),
            // A kernel that is loaded again is the same one.
            None => {
                static BY_NAME: Mutex<BTreeMap<String, Id>> = Mutex::new(BTreeMap::new());
                *held(BY_NAME.lock()).entry(self.name.clone()).or_insert_with(|| self.define())
            }
        })
    }

    fn define(&self) -> Id {
        let operation = Operation {
            kind: OperationKind::Kernel,
            name: self.name.clone(),
            code_object: self.code_object,
            properties: vec![("argument_bytes".into(), self.argument_bytes.to_string())],
        };
        recorder::define(&Definition::Operation(operation)).unwrap_or_default()
    }

    fn report(&self, unloaded: bool) {
        let event = if unloaded { events::KERNEL_UNLOAD } else { events::KERNEL_LOAD };
        observe::event(event, &[Text(&self.name), Address(self.object)]);
    }
}

impl Loaded {
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.description.base) < self.description.size
    }

    /// Call it with the lock that keeps the code loaded.
    fn read_layouts(&self) -> Option<BTreeMap<String, Layout>> {
        let (start, size) = (loader::on_host(self.description.base)?, self.description.size);
        // SAFETY: the loader's copy is as long as what it loaded.
        let image = unsafe { std::slice::from_raw_parts(start as *const u8, size as usize) };
        let layout =
            |it: metadata::Kernel| Some((it.symbol.strip_suffix(".kd")?.into(), it.given().into()));
        Some(metadata::of_loaded(image)?.into_iter().filter_map(layout).collect())
    }

    fn report(&self, unloaded: bool) {
        let Self { agent, description: CodeObject { device, ref uri, base, size, delta }, .. } =
            *self;
        observe::event(
            if unloaded { events::CODE_OBJECT_UNLOAD } else { events::CODE_OBJECT_LOAD },
            &[Text(uri), Address(base), Uint(size), Int(delta), Address(agent.0)],
        );
        Allocation {
            address: base,
            size,
            agent,
            device,
            segment: "global",
            flags: 0,
            is_code: true,
        }
        .report(unloaded);
    }
}

pub(super) fn freeze(executable: Handle, freeze: impl FnOnce() -> Status) -> Status {
    let status = freeze();
    if status == STATUS_SUCCESS {
        // SAFETY: the executable is frozen, and the program has not yet been told.
        let code_objects = unsafe { loader::code_objects(executable) };
        let code_objects: Vec<_> = code_objects.iter().filter_map(describe_code).collect();
        // SAFETY: as above.
        let symbols = sys::list_parts(|each, data| unsafe {
            original::hsa_executable_iterate_symbols(executable, each, data)
        });
        let kernels: Vec<_> =
            symbols.into_iter().filter_map(|it| describe(it, &code_objects)).collect();
        held(KERNELS.write()).extend(kernels.iter().map(|kernel| (kernel.object, kernel.clone())));
        code_objects.iter().for_each(|loaded| loaded.report(false));
        kernels.iter().for_each(|kernel| kernel.report(false));
        held(EXECUTABLES.lock()).insert(executable, Executable { code_objects, kernels });
    }
    status
}

pub(super) fn destroy(executable: Handle, destroy: impl FnOnce() -> Status) -> Status {
    let known = held(EXECUTABLES.lock()).remove(&executable);
    known.into_iter().for_each(unload);
    destroy()
}

/// A runtime that shuts down unloads whatever is left.
pub(super) fn forget() {
    let left = std::mem::take(&mut *held(EXECUTABLES.lock()));
    left.into_values().for_each(unload);
}

fn unload(executable: Executable) {
    for kernel in executable.kernels {
        held(KERNELS.write()).remove(&kernel.object);
        kernel.report(true);
    }
    executable.code_objects.iter().for_each(|loaded| loaded.report(true));
}

fn describe_code(code: &loader::Loaded) -> Option<Loaded> {
    let (agent, (base, size)) = (code.agent().unwrap_or_default(), code.place()?);
    let device = agents::device(agent);
    let description = CodeObject { device, uri: code.uri()?, base, size, delta: code.delta()? };
    // Each load has an address of its own, and the other modes promise constant space.
    let is_kept = recorder::settings().is_some_and(|settings| settings.mode == Mode::Timeline);
    let id = is_kept.then(|| recorder::define(&Definition::CodeObject(description.clone())));
    Some(Loaded { agent, description, id: id.flatten(), layouts: OnceLock::new() })
}

fn describe(symbol: Handle, code_objects: &[Loaded]) -> Option<Arc<Kernel>> {
    let get = |attribute| {
        // SAFETY: the symbol is valid, and each attribute is read as its documented type.
        move |out: Pointer| unsafe {
            original::hsa_executable_symbol_get_info(symbol, attribute, out)
        }
    };
    sys::query(get(sys::EXECUTABLE_SYMBOL_INFO_TYPE))
        .filter(|&it: &u32| it == sys::SYMBOL_KIND_KERNEL)?;
    let length: u32 = sys::query(get(sys::EXECUTABLE_SYMBOL_INFO_NAME_LENGTH))?;
    let name = sys::query_text(length as usize, get(sys::EXECUTABLE_SYMBOL_INFO_NAME));
    let object: u64 = sys::query(get(sys::EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT))?;
    let name = name.strip_suffix(".kd").unwrap_or(&name);
    Some(Arc::new(Kernel {
        name: name.into(),
        blit: Blit::named(name),
        object,
        argument_bytes: sys::query(get(sys::EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE))?,
        code_object: code_objects.iter().find(|it| it.holds(object)).and_then(|loaded| loaded.id),
        operation: OnceLock::new(),
    }))
}
