//! Finding the program's MPI library, and what differs between the three ABIs.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use rocinstr_core::os::find_loaded;
use rocinstr_core::recorder;

use crate::process::Error;
use crate::process::library::{Library, file_of, functions};

/// Any argument. A handle is an `int` in MPICH's ABI and else a pointer; on x86-64 and AArch64
/// Linux both take one register or stack slot, and an `int` is read from its low half.
pub type Word = usize;
/// Room for an `MPI_Status` of any ABI.
pub type Status = [u64; 4];

pub const SUCCESS: c_int = 0;

/// The name that the MPI 5 standard gives a library with its ABI. Nothing else tells: MPICH's
/// library for its own ABI has all the same symbols.
const STANDARD: &str = "libmpi_abi.so";
/// What the linker may have dropped, because this module has every function that the program calls.
/// A program for Open MPI's own ABI refers to that library's objects, and so keeps it.
const DROPPED: [&str; 4] =
    ["libmpich.so.12", "libmpi.so.12", "libmpi_cray.so.12", "libmpi_abi.so.1"];

functions! {
    /// What we call for ourselves, under the names that no tool intercepts.
    pub struct Functions {
        fn PMPI_Comm_rank(comm: Word, rank: *mut c_int) -> c_int;
        fn PMPI_Comm_size(comm: Word, size: *mut c_int) -> c_int;
        fn PMPI_Comm_remote_size(comm: Word, size: *mut c_int) -> c_int;
        fn PMPI_Comm_test_inter(comm: Word, flag: *mut c_int) -> c_int;
        fn PMPI_Comm_group(comm: Word, group: *mut Word) -> c_int;
        fn PMPI_Comm_create_group(comm: Word, group: Word, tag: c_int, new: *mut Word) -> c_int;
        fn PMPI_Comm_create_errhandler(function: extern "C" fn(), handler: *mut Word) -> c_int;
        fn PMPI_Errhandler_free(handler: *mut Word) -> c_int;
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
    pub in_place: Word,
    pub status_ignore: Word,
    pub proc_null: c_int,
    /// Which `int` of a status is `MPI_SOURCE`. `MPI_TAG` follows it.
    pub source_index: usize,
    pub has_int_handles: bool,
}

impl Mpi {
    /// `None`, after one message, for an ABI that is none of the three.
    #[inline]
    pub fn get() -> Option<&'static Self> {
        static MPI: OnceLock<Option<Mpi>> = OnceLock::new();
        let explain = |why: &Error| {
            recorder::say(format_args!("MPI calls get no bytes, and clocks no measurement: {why}"));
        };
        let load = || recorder::unobserved(Self::load).inspect_err(explain).ok();
        MPI.get_or_init(|| recorder::guard(load)?).as_ref()
    }

    fn load() -> Result<Self, Error> {
        let library = library().ok_or(Error::Missing("no MPI library is loaded".into()))?;
        let call = Functions::load(library)?;
        // The program may hold its own copy of the library's object, which is then the real one.
        let object = |name: &CStr| match lookup(libc::RTLD_DEFAULT, name) {
            Some(address) => Ok(address.addr()),
            None => library.symbol(&name.to_string_lossy()).map(|address| address.addr()),
        };
        if has_standard_abi(library) {
            return Ok(Self {
                call,
                world: 0x101,
                byte: 0x247,
                in_place: 1,
                status_ignore: 0,
                proc_null: -3,
                source_index: 0,
                has_int_handles: false,
            });
        }
        // MPICH's `MPI_DUP_FN` is this symbol, so every library with its ABI has it.
        if library.symbol("MPIR_Dup_fn").is_ok() {
            return Ok(Self {
                call,
                world: 0x4400_0000,
                byte: 0x4c00_010d,
                in_place: Word::MAX,
                status_ignore: 1,
                proc_null: -1,
                source_index: 2,
                has_int_handles: true,
            });
        }
        let unknown = |_| {
            Error::Missing("the library has none of the ABIs of Open MPI, MPICH and MPI 5".into())
        };
        Ok(Self {
            call,
            world: object(c"ompi_mpi_comm_world").map_err(unknown)?,
            byte: object(c"ompi_mpi_byte")?,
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
        let init = lookup(libc::RTLD_DEFAULT, c"PMPI_Init").or_else(privately_loaded_init);
        match init {
            Some(init) => Library::loaded(file_of(init)?),
            None => DROPPED.iter().find_map(|name| Library::open(name).ok()),
        }
    };
    LIBRARY.get_or_init(find).as_ref()
}

/// A Python extension or a plug-in loads its MPI where a global look-up does not see it.
fn privately_loaded_init() -> Option<*mut c_void> {
    let mut paths = Vec::new();
    find_loaded(|object| {
        paths.push(OsStr::from_bytes(object.path().to_bytes()).to_owned());
        None::<()>
    });
    paths.iter().find_map(|path| Library::symbol_if_loaded(path, "PMPI_Init"))
}

/// The loader finds a library by its soname, whatever its file is called.
fn has_standard_abi(library: &Library) -> bool {
    let init = library.symbol("PMPI_Init").ok();
    let is_named = |end| Library::symbol_if_loaded(format!("{STANDARD}{end}"), "PMPI_Init") == init;
    [".1", ".0", ""].into_iter().any(is_named)
}

fn lookup(scope: *mut c_void, name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the scope is one of the loader's two pseudo-handles.
    Some(unsafe { libc::dlsym(scope, name.as_ptr()) }).filter(|address| !address.is_null())
}
