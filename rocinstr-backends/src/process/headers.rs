//! Checks our declarations of other libraries against their headers, with the C++ compiler.
#![allow(dead_code, unused_macros, unused_imports, reason = "each back end uses only some")]

use std::any::type_name;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What the macros of `declare.rs` register.
pub(crate) struct Declaration {
    pub module: &'static str,
    /// A preprocessor condition: whether the headers at hand should have it.
    pub when: &'static str,
    pub conditions: fn(Spelling) -> Vec<String>,
}

inventory::collect!(Declaration);

/// Turns the name of one of our fields into the header's.
pub(crate) type Spelling = fn(&str) -> String;

/// Each library, with the modules that may declare a part of it.
const LIBRARIES: [(&str, &[&str]); 8] = [
    ("HSA", &["amd::sys"]),
    ("HIP", &["amd::sys::hip", "amd::sys::hip_graphs", "amd::sys::hiprtc"]),
    ("SDK", &["amd::sys::sdk_tracing", "amd::sys::sdk_counting", "amd::sys::roctx"]),
    ("CUDA", &["nvidia::sys", "nvidia::sys::launch", "nvidia::sys::light", "nvidia::sys::replay"]),
    ("profiler", &["nvidia::sys::profiler"]),
    ("NVML", &["nvidia::sys::nvml"]),
    ("NVTX", &["markers::nvtx"]),
    // MPI's types differ between its ABIs, and the older ROCTx installs no header for tracers.
    ("no header", &["mpi::abi", "markers::roctx", "process::library::tests"]),
];

/// Functions that a library exports, but declares in no header that it installs.
const UNPUBLISHED: [&str; 2] = ["rocprofiler_set_api_table", "hipRegister"];

/// `takes` compares a result and each argument by size, by being a float, and by the size of the
/// number or pointer that it points to, where both sides say.
const PRELUDE: &str = "
#include <stddef.h>
#include <stdio.h>
struct Ours { size_t size; bool is_float; size_t target; };
template <class T> constexpr Ours type = {sizeof(T), false, 0};
template <class T> constexpr size_t scalar() {
  if constexpr (__is_class(T) || __is_union(T)) return 0; else return type<T>.size;
}
template <class T> constexpr Ours type<T *> = {sizeof(T *), false, scalar<T>()};
template <class T> constexpr Ours type<const T> = type<T>;
template <class R, class... A> constexpr Ours type<R(A...)> = {};
template <> constexpr Ours type<void> = {};
template <> constexpr Ours type<float> = {4, true, 0};
template <> constexpr Ours type<double> = {8, true, 0};
template <class R, class... A, size_t N> bool takes(R (*)(A...), const Ours (&ours)[N]) {
  const Ours theirs[] = {type<R>, type<A>...};
  bool same = N == 1 + sizeof...(A);
  for (size_t i = 0; same && i < N; i++) {
    const Ours a = ours[i], b = theirs[i];
    same = a.size == b.size && a.is_float == b.is_float
      && (!a.target || !b.target || a.target == b.target);
  }
  return same;
}
#define CHECK(...) if (!(__VA_ARGS__)) puts(#__VA_ARGS__);
";

/// One release of a library's headers.
pub(crate) struct Headers {
    /// Its name in [`LIBRARIES`].
    pub library: &'static str,
    pub folders: Vec<PathBuf>,
    /// The `#include`s, and the macros that the declarations' conditions use.
    pub source: String,
    pub spelling: Spelling,
}

impl Headers {
    /// Panics with all that is wrong of the library's declarations, and of `more` conditions.
    pub fn check(&self, more: &[String]) {
        let ours = || declarations().filter(|it| library_of(it) == Some(self.library));
        assert!(ours().next().is_some(), "nothing of {} is declared", self.library);
        let mut body = checks(more);
        for declaration in ours() {
            let conditions = checks(&(declaration.conditions)(self.spelling));
            write!(body, "#if {}\n{conditions}#endif\n", declaration.when).unwrap();
        }
        let wrong = self.false_conditions(&body);
        assert!(wrong.is_empty(), "not true of {} in {:?}:\n{wrong}", self.library, self.folders);
    }

    fn false_conditions(&self, body: &str) -> String {
        let folder = tempfile::tempdir().unwrap();
        let source = format!("{}{PRELUDE}int main() {{\n{body}}}\n", self.source);
        fs::write(folder.path().join("check.cpp"), source).unwrap();
        // CUPTI includes this header of NVIDIA's compiler, which none of the records needs.
        fs::write(folder.path().join("builtin_types.h"), "").unwrap();
        let mut compiler = Command::new("c++");
        // A misspelt macro in a condition would otherwise count as 0, and turn the check off.
        compiler.current_dir(&folder).args(["-std=c++17", "-Werror=undef", "-I.", "check.cpp"]);
        for headers in &self.folders {
            compiler.arg("-isystem").arg(headers);
        }
        let compiled = compiler.output().unwrap();
        if !compiled.status.success() {
            return String::from_utf8_lossy(&compiled.stderr).into();
        }
        let run = Command::new(folder.path().join("a.out")).output().unwrap();
        assert!(run.status.success());
        String::from_utf8(run.stdout).unwrap()
    }
}

/// A folder that `cargo xtask test` installs.
pub(crate) fn tool(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/tools").join(path)
}

pub(crate) fn includes(names: &[&str]) -> String {
    names.iter().map(|name| format!("#include <{name}.h>\n")).collect()
}

pub(crate) fn snake_case(name: &str) -> String {
    name.trim_start_matches("r#").into()
}

