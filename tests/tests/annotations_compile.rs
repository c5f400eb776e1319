//! What the compiler makes of the programs in `annotations/`, with recording off and on.

use rocinstr_core::reader::Run;
use rocinstr_tests::call_tree;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Annotations {
    Absent,
    Off,
    On,
    /// Off, and without the default features.
    NoStd,
}

use Annotations::{Absent, NoStd, Off, On};

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
    output
}

fn json_lines(text: &[u8]) -> impl Iterator<Item = Value> {
    serde_json::Deserializer::from_slice(text).into_iter().map(|line| line.unwrap())
}

/// Builds `rocinstr` apart from the workspace's build, which always has features on.
fn library(annotations: Annotations) -> &'static Path {
    static LIBRARIES: [OnceLock<PathBuf>; 4] = [const { OnceLock::new() }; 4];
    LIBRARIES[annotations as usize].get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--package=rocinstr", "--message-format=json-render-diagnostics"]);
        cargo.args((annotations == On).then_some("--features=journal"));
        cargo.args((annotations == NoStd).then_some("--no-default-features"));
        cargo.arg("--target-dir").arg(Path::new(env!("CARGO_TARGET_TMPDIR")).join("annotations"));
        let built =
            json_lines(&succeed(&mut cargo).stdout).find(|m| m["target"]["name"] == "rocinstr");
        // The copy under `deps` has a name for each set of features.
        let files = built.unwrap()["filenames"].as_array().unwrap().clone();
        let mut paths = files.iter().map(|file| Path::new(file.as_str().unwrap()));
        paths.find(|path| path.extension().unwrap() == "rmeta").unwrap().with_extension("rlib")
    })
}

fn source(program: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("annotations").join(program).with_extension("rs")
}

/// A command that compiles `program` into `folder`, where it knows `rocinstr` as `name`.
fn compile(tool: &str, program: &str, name: &str, with: Annotations, folder: &TempDir) -> Command {
    let mut command = Command::new(tool);
    command.arg(source(program)).arg("--out-dir").arg(folder.path());
    if with != Absent {
        let library = library(with);
        command.arg("--cfg=annotated").arg(format!("--extern={name}={}", library.display()));
        command.arg("-L").arg(library.parent().unwrap());
    }
    command
}

#[test]
fn annotated_functions_behave_as_plain_ones() {
    behave_alike("behaviour", "drop temporary");
}

#[test]
fn functions_that_return_futures_behave_as_plain_ones() {
    behave_alike("futures", "drop permit");
}

fn behave_alike(name: &str, expected: &str) {
    // The editions differ in when the temporaries of a last expression are dropped.
    for edition in ["--edition=2021", "--edition=2024"] {
        let [plain, off, on] = [Absent, Off, On].map(|annotations| {
            let folder = TempDir::new().unwrap();
            succeed(compile("rustc", name, "rocinstr", annotations, &folder).arg(edition));
            let mut program = Command::new(folder.path().join(name));
            let output = succeed(program.env_clear().current_dir(&folder));
            assert_eq!(folder.path().join("rocinstr-out").exists(), annotations == On);
            String::from_utf8(output.stdout).unwrap()
        });
        assert!(plain.contains(expected), "{plain}");
        assert_eq!(off, plain, "{edition}, off");
        assert_eq!(on, plain, "{edition}, on");
    }
}

#[test]
fn a_strict_crate_that_renames_the_dependency_gets_no_warning() {
    for (tool, annotations) in
        ["clippy-driver", "rustc"].into_iter().flat_map(|t| [(t, Off), (t, On)])
    {
        let folder = TempDir::new().unwrap();
        let mut check = compile(tool, "strict", "probe", annotations, &folder);
        let output = succeed(check.args(["--edition=2024", "--crate-type=lib", "--emit=metadata"]));
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{tool}, {annotations:?}");
    }
}

