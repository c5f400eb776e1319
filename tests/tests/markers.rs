//! NVTX through NVIDIA's headers, and ROCTx through a stand-in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rocinstr_skip::{Need, skip};
use rocinstr_tests::native::compile;
use rocinstr_tests::{Recorded, call_tree, example, sibling};

const PROGRAM: &str = env!("CARGO_BIN_EXE_marker_programs");
const VARIABLE: &str = "NVTX_INJECTION64_PATH";

fn shared(source: &str, output: &str, more: &[&str]) -> PathBuf {
    let nvtx = ["-shared", "-fPIC", "-isystem", "target/tools/nvtx/nvidia/cu13/include"];
    compile("cc", &format!("tests/c/{source}.c"), output, &[&nvtx, more].concat())
}

static NVTX_LIBRARY: LazyLock<PathBuf> =
    LazyLock::new(|| shared("nvtx_library", "nvtx-library.so", &[]));
static NVTX_TOOL: LazyLock<PathBuf> = LazyLock::new(|| shared("nvtx_tool", "nvtx-tool.so", &[]));
static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| example("markers", "markers"));

/// An installation with stand-ins of these names, and `user.so`, which is linked to the first.
fn rocm(folder: &str, names: &[&str], flag: &str) -> PathBuf {
    std::fs::create_dir_all(sibling(folder).join("lib")).unwrap();
    let build = |name| {
        shared("roctx", &format!("{folder}/lib/{name}"), &[flag, &format!("-Wl,-soname,{name}")])
    };
    let libraries: Vec<_> = names.iter().map(build).collect();
    let find = format!("-Wl,-rpath,{}/lib", sibling(folder).display());
    shared("roctx_library", &format!("{folder}/user.so"), &[libraries[0].to_str().unwrap(), &find]);
    sibling(folder)
}

static OLDER: LazyLock<PathBuf> =
    LazyLock::new(|| rocm("rocm-older", &["libroctx64.so.4"], "-DOLDER"));
static NEWER: LazyLock<PathBuf> = LazyLock::new(|| {
    rocm("rocm-newer", &["librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk.so.1"], "-DNEWER")
});