pub(crate) fn camel_case(name: &str) -> String {
    if name.starts_with('_') {
        return name.into();
    }
    let mut words = name.split('_');
    let first = words.next().unwrap().to_owned();
    words.fold(first, |name, word| name + &word[..1].to_uppercase() + &word[1..])
}

fn declarations() -> impl Iterator<Item = &'static Declaration> {
    inventory::iter::<Declaration>.into_iter()
}

fn library_of(declaration: &Declaration) -> Option<&'static str> {
    let module = declaration.module.split_once("::")?.1;
    LIBRARIES.iter().find(|(_, modules)| modules.contains(&module)).map(|(name, _)| *name)
}

fn checks(conditions: &[String]) -> String {
    let is_published = |it: &&String| !UNPUBLISHED.iter().any(|name| it.contains(name));
    conditions.iter().filter(is_published).map(|it| format!("CHECK({it})\n")).collect()
}

pub(crate) fn constant(name: &str, value: i64) -> String {
    format!("(long)({name}) == {value}")
}

pub(crate) fn is(c: &str, size: usize) -> String {
    format!("sizeof({c}) == {size}")
}

pub(crate) fn starts(c: &str, size: usize) -> String {
    format!("sizeof({c}) >= {size}")
}

pub(crate) fn offset(c: &str, name: &str, offset: usize) -> String {
    format!("offsetof({c}, {name}) == {offset}")
}

/// That the field is at `at`, and as large as a `T` or as one element of it. `None` for padding.
pub(crate) fn field<T>(c: &str, name: &str, at: usize) -> Option<String> {
    let length = type_name::<T>().strip_suffix(']').and_then(|it| it.rsplit_once("; "));
    let (size, length) = (size_of::<T>(), length.map_or(1, |it| it.1.parse().unwrap()));
    let theirs = format!("sizeof((({c} *)0)->{name})");
    let element = size / usize::max(length, 1);
    let condition =
        format!("{} && ({theirs} == {size} || {theirs} == {element})", offset(c, name, at));
    (!name.is_empty() && !name.starts_with('_')).then_some(condition)
}

/// A `T` as the prelude's `Ours`.
pub(crate) fn describe<T>() -> String {
    let name = type_name::<T>();
    let target = match name.strip_prefix("*mut ").or(name.strip_prefix("*const ")).unwrap_or("") {
        "u16" | "i16" => 2,
        "u32" | "i32" | "f32" => 4,
        "u64" | "i64" | "usize" | "f64" => 8,
        other if other.starts_with('*') => 8,
        _ => 0,
    };
    format!("{{{}, {}, {target}}}", size_of::<T>(), matches!(name, "f32" | "f64"))
}

/// The condition that a C++ type of function pointer has these arguments and this result.
macro_rules! signature {
    ($c:expr, ($($type:ty),*) $(-> $result:ty)?) => {{
        use $crate::process::headers::describe;
        #[allow(unused_parens)]
        let types = [describe::<($($result)?)>(), $(describe::<$type>()),*];
        format!("takes(({})0, {{{}}})", $c, types.join(", "))
    }};
}
pub(crate) use signature;

/// The conditions that some fields of a struct are also those of a second C type.
macro_rules! offsets {
    ($rust:ty, $c:literal, $($field:ident = $c_field:literal),*) => {
        vec![$($crate::process::headers::offset($c, $c_field, std::mem::offset_of!($rust, $field))),*]
    };
}
pub(crate) use offsets;

#[cfg(not(loom))]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_declaration_stands_once_and_with_its_library() {
        let mut seen = HashSet::new();
        for declaration in declarations() {
            let module = declaration.module;
            assert!(library_of(declaration).is_some(), "move what {module} declares to `sys`");
            for condition in (declaration.conditions)(snake_case) {
                // What the condition is about: a function, a constant or a field.
                let subject = condition.split([' ', '{']).take(2).collect::<String>();
                let is_new = seen.insert((subject, declaration.when));
                assert!(is_new, "{module} declares again: {condition}");
            }
        }
    }

    #[test]
    fn no_struct_of_a_vendor_is_declared_without_the_macro() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut paths = vec![source.join("amd"), source.join("nvidia")];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if let Ok(text) = fs::read_to_string(&path) {
                let is_bare = text.lines().any(|line| line.starts_with("#[repr(C"));
                assert!(!is_bare, "{} must use `structs!`", path.display());
            }
        }
    }

    #[test]
    fn each_kind_of_mistake_is_named() {
        let source = "struct pair { int a; long b; }; enum { TWO = 2 }; int f(long *, float);";
        let headers =
            Headers { library: "", folders: vec![], source: source.into(), spelling: snake_case };
        let b = "b";
        let right = [
            constant("TWO", 2),
            is("pair", 16),
            field::<u64>("pair", b, 8).unwrap(),
            signature!("decltype(&f)", (*mut u64, f32) -> i32),
        ];
        let wrong = [
            constant("TWO", 3),
            is("pair", 8),
            starts("pair", 24),
            field::<u64>("pair", b, 4).unwrap(),
            field::<u32>("pair", b, 8).unwrap(),
            signature!("decltype(&f)", (*mut u32, f32) -> i32),
            signature!("decltype(&f)", (*mut u64, u32) -> i32),
            signature!("decltype(&f)", (*mut u64) -> i32),
            signature!("decltype(&f)", (*mut u64, f32)),
        ];
        let named = headers.false_conditions(&(checks(&right) + &checks(&wrong)));
        assert_eq!(named.lines().collect::<Vec<_>>(), wrong);
    }
}
