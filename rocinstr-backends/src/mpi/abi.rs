//! Finding the program's MPI library, and what differs between the two ABIs.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use rocinstr_core::recorder;

use crate::library::{Library, functions};

/// Any argument. A handle is a pointer in Open MPI and an `int` in MPICH; on x86-64 and AArch64
/// Linux both take one register or stack slot, and an `int` is read from its low half.
pub type Word = usize;
/// Room for an `MPI_Status` of either ABI.
pub type Status = [u64; 4];

pub const SUCCESS: c_int = 0;

/// For a library that the program loaded privately, or that the linker dropped because this
/// module has every function that the program calls.
const SONAMES: [&str; 4] = ["libmpi.so.40", "libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12"];

functions! {
    /// What we call for ourselves, under the names that no tool intercepts.
    pub struct Functions {
        fn PMPI_Comm_rank(comm: Word, rank: *mut c_int) -> c_int;
        fn PMPI_Comm_size(comm: Word, size: *mut c_int) -> c_int;
        fn PMPI_Comm_remote_size(comm: Word, size: *mut c_int) -> c_int;
        fn PMPI_Comm_test_inter(comm: Word, flag: *mut c_int) -> c_int;
        fn PMPI_Comm_group(comm: Word, group: *mut Word) -> c_int;
        fn PMPI_Comm_create_group(comm: Word, group: Word, tag: c_int, new: *mut Word) -> c_int;
        fn PMPI_Comm_set_errhandler(comm: Word, handler: Word) -> c_int;
        fn PMPI_Group_incl(group: Word, count: c_int, ranks: *const c_int, new: *mut Word) -> c_int;
        fn PMPI_Group_free(group: *mut Word) -> c_int;
        fn PMPI_Type_size_x(datatype: Word, size: *mut i64) -> c_int;
        fn PMPI_Get_elements_x(status: Word, datatype: Word, count: *mut i64) -> c_int;
        fn PMPI_Isend(
            buffer: *const c_void, count: c_int, datatype: Word, to: c_int, tag: c_int, comm: Word,
            request: *mut Word,
        ) -> c_int;
        fn PMPI_Test(request: *mut Word, done: *mut c_int, status: Word) -> c_int;
        fn PMPI_Iprobe(from: c_int, tag: c_int, comm: Word, found: *mut c_int, status: Word) -> c_int;
        fn PMPI_Recv(
            buffer: *mut c_void, count: c_int, datatype: Word, from: c_int, tag: c_int, comm: Word,
            status: Word,
        ) -> c_int;
    }
}

/// The library, with the constants of its `mpi.h`.
pub struct Mpi {
    pub call: Functions,
    pub world: Word,
    pub byte: Word,
    pub errors_return: Word,
    pub in_place: Word,
    pub status_ignore: Word,
    pub proc_null: c_int,
    /// Which `int` of a status is `MPI_SOURCE`. `MPI_TAG` follows it.
    pub source_index: usize,
    pub has_int_handles: bool,
}

impl Mpi {
    /// `None`, after one message, for an ABI that is neither of the two.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        static MPI: OnceLock<Option<Mpi>> = OnceLock::new();
        let explain = |why: &String| {
            recorder::say(format_args!("MPI calls get no bytes, and clocks no measurement: {why}"));
        };
        MPI.get_or_init(|| recorder::unobserved(Self::load).inspect_err(explain).ok()).as_ref()
    }

    fn load() -> Result<Self, String> {
        let library = library().ok_or("no MPI library is loaded")?;
        let call = Functions::load(library)?;
        // The program may hold its own copy of the library's object, which is then the real one.
        let object = |name: &CStr| match lookup(libc::RTLD_DEFAULT, name) {
            Some(address) => Ok(address.addr()),
            None => library.symbol(&name.to_string_lossy()).map(|address| address.addr()),
        };
        // MPICH's `MPI_DUP_FN` is this symbol, so every library with its ABI has it.
        if library.symbol("MPIR_Dup_fn").is_ok() {
            return Ok(Self {
                call,
                world: 0x4400_0000,
                byte: 0x4c00_010d,
                errors_return: 0x5400_0001,
                in_place: Word::MAX,
                status_ignore: 1,
                proc_null: -1,
                source_index: 2,
                has_int_handles: true,
            });
        }
        let unknown = |_| "the library has the ABI of neither Open MPI nor MPICH";
        Ok(Self {
            call,
            world: object(c"ompi_mpi_comm_world").map_err(unknown)?,
            byte: object(c"ompi_mpi_byte")?,
            errors_return: object(c"ompi_mpi_errors_return")?,
            in_place: 1,
            status_ignore: 0,
            proc_null: -2,
            source_index: 0,
            has_int_handles: false,
        })
    }
}

/// The one value that a call writes, if it succeeds.
#[inline]
pub fn out<T: Default>(call: impl FnOnce(*mut T) -> c_int) -> Option<T> {
    let mut value = T::default();
    (call(&raw mut value) == SUCCESS).then_some(value)
}

/// The function that a wrapper stands in front of: another tool's wrapper, or the library's own.
pub fn next(name: &CStr) -> Option<*mut c_void> {
    let own = || library()?.symbol(&format!("P{}", name.to_string_lossy())).ok();
    lookup(libc::RTLD_NEXT, name).or_else(own)
}

fn library() -> Option<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let find = || {
        let linked = lookup(libc::RTLD_DEFAULT, c"PMPI_Init").and_then(library_at);
        let loaded = || SONAMES.iter().find_map(Library::loaded);
        // A program for Open MPI refers to the library's objects, so the linker never drops it.
        let dropped = || SONAMES[1..].iter().find_map(|name| Library::open(name).ok());
        linked.or_else(loaded).or_else(dropped)
    };
    LIBRARY.get_or_init(find).as_ref()
}

fn library_at(address: *mut c_void) -> Option<Library> {
    // SAFETY: `Dl_info` is plain pointers, and on success its name is a C string.
    let path = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| crate::library::text(info.dli_fname))
    };
    Library::loaded(path?)
}

fn lookup(scope: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the scope is one of the loader's two pseudo-handles.
    Some(unsafe { libc::dlsym(scope, name.as_ptr()) }).filter(|address| !address.is_null())
}