fn run(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Recorded {
    Recorded::new(PROGRAM, |command| prepare(command.env("ROCINSTR_FILTER", "-filtered")))
        .succeeded()
}

/// What a tool is told by the program with no arguments.
fn told() -> String {
    let second = format!("push second {}", "€".repeat(339));
    ["push first", &second, "pop", "pop", &second, "push polled", "pop", "pop", ""].join("\n")
}

#[test]
fn the_example_has_its_librarys_ranges() {
    let recorded = Recorded::new(&*EXAMPLE, |command| command).succeeded();
    let tree = call_tree(&recorded.process());
    assert_eq!(tree, ["markers::median > library::sort: 2", "markers::median: 2"]);
}

#[test]
fn under_an_nvtx_tool_the_example_gives_it_both() {
    let recorded = Recorded::new(&*EXAMPLE, |c| c.env(VARIABLE, &*NVTX_TOOL)).succeeded();
    let lines: Vec<_> = recorded.stdout.lines().filter(|line| line.starts_with('p')).collect();
    assert_eq!(lines, ["push markers::median", "push library::sort", "pop", "pop"].repeat(2));
    assert_eq!(call_tree(&recorded.process()), ["markers::median: 2"]);
}

#[test]
fn an_nvtx_tool_gets_ranges_that_nest() {
    assert_eq!(run(|command| command.env(VARIABLE, &*NVTX_TOOL)).stdout, told());
}

#[test]
fn a_tool_that_cannot_be_loaded_is_one_message() {
    let recorded = run(|command| command.env(VARIABLE, "./missing.so"));
    assert_eq!(recorded.stderr.matches("no NVTX ranges: ./missing.so").count(), 1);
    assert!(call_tree(&recorded.process()).contains(&"first: 1".into()));
}

#[test]
fn every_form_of_nvtx_range_comes_in() {
    // The value is what a parent that records leaves to its children.
    let recorded = run(|c| c.arg(&*NVTX_LIBRARY).env(VARIABLE, "librocinstr-nvtx.so"));
    let unrecorded = run(|command| command.arg(&*NVTX_LIBRARY).env("ROCINSTR_MODE", "off"));
    assert_eq!(recorded.stdout, unrecorded.stdout);
    let losses = recorded.process().losses;
    assert_eq!((losses.len(), losses[0].count), (1, 1), "the pop with no push");
    let rows = recorded.trace(&[]).rows(
        "select ifnull(parent.name, '-'), slice.name, slice.category,
                ifnull(extract_arg(slice.arg_set_id, 'debug.payload'), '-')
         from slice left join slice parent on slice.parent_id = parent.id
         where slice.category is not null and extract_arg(slice.arg_set_id, 'debug.unfinished') is null
         order by slice.ts, parent.name",
    );
    let expected = [
        "host|narrow|nvtx|-",
        "narrow|wide|nvtx|-",
        "wide|narrow event|nvtx|-7",
        "narrow event|mark|nvtx|-",
        "narrow event|mark|nvtx|-",
        "narrow event|wide évent|nvtx|0.5",
        "narrow|gemm|blas|2.25",
        "host|gemm|blas|-",
        "gemm|narrow event|blas|-7",
        "-|handed over|nvtx|-",
        "host|handed over|nvtx|-",
        "-|started|nvtx|-",
        "host|started|nvtx|-",
        "-|wide évent|nvtx|-",
        "host|wide évent|nvtx|0.5",
        "-|solve|blas|-",
        "host|solve|blas|2.25",
        "host|(unnamed)|nvtx|-",
    ];
    assert_eq!(rows, expected);
}

#[test]
fn a_request_for_no_nvtx_tool_is_kept_in_silence() {
    let recorded = run(|command| command.arg(&*NVTX_LIBRARY).env(VARIABLE, "./."));
    assert!(!recorded.stderr.contains("NVTX"), "{}", recorded.stderr);
    assert_eq!(call_tree(&recorded.process()), ["host: 1"]);
}

/// Each slice or mark that has fields, with them.
fn with_fields(recorded: &Recorded, condition: &str) -> Vec<String> {
    recorded.trace(&[]).rows(&format!(
        "select name, group_concat(substr(key, 7) || '=' || display_value, ' ')
         from slice join args using (arg_set_id)
         where key glob 'debug.*' and key not glob '*_ns' and {condition}
         group by slice.id order by ts"
    ))
}

#[test]
fn every_form_of_nvtx_payload_comes_in() {
    let recorded = run(|command| command.arg(shared("nvtx_payloads", "nvtx-payloads.so", &[])));
    assert_eq!(recorded.stdout, "1\n", "the domain is enabled");
    let ranges = ["(unnamed)", "init", "reduce", "sent", "split", "wide é", "work"];
    let tree: Vec<_> = ranges.iter().map(|name| format!("host > {name}: 1")).collect();
    assert_eq!(call_tree(&recorded.process())[..ranges.len()], tree);
    let expected = [
        "reduce|rank=-3 bytes=4096 operation=max",
        "split (end)|rank=-3 bytes=4096 operation=7",
        "sent|scale=0.5 tag=abc rank=-3 bytes=4096 operation=7",
        "sent (end)|payload=9 message=done",
        "packed|length=2 text=hi after=-2",
    ];
    assert_eq!(with_fields(&recorded, "category = 'NCCL'"), expected);
    let losses = recorded.process().losses;
    assert_eq!((losses.len(), losses[0].count), (1, 3), "an array, a cut entry, an unknown schema");
}

#[test]
fn labels_with_counters_do_not_use_up_the_names() {
    let library = shared("nvtx_counters", "nvtx-counters.so", &[]);
    let recorded = run(|command| command.arg(&library));
    let process = recorded.process();
    assert!(process.losses.is_empty());
    let mut tree = call_tree(&process);
    tree.retain(|line| !line.ends_with(": 1") || line.contains("last"));
    let expected = ["host > aten::add: 70000", "host > last: 1", "host > step #: 1976"];
    assert_eq!(tree, expected);
    let sizes = "aten::add|seq=3 op_id=69999 sizes=[[2, 3], []]";
    let last =
        "arg_set_id in (select arg_set_id from args where display_value in ('69999', 'step 2999'))";
    assert_eq!(with_fields(&recorded, last), [sizes, "step #|label=step 2999"]);
}

#[test]
fn a_domain_is_a_category_to_filter_by() {
    let recorded = run(|command| command.arg(&*NVTX_LIBRARY).env("ROCINSTR_FILTER", "-nvtx"));
    assert_eq!(call_tree(&recorded.process()), ["host > gemm: 1", "host > solve: 1", "host: 1"]);
}

fn assert_roctx_came_in(recorded: &Recorded) {
    assert_eq!(recorded.stdout, "1\n", "the library's own depth");
    assert_eq!(
        call_tree(&recorded.process()),
        ["host > outer > inner: 1", "host > outer: 1", "host > started: 1", "host: 1"]
    );
    assert_eq!(recorded.report()["marks"][0]["name"], "mark");
}

#[test]
fn the_older_roctx_comes_in_from_a_library_loaded_later() {
    assert_roctx_came_in(&run(|c| c.arg(OLDER.join("user.so")).env("ROCM_PATH", &*OLDER)));
}

#[test]
fn the_newer_roctx_comes_in_through_the_sdk() {
    let user = NEWER.join("user.so");
    assert_roctx_came_in(&run(|c| c.arg(&user).env("LD_PRELOAD", &user).env("ROCM_PATH", &*NEWER)));
}

#[test]
fn amds_own_roctx_comes_in_where_rocm_path_has_it() {
    let (rig, name) = (rocinstr_rig::Rig::from_env(), "librocprofiler-sdk-roctx.so.1");
    let Some(folder) = rig.rocm().filter(|_| rig.has_library(name)).map(|it| it.join("lib")) else {
        return skip(Need::RocprofilerSdk).unwrap_or_default();
    };
    let user = shared("roctx_library", "roctx-user.so", &[folder.join(name).to_str().unwrap()]);
    let preload = format!("{} {}", rocinstr_rig::library().display(), user.display());
    assert_roctx_came_in(&run(|command| rig.attach(command).arg(&user).env("LD_PRELOAD", preload)));
}

#[test]
fn amds_profilers_get_ranges_that_nest() {
    let newer = NEWER.join("lib/librocprofiler-sdk-roctx.so.1");
    let starts: [(&Path, &str, &Path); 3] = [
        (Path::new(""), "LD_PRELOAD", &newer),
        (&NEWER, "ROCP_TOOL_LIBRARIES", Path::new("librocprofiler-sdk-tool.so")),
        (&OLDER, "HSA_TOOLS_LIB", Path::new("libroctracer_tool.so")),
    ];
    for (rocm, variable, tool) in starts {
        assert_eq!(
            run(|c| c.env("ROCM_PATH", rocm).env(variable, tool)).stdout,
            told(),
            "{variable}"
        );
    }
}
