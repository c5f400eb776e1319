//! A shared object of one page, made at run time, whose functions jump to ours.
//!
//! Vendor runtimes take a tool's entry points only from a shared object, and HSA checks that their
//! code is inside it. A Rust program has none, and we ask for no compiler and no installed file.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd};
use std::slice;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use super::Error;
use super::library::Library;

/// What a symbol stands for.
#[derive(Clone, Copy)]
pub(crate) enum Export {
    Function(*mut c_void),
    #[cfg_attr(not(feature = "hsa"), allow(dead_code))]
    Number(u64),
}

const MOST_EXPORTS: usize = 3;
const MOST_STUBS: usize = 1000;
/// Just under the usual limit on open files.
const HIGH_DESCRIPTOR: i32 = 1000;
/// The largest page size of any supported system.
const PAGE: u64 = 1 << 16;

const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_STRSZ: usize = 10;
const DT_SYMENT: usize = 11;
const DT_SONAME: usize = 14;
const GLOBAL_OBJECT: u8 = 0x11;
const GLOBAL_FUNCTION: u8 = 0x12;

/// `jmp *2(%rip)`, and two bytes of padding.
#[cfg(target_arch = "x86_64")]
const MACHINE_AND_JUMP: (u16, u64) = (libc::EM_X86_64, 0xcccc_0000_0002_25ff);
/// `ldr x16, .+8; br x16`.
#[cfg(target_arch = "aarch64")]
const MACHINE_AND_JUMP: (u16, u64) = (libc::EM_AARCH64, 0xd61f_0200_5800_0050);

/// The whole file but its strings, which follow.
#[repr(C)]
struct Image {
    header: Elf64_Ehdr,
    segments: [Elf64_Phdr; 4],
    dynamic: [[usize; 2]; 7],
    symbols: [Elf64_Sym; MOST_EXPORTS + 1],
    /// One bucket, whose chain runs through every symbol; and a word of padding.
    hash: [u32; 8],
    /// For each name: a jump and its target, or a value.
    bodies: [[u64; 2]; MOST_EXPORTS],
}

/// Loads the object. From then on `dlopen(soname)` finds it, in this process alone.
pub(crate) fn load<const N: usize>(
    soname: &str,
    exports: [(&str, Export); N],
) -> Result<Library, Error> {
    const { assert!(N <= MOST_EXPORTS) };
    let file =
        write(&build(soname, &exports)).map_err(|error| Error::Refused(error.to_string()))?;
    // The loader keeps the path, and tools open what it lists. They pass over a path that is gone
    // but warn of a link to a file in memory, so the descriptor is closed once it has served.
    let file = renumbered(file);
    let path = |detours| format!("/proc/self/fd/{}{}", "./".repeat(detours), file.as_raw_fd());
    // To the loader, a path that an earlier stub had means that stub.
    let unused = (1..MOST_STUBS).map(path).find(|path| Library::loaded(path).is_none());
    Library::open(unused.ok_or(Error::Refused("too many copies of rocinstr are loaded".into()))?)
}

/// The file under a number that the program is unlikely to give another file.
fn renumbered(file: File) -> File {
    // SAFETY: the descriptor is open.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR) } {
        -1 => file,
        // SAFETY: the descriptor is new and ours.
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    }
}

fn write(bytes: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let create = |flags| unsafe { libc::memfd_create(c"rocinstr".as_ptr(), flags) };
    // Kernels from 6.3 want to be told that it is code; earlier ones refuse the flag.
    let descriptor = match create(libc::MFD_CLOEXEC | libc::MFD_EXEC) {
        -1 => create(libc::MFD_CLOEXEC),
        descriptor => descriptor,
    };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new and ours.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(bytes)?;
    Ok(file)
}

