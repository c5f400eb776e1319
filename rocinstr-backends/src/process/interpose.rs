//! Putting our functions in place of a loaded library's, with nothing preloaded.
//!
//! The library's own table of symbols is changed in memory. So `dlsym` gives ours from then on,
//! whatever name the library was opened by, and libraries that are loaded later bind to ours. No
//! code is changed, and an address that someone has kept still leads to the library's function.

use std::ffi::{OsStr, c_void};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{mem, ptr, slice};

use elf::ElfStream;
use elf::abi::{DT_JMPREL, DT_PLTRELSZ, DT_RELA, DT_RELASZ, SHT_DYNSYM, STT_FUNC};
use elf::endian::NativeEndian;
use libc::Elf64_Sym;
use rocinstr_core::os::{LoadedObject, find_loaded};

use super::Error;

/// A function that a loaded library exports.
pub(crate) struct Export {
    pub name: String,
    pub address: usize,
    /// The word of its symbol, which holds its address less the library's bias.
    value: *mut usize,
    bias: usize,
}

/// The functions of the library that holds `address`.
pub(crate) fn exports(address: *mut c_void) -> Result<Vec<Export>, Error> {
    let library = |it: &LoadedObject| {
        let path = || PathBuf::from(OsStr::from_bytes(it.path().to_bytes()));
        it.holds(address.addr()).then(|| (path(), it.bias()))
    };
    let (path, bias) = find_loaded(library).unwrap_or_default();
    // Only the file says how many symbols there are.
    let read = || {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(File::open(&path).ok()?).ok()?;
        let table = file.section_headers().iter().find(|it| it.sh_type == SHT_DYNSYM)?.sh_addr;
        let (symbols, names) = file.dynamic_symbol_table().ok()??;
        let functions = symbols.iter().enumerate();
        let functions =
            functions.filter(|(_, it)| it.st_symtype() == STT_FUNC && !it.is_undefined());
        let export = |(index, symbol): (usize, elf::symbol::Symbol)| {
            let entry = bias + table as usize + index * size_of::<Elf64_Sym>();
            let value =
                ptr::with_exposed_provenance_mut(entry + mem::offset_of!(Elf64_Sym, st_value));
            let name = names.get(symbol.st_name as usize).ok()?.into();
            Some(Export { name, address: bias + symbol.st_value as usize, value, bias })
        };
        functions.map(export).collect::<Option<_>>()
    };
    read().ok_or_else(|| Error::Refused(format!("cannot read the symbols of {}", path.display())))
}

/// Has each export stand for another function, also where a loaded object is already bound to it.
/// After an error some may have been replaced.
///
/// # Safety
/// The library stays loaded, and each function can take the place of its export.
pub(crate) unsafe fn replace(pairs: &[(&Export, usize)]) -> Result<(), Error> {
    let refused = |name| Error::Refused(format!("the system does not let {name} be wrapped"));
    for (Export { name, address, value, bias }, ours) in pairs {
        // SAFETY: the word is that symbol's value, which the loader adds to the bias as it wraps.
        let changed = unsafe { overwrite(*value, address - bias, ours.wrapping_sub(*bias)) };
        changed.ok_or_else(|| refused(name))?;
    }
    let mut bound = Vec::new();
    find_loaded(|object| {
        // SAFETY: a relocation names a word of its object, which is loaded meanwhile.
        let target = |word: *mut usize| unsafe { word.read_unaligned() };
        let pair = |word| Some((word, pairs.iter().find(|it| it.0.address == target(word))?));
        bound.extend(imports(object).filter_map(pair));
        None::<()>
    });
    bound.into_iter().try_for_each(|(word, (export, ours))| {
        // SAFETY: the word is where its object finds that function.
        unsafe { overwrite(word, export.address, *ours) }.ok_or_else(|| refused(&export.name))
    })
}

/// The words of an object that the loader fills in by a symbol's name.
fn imports(object: &LoadedObject) -> impl Iterator<Item = *mut usize> {
    let value = |tag: i64| object.dynamic().iter().find(|it| it[0] == tag as usize).map(|it| it[1]);
    let table = move |(start, bytes)| {
        let (start, bytes) = (value(start)?, value(bytes)?);
        // glibc adds the bias to the table's address in place, and other loaders do not.
        let start = if object.holds(start) { start } else { start + object.bias() };
        let start = ptr::with_exposed_provenance::<[usize; 3]>(start);
        // SAFETY: the object's relocations, of three words each, are loaded and never written.
        Some(unsafe { slice::from_raw_parts(start, bytes / size_of::<[usize; 3]>()) })
    };
    let all = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)].into_iter().filter_map(table);
    let by_name = all.flatten().filter(|[_, symbol_and_kind, _]| symbol_and_kind >> 32 != 0);
    let words = by_name.map(|[offset, ..]| object.bias() + offset);
    // What is copied from a library may be shorter than a word.
    words
        .filter(|at| object.holds(at + size_of::<usize>() - 1))
        .map(ptr::with_exposed_provenance_mut)
}

/// Changes a word of a loaded object, which may be read-only. `None` if that is refused, or it
/// does not hold `old`.
///
/// # Safety
/// The object stays loaded meanwhile, and goes on working with either value.
pub(super) unsafe fn overwrite(word: *mut usize, old: usize, new: usize) -> Option<()> {
    // SAFETY: the word is aligned and in a loaded segment, whose page is left as it was found.
    unsafe {
        let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = word.map_addr(|address| address / page_size * page_size).cast::<c_void>();
        let before = find_loaded(|object| object.protection(word.addr(), page_size))?;
        let is_as_expected = word.is_aligned() && *word == old;
        (is_as_expected && libc::mprotect(page, page_size, before | libc::PROT_WRITE) == 0)
            .then_some(())?;
        word.write_volatile(new);
        libc::mprotect(page, page_size, before);
    }
    Some(())
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::library::Library;
    use super::super::test_library::build;
    use super::*;

    #[test]
    fn every_way_to_a_function_leads_to_ours() {
        extern "C" fn ours() -> i32 {
            2
        }
        let (root, name) = (tempfile::tempdir().unwrap(), "libwrapped.so.1");
        let file = build(root.path(), name, "int which(void) { return 1; }", &[]);
        let user = |user: &str, binding: &str| {
            let source = "int which(void); int ask(void) { return which(); }";
            let linking = ["-Wl,-rpath,$ORIGIN,--no-as-needed", name, binding];
            Library::open(build(root.path(), user, source, &linking))
                .unwrap()
                .symbol("ask")
                .unwrap()
        };
        let (bound, lazy) = (user("libbound.so", "-Wl,-z,now"), user("liblazy.so", "-Wl,-z,lazy"));
        let look_up = || Library::open(&file).unwrap().symbol("which").unwrap();
        let kept = look_up();

        let all = exports(kept).unwrap();
        let export = all.iter().find(|it| it.name == "which").unwrap();
        // SAFETY: all these functions take nothing and give an `int`.
        let answers = unsafe {
            replace(&[(export, ours as *const () as usize)]).unwrap();
            [kept, bound, lazy, user("liblate.so", "-Wl,-z,now"), look_up()]
                .map(|it| mem::transmute::<*mut c_void, extern "C" fn() -> i32>(it)())
        };
        assert_eq!(answers, [1, 2, 2, 2, 2]);
    }
}
