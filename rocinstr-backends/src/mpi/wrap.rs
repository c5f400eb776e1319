//! What every wrapper does.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use rocinstr_core::format::MPI_CATEGORY;
use rocinstr_core::recorder::{self, Frame, guard};
use rocinstr_core::settings::back_ends::{MPI, Setting};
use rocinstr_core::{Site, SiteInfo, SiteKind, Value};

use super::abi::{self, Mpi, SUCCESS};
use super::sizes::Finished;

/// `MPI_ERR_INTERN` in MPICH, `MPI_ERR_OTHER` in the other ABIs.
const NO_LIBRARY: c_int = 16;

static BYTES: Site =
    Site::new(SiteInfo { unit: "B", ..SiteInfo::new(SiteKind::Metric, "mpi_bytes") });

/// A setting that is on or off.
pub fn switch(setting: &Setting<bool>, default: bool) -> bool {
    let read = || recorder::setting(setting);
    guard(read).flatten().unwrap_or(default)
}

/// Whether `ROCINSTR_MPI` lets the wrappers do more than pass the call on.
#[inline]
pub fn is_wanted() -> bool {
    static WANTED: OnceLock<bool> = OnceLock::new();
    *WANTED.get_or_init(|| recorder::unobserved(|| switch(&MPI, true)))
}

/// One of MPI's functions.
pub struct Wrapped {
    site: Site,
    name: &'static CStr,
    next: AtomicPtr<c_void>,
}

impl Wrapped {
    pub const fn new(kind: SiteKind, name: &'static str, fields: &'static [&'static str]) -> Self {
        let Ok(symbol) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("no NUL") };
        let name = name.split_at(name.len() - 1).0;
        let info = SiteInfo { category: MPI_CATEGORY, fields, ..SiteInfo::new(kind, name) };
        Self { site: Site::new(info), name: symbol, next: AtomicPtr::new(std::ptr::null_mut()) }
    }

    /// Gives `call` the real function, inside a span. If that succeeds, so that its arguments are
    /// known to be valid, `describe` works out the span's fields and bytes.
    #[inline(always)]
    pub fn call<const FIELDS: usize>(
        &'static self,
        call: impl FnOnce(*mut c_void) -> c_int,
        describe: impl FnOnce(Finished) -> ([i64; FIELDS], Option<u64>),
    ) -> c_int {
        let next = Some(self.next.load(Relaxed)).filter(|next| !next.is_null());
        let Some(next) = next.or_else(|| self.find_next()) else { return NO_LIBRARY };
        let frame =
            if is_wanted() { guard(|| recorder::enter(&self.site)).flatten() } else { None };
        let Some(span) = frame.map(Open) else { return call(next) };
        // Outside any guard: an error handler of the program's may throw through it.
        let code = call(next);
        if let (SUCCESS, Some(mpi)) = (code, Mpi::get()) {
            guard(|| {
                let (fields, bytes) = describe(Finished(mpi));
                if FIELDS > 0 {
                    recorder::fields(0, &fields.map(Value::Int));
                }
                if let Some(bytes) = bytes {
                    recorder::measure_in(span.0, &BYTES, bytes as f64);
                }
            });
        }
        code
    }

    #[cold]
    fn find_next(&self) -> Option<*mut c_void> {
        let next = recorder::unobserved(|| guard(|| abi::next(self.name))).flatten();
        match next {
            Some(next) => self.next.store(next, Relaxed),
            None => recorder::say(format_args!(
                "{} fails: no shared MPI library has it; with a static one, leave the `mpi` feature off",
                self.site.name()
            )),
        }
        next
    }
}

/// An error handler may throw through the call.
struct Open(Frame);

impl Drop for Open {
    #[inline]
    fn drop(&mut self) {
        guard(|| recorder::leave(self.0));
    }
}

/// Calls `$function`, a `*mut c_void` from [`Wrapped::call`], with the wrapper's own arguments.
macro_rules! pass_on {
    ($function:expr, ($($argument:ident),*)) => {{
        type Real = unsafe extern "C-unwind" fn($($argument: $crate::mpi::abi::Word),*) -> std::ffi::c_int;
        // SAFETY: it is the function that the program meant to call, with the arguments it gave.
        unsafe { std::mem::transmute::<*mut std::ffi::c_void, Real>($function)($($argument),*) }
    }};
}
pub(super) use pass_on;

/// Defines MPI's functions from a table. A row is the name, the site's kind, the arguments, and
/// optionally `[field = value, …]` and `=> bytes`, in terms of the arguments and of `$done`.
/// `needs status` gives the call a status even if the program ignores it.
macro_rules! wrappers {
    ($done:ident; $(
        $kind:ident $name:ident($($argument:ident),*) $(needs $status:ident)?
        $([$($field:ident = $value:expr),*])? $(=> $bytes:expr)?;
    )*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unused_variables, unused_unsafe, clippy::too_many_arguments)]
        unsafe extern "C-unwind" fn $name($($argument: $crate::mpi::abi::Word),*) -> std::ffi::c_int {
            static WRAPPED: $crate::mpi::wrap::Wrapped = $crate::mpi::wrap::Wrapped::new(
                rocinstr_core::SiteKind::$kind,
                concat!(stringify!($name), "\0"),
                &[$($(stringify!($field)),*)?],
            );
            $(
                let mut own = $crate::mpi::abi::Status::default();
                let $status = match $crate::mpi::abi::Mpi::get() {
                    Some(mpi) if $status == mpi.status_ignore => (&raw mut own).expose_provenance(),
                    _ => $status,
                };
            )?
            WRAPPED.call(
                |real| $crate::mpi::wrap::pass_on!(real, ($($argument),*)),
                // SAFETY: the call has succeeded, and each row reads only the arguments that the
                // standard makes significant on this rank.
                |$done| unsafe { ([$($($value),*)?], None $(.or($bytes))?) },
            )
        }
    )*};
}
pub(super) use wrappers;