fn build(soname: &str, exports: &[(&str, Export)]) -> Vec<u8> {
    let (machine, jump) = MACHINE_AND_JUMP;
    // SAFETY: the image is all integers.
    let mut image: Image = unsafe { std::mem::zeroed() };
    image.hash = [1, 4, 3, 0, 0, 1, 2, 0];

    let mut strings = vec![0];
    let mut add = |text: &str| {
        strings.extend(text.bytes().chain([0]));
        strings.len() - text.len() - 1
    };
    for (index, &(name, export)) in exports.iter().enumerate() {
        let st_info;
        (st_info, image.bodies[index]) = match export {
            Export::Function(address) => (GLOBAL_FUNCTION, [jump, address as u64]),
            Export::Number(number) => (GLOBAL_OBJECT, [number, 0]),
        };
        image.symbols[index + 1] = Elf64_Sym {
            st_name: add(name) as u32,
            st_info,
            st_other: 0,
            st_shndx: 1,
            st_value: (offset_of!(Image, bodies) + 16 * index) as u64,
            st_size: 16,
        };
    }
    image.dynamic = [
        [DT_SONAME, add(soname)],
        [DT_HASH, offset_of!(Image, hash)],
        [DT_SYMTAB, offset_of!(Image, symbols)],
        [DT_SYMENT, size_of::<Elf64_Sym>()],
        [DT_STRTAB, size_of::<Image>()],
        [DT_STRSZ, strings.len()],
        [0, 0],
    ];

    // The loader writes to the dynamic table, so that is mapped a second time, a page higher.
    let segment = |p_type, p_flags, p_offset, shift, size: usize| Elf64_Phdr {
        p_type,
        p_flags,
        p_offset,
        p_vaddr: p_offset + shift,
        p_paddr: p_offset + shift,
        p_filesz: size as u64,
        p_memsz: size as u64,
        p_align: if p_type == libc::PT_LOAD { PAGE } else { 8 },
    };
    let (dynamic, dynamic_size) = (offset_of!(Image, dynamic) as u64, size_of_val(&image.dynamic));
    let (code, data) = (libc::PF_R | libc::PF_X, libc::PF_R | libc::PF_W);
    image.segments = [
        segment(libc::PT_LOAD, code, 0, 0, size_of::<Image>() + strings.len()),
        segment(libc::PT_LOAD, data, dynamic, PAGE, dynamic_size),
        segment(libc::PT_DYNAMIC, data, dynamic, PAGE, dynamic_size),
        segment(libc::PT_GNU_STACK, data, 0, 0, 0),
    ];
    image.header = Elf64_Ehdr {
        // 64 bits, little-endian, version 1.
        e_ident: *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        e_type: libc::ET_DYN,
        e_machine: machine,
        e_version: 1,
        e_phoff: offset_of!(Image, segments) as u64,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: image.segments.len() as u16,
        ..image.header
    };
    // SAFETY: every field's size is a multiple of 8, so the image has no padding.
    let bytes = unsafe { slice::from_raw_parts((&raw const image).cast(), size_of::<Image>()) };
    [bytes, &strings].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loader_finds_it_by_name_and_its_functions_are_ours() {
        type Sum = extern "C" fn(u64, u64) -> u64;
        extern "C" fn add(a: u64, b: u64) -> u64 {
            a + b
        }
        extern "C" fn multiply(a: u64, b: u64) -> u64 {
            a * b
        }
        let exports = [
            ("add", Export::Function(add as _)),
            ("multiply", Export::Function(multiply as _)),
            ("number", Export::Number(1000)),
        ];
        load("/no/such/folder/stub.so", exports).unwrap();
        let library = Library::open("/no/such/folder/stub.so").unwrap();
        let [first, second, number] = exports.map(|(name, _)| library.symbol(name).unwrap());
        // SAFETY: those are the symbols' types.
        unsafe {
            assert_eq!(std::mem::transmute::<*mut c_void, Sum>(first)(3, 4), 7);
            assert_eq!(std::mem::transmute::<*mut c_void, Sum>(second)(3, 4), 12);
            assert_eq!(*number.cast::<u32>(), 1000);
        }
    }

    #[test]
    fn each_stub_is_its_own_and_leaves_no_link_behind() {
        for number in 0..3 {
            let stub = load(&format!("stub{number}.so"), [("number", Export::Number(number))]);
            let address = stub.unwrap().symbol("number").unwrap();
            // SAFETY: that is the symbol's type.
            assert_eq!(unsafe { *address.cast::<u64>() }, number);
            let path = crate::process::library::file_of(address).unwrap();
            // A test beside this one may be loading its own stub under the same number.
            assert!((0..1_000_000).any(|_| std::fs::symlink_metadata(&path).is_err()), "{path}");
        }
    }
}
