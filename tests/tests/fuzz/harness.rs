//! Rounds, caps, and the values that break parsers.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use fastrand::Rng;
use rocinstr_tests::{Sandbox, sibling};
use serde_json::{Value, json};

/// Every input here is under a few MiB. The time is the processor's, so load does not matter.
const CAPS: [(libc::__rlimit_resource_t, u64); 4] = [
    (libc::RLIMIT_DATA, 512 << 20),
    (libc::RLIMIT_FSIZE, 256 << 20),
    (libc::RLIMIT_CPU, 10),
    (libc::RLIMIT_CORE, 0),
];
/// For a process that waits for ever.
const DEADLINE_SECONDS: u32 = 300;

/// What a command printed if it took its input, or its message if it did not.
pub type Answer = Result<String, String>;

/// Runs a command under the caps. It fails unless the command answered.
pub fn capped(command: &mut Command) -> Result<Answer, String> {
    // SAFETY: both calls may be made between fork and exec.
    unsafe {
        command.pre_exec(|| {
            for (resource, most) in CAPS {
                libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most });
            }
            libc::alarm(DEADLINE_SECONDS);
            Ok(())
        })
    };
    // Not pipes, which a worker that outlives the command would hold open.
    let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    command.stdout(files[0].reopen().unwrap()).stderr(files[1].reopen().unwrap());
    let status = command.env("RUST_BACKTRACE", "0").status().unwrap();
    let [stdout, stderr] =
        files.map(|file| String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned());
    // A replay reports its worker's crash as a failed kernel.
    let crash = stderr.find("panicked at ").or_else(|| stderr.find("memory allocation of "));
    match (status.code(), crash) {
        (_, Some(at)) => Err(stderr[at..].lines().take(2).collect::<Vec<_>>().join(" ")),
        (Some(0), _) => Ok(Ok(stdout + &stderr)),
        (Some(1 | 2), _) if !stderr.is_empty() || !stdout.is_empty() => Ok(Err(stderr + &stdout)),
        _ => Err(format!("{status}: {:?}", command.get_args().next())),
    }
}

/// `cargo rocinstr`, with arguments that spaces separate.
pub fn cli(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = sandbox.command(sibling("cli"));
    command.args(arguments.split(' ')).env("TMPDIR", sandbox.path());
    command
}

/// Runs the command that `prepare` gives for each seed, and panics with each distinct crash.
pub fn fuzz(quick_rounds: u64, prepare: impl Fn(&mut Rng, &Sandbox) -> Command) {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(quick_rounds, |it| it.parse().unwrap());
    let (mut crashes, mut taken) = (BTreeMap::new(), 0);
    for seed in 0..rounds {
        let sandbox = Sandbox::default();
        let mut command = prepare(&mut Rng::with_seed(seed), &sandbox);
        match capped(&mut command) {
            Ok(answer) => taken += u64::from(answer.is_ok()),
            Err(crash) if crashes.contains_key(&crash) => {}
            Err(crash) => {
                println!("seed {seed}: {crash}\n  {:?}", Vec::from_iter(command.get_args()));
                crashes.insert(crash, sandbox.path().to_owned());
                std::mem::forget(sandbox);
            }
        }
    }
    assert!(crashes.is_empty(), "the inputs are kept: {crashes:#?}");
    assert!(taken > rounds / 10, "only {taken} of {rounds} inputs got past the first checks");
}

/// One of the commands that read the recording at `path`.
pub fn reading(random: &mut Rng, sandbox: &Sandbox, path: &str) -> Command {
    let cuts = ["", "", "", " --from 40ns --to 2us", " --filter *a*,-b", " --within *a*"];
    let cut = pick(random, &cuts);
    let command = match random.u8(..11) {
        0 => format!("diff {path} {path}"),
        1 => format!("metrics {path}"),
        2 => format!("report {path} --by {}{cut}", pick(random, &["n", "shape"])),
        3..7 => format!("report {path} --format {}{cut}", pick(random, &["text", "json", "html"])),
        _ => format!(
            "convert {path} -o o.{}{cut}",
            pick(random, &["pftrace", "db", "json", "folded"])
        ),
    };
    cli(sandbox, &command)
}

pub fn pick<T: Copy>(random: &mut Rng, among: &[T]) -> T {
    among[random.usize(..among.len())]
}

/// A number at or beside a limit, or a small one that may be an id.
pub fn edge(random: &mut Rng) -> u64 {
    let near = match random.u8(..4) {
        0 => return random.u64(..40),
        1 => 1 << random.u32(..64),
        _ => pick(random, &[0, 0, 1 << 15, 1 << 16, 1 << 31, 1 << 32, 1u64 << 63]),
    };
    near.wrapping_add_signed(random.i64(-1..=1))
}

pub fn odd_float(random: &mut Rng) -> f64 {
    pick(random, &[0.0, -1.0, 5e-324, 1e19, f64::MAX, f64::MIN, f64::INFINITY, f64::NAN])
}

pub fn odd_text(random: &mut Rng) -> String {
    let pieces = [
        "", "a", "::", "<", ">", "(", "*", "?", "-", " ", ",", ";", "'", "\"", "\r\n", "\u{feff}",
        "é", "İ", "\x1b[2J", "%", "_Z", "1", "0x", "1e999", "9", ".", "GiB", "s", "off", "S_",
    ];
    let mut text = String::new();
    for _ in 0..random.usize(..6) {
        text += &pick(random, &pieces).repeat(pick(random, &[1, 1, 1, 1, 2, 30, 3000]));
    }
    text
}

/// Changes one value somewhere in a JSON document, mostly to another of its type.
pub fn mutate(random: &mut Rng, value: &mut Value) {
    let descends = random.u8(..12) > 0;
    match value {
        Value::Object(fields) if descends && !fields.is_empty() => {
            let at = random.usize(..fields.len());
            mutate(random, fields.values_mut().nth(at).unwrap());
        }
        Value::Array(items) if !items.is_empty() => {
            let at = random.usize(..items.len());
            match random.u8(..8) {
                0 => drop(items.remove(at)),
                1 => items.push(items[at].clone()),
                2 => items.reverse(),
                _ => mutate(random, &mut items[at]),
            }
        }
        Value::Number(_) if descends => *value = json!(edge(random) >> pick(random, &[0, 0, 32])),
        Value::String(text) if text.starts_with("0x") => *text = format!("{:#x}", edge(random)),
        Value::String(text) if descends => *text = odd_text(random),
        Value::Bool(flag) => *flag = !*flag,
        Value::Null => *value = json!(edge(random)),
        _ => *value = [json!(null), json!(-1), json!([]), json!({})][random.usize(..4)].take(),
    }
}
