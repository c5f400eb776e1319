//! `doctor`: what is installed, what is missing and how to fix it; and the self-test.

use std::io::{self, Write};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Result, anyhow, ensure};
use rocinstr_backends::doctor::{self, Finding, Verdict, self_test};
use rocinstr_core::reader::Run;
use rocinstr_core::settings;

use crate::interruption::Interruption;
use rocinstr_analysis::document::printable;

const PATIENCE_PER_GPU: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also run known kernels on each GPU, and check their counts and times
    #[arg(long)]
    self_test: bool,
    /// Be the self-test's recorded process, for this vendor
    #[arg(long, hide = true)]
    record: Option<String>,
    /// Have that process read counters too
    #[arg(long, hide = true)]
    with_counters: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    if let Some((vendor, _)) = doctor::vendors().find(|it| args.record.as_deref() == Some(it.1)) {
        self_test::record(vendor, args.with_counters)?;
        return Ok(ExitCode::SUCCESS);
    }
    settings::set("ROCINSTR_MODE", "off")?;
    let out = &mut io::stdout();
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let version = env!("CARGO_PKG_VERSION");
    writeln!(out, "rocinstr {version} on Linux {} ({})", kernel.trim(), env::consts::ARCH)?;
    let (mut problems, mut gpus, interruption) = (0, 0, Interruption::watch()?);
    for (vendor, name) in doctor::vendors() {
        writeln!(out, "\n{name}")?;
        let survey = doctor::survey(vendor);
        problems += show(out, &survey.findings)?;
        gpus += survey.gpus;
        let is_tested = |&with_counters: &bool| {
            args.self_test
                && survey.gpus > 0
                && (!with_counters || self_test::has_counter_test(vendor))
        };
        for with_counters in [false, true].into_iter().filter(is_tested) {
            writeln!(
                out,
                "\n{name} self-test{}",
                if with_counters { ", with counters" } else { "" }
            )?;
            // The test's folder is removed before a Ctrl-C takes effect.
            let patience = PATIENCE_PER_GPU * survey.gpus as u32;
            let tested = interruption.outlast(|| test(name, with_counters, patience));
            interruption.obey()?;
            let findings = tested.unwrap_or_else(|error| {
                vec![Finding {
                    verdict: Verdict::Problem,
                    subject: "run".into(),
                    text: format!("{error:#}"),
                }]
            });
            problems += show(out, &findings)?;
        }
    }
    let (conclusion, passed) = match (problems, gpus, args.self_test) {
        (1.., _, _) => ("See the lines marked FAIL. Host spans are recorded regardless.", false),
        (0, 0, true) => ("There is no GPU to test.", false),
        (0, 0, false) => ("There is no GPU; host spans are recorded.", true),
        (0, _, true) => ("The self-test passed.", true),
        (0, _, false) => ("GPU work can be recorded; check it with --self-test.", true),
    };
    writeln!(out, "\n{conclusion}")?;
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Prints the findings and counts the problems among them.
fn show(out: &mut impl Write, findings: &[Finding]) -> io::Result<usize> {
    for Finding { verdict, subject, text } in findings {
        let mark = match verdict {
            Verdict::Fine => "ok",
            Verdict::Note => "note",
            Verdict::Problem => "FAIL",
        };
        writeln!(out, "  {mark:4}  {subject:14}  {}", printable(text))?;
    }
    Ok(findings.iter().filter(|finding| finding.verdict == Verdict::Problem).count())
}

/// Records in a process of its own, so that a crash or a hang in a driver is a finding too.
fn test(vendor: &str, with_counters: bool, patience: Duration) -> Result<Vec<Finding>> {
    let folder = tempfile::tempdir()?;
    let mut command = Command::new(env::current_exe()?);
    let kept = ["ROCINSTR_CUPTI", "ROCINSTR_DEBUG"];
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("ROCINSTR_") && !kept.contains(&name))
        {
            command.env_remove(name);
        }
    }
    command.args(["doctor", "--record", vendor]).env("ROCINSTR_OUT", folder.path());
    command.args(with_counters.then_some("--with-counters"));
    let status = run_within(command.stdin(Stdio::null()), patience)?;
    ensure!(status.success(), "the test's process ended with {status}");
    let process = Run::open(folder.path())?.processes().next().transpose()?;
    Ok(self_test::judge(&process.ok_or_else(|| anyhow!("the test left no journal"))?))
}

fn run_within(command: &mut Command, patience: Duration) -> Result<ExitStatus> {
    let (mut child, start) = (command.spawn()?, Instant::now());
    while start.elapsed() < patience {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        thread::sleep(Duration::from_millis(20));
    }
    child.kill()?;
    Err(anyhow!("the test's process hung for {patience:?}"))
}
