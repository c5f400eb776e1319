//! What the compiler makes of the programs in `annotations/`, with recording off and on.

use rocinstr_core::reader::Run;
use rocinstr_tests::call_tree;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Annotations {
    Absent,
    Off,
    On,
}

use Annotations::{Absent, Off, On};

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
    static LIBRARIES: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    let on = annotations == On;
    LIBRARIES[usize::from(on)].get_or_init(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--package=rocinstr", "--message-format=json-render-diagnostics"]);
        cargo.args(on.then_some("--features=journal"));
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
    // The editions differ in when the temporaries of a last expression are dropped.
    for edition in ["--edition=2021", "--edition=2024"] {
        let [plain, off, on] = [Absent, Off, On].map(|annotations| {
            let folder = TempDir::new().unwrap();
            succeed(compile("rustc", "behaviour", "rocinstr", annotations, &folder).arg(edition));
            let mut program = Command::new(folder.path().join("behaviour"));
            let output = succeed(program.env_clear().current_dir(&folder));
            assert_eq!(folder.path().join("rocinstr-out").exists(), annotations == On);
            String::from_utf8(output.stdout).unwrap()
        });
        assert!(plain.contains("drop temporary"), "{plain}");
        assert_eq!(off, plain, "{edition}, off");
        assert_eq!(on, plain, "{edition}, on");
    }
}

#[test]
fn a_strict_crate_that_renames_the_dependency_gets_no_warning() {
    for annotations in [Off, On] {
        let folder = TempDir::new().unwrap();
        let mut clippy = compile("clippy-driver", "strict", "probe", annotations, &folder);
        let output =
            succeed(clippy.args(["--edition=2024", "--crate-type=lib", "--emit=metadata"]));
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{annotations:?}");
    }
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
