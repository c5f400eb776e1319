//! Whose code a function is.

use rocinstr_core::format::samples::Origin;

use crate::image::{Images, Location};

/// How the file names of each kind of library start.
const DRIVERS: &[&str] = &[
    "libcuda.",
    "libcudart.",
    "libcupti.",
    "libnvidia-",
    "libamdhip64.",
    "libamd_comgr.",
    "libhsa-runtime64.",
    "libhsakmt.",
    "libdrm",
    "librocprofiler",
];
const SYSTEM: &[&str] = &[
    "libc.so",
    "libc-2.",
    "libm.so",
    "libpthread",
    "libgcc_s.",
    "libstdc++.",
    "libstd-",
    "ld-linux",
    "ld-musl",
    "[vdso]",
];
/// Crates.
const STANDARD: &[&str] = &["std", "core", "alloc", "__rustc", "compiler_builtins"];
const EXECUTORS: &[&str] = &[
    "tokio",
    "mio",
    "rayon",
    "rayon_core",
    "futures_executor",
    "futures_util",
    "futures_lite",
    "async_executor",
    "async_task",
    "async_io",
    "pollster",
];
const HARNESSES: &[&str] = &["test", "criterion", "divan", "bencher", "libtest_mimic"];
/// How the names start of the functions through which CPython calls others. Stripped, they have none.
const PYTHONS_OWN: &[&str] = &[
    "_Py",
    "Py",
    "py",
    "run_",
    "slot_",
    "type_call",
    "cfunction_",
    "method_",
    "object_",
    "gen_",
    "do_call",
    "vectorcall",
    "builtin_exec",
    "import_",
    "libpython3",
    "python3",
];
const PROFILER: &[&str] =
    &["rocinstr", "rocinstr_core", "rocinstr_backends", "rocinstr_formats", "rocinstr_preload"];

fn is_among(image: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| image.starts_with(start))
}

/// What its library says of all the functions in it.
pub fn of_image(image: &str) -> Option<Origin> {
    let kinds = [
        (DRIVERS, Origin::Driver),
        (SYSTEM, Origin::Runtime),
        (&["librocinstr"], Origin::Profiler),
    ];
    kinds.into_iter().find(|(starts, _)| is_among(image, starts)).map(|(_, origin)| origin)
}

fn is_python(image: &str) -> bool {
    is_among(image, &["libpython3", "python3"])
}

/// One frame on each of Python's threads stands for all of the interpreter's, which are hidden.
pub fn shown_name(name: String, image: &str) -> String {
    let is_root = is_python(image) && ["Py_RunMain", "thread_run"].contains(&&*name);
    if is_root { "[Python]".into() } else { name }
}

pub fn of_function(name: &str, file: &str, image: &str) -> Origin {
    // A method's name starts with its type, which may be of any crate; the file says who wrote it.
    let by_name = name.trim_start_matches(['<', '&', '*']).split("::").next().unwrap_or_default();
    let package = package_of(file);
    let is_toolchain = file.starts_with("/rustc/")
        || file.starts_with("/rust/deps/")
        || file.starts_with("library/")
        || file.contains("/rustlib/src/");
    let owner = package.as_deref().unwrap_or(by_name);
    match of_image(image) {
        Some(origin) => origin,
        None if is_python(image) && is_among(name, PYTHONS_OWN) => Origin::Runtime,
        None if file.contains("library/test/") || HARNESSES.contains(&owner) => Origin::Harness,
        None if is_toolchain
            || ["main", "_start", "__rust_try"].contains(&name) && file.is_empty() =>
        {
            Origin::Runtime
        }
        None if PROFILER.contains(&owner) || is_profiler_source(file) => Origin::Profiler,
        None if EXECUTORS.contains(&owner) || file.is_empty() && STANDARD.contains(&owner) => {
            Origin::Runtime
        }
        None if package.is_none() && file.ends_with(".rs") && !file.contains("/git/checkouts/") => {
            Origin::Program
        }
        None => Origin::Library,
    }
}

/// For a checkout, built with bare line tables: there an inlined function's name has no crate.
fn is_profiler_source(file: &str) -> bool {
    let folder = file.rsplit_once("/src/").and_then(|(package, _)| package.rsplit('/').next());
    folder.is_some_and(|folder| PROFILER.contains(&&*folder.replace('-', "_")))
}

/// The crate of a file that cargo has fetched, such as `…/registry/src/INDEX/rayon-core-1.2.0/…`.
fn package_of(file: &str) -> Option<String> {
    let folder = file.split_once("/registry/src/")?.1.split('/').nth(1)?;
    let is_version = |&(at, _): &(usize, &str)| {
        folder[at + 1..].split_once('.').is_some_and(|(major, _)| major.parse::<u32>().is_ok())
    };
    Some(folder[..folder.match_indices('-').find(is_version)?.0].replace('-', "_"))
}

/// Whether a blocked thread was called into a driver, and is not one of the driver's own.
pub fn waits_for_gpu(frames: &[Location], images: &Images) -> bool {
    let origins = frames.iter().filter_map(|frame| match frame {
        Location::Code(image, _) => Some(of_image(&images.get(*image).name())),
        Location::Named(_) => None,
    });
    let mut outside_system = origins.filter(|origin| *origin != Some(Origin::Runtime));
    outside_system.next() == Some(Some(Origin::Driver)) && outside_system.any(|it| it.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_says_whose_a_method_is() {
        let fetched =
            |folder: &str| format!("/home/a/.cargo/registry/src/index-1/{folder}/src/lib.rs");
        for (name, file, origin) in [
            (
                "<alloc::vec::Vec<T> as app::Shape>::area",
                "/app/src/main.rs".into(),
                Origin::Program,
            ),
            (
                "<app::Tree as core::ops::Drop>::drop",
                "/rustc/1/library/core/a.rs".into(),
                Origin::Runtime,
            ),
            ("<F as rayon_core::job::Job>::execute", fetched("rayon-core-1.2.0"), Origin::Runtime),
            ("md5::compress", fetched("md-5-0.10.6"), Origin::Library),
            ("criterion::Bencher::iter", fetched("criterion-0.5.1"), Origin::Harness),
            ("std::rt::lang_start", String::new(), Origin::Runtime),
        ] {
            assert_eq!(of_function(name, &file, "app"), origin, "{name}");
        }
        assert_eq!(of_function("_PyEval_Vector", "ceval.c", "python3.12"), Origin::Runtime);
        assert_eq!(of_function("time_sleep", "timemodule.c", "python3.12"), Origin::Library);
        assert_eq!(of_function("run_job", "/app/src/main.rs", "app"), Origin::Program);
        assert_eq!(of_function("cuLaunchKernel", "", "libcuda.so.580.1"), Origin::Driver);
    }
}