/// Each lint that `tool` reports, with its line.
fn lints(tool: &str, program: &str, annotations: Annotations) -> BTreeSet<(String, u64)> {
    let folder = TempDir::new().unwrap();
    let mut check = compile(tool, program, "rocinstr", annotations, &folder);
    check.args(["--edition=2024", "--emit=metadata", "--error-format=json", "--cap-lints=warn"]);
    check.args(["pedantic", "nursery", "restriction"].map(|group| format!("-Wclippy::{group}")));
    let stderr = succeed(&mut check).stderr;
    let lint = |it: Value| {
        Some((it["code"]["code"].as_str()?.into(), it["spans"][0]["line_start"].as_u64()?))
    };
    json_lines(&stderr).filter_map(lint).collect()
}

#[test]
fn no_lint_comes_or_goes() {
    for (tool, least) in [("clippy-driver", 30), ("rustc", 5)] {
        let plain = lints(tool, "lints", Absent);
        assert!(plain.len() >= least, "{plain:?}");
        for annotations in [Off, On] {
            let annotated = lints(tool, "lints", annotations);
            let (came, went): (Vec<_>, Vec<_>) =
                (annotated.difference(&plain).collect(), plain.difference(&annotated).collect());
            assert_eq!((came, went), (vec![], vec![]), "{tool}, {annotations:?}");
        }
    }
}

#[test]
fn a_chain_of_futures_is_send_and_takes_no_more_stack() {
    for level in ["-Copt-level=0", "-Copt-level=3"] {
        let [plain, traced] = [Absent, On].map(|annotations| {
            let folder = TempDir::new().unwrap();
            succeed(
                compile("rustc", "chain", "rocinstr", annotations, &folder)
                    .args(["--edition=2024", level]),
            );
            let output =
                succeed(Command::new(folder.path().join("chain")).env_clear().current_dir(&folder));
            json_lines(&output.stdout).map(|bytes| bytes.as_u64().unwrap()).collect::<Vec<_>>()
        });
        assert_eq!(plain.len(), 3);
        // The futures are of 64 KiB, and the chains of 24 levels.
        let is_near = |(plain, traced): (&u64, &u64)| *traced <= plain + plain / 20 + 24 * 2048;
        assert!(plain.iter().zip(&traced).all(is_near), "{level}: {plain:?}, {traced:?}");
    }
}

#[test]
fn another_macro_keeps_its_parameter_attributes() {
    let folder = TempDir::new().unwrap();
    let mut rustc = compile("rustc", "handler_macro", "", Absent, &folder);
    succeed(rustc.args(["--edition=2024", "--crate-type=proc-macro"]));
    let mut rustc = compile("rustc", "handlers", "rocinstr", On, &folder);
    rustc.args(["--edition=2024", "--crate-type=lib", "--extern=handler_macro", "-L"]);
    succeed(rustc.arg(folder.path()));
    assert!(folder.path().join("libhandlers.rlib").exists());
}

#[test]
fn a_no_std_program_builds() {
    let folder = TempDir::new().unwrap();
    let mut rustc = compile("rustc", "no_std", "rocinstr", NoStd, &folder);
    succeed(rustc.args(["--edition=2024", "--crate-type=staticlib", "-Cpanic=abort"]));
    assert!(folder.path().join("libno_std.a").exists());
}

