//! Running the programs and the command on either vendor.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, OnceLock};

use rocinstr_skip::{Need, skip};
use rocinstr_tests::{Sandbox, sibling};
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Gpu {
    /// AMD's runtimes on the stand-in driver.
    Rig,
    Nvidia,
}

impl Gpu {
    pub fn nvidia() -> Option<Self> {
        static USABLE: LazyLock<bool> = LazyLock::new(|| {
            let works = |name, flag| {
                Command::new(name).arg(flag).output().is_ok_and(|it| it.status.success())
            };
            works("nvidia-smi", "-L") && works("nvcc", "--version")
        });
        if *USABLE { Some(Self::Nvidia) } else { skip(Need::Nvidia) }
    }

    /// The kernels, or a build of them in which `affine` is off by 0.25 in ten elements.
    pub fn module(self, is_wrong: bool) -> String {
        static CUBINS: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        let source =
            [if is_wrong { "#define ERROR 0.25f\n" } else { "" }, rocinstr_rig::REPLAY_KERNELS]
                .concat();
        let compile = || {
            let [input, cubin] =
                ["cu", "cubin"].map(|end| sibling(&format!("replay-{is_wrong}.{end}")));
            fs::write(&input, &source).unwrap();
            let mut nvcc = Command::new("nvcc");
            assert!(
                nvcc.args(["-arch=native", "-cubin", "-o"])
                    .args([&cubin, &input])
                    .status()
                    .unwrap()
                    .success()
            );
            cubin
        };
        let path = match self {
            Self::Rig => rocinstr_rig::code_object(&source),
            Self::Nvidia => CUBINS[usize::from(is_wrong)].get_or_init(compile).clone(),
        };
        path.to_str().unwrap().into()
    }

    /// Runs a scenario, which must succeed, with these `ROCINSTR_` settings.
    #[track_caller]
    pub fn record(self, scenario: &str, settings: &[(&str, &str)]) -> Recording {
        let mut recording = Recording::empty(self);
        let ended = Ended::of(&mut recording.program(scenario, settings));
        assert_eq!(ended.code, Some(0), "{}", ended.text);
        recording.messages = ended.text;
        recording
    }
}

/// How a command ended.
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    /// Both streams, with white space made single, since tables wrap.
    pub text: String,
}

impl Ended {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        println!("{command:?}\n{stdout}{stderr}");
        let text = [&stdout, &stderr]
            .iter()
            .flat_map(|it| it.split_whitespace())
            .collect::<Vec<_>>()
            .join(" ");
        Self { code: output.status.code(), stdout, text }
    }

    #[track_caller]
    pub fn says(&self, code: i32, words: &str) -> &Self {
        assert!(
            self.code == Some(code) && self.text.contains(words),
            "{:?}: {}",
            self.code,
            self.text
        );
        self
    }
}

pub struct Recording {
    pub gpu: Gpu,
    pub sandbox: Sandbox,
    /// What the program said.
    pub messages: String,
}

impl Recording {
    pub fn empty(gpu: Gpu) -> Self {
        Self { gpu, sandbox: Sandbox::default(), messages: String::new() }
    }

    pub fn command(&self, name: &str) -> Command {
        let mut command = self.sandbox.command(sibling(name));
        if self.gpu != Gpu::Nvidia {
            rocinstr_rig::attach(&mut command);
        }
        command
    }

    pub fn program(&self, scenario: &str, settings: &[(&str, &str)]) -> Command {
        let mut command = self.command("replay_programs");
        command.args([if self.gpu == Gpu::Nvidia { "cuda" } else { "hip" }, scenario]);
        command.args([self.gpu.module(false), self.gpu.module(true)]).env("ROCINSTR_RUN", "run");
        command.envs(settings.iter().map(|(name, value)| (format!("ROCINSTR_{name}"), value)));
        command
    }

    pub fn replay(&self, arguments: &[&str]) -> Ended {
        let mut cli = self.command("cli");
        cli.arg("replay").args(arguments);
        Ended::of(if arguments.contains(&"--repeat") { &mut cli } else { cli.arg("--repeat=2") })
    }

    /// The table of a replay that ends with `code`.
    #[track_caller]
    pub fn table(&self, name: &str, code: i32, arguments: &[&str]) -> Vec<Value> {
        let ended = self.replay(&[arguments, &["--format=json"]].concat());
        let document: Value = serde_json::from_str(&ended.says(code, "").stdout).unwrap();
        document[name].as_array().unwrap().clone()
    }

    /// Panics unless there are `count` captures, and all replay bit for bit.
    #[track_caller]
    pub fn assert_exact(&self, count: usize) {
        let rows = self.table("replays", 0, &[]);
        let results: Vec<_> = rows.iter().map(|row| row["result"].as_str().unwrap()).collect();
        assert_eq!(results, vec!["bit-exact"; count], "{}", self.messages);
    }

    #[track_caller]
    pub fn assert_said(&self, words: &str) {
        assert!(self.messages.contains(words), "{}", self.messages);
    }

    pub fn folder(&self) -> PathBuf {
        self.sandbox.path().join("rocinstr-out/run/captures")
    }

    pub fn captures(&self) -> Vec<PathBuf> {
        files(&self.folder(), "json")
    }

    pub fn descriptors(&self) -> Vec<Value> {
        let read = |path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap();
        self.captures().into_iter().map(|path| read(path)["capture"].take()).collect()
    }

    pub fn packs(&self) -> Vec<PathBuf> {
        files(&self.folder().join("store"), "pack")
    }

    pub fn stored_bytes(&self) -> u64 {
        self.packs().iter().map(|pack| pack.metadata().unwrap().len()).sum()
    }
}

pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|it| it.extension().is_some_and(|it| it == extension)).collect();
    paths.sort();
    paths
}