#[test]
fn each_mistake_gives_one_error_in_its_place() {
    for (program, annotations) in
        ["misuse", "type_errors"].into_iter().flat_map(|p| [(p, Off), (p, On)])
    {
        let text = std::fs::read_to_string(source(program)).unwrap();
        let mut expected: BTreeMap<_, _> = (1..)
            .zip(text.lines())
            .filter_map(|(number, line)| Some((number, line.split_once(" //~ ")?.1)))
            .collect();
        assert!(expected.len() > 5);

        let folder = TempDir::new().unwrap();
        let mut rustc = compile("rustc", program, "rocinstr", annotations, &folder);
        rustc.args(["--edition=2024", "--crate-type=lib", "--error-format=json", "-Awarnings"]);
        for error in json_lines(&rustc.output().unwrap().stderr) {
            let spans = error["spans"].as_array().unwrap();
            let Some(mut span) = spans.iter().find(|span| span["is_primary"] == true) else {
                continue;
            };
            while !span["file_name"].as_str().unwrap().ends_with(&format!("{program}.rs")) {
                span = &span["expansion"]["span"];
            }
            let wanted = expected.remove(&span["line_start"].as_u64().unwrap());
            let is_wanted =
                wanted.is_some_and(|part| error["message"].as_str().unwrap().contains(part));
            assert!(is_wanted, "{annotations:?}: {}", error["rendered"].as_str().unwrap());
        }
        assert!(expected.is_empty(), "{program}, {annotations:?}: missing {expected:?}");
    }
}

/// Each function's instructions, less the names, which hold hashes of the crate's dependencies.
fn machine_code(annotations: Annotations) -> Vec<Vec<String>> {
    let folder = TempDir::new().unwrap();
    let mut rustc = compile("rustc", "machine_code", "rocinstr", annotations, &folder);
    succeed(rustc.args([
        "--edition=2024",
        "--crate-type=lib",
        "-O",
        "--emit=asm",
        "-Ccodegen-units=1",
    ]));
    let assembly = std::fs::read_to_string(folder.path().join("machine_code.s")).unwrap();
    assert_eq!(assembly.contains("secret"), annotations == On);

    let instructions = |function: &str| {
        let code = function.split(".cfi_endproc").next().unwrap().lines();
        let code = code.filter(|line| line.starts_with('\t') && !line.starts_with("\t."));
        let is_name = |word: &str| ["_ZN", "_R", ".L"].iter().any(|mark| word.contains(mark));
        code.map(|line| line.split_whitespace().filter(|word| !is_name(word)).collect()).collect()
    };
    let mut functions: Vec<_> =
        assembly.split(".cfi_startproc").skip(1).map(instructions).collect();
    functions.sort();
    functions
}

#[test]
fn with_no_feature_the_machine_code_is_that_of_the_plain_program() {
    let plain = machine_code(Absent);
    assert!(plain.len() >= 5, "{plain:?}");
    assert_eq!(machine_code(Off), plain);
    assert_ne!(machine_code(On), plain);
}

#[test]
fn with_no_feature_or_on_another_system_only_the_macros_are_compiled() {
    for arguments in [&[][..], &["--features=perfetto,cuda,hsa", "--target=aarch64-apple-darwin"]] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["tree", "--package=rocinstr", "--edges=normal,build,no-proc-macro"]);
        let tree = succeed(cargo.arg("--prefix=none").args(arguments)).stdout;
        let tree = String::from_utf8(tree).unwrap();
        let names: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(names, ["rocinstr", "rocinstr-core"], "{arguments:?}");
    }
}

#[test]
fn tests_can_be_traced_and_either_linker_keeps_the_catalogue() {
    for linker in [Some("-Clink-arg=-fuse-ld=bfd"), None] {
        let folder = TempDir::new().unwrap();
        let mut rustc = compile("rustc", "harness", "rocinstr", On, &folder);
        succeed(rustc.args(["--edition=2024", "--test", "-O"]).args(linker));
        let mut tests = Command::new(folder.path().join("harness"));
        let output = succeed(tests.env_clear().current_dir(&folder));
        assert!(String::from_utf8_lossy(&output.stdout).contains("3 passed; 0 failed; 1 ignored"));

        let run = Run::open(folder.path().join("rocinstr-out")).unwrap();
        let process = run.processes().next().unwrap().unwrap();
        assert_eq!(call_tree(&process), ["above: 1", "below: 1", "inside::panics: 1"]);
        assert!(process.sites.iter().any(|site| site.name == "harness::inside::ignored"));
    }
}
